"""CoViS-Net's supervised stage."""

from agents.covisnet.extractor import CoViSNetExtractor
from agents.covisnet.nano import NanoCoViSNet
from agents.covisnet.objective import PoseAndMap
from agents.training.pretraining import choose_scenes
from agents.training.recipe import PoseSettings
from agents.training.supervised import SupervisedTrainer
from agents.training.trainer import Learner, Trainer
from imagenav_gym.datasets.groups import GroupSampler
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import TeamProtocol


def pose_trainer(learner: Learner, settings: PoseSettings, seed: int) -> Trainer:
    recipe, protocol, extractor = learner.recipe, learner.protocol, learner.parts["extractor"]
    assert isinstance(extractor, CoViSNetExtractor) and isinstance(protocol, TeamProtocol)
    nano = isinstance(extractor.binocular, NanoCoViSNet)
    if nano and protocol.mount != "level":
        raise ImageNavError("Nano learns only level cameras. Use --env-kwargs mount:level, or the recipe covisnet.")
    if settings.scene_weights:
        raise ImageNavError("The pose stage takes every scene equally often. Leave `scene_weights` out.")
    if settings.workers:
        raise ImageNavError("The pose stage draws in its own process. Leave `workers` out, and use torchrun for more.")
    *scene_sets, notes = choose_scenes(learner, settings)
    backend = learner.backend
    training, validation = (
        GroupSampler([scene for scenes in sets for scene in scenes], protocol, seed, depth=nano, backend=backend)
        for sets in scene_sets
    )
    extractor.set_trained(encoder=True)
    options = recipe.precision, settings.n_epochs, settings.pairs_per_group, settings.edge_dropout
    objective = PoseAndMap(extractor.binocular, training, validation, *options)
    trainer = SupervisedTrainer(objective, settings, recipe.precision, learner.ranks)
    trainer.notes = notes
    return trainer
