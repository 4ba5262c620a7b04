"""Instance-ImageNav episodes for a generated house."""

import functools

import numpy as np

from imagenav_gym.datasets.episodes import Episode, Instance, difficulty_of
from imagenav_gym.datasets.objects import VETTING, house_objects
from imagenav_gym.datasets.sampling import GeneratedEpisodes, level_rotation
from imagenav_gym.datasets.sources import HouseSeed
from imagenav_gym.errors import ImageNavError
from imagenav_gym.geometry import quaternion_to_yaw
from imagenav_gym.houses import GOAL_CATEGORIES
from imagenav_gym.navigation import Targets, can_reach

START_DISTANCE = (1.5, 15.0)  # geodesic metres to the nearest viewpoint
START_TRIES = 200


class GeneratedInstanceEpisodes(GeneratedEpisodes):
    """Episodes that take the house's goal categories in turn, and each category's objects in turn."""

    _source: HouseSeed

    def _make(self, index: int) -> Episode:
        lap, turn = divmod(index, len(GOAL_CATEGORIES))
        for category in GOAL_CATEGORIES[turn:] + GOAL_CATEGORIES[:turn]:
            items = [item for item in self._objects if item.category == category]
            for item in items[lap % len(items) :] + items[: lap % len(items)]:
                if item.photos and (episode := self._draw_start(index, item)):
                    return episode
        raise ImageNavError(f"No object of {self._source.name} can be reached by a body of {self._body} m.")

    @functools.cached_property
    def _objects(self) -> list[Instance]:
        return house_objects(self._source, self._mesh, self._smallest_island)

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
