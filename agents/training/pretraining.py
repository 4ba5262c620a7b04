"""The binocular encoder's stages: which scenes their pairs come from, and which objective they have."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from agents.debit.croco import CrossViewCompletion
from agents.debit.extractor import BinocularExtractor
from agents.debit.rpev import RelativePose
from agents.layers.objective import Objective
from agents.training.recipe import CroCoSettings, PretrainingSettings, RPEVSettings
from agents.training.start import open_core
from agents.training.supervised import SupervisedTrainer
from agents.training.trainer import Learner, Trainer
from imagenav_gym.datasets.pairs import PairSampler
from imagenav_gym.datasets.sources import Source
from imagenav_gym.errors import ImageNavError


def croco_trainer(learner: Learner, settings: CroCoSettings, seed: int) -> Trainer:
    objective = functools.partial(CrossViewCompletion, mask_ratio=settings.mask_ratio)
    return _trainer(learner, "croco", settings, seed, objective)


def rpev_trainer(learner: Learner, settings: RPEVSettings, seed: int) -> Trainer:
    objective = functools.partial(RelativePose, dense=settings.dense, visible_share=settings.visible_share)
    return _trainer(learner, "rpev", settings, seed, objective, settings.vary_goal_camera, settings.lookalikes)


def _trainer(
    learner: Learner,
    name: str,
    settings: PretrainingSettings,
    seed: int,
    make_objective: Callable[..., Objective],
    varied: bool = False,
    lookalikes: int = 0,
) -> Trainer:
    recipe, ranks, extractor = learner.recipe, learner.ranks, learner.parts["extractor"]
    assert isinstance(extractor, BinocularExtractor)
    training, validation, notes = choose_scenes(learner, settings)
    samplers = (
        PairSampler(
            sets,
            learner.protocol,
            seed,
            weights=settings.scene_weights,
            goal_cameras=varied,
            tilt=varied,
            lookalikes=lookalikes,
            backend=learner.backend,
        )
        for sets in (training, validation)
    )
    extractor.set_trained(encoder=True, adapters=False)
    objective = make_objective(extractor.binocular, *samplers).to(ranks.device)
    if name in learner.heads:
        try:
            objective.heads.load_state_dict(learner.heads[name])
        except RuntimeError:
            notes.append(f"The stored {name} heads were made for other settings, so new ones are trained.")
    ranks.share(objective.heads)
    trainer = SupervisedTrainer(objective, settings, recipe.precision, ranks)
    trainer.notes = notes
    return trainer


def choose_scenes(
    learner: Learner, settings: PretrainingSettings
) -> tuple[list[list[Source]], list[list[Source]], list[str]]:
    """This rank's sets of training scenes, the sets for validation, and what the user should know about them."""
    recipe, ranks = learner.recipe, learner.ranks
    training, validation, notes = [], [], []
    for env_id in settings.scene_sets or [recipe.env]:
        place = {key: value for key, value in recipe.env_kwargs.items() if key == "data_root"}
        options = recipe.env_kwargs if env_id == recipe.env else place
        scenes = _scenes(env_id, **options)
        training.append(_scenes(env_id, **options, part=(ranks.rank, ranks.size)))
        try:
            validation.append(_scenes(env_id, **place, split="val"))
        except ImageNavError:
            validation.append(scenes)
        if set(scenes) & set(validation[-1]):
            notes.append(f"{env_id} has no val scenes apart from those trained on, so validation is not held out.")
    return training, validation, notes


def _scenes(env_id: str, **options: Any) -> list[Source]:
    with contextlib.closing(open_core(env_id, **options)) as core:
        if core.split == "test":
            raise ImageNavError(f"{env_id} has only its test split on disk, which is for scoring. Add another.")
        return core.dataset.sources()
