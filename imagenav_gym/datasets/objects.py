"""The objects of a generated house that can be goals of Instance-ImageNav, from what the renderer really shows."""

import hashlib
import math
from pathlib import Path

import msgspec
import numpy as np

from imagenav_gym import navigation, rendering
from imagenav_gym.datasets.episodes import Instance, Photo, Point
from imagenav_gym.datasets.sources import HouseSeed
from imagenav_gym.geometry import Camera, yaw_to_quaternion
from imagenav_gym.houses import GOAL_CATEGORIES, HouseObject, generate_house
from imagenav_gym.navigation import NavMesh
from imagenav_gym.protocols import PRESETS
from imagenav_gym.rendering import make_renderer
from imagenav_gym.runtime import source_hash
from imagenav_gym.scenes.cache import cached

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

Record = tuple[int, str, Point, bytes, tuple[Photo, ...]]  # an `Instance`, with its viewpoints as bytes


def house_objects(source: HouseSeed, mesh: NavMesh, smallest_island: float) -> list[Instance]:
    """Every object of the goal categories. One that cannot be a goal has no photos.

    An object is a goal only if no look-alike stands so near that a stop could be meant for either.
    """

    def build() -> np.ndarray:
        return np.frombuffer(msgspec.msgpack.encode(_Survey(source, mesh, smallest_island).records()), np.uint8)

    code = [source_hash(Path(file).parent) for file in (__file__, navigation.__file__, rendering.__file__)]
    stored = cached(("objects", code, source.key, hashlib.sha256(mesh.to_bytes()).digest()), build)
    return [
        Instance(number, category, position, np.frombuffer(viewpoints, np.float32).reshape(-1, 7).copy(), photos)
        for number, category, position, viewpoints, photos in msgspec.msgpack.decode(stored.data, type=list[Record])
    ]


class _Survey:
    def __init__(self, source: HouseSeed, mesh: NavMesh, smallest_island: float) -> None:
        self._seed, self._house, self._scene = source.seed, generate_house(source.seed), source.scene()
        self._mesh, self._smallest_island = mesh, smallest_island
        self._known_viewpoints: dict[int, np.ndarray] = {}  # by instance id

    def records(self) -> list[Record]:
        return [self._record(item) for item in self._house.objects if item.category in GOAL_CATEGORIES]

    def _record(self, item: HouseObject) -> Record:
        usable = len(self._viewpoints(item)) and not any(self._rivals(item, other) for other in self._house.objects)
        x, y, z = _centre(item).tolist()
        photos = self._photos(item) if usable else ()
        return item.instance, item.category, (x, y, z), self._viewpoints(item).tobytes(), photos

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
        rng = np.random.RandomState([self._seed, item.instance])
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
                camera = Camera(PHOTO_SIDE, PHOTO_SIDE, float(hfov))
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
