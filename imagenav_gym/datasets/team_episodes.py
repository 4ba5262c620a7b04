"""The episodes of the multi-robot tasks. One is a scene and a seed, from which the environment derives the rest."""

import dataclasses
import functools
import zlib
from typing import Any

import msgspec
import numpy as np

from imagenav_gym.datasets.dataset import EPISODES_PER_SCENE, GENERATED, Dataset, open_dataset
from imagenav_gym.datasets.episodes import EpisodeSet
from imagenav_gym.datasets.sources import Source
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import TeamProtocol
from imagenav_gym.tasks import FORMATION, IMAGENAV, TeamTask

DATA_OPTIONS = {"split", "default_split", "data_root", "scenes", "up", "part", "episodes_per_scene"}
HELD_OUT_EPISODES = 6  # in each scene
TRAJECTORIES = ("eight", "rectangle", "route")


class TeamEpisode(msgspec.Struct, frozen=True, gc=False):
    """It depends only on the scene, the split's name and `episode_id`, which is unique only within its scene."""

    episode_id: int
    source: Source
    seed: int
    trajectory: str | None = None  # the leader's, in Formation
    difficulty: None = None  # these tasks have no such bins

    def random(self, purpose: str) -> np.random.RandomState:
        """A stream for each purpose, so that changing the radio or the mounts does not change the motion."""
        return np.random.RandomState([self.seed, self.episode_id, zlib.crc32(purpose.encode())])

    def __str__(self) -> str:
        return f"episode {self.episode_id} of {self.source.name}"


def open_team_dataset(
    task: TeamTask, name: str | None, protocol: TeamProtocol, episodes_per_scene: int | None = None, **options: Any
) -> Dataset:
    """The scenes that ImageNav has under the same options, with a list of `TeamEpisode`s."""
    dataset = open_dataset(IMAGENAV, name, **options)
    count = (
        EPISODES_PER_SCENE.get(dataset.split, HELD_OUT_EPISODES) if episodes_per_scene is None else episodes_per_scene
    )
    if not isinstance(count, int) or not 0 < count <= 10**6:
        raise ImageNavError(f"`episodes_per_scene` must be a whole number from 1 to a million, not {count!r}.")
    kinds = TRAJECTORIES if protocol.trajectory == "mixed" else (protocol.trajectory,)
    make = functools.partial(_episodes, dataset.split, count, kinds if task == FORMATION else (None,))
    shards: Any = [(source, functools.partial(make, source)) for source in dataset.sources()]
    return dataclasses.replace(dataset, episodes=EpisodeSet(shards, GENERATED))


def _episodes(split: str | None, count: int, kinds: tuple[str | None, ...], source: Source) -> list[TeamEpisode]:
    """The kinds take turns, from one that varies with the scene, so that the first episodes of all scenes mix them."""
    seed = zlib.crc32(f"{split or ''}/{source.name}".encode(errors="replace"))
    return [TeamEpisode(index, source, seed, kinds[(seed + index) % len(kinds)]) for index in range(count)]
