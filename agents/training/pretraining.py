"""The binocular encoder's stages: which scenes their pairs come from, and which objective they have."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from agents.debit.croco import CrossViewCompletion
from agents.debit.extractor import BinocularExtractor
from agents.debit.pairs import PairObjective, PairSource
from agents.debit.rpev import RelativePose
from agents.debit.sizes import RESOLUTION
from agents.training.optimiser import Measures, ShouldStop
from agents.training.pair_sources import Mixture, Workers, choose_workers
from agents.training.recipe import CroCoSettings, PretrainingSettings, RPEVSettings
from agents.training.start import open_core
from agents.training.supervised import SupervisedTrainer
from agents.training.trainer import Learner, Trainer
from imagenav_gym.datasets.dataset import Dataset
from imagenav_gym.datasets.pairs import PairSampler
from imagenav_gym.datasets.photo_pairs import PhotoPairSampler
from imagenav_gym.datasets.sources import Source
from imagenav_gym.envs.registration import ENVS
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import Protocol


class PairTrainer(SupervisedTrainer):
    """Its workers start with the first update, so that timing the stage does not wait for them."""

    objective: PairObjective

    def __init__(
        self,
        learner: Learner,
        name: str,
        settings: PretrainingSettings,
        seed: int,
        make_objective: Callable[..., PairObjective],
    ) -> None:
        ranks, extractor = learner.ranks, learner.parts["extractor"]
        assert isinstance(extractor, BinocularExtractor)
        training, validation, notes = choose_scenes(learner, settings)
        photos = _photos(learner) if getattr(settings, "photo_share", 0) else (None, None)
        make = functools.partial(_source, settings, learner.protocol, training, photos[0])
        scoring = _sampler(settings, learner.protocol, validation, photos[1], seed, learner.backend)
        if getattr(settings, "adapters_only", False):
            extractor.adapt()
        else:
            extractor.set_trained(encoder=True, adapters=False)
        objective = make_objective(extractor.binocular, make(seed, learner.backend), scoring).to(ranks.device)
        if name in learner.heads:
            try:
                objective.heads.load_state_dict(learner.heads[name])
            except RuntimeError:
                notes.append(f"The stored {name} heads were made for other settings, so new ones are trained.")
        ranks.share(objective.heads)
        super().__init__(objective, settings, learner.recipe.precision, ranks)
        self.notes = notes
        self.workers = choose_workers(ranks.device, settings.batch) if settings.workers is None else settings.workers
        self._workers = Workers(make, seed, self.workers, ranks.device)

    def update(self, progress: float, should_stop: ShouldStop) -> Measures | None:
        if self.workers:
            self.objective.train_pairs = self._workers
        return super().update(progress, should_stop)

    def close(self) -> None:
        super().close()
        self._workers.close()


def croco_trainer(learner: Learner, settings: CroCoSettings, seed: int) -> Trainer:
    objective = functools.partial(CrossViewCompletion, mask_ratio=settings.mask_ratio)
    return PairTrainer(learner, "croco", settings, seed, objective)


def rpev_trainer(learner: Learner, settings: RPEVSettings, seed: int) -> Trainer:
    objective = functools.partial(RelativePose, dense=settings.dense, visible_share=settings.visible_share)
    return PairTrainer(learner, "rpev", settings, seed, objective)


def _sampler(
    settings: PretrainingSettings,
    protocol: Protocol,
    sets: list[list[Source]],
    photos: Dataset | None,
    seed: int,
    backend: str,
) -> PairSampler:
    """Of photographs if all pairs are, and else of views."""
    if not isinstance(settings, RPEVSettings):
        return PairSampler(sets, protocol, seed, weights=settings.scene_weights, backend=backend)
    if photos and settings.photo_share == 1:
        return PhotoPairSampler(photos, seed, backend)
    varied = settings.vary_goal_camera
    return PairSampler(
        sets,
        protocol,
        seed,
        weights=settings.scene_weights,
        goal_cameras=varied,
        tilt=varied,
        lookalikes=settings.lookalikes,
        backend=backend,
    )


def _source(
    settings: PretrainingSettings,
    protocol: Protocol,
    sets: list[list[Source]],
    photos: Dataset | None,
    seed: int,
    backend: str = "cpu",
) -> PairSource:
    sampler = _sampler(settings, protocol, sets, photos, seed, backend)
    if photos and isinstance(settings, RPEVSettings) and settings.photo_share < 1:
        return Mixture(sampler, PhotoPairSampler(photos, seed + 1, backend), settings.photo_share)
    return sampler


def _photos(learner: Learner) -> tuple[Dataset, Dataset]:
    """Instance-ImageNav in the recipe's scenes, for training and for validation."""
    recipe, ranks = learner.recipe, learner.ranks
    env_id, options = "Instance" + recipe.env.removeprefix("Instance"), recipe.env_kwargs
    if env_id not in ENVS:
        raise ImageNavError(f"{recipe.env} has no Instance-ImageNav episodes. Set photo_share to 0.")
    if env_id != recipe.env:
        options = {key: options[key] for key in options.keys() & {"data_root", "scenes", "split"}}
        options["input_size"] = RESOLUTION
    training = _open(env_id, **options, part=(ranks.rank, ranks.size))
    place = {key: value for key, value in options.items() if key == "data_root"}
    try:
        return training, _open(env_id, **place, protocol=training.protocol, split="val")
    except ImageNavError:
        return training, training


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
    return _open(env_id, **options).sources()


def _open(env_id: str, **options: Any) -> Any:
    with contextlib.closing(open_core(env_id, **options)) as core:
        if core.split == "test":
            raise ImageNavError(f"{env_id} has only its test split on disk, which is for scoring. Add another.")
        return core.dataset
