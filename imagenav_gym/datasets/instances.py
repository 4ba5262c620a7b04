"""Instance-ImageNav goals and episodes for a generated house, from what the renderer really shows."""

import functools
import math

import numpy as np

from imagenav_gym.datasets.episodes import Episode, Instance, Photo, difficulty_of
from imagenav_gym.datasets.sampling import GeneratedEpisodes, level_rotation
from imagenav_gym.datasets.sources import HouseSeed, Source
from imagenav_gym.errors import ImageNavError
from imagenav_gym.geometry import Camera, quaternion_to_yaw, yaw_to_quaternion
from imagenav_gym.houses import GOAL_CATEGORIES, House, HouseObject, generate_house
from imagenav_gym.navigation import Targets, can_reach
from imagenav_gym.protocols import PRESETS
from imagenav_gym.rendering import make_renderer
from imagenav_gym.scenes import Scene

VETTING = PRESETS["instance-v3"]

# A viewpoint is a place on the object's floor, near its box, from which a camera that turns to it sees it.
VIEWPOINT_REACH = 1.0
VIEWPOINT_SPACING = 0.1
VIEWPOINT_CAMERA = Camera(16, 16, 60)
VIEWPOINT_COVERAGE = 0.03  # of that camera's frame
LOOK_ALIKE_GAP = 0.25  # metres at least between a goal's viewpoints and those of any other object of its category

# A photograph is taken in the object's room, and is not aimed exactly.
PHOTOS = 12  # at most, of each object
PHOTO_TRIES = 60
PHOTO_DISTANCE = (0.5, 2.0)  # from the object's box
PHOTO_HEIGHT = (0.8, 1.5)
PHOTO_HFOV = (60, 120)
PHOTO_AIM = 0.25  # the largest error in pan and in tilt, as a share of the field of view
PHOTO_SIDE = 512
PHOTO_COVERAGE = (0.04, 0.7)  # of the frame

START_DISTANCE = (1.5, 15.0)  # geodesic metres to the nearest viewpoint
START_TRIES = 200


class GeneratedInstanceEpisodes(GeneratedEpisodes):
    """Episodes that take the house's goal categories in turn, and each category's objects in turn.

    An object is a goal only if no look-alike stands so near that a stop could be meant for either.
    """

    _source: HouseSeed

    def __init__(self, source: Source, split: str | None, count: int, body: tuple[float, float]) -> None:
        super().__init__(source, split, count, body)
        self._known_viewpoints: dict[int, np.ndarray] = {}  # by instance id
        self._known_goals: dict[int, Instance | None] = {}

    def _make(self, index: int) -> Episode:
        lap, turn = divmod(index, len(GOAL_CATEGORIES))
        for category in GOAL_CATEGORIES[turn:] + GOAL_CATEGORIES[:turn]:
            items = [item for item in self._house.objects if item.category == category]
            for item in items[lap % len(items) :] + items[: lap % len(items)]:
                if (goal := self._goal(item)) and (episode := self._draw_start(index, goal)):
                    return episode
        raise ImageNavError(f"No object of {self._source.name} can be reached by a body of {self._body} m.")

    @functools.cached_property
    def _house(self) -> House:
        return generate_house(self._source.seed)

    @functools.cached_property
    def _scene(self) -> Scene:
        return self._source.scene()

    def _draw_start(self, index: int, goal: Instance) -> Episode | None:
        mesh, rng, targets = self._mesh, self._rng, Targets(self._mesh, goal.viewpoints[:, :3])
        rng.seed([self._seed, index])
        photo, rotation = int(rng.random_sample() * len(goal.photos)), level_rotation(rng)
        starts = mesh.random_points(rng, START_TRIES)
        for start in starts[np.abs(starts[:, 1] - goal.viewpoints[0, 1]) < 0.3].tolist():
            distance, nearest = targets.nearest(start)
            if START_DISTANCE[0] <= distance < START_DISTANCE[1] and can_reach(
                mesh, start, float(quaternion_to_yaw(rotation)), nearest, VETTING
            ):
                task = tuple(start), rotation, goal.position, distance, difficulty_of(distance)
                return Episode(index, self._source, *task, goal, photo)
        return None

    def _goal(self, item: HouseObject) -> Instance | None:
        goals = self._known_goals
        if item.instance not in goals:
            usable = len(self._viewpoints(item)) and not any(self._rivals(item, other) for other in self._house.objects)
            photos = self._photos(item) if usable else ()
            x, y, z = _centre(item).tolist()
            goal = Instance(item.instance, item.category, (x, y, z), self._viewpoints(item), photos)
            goals[item.instance] = goal if photos else None
        return goals[item.instance]

    def _rivals(self, item: HouseObject, other: HouseObject) -> bool:
        """Whether `other` is a look-alike whose viewpoints come close to those of `item`."""
        if other is item or other.category != item.category:
            return False
        (low, high), (other_low, other_high) = np.array([item.bounds, other.bounds])
        if np.maximum(other_low - high, low - other_high).max() > 2 * VIEWPOINT_REACH + LOOK_ALIKE_GAP:
            return False
        gaps = self._viewpoints(item)[:, None, :3] - self._viewpoints(other)[:, :3]
        return bool((np.square(gaps).sum(axis=2) < LOOK_ALIKE_GAP**2).any())

    def _viewpoints(self, item: HouseObject) -> np.ndarray:
        """(N, 7): the body's positions, on a grid, and its rotations towards the object."""
        known = self._known_viewpoints
        if item.instance not in known:
            low, high = np.rint(np.add(item.bounds, [[-VIEWPOINT_REACH], [VIEWPOINT_REACH]]) / VIEWPOINT_SPACING)
            grid = np.mgrid[low[0] : high[0] + 1, low[2] : high[2] + 1].reshape(2, -1).T * VIEWPOINT_SPACING
            places = self._standing(item, grid[_gap(item, grid) <= VIEWPOINT_REACH])
            eyes = places + np.array([0, VETTING.camera_height, 0])
            yaws, tilts = _aim(item, eyes)
            seen = self._coverage(item, VIEWPOINT_CAMERA, eyes, _rotations(yaws, tilts)) >= VIEWPOINT_COVERAGE
            known[item.instance] = np.hstack([places, _rotations(yaws, 0 * tilts)])[seen].astype(np.float32)
        return known[item.instance]

    def _photos(self, item: HouseObject) -> tuple[Photo, ...]:
        rng = self._rng
        rng.seed([self._source.seed, item.instance])
        outline = np.array(self._house.rooms[item.room].outline)
        spots = rng.uniform(outline.min(axis=0), outline.max(axis=0), (20 * PHOTO_TRIES, 2))
        gaps = _gap(item, spots)
        photos = []
        for place in self._standing(item, spots[(gaps > PHOTO_DISTANCE[0]) & (gaps < PHOTO_DISTANCE[1])][:PHOTO_TRIES]):
            eye = np.round([place[0], self._house.rooms[item.room].floor + rng.uniform(*PHOTO_HEIGHT), place[2]], 3)
            hfov = round(rng.uniform(*PHOTO_HFOV))
            rotation = _rotations(*(_aim(item, eye) + rng.uniform(-1, 1, 2) * PHOTO_AIM * math.radians(hfov)))
            coverage = self._coverage(item, Camera(32, 32, hfov), eye[None], rotation[None]).item()
            if PHOTO_COVERAGE[0] <= coverage <= PHOTO_COVERAGE[1]:
                camera = Camera(PHOTO_SIDE, PHOTO_SIDE, hfov)
                photos.append(Photo(tuple(eye.tolist()), tuple(rotation.tolist()), camera, coverage))
                if len(photos) == PHOTOS:
                    break
        return tuple(photos)

    def _standing(self, item: HouseObject, spots: np.ndarray) -> np.ndarray:
        """(N, 3): those of the (x, z) spots where the body can stand on the object's floor."""
        wanted = np.insert(spots, 1, self._house.rooms[item.room].floor + 0.1, axis=1).astype(np.float32)
        places = np.array([self._mesh.snap(point) for point in wanted]).reshape(-1, 3)
        places = places[(np.abs(places - wanted) < [1e-3, 0.3, 1e-3]).all(axis=1)]
        return places[[self._mesh.island_radius(place) >= self._smallest_island for place in places]]

    def _coverage(self, item: HouseObject, camera: Camera, eyes: np.ndarray, rotations: np.ndarray) -> np.ndarray:
        frames = make_renderer("cpu", 1).render(self._scene, camera, eyes, rotations, depth=False, instances=True)
        return (frames.instances == item.instance).mean(axis=(1, 2))


def _centre(item: HouseObject) -> np.ndarray:
    return np.mean(item.bounds, axis=0)


def _gap(item: HouseObject, spots: np.ndarray) -> np.ndarray:
    """The horizontal distance from (N, 2) spots to the object's box."""
    low, high = np.array(item.bounds)[:, ::2]
    return np.sqrt(np.square(spots - spots.clip(low, high)).sum(axis=1))


def _aim(item: HouseObject, eyes: np.ndarray) -> np.ndarray:
    """(2, ...): the yaws and tilts that put the object's centre in the middle of the frame."""
    x, y, z = (_centre(item) - eyes).T
    return np.array([np.arctan2(-x, -z), np.arctan2(y, np.hypot(x, z))])


def _rotations(yaws: np.ndarray, tilts: np.ndarray) -> np.ndarray:
    """Rounded, so that the last bit of a machine's sines does not matter."""
    return yaw_to_quaternion(yaws, tilts).round(5)
