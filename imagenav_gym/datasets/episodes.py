"""Episodes, and sets of them that load one scene's worth at a time."""

import bisect
import functools
import math
import operator
import zlib
from collections.abc import Callable, Iterator, Sequence

import msgspec
import numpy as np

from imagenav_gym.datasets.sources import Source
from imagenav_gym.errors import ImageNavError
from imagenav_gym.files import one_line
from imagenav_gym.geometry import Camera
from imagenav_gym.navigation.tile import MAX_COORDINATE
from imagenav_gym.protocols import Protocol

DIFFICULTIES = {"easy": (1.5, 3.0), "medium": (3.0, 5.0), "hard": (5.0, 10.0)}  # geodesic metres
KEPT_SHARDS = 20  # loaded, beside those that environments are playing

Point = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]


class Photo(msgspec.Struct, frozen=True, gc=False):
    """How a goal image is taken: the camera's own pose in the world, and its optics."""

    position: Point
    rotation: Quaternion
    camera: Camera
    frame_coverage: float | None = None  # the share of it that the object fills


class Instance(msgspec.Struct, frozen=True, eq=False, gc=False):
    """An object that can be the goal of Instance-ImageNav."""

    object_id: int | str
    category: str | None
    position: Point
    viewpoints: np.ndarray  # (N, 7) float32: positions of a body that sees it from nearby, then xyzw rotations
    photos: tuple[Photo, ...]


class Episode(msgspec.Struct, frozen=True, gc=False):
    """One task. `episode_id` is unique only within its scene."""

    episode_id: int | str
    source: Source
    start_position: Point
    start_rotation: Quaternion
    goal_position: Point
    geodesic_distance: float | None = None  # as the file gives it; scores use the navmesh's own
    difficulty: str | None = None
    instance: Instance | None = None  # the goal, in Instance-ImageNav
    goal_image_id: int = 0  # which of its photos

    @property
    def targets(self) -> np.ndarray:
        """(N, 3): the distance to the goal is that to the nearest of these."""
        return np.array([self.goal_position]) if self.instance is None else self.instance.viewpoints[:, :3]

    def photo(self, protocol: Protocol) -> Photo:
        """In ImageNav the agent's own camera takes the goal image."""
        if self.instance is not None:
            photo = self.instance.photos[self.goal_image_id]
            return Photo(photo.position, photo.rotation, protocol.at_input_size(photo.camera))
        x, y, z = self.goal_position
        rotation = 0.0, math.sin(self.goal_yaw / 2), 0.0, math.cos(self.goal_yaw / 2)
        return Photo((x, y + protocol.camera_height, z), rotation, protocol.camera)

    @property
    def goal_yaw(self) -> float:
        """The goal camera's heading. Files store none: habitat-lab draws it from the episode's id."""
        return _goal_yaw(self.episode_id)

    def __str__(self) -> str:
        return f"episode {one_line(self.episode_id)} of {self.source.name}"


def check_pose(position: Point, rotation: Quaternion = (0.0, 0.0, 0.0, 1.0)) -> None:
    """Raise ValueError for a pose from a file that would turn into NaN or infinity somewhere later."""
    if not math.hypot(*position) <= 2 * MAX_COORDINATE:
        raise ValueError(f"the position {position} is not finite, or lies outside any scene")
    if not 1e-6 < math.hypot(*rotation) < 1e6:
        raise ValueError(f"the rotation {rotation} is not finite, is all 0, or is far from a unit quaternion")


def difficulty_of(distance: float) -> str | None:
    return next((name for name, (shortest, longest) in DIFFICULTIES.items() if shortest <= distance < longest), None)


@functools.lru_cache(4096)
def _goal_yaw(episode_id: int | str) -> float:
    """habitat-lab's value for a whole number. For other text its own changes from run to run, and this one does not."""
    text = str(episode_id)
    seed = abs(hash(int(text))) if text.removeprefix("-").isdecimal() else zlib.crc32(text.encode(errors="replace"))
    return float(np.random.RandomState(seed % 2**32).uniform(0, 2 * math.pi))


Shard = Callable[[], Sequence[Episode]]  # loads or generates consecutive episodes, as a rule those of one scene


class EpisodeSet:
    """An environment's episode list. Indexing loads only the shards up to that episode; `len` loads them all."""

    def __init__(self, shards: Sequence[tuple[Source, Shard]], origin: str) -> None:
        self.sources = [source for source, _ in shards]
        self.shards = [shard for _, shard in shards]
        self.origin = origin  # "generated", or the files that were read
        self._starts = [0]  # the index of each shard's first episode, as far as is known
        self._kept: dict[int, Sequence[Episode]] = {}  # used longest ago first

    def __len__(self) -> int:
        self._count_past(math.inf)
        return self._starts[-1]

    def __getitem__(self, index: int) -> Episode:
        try:
            index = operator.index(index)
        except TypeError:
            raise ImageNavError(f"An episode is chosen by its index in the list, not by {index!r}.") from None
        if not self.has(index):
            raise ImageNavError(f"There is no episode {index}: the indices run from 0 to {len(self) - 1}.")
        shard = bisect.bisect_right(self._starts, index) - 1
        return self.load(shard)[index - self._starts[shard]]

    def __iter__(self) -> Iterator[Episode]:
        for shard in range(len(self.shards)):
            yield from self.load(shard)

    def scenes(self) -> list[Source]:
        """The scenes that the episodes are in, each once."""
        return list(dict.fromkeys(self.sources))

    def has(self, index: int) -> bool:
        self._count_past(index)
        return 0 <= index < self._starts[-1]

    def load(self, shard: int) -> Sequence[Episode]:
        self._kept[shard] = self._kept.pop(shard) if shard in self._kept else self.shards[shard]()
        if len(self._kept) > KEPT_SHARDS:
            del self._kept[next(iter(self._kept))]
        return self._kept[shard]

    def _count_past(self, index: float) -> None:
        while self._starts[-1] <= index and len(self._starts) <= len(self.shards):
            self._starts.append(self._starts[-1] + len(self.load(len(self._starts) - 1)))
