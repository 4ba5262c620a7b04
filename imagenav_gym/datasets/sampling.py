"""Seeded episodes for any scene."""

import functools
import math
import zlib
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from imagenav_gym.datasets.episodes import DIFFICULTIES, Episode, Quaternion
from imagenav_gym.datasets.sources import Source
from imagenav_gym.errors import ImageNavError
from imagenav_gym.geometry import quaternion_to_yaw
from imagenav_gym.navigation import NavMesh, can_reach
from imagenav_gym.protocols import Protocol

# habitat-lab's generator keeps both ends on one floor, and off small islands such as table tops.
SAME_FLOOR = 0.5
ISLAND_RADIUS = 1.5
BATCHES = [32 << doubling for doubling in range(10)]  # pairs of points tried before a difficulty is given up
SURVEY = 2**32 - 1  # the seed, which no episode has, of the search for the difficulties that a scene allows
VETTING = Protocol()  # the same for every protocol, so that all with one body share their episodes


def level_rotation(rng: np.random.RandomState) -> Quaternion:
    """A random heading, rounded so that the last bit of a machine's sines does not matter."""
    half_yaw = rng.uniform(0, math.pi)
    return 0.0, round(math.sin(half_yaw), 6), 0.0, round(math.cos(half_yaw), 6)


class GeneratedEpisodes(Sequence[Episode]):
    """Each depends only on the scene, the body, the split's name and its own index, and is made when first needed."""

    def __init__(self, source: Source, split: str | None, count: int, body: tuple[float, float]) -> None:
        self._source, self._count, self._body = source, count, body
        self._seed = zlib.crc32(f"{split or ''}/{source.name}".encode(errors="replace"))
        self._made: dict[int, Episode] = {}

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        index = range(self._count)[index]
        if index not in self._made:
            self._made[index] = self._make(index)
        return self._made[index]

    @abstractmethod
    def _make(self, index: int) -> Episode: ...

    @functools.cached_property
    def _mesh(self) -> NavMesh:
        return self._source.navmesh(*self._body)

    @functools.cached_property
    def _rng(self) -> np.random.RandomState:
        """Reseeded for each episode. NumPy promises that this generator's stream never changes."""
        return np.random.RandomState(0)

    @functools.cached_property
    def _smallest_island(self) -> float:
        """Habitat's limit, lowered for a scene that has no island so large."""
        self._rng.seed(0)
        return min(ISLAND_RADIUS, max(map(self._mesh.island_radius, self._mesh.random_points(self._rng, 64))))


class GeneratedImageNavEpisodes(GeneratedEpisodes):
    """Episodes that are easy, medium and hard in turn, as far as the scene allows, and that the oracle solves."""

    def _make(self, index: int) -> Episode:
        turn = index % len(self._difficulties)
        options = (self._draw(index, difficulty) for difficulty in self._difficulties[turn::-1])
        return next(filter(None, options), None) or self._refuse()

    @functools.cached_property
    def _difficulties(self) -> list[str]:
        return [difficulty for difficulty in DIFFICULTIES if self._draw(SURVEY, difficulty)] or self._refuse()

    def _draw(self, index: int, difficulty: str) -> Episode | None:
        """Uniform over the pairs of points that qualify."""
        mesh, rng, smallest_island = self._mesh, self._rng, self._smallest_island
        shortest, longest = DIFFICULTIES[difficulty]
        rng.seed([self._seed, index])
        for size in BATCHES:
            starts, goals = mesh.random_points(rng, 2 * size).reshape(2, size, 3)
            x, y, z = (goals - starts).T
            near = (np.abs(y) <= SAME_FLOOR) & (x * x + z * z < longest**2)
            for start, goal in zip(starts[near].tolist(), goals[near].tolist(), strict=True):
                # Habitat's distance is not symmetric. Its files store the way back, and its scores use the way there.
                if not (
                    shortest <= mesh.distance(start, goal) < longest
                    and shortest <= (distance := mesh.distance(goal, start)) < longest
                    and mesh.island_radius(start) >= smallest_island
                ):
                    continue
                rotation = level_rotation(rng)
                if can_reach(mesh, start, float(quaternion_to_yaw(rotation)), goal, VETTING):
                    return Episode(index, self._source, tuple(start), rotation, tuple(goal), distance, difficulty)
        return None

    def _refuse(self) -> Any:
        raise ImageNavError(
            f"Cannot generate episodes in {self._source.name}: its {self._mesh.area:.1f} m² of walkable floor have no "
            "room for a walk of 1.5 m. Check that the scene is in metres, and Z-up unless its config says otherwise."
        )
