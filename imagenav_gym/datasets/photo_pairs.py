"""Pairs whose goals are the photographs of Instance-ImageNav's episodes."""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from imagenav_gym.datasets.dataset import Dataset
from imagenav_gym.datasets.episodes import Instance
from imagenav_gym.datasets.pair_labels import RESOLUTION, Shot, shoot
from imagenav_gym.datasets.pairs import PairSampler, Visit
from imagenav_gym.datasets.sources import Source

EPISODES = 36  # of a scene, whose objects are taken
OBJECTS, PHOTOS, VIEWS = 4, 3, 8  # in one walk; of each object; and from around each
OTHERS = 3  # views of other objects for each photograph
SAME_CATEGORY = 4.0  # how much likelier such an object is to join a walk
TILTS = (-1, -1, -1, 0)  # in steps of the protocol's tilt angle. Most objects lie below a level, narrow view
AIM = 0.35  # the deviation of a view's heading from the object, as a share of the field of view
UNAIMED = 0.3  # the share of views whose heading deviates by about 60° instead
BEST_DISTANCE = 2.0  # metres from the object, beyond which views become rarer
PLACES = 512  # random points of the floor, among which a walk's views are chosen


class PhotoPairSampler(PairSampler):
    """Own views look roughly towards the photographed object, perhaps through a wall, or towards another one."""

    def __init__(self, dataset: Dataset, seed: int = 0, backend: str = "cpu") -> None:
        super().__init__([dataset.sources()], dataset.protocol, seed, backend=backend)
        self._shards = dict(zip(dataset.episodes.sources, dataset.episodes.shards, strict=True))

    def _open(self, source: Source) -> Visit:
        episodes = self._shards[source]()
        goals = (episodes[index].instance for index in range(min(EPISODES, len(episodes))))
        return replace(super()._open(source), objects=list({x.object_id: x for x in goals if x}.values()))

    def _walk(
        self, visit: Visit, goal_count: int, per_bin: int, rng: np.random.RandomState
    ) -> list[tuple[Shot, Shot, float]]:
        """The distances are straight lines to the object."""
        category = visit.objects[rng.randint(len(visit.objects))].category
        weights = np.array([SAME_CATEGORY if item.category == category else 1 for item in visit.objects])
        chosen = rng.choice(len(weights), min(OBJECTS, len(weights), goal_count + 1), False, weights / weights.sum())
        objects, places = [visit.objects[index] for index in chosen], visit.mesh.random_points(rng, PLACES)
        views = [self._around(visit, item, places, min(VIEWS, 2 * per_bin), rng) for item in objects]
        pairs = []
        for item, own in zip(objects, views, strict=True):
            others = [view for group in views if group is not own for view in group]
            for index in rng.permutation(len(item.photos))[: min(PHOTOS, goal_count)]:
                goal = self._photograph(visit, item, index)
                wrong = [others[row] for row in rng.permutation(len(others))[: min(OTHERS, per_bin)]]
                pairs += [(view, goal, math.hypot(*view.level(item.position))) for view in own + wrong]
        return pairs

    def _around(
        self, visit: Visit, item: Instance, places: np.ndarray, count: int, rng: np.random.RandomState
    ) -> list[Shot]:
        x, _, z = (item.position - places).T
        rise = np.abs(places[:, 1] - item.viewpoints[0, 1])
        weights = np.maximum(np.hypot(x, z), BEST_DISTANCE) ** -2 * np.where(rise < 0.5, 1, 1e-3)
        rows = rng.choice(len(places), count, p=weights / weights.sum())
        deviations = np.radians(np.where(rng.random_sample(count) < UNAIMED, 60, AIM * self.protocol.hfov))
        yaws = rng.normal(np.arctan2(-x, -z)[rows], deviations)
        return self._shoot(visit, places[rows], yaws, np.radians(rng.choice(TILTS, count) * self.protocol.tilt_angle))

    def _photograph(self, visit: Visit, item: Instance, index: int) -> Shot:
        photo = item.photos[index]
        yaw, tilt, _ = Rotation.from_quat([photo.rotation]).as_euler("YXZ").T
        height = photo.position[1] - float(np.median(item.viewpoints[:, 1]))
        foot, camera = np.subtract([photo.position], (0, height, 0)), photo.camera.resized(RESOLUTION, RESOLUTION)
        return replace(shoot(self._renderer, visit.scene, camera, foot, yaw, tilt, height)[0], subject=item.position)
