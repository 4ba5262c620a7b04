"""Imagined sightings: what nano's encoder would make of the goal, and of decoys that look like it."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from imagenav_gym.datasets.episodes import Episode, EpisodeSet
from imagenav_gym.datasets.pair_labels import GRID, REACH, Shot, overlap, shoot
from imagenav_gym.datasets.photo_pairs import EPISODES
from imagenav_gym.envs.attempt import Attempt
from imagenav_gym.rendering import Renderer
from imagenav_gym.scenes import Scene

SIDE = 16
"""Pixels of the depth frames from which visibility is taken."""
VIEWS = 8
"""In each episode: the goal's, and those of places that look more or less like it."""
ERRORS = 5
"""Standard normal values that one sighting takes."""


class Flaws(NamedTuple):
    """An encoder's errors, as measured on its real senses."""

    blind_logit: float
    """Of the trust, where nothing is recognised."""
    logit_noise: float
    missed: tuple[float, float]
    """The mean and deviation of the overlap below which nothing is recognised."""
    guess: tuple[float, float]
    """The metres ahead at which the goal is then placed, and their deviation."""
    place_noise: float
    """In metres, at full trust."""
    shortfall: float
    """For each metre of a free range, the loss in its logarithm."""
    range_noise: float
    """Likewise, what is added to its deviation."""


class Sightings:
    """Of a goal image that the agent's own camera took."""

    flaws = Flaws(-5, 1.4, (0.12, 0.2), (0, 2), 0.1, shortfall=0.025, range_noise=0)

    def __init__(self, num_envs: int, renderer: Renderer) -> None:
        self._renderer = renderer
        self._views: dict[int, list[Shot]] = {}
        self._poses = np.zeros((num_envs, VIEWS, 3))  # x, z and yaw
        self._likeness = np.zeros((num_envs, VIEWS))

    def begin(self, env: int, attempt: Attempt, scene: Scene, rng: np.random.RandomState) -> None:
        feet, yaws = attempt.navmesh.random_points(rng, VIEWS), rng.uniform(0, math.tau, VIEWS)
        feet[0], yaws[0] = attempt.episode.goal_position, attempt.episode.goal_yaw
        camera, height = attempt.protocol.camera.resized(SIDE, SIDE), attempt.protocol.camera_height
        self._views[env] = shoot(self._renderer, scene, camera, feet, yaws, 0 * yaws, height)
        self._poses[env] = np.column_stack([feet[:, ::2], yaws])
        # The plainer a goal is, the less it is trusted, and the more other places look like it.
        clarity = rng.beta(2, 1)
        self._likeness[env] = 5 + 9 * clarity, *(rng.beta(2, 2, VIEWS - 1) * (10 - 5 * clarity))

    def __call__(self, envs: list[int], shots: list[Shot], errors: np.ndarray) -> np.ndarray:
        """The place, heading, visibility and trust of the view that looks most like the goal, or of none."""
        flaws, own = self.flaws, np.array([(*shot.eye[::2], shot.yaw) for shot in shots])
        x, z, turns = np.moveaxis(self._poses[envs] - own[:, None], 2, 0)
        places = -(z + 1j * x) * np.exp(-1j * own[:, 2:])  # forward, and as the imaginary part, to the left
        seen = np.zeros(places.shape)
        for row, view in np.argwhere((abs(places) < REACH) & (np.cos(turns) > -0.4)).tolist():
            seen[row, view] = self._overlap(self._views[envs[row]][view], shots[row])
        seen *= seen > flaws.missed[0] - flaws.missed[1] * errors[:, 4:5]
        strengths = self._likeness[envs] * np.sqrt(seen.clip(max=0.6) / 0.6) * np.exp(-abs(places) / 12)
        chosen = np.arange(len(envs)), strengths.argmax(1)
        logit = strengths[chosen] + flaws.blind_logit + flaws.logit_noise * errors[:, 0]
        doubt = np.where(seen[chosen] > 0, flaws.place_noise + 0.6 / (1 + np.exp(logit + 1)), flaws.guess[1])
        place = np.where(seen[chosen] > 0, places[chosen], flaws.guess[0]) + doubt * (errors[:, 1] + 1j * errors[:, 2])
        turn = turns[chosen] + 0.4 * doubt * errors[:, 3]
        visibility = (seen[chosen] / (1 + np.exp(-logit - 1)) + 0.02 + 0.02 * errors[:, 4]).clip(0, 1)
        return np.column_stack([place.real, place.imag, np.cos(turn), np.sin(turn), visibility, logit, logit - 1.7])

    def _overlap(self, view: Shot, own: Shot) -> float:
        return overlap(view, own, GRID)[0]


class ObjectSightings(Sightings):
    """Of a photographed object. The decoys are the photographs of the scene's other objects."""

    flaws = Flaws(-3.4, 1.7, (0.25, 0.35), (1.9, 0.7), 0.25, shortfall=0.08, range_noise=0.07)

    def __init__(self, num_envs: int, renderer: Renderer, episodes: EpisodeSet) -> None:
        super().__init__(num_envs, renderer)
        self._shards = dict(zip(episodes.sources, episodes.shards, strict=True))

    def begin(self, env: int, attempt: Attempt, scene: Scene, rng: np.random.RandomState) -> None:
        goal, shard = attempt.episode, self._shards[attempt.episode.source]()
        episodes = [goal, *(shard[index] for index in rng.randint(min(EPISODES, len(shard)), size=VIEWS - 1))]
        self._views[env] = views = [self._photograph(episode, attempt, scene) for episode in episodes]
        self._poses[env] = [(*x.goal_position[::2], view.yaw) for x, view in zip(episodes, views, strict=True)]
        self._likeness[env] = 4 + 6 * rng.beta(2, 2), *(6 * rng.beta(1.5, 3, VIEWS - 1))

    def _photograph(self, episode: Episode, attempt: Attempt, scene: Scene) -> Shot:
        photo = episode.photo(attempt.protocol)
        yaw, tilt, _ = Rotation.from_quat([photo.rotation]).as_euler("YXZ").T
        camera = photo.camera.resized(SIDE, SIDE)
        return shoot(self._renderer, scene, camera, np.array([photo.position]), yaw, tilt, 0)[0]

    def _overlap(self, view: Shot, own: Shot) -> float:
        """The own view is the narrower, and can lie wholly within the photograph."""
        return overlap(own, view, GRID)[0]
