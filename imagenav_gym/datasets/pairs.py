"""Pairs of views for pre-training, drawn as needed from any scenes.

As in the DEBiT paper, a goal and a start are uniform on the navmesh, and own views lie along the shortest path between
them, equally many in each bin of geodesic distance to the goal. Every heading is uniform.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from imagenav_gym.datasets.episodes import Instance
from imagenav_gym.datasets.objects import PHOTO_HEIGHT, PHOTO_HFOV
from imagenav_gym.datasets.pair_labels import (
    GRID,
    RESOLUTION,
    VISIBLE,
    Pairs,
    Shot,
    label_pair,
    overlap,
    shoot,
    with_ranges,
)
from imagenav_gym.datasets.sources import Source
from imagenav_gym.errors import ImageNavError
from imagenav_gym.geometry import Camera, yaw_to_quaternion
from imagenav_gym.navigation import NavMesh
from imagenav_gym.protocols import Protocol
from imagenav_gym.rendering import make_renderer
from imagenav_gym.scenes import Scene

BINS = (0.0, 1.0, 1.5, 2.0, 4.0)  # where each begins, in geodesic metres; the last ends at the start of the path
GOAL_TILT = (-50.0, 20.0)  # degrees
OWN_TILTS = (-1, 0, 0, 1)  # in steps of the protocol's tilt angle

GOALS_PER_WALK = 8
VIEWS_PER_BIN = 4
PAIRS_PER_WALK = 64  # at most, of the 160 that its 28 frames make
WALKS_PER_VISIT = 24  # before a scene gives its place to another
OPEN_SCENES = 16
POOL = 2048  # labelled pairs of 100 kB, from which a batch is picked at random
PATH_TRIES = 64
FRUITLESS_WALKS = 200
ALBUM = 4096  # random views of a scene, among which look-alikes are sought
NEAREST_LOOKS = 12  # of them, from which a goal's look-alikes are drawn
THUMBNAIL = 8  # pixels along a side, by which looks are compared


@dataclass
class Visit:
    """A scene while pairs are drawn in it."""

    source: Source
    scene: Scene
    mesh: NavMesh
    walks: int = 0
    album: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None  # feet, yaws and thumbnails
    objects: Sequence[Instance] = ()


class PairSampler:
    """Labelled pairs of an own view and a goal.

    :param scene_sets: the lists of scenes to mix
    :param protocol: gives the body and the own camera
    :param weights: each list's share of the visits; by default every scene is equally likely
    :param goal_cameras: whether goals have a square camera with its own field of view, height and tilt
    :param tilt: whether half of the own views look one tilt step up or down
    :param lookalikes: for each goal, the number of own views in training that are chosen, anywhere in the scene,
        because they look like it. Some are taken beside it, and the others are what would fool an agent
    """

    def __init__(
        self,
        scene_sets: Sequence[Sequence[Source]],
        protocol: Protocol,
        seed: int = 0,
        *,
        weights: Sequence[float] | None = None,
        goal_cameras: bool = False,
        tilt: bool = False,
        lookalikes: int = 0,
        backend: str = "cpu",
    ) -> None:
        if not scene_sets or not all(map(len, scene_sets)):
            raise ImageNavError("Pairs need at least one set of scenes, and at least one scene in every set.")
        shares = np.array([len(scenes) for scenes in scene_sets] if weights is None else weights, float)
        if shares.shape != (len(scene_sets),) or not (np.isfinite(shares).all() and shares.min() >= 0 and shares.any()):
            raise ImageNavError(
                f"Give one weight for each of the {len(scene_sets)} scene sets, none negative and not all 0: {weights}."
            )
        self.scene_sets, self.protocol, self.seed = scene_sets, protocol, seed
        self.goal_cameras, self.tilt, self.lookalikes = goal_cameras, tilt, lookalikes
        self._shares = shares / shares.sum()
        self._renderer = make_renderer(backend)
        # Detail beyond twice the network's resolution is lost in the resizing.
        camera = protocol.camera
        self._camera = camera.resized(min(camera.width, 2 * RESOLUTION), min(camera.height, 2 * RESOLUTION))
        self._rng = np.random.RandomState(np.random.MT19937(seed))
        self._sources = self._deal(self._rng)
        self._visits: dict[int, Visit] = {}
        self._pool: list[Pairs] = []
        self._drawn = 0

    def draw(self, count: int, visible_share: float | None = None) -> Pairs:
        """The next pairs for training. Hidden ones are left out until about `visible_share` are visible, if given."""
        if count < 1 or not (visible_share is None or 0 < visible_share <= 1):
            raise ImageNavError(
                f"Draw at least one pair, with a visible share above 0 and up to 1, not {count} and {visible_share}."
            )
        pairs = []
        for _ in range(count):
            self._drawn += 1
            # The pool grows with use, so that a short run does not wait for it.
            self._fill(min(POOL, 2 * self._drawn), visible_share)
            pairs.append(self._pool.pop(self._rng.randint(len(self._pool))))
        return Pairs.join(pairs)

    def fixed(self, count: int) -> Iterator[Pairs]:
        """`count` pairs for scoring, a few at a time: unfiltered, one for each bin of a walk, whatever the seed."""
        if count < 1:
            raise ImageNavError(f"Scoring needs at least one pair, not {count}.")
        pairs = itertools.islice(self._survey(count), count)
        while chunk := list(itertools.islice(pairs, PAIRS_PER_WALK)):
            yield Pairs.join(chunk)

    def approach(self, count: int, seed: int = 0) -> Pairs:
        """One goal, and `count` views on the way there. They look along the path, and at last turn as the goal does."""
        rng = np.random.RandomState(seed)
        visit = self._open(next(self._deal(rng)))
        corners, reached = _path(visit, rng)
        (goal,) = self._goals(visit, corners[0], 1, rng)
        distances = np.linspace(min(reached[-1], 2 * BINS[-1]), BINS[1] / 2, count)
        feet = _along(visit.mesh, corners, reached, distances)
        x, _, z = (feet - _along(visit.mesh, corners, reached, distances - BINS[1])).T
        yaws = np.arctan2(x, z)
        yaws += ((goal.yaw - yaws + math.pi) % math.tau - math.pi) * np.clip(np.linspace(3 - count, 2, count) / 2, 0, 1)
        views = self._shoot(visit, feet, yaws, np.zeros(count))
        return Pairs.join([label_pair(view, goal, distance) for view, distance in zip(views, distances, strict=True)])

    def _deal(self, rng: np.random.RandomState) -> Iterator[Source]:
        """Scenes without end. None comes twice before the rest of its set has come."""
        orders: list[list[int]] = [[] for _ in self.scene_sets]
        while True:
            chosen = rng.choice(len(orders), p=self._shares)
            orders[chosen] = orders[chosen] or rng.permutation(len(self.scene_sets[chosen])).tolist()
            yield self.scene_sets[chosen][orders[chosen].pop()]

    def _open(self, source: Source) -> Visit:
        return Visit(source, source.scene(self.protocol.finest_texel), source.navmesh(*self.protocol.body))

    def _survey(self, count: int) -> Iterator[Pairs]:
        rng = np.random.RandomState(0)
        walks = max(1, count // (len(BINS) * sum(map(len, self.scene_sets))))
        for visit in map(self._open, self._deal(rng)):
            for _ in range(walks):
                yield from itertools.starmap(label_pair, self._walk(visit, 1, 1, rng))

    def _fill(self, size: int, visible_share: float | None) -> None:
        rng, fruitless = self._rng, 0
        while len(self._pool) < size:
            slot = rng.randint(OPEN_SCENES)
            if slot not in self._visits or self._visits[slot].walks == WALKS_PER_VISIT:
                self._visits[slot] = self._open(next(self._sources))
            visit = self._visits[slot]
            visit.walks += 1
            pairs = self._walk(visit, GOALS_PER_WALK, VIEWS_PER_BIN, rng)
            order = rng.permutation(len(pairs))
            if visible_share is not None:
                # A coarse look is enough for choosing; the labels take a finer one.
                seen = np.array([overlap(goal, own, 2 * GRID)[0] > VISIBLE for own, goal, _ in pairs])[order]
                hidden = int(seen.sum() * (1 / visible_share - 1) + rng.random_sample())
                order = rng.permutation(np.concatenate([order[seen], order[~seen][:hidden]]))
            alike = self._lookalikes(visit, [goal for _, goal, _ in pairs[:GOALS_PER_WALK]], rng)
            chosen = [*alike, *(pairs[index] for index in order)]
            self._pool += itertools.starmap(label_pair, chosen[:PAIRS_PER_WALK])
            fruitless = 0 if len(order) else fruitless + 1
            if fruitless == FRUITLESS_WALKS:
                raise ImageNavError(
                    f"No two views of {visit.source.name} overlap. Check that its navmesh lies in its mesh."
                )

    def _walk(
        self, visit: Visit, goal_count: int, per_bin: int, rng: np.random.RandomState
    ) -> list[tuple[Shot, Shot, float]]:
        """Every pair of an own view along one path and a goal at its end, with their geodesic distance."""
        corners, reached = _path(visit, rng)
        edges = np.array([*(edge for edge in BINS if edge < reached[-1]), reached[-1]])
        distances = rng.uniform(edges[:-1].repeat(per_bin), edges[1:].repeat(per_bin))
        yaws = rng.uniform(0, math.tau, len(distances))
        tilts = np.radians(rng.choice(OWN_TILTS, len(distances)) * self.protocol.tilt_angle * self.tilt)
        views = self._shoot(visit, _along(visit.mesh, corners, reached, distances), yaws, tilts)
        goals = self._goals(visit, corners[0], goal_count, rng)
        return [(view, goal, distance) for view, distance in zip(views, distances, strict=True) for goal in goals]

    def _lookalikes(
        self, visit: Visit, goals: list[Shot], rng: np.random.RandomState
    ) -> list[tuple[Shot, Shot, float]]:
        if not self.lookalikes:
            return []
        if visit.album is None:
            feet, yaws = visit.mesh.random_points(rng, ALBUM), rng.uniform(0, math.tau, ALBUM)
            camera, eyes = (
                self._camera.resized(2 * THUMBNAIL, 2 * THUMBNAIL),
                feet + np.array([0, self.protocol.camera_height, 0]),
            )
            frames = self._renderer.render(
                visit.scene, camera, eyes, yaw_to_quaternion(yaws), depth=False, instances=False
            )
            visit.album = feet, yaws, _thumbnails(frames.rgb)
        feet, yaws, thumbnails = visit.album
        pairs = []
        for goal in goals:
            nearest = abs(thumbnails - _thumbnails(goal.image[None])).sum(1).argsort()[:NEAREST_LOOKS]
            chosen = rng.permutation(nearest)[: self.lookalikes]
            views = self._shoot(visit, feet[chosen], yaws[chosen], np.zeros(len(chosen)))
            foot = goal.eye - (0, goal.height, 0)
            pairs += [(view, goal, visit.mesh.distance(at, foot)) for view, at in zip(views, feet[chosen], strict=True)]
        return pairs

    def _goals(self, visit: Visit, foot: np.ndarray, count: int, rng: np.random.RandomState) -> list[Shot]:
        feet, yaws = np.tile(foot, (count, 1)), rng.uniform(0, math.tau, count)
        if not self.goal_cameras:
            return self._shoot(visit, feet, yaws, np.zeros(count))
        side, goals = max(RESOLUTION, min(self._camera.width, self._camera.height)), []
        for yaw in yaws[:, None]:
            camera, tilt = Camera(side, side, rng.uniform(*PHOTO_HFOV)), np.radians(rng.uniform(*GOAL_TILT, 1))
            goals += shoot(self._renderer, visit.scene, camera, feet[:1], yaw, tilt, rng.uniform(*PHOTO_HEIGHT))
        return goals

    def _shoot(self, visit: Visit, feet: np.ndarray, yaws: np.ndarray, tilts: np.ndarray) -> list[Shot]:
        shots = shoot(self._renderer, visit.scene, self._camera, feet, yaws, tilts, self.protocol.camera_height)
        return with_ranges(shots, visit.mesh)


def _thumbnails(images: np.ndarray) -> np.ndarray:
    block = images.shape[1] // THUMBNAIL
    return images.reshape(-1, THUMBNAIL, block, THUMBNAIL, block, 3).mean((2, 4), np.float32).reshape(len(images), -1)


def _path(visit: Visit, rng: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """The corners of a shortest path from the goal, and the distance to each. It reaches the last bin if one can."""
    longest = np.zeros((0, 3)), np.zeros(1)
    for goal, start in visit.mesh.random_points(rng, 2 * PATH_TRIES).reshape(-1, 2, 3):
        corners = visit.mesh.path(goal, start)
        reached = np.append(0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum())
        if reached[-1] > BINS[-1]:
            return corners, reached
        if reached[-1] > longest[1][-1]:
            longest = corners, reached
    if not len(longest[0]):
        raise ImageNavError(f"{visit.source.name} has no connected floor to draw pairs on. Check that it is in metres.")
    return longest


def _along(mesh: NavMesh, corners: np.ndarray, reached: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Points of a path. They are snapped, because a straight leg may run through the air above stairs."""
    points = np.stack([np.interp(distances, reached, axis) for axis in corners.T], 1)
    snapped = np.array([mesh.snap(point) for point in points])
    return np.where(np.isnan(snapped), points, snapped)
