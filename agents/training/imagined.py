"""Episodes in which nano's senses are made up from the true state, with errors like the encoder's.

Such a step costs a sixth of one that draws a frame and encodes it. A policy practises on them, and is then finished on
real frames. They are for training only: no agent is ever scored on them.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from agents.debit.matcher import NEAREST
from agents.debit.reckoning import SENSED_WIDTHS
from agents.layers.extractor import Tensors, TwoViewExtractor
from imagenav_gym import make_core, make_renderer
from imagenav_gym.datasets.pair_labels import GRID, RAYS, REACH, Shot, overlap, shoot
from imagenav_gym.errors import ImageNavError
from imagenav_gym.navigation.ranges import free_ranges
from imagenav_gym.scenes import Scene

SIDE = 16
"""Pixels of the depth frames from which visibility is taken."""
VIEWS = 8
"""In each episode: the goal's, and those of places that look more or less like it."""
LASTING = 0.7
"""The correlation of an error with that of the step before."""
STEPS_PER_SCENE = 40_000


class ImaginedCore:
    """An ImageNav core whose observations are `senses`, the joined values of a `Sensed`, and `prev_action`."""

    def __init__(self, env_id: str, num_envs: int, **options: Any) -> None:
        self.core = core = make_core(env_id, num_envs, **{"steps_per_scene": STEPS_PER_SCENE} | options)
        if core.task.instance_goals:
            raise ImageNavError(f"Senses can be imagined for ImageNav, not for {env_id}. Set imagined to false.")
        self.observation_space = spaces.Dict(
            senses=spaces.Box(-np.inf, np.inf, (sum(SENSED_WIDTHS),)), prev_action=core.observation_space["prev_action"]
        )
        self._renderer = make_renderer("cpu")
        self._camera = core.protocol.camera.resized(SIDE, SIDE)
        self._rng = np.random.RandomState()
        self._scenes: dict[int, Scene] = {}
        self._views: dict[int, list[Shot]] = {}
        self._poses = np.zeros((num_envs, VIEWS, 3))  # x, z and yaw
        self._likeness = np.zeros((num_envs, VIEWS))
        self._errors = np.zeros((num_envs, len(RAYS) + 5))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.core, name)

    def seed(self, seed: int | None) -> None:
        self.core.seed(seed)
        self._rng = np.random.RandomState(seed)

    def reset(self, mask: ArrayLike | None = None) -> None:
        core, rng = self.core, self._rng
        before = {env: attempt.episode.source for env, attempt in core.attempts.items()}
        core.reset(mask)
        for env in self.core._chosen(mask):
            attempt = core.attempts[env]
            if before.get(env) != attempt.episode.source:
                self._scenes[env] = attempt.episode.source.scene(core.protocol.finest_texel)
            feet, yaws = attempt.navmesh.random_points(rng, VIEWS), rng.uniform(0, math.tau, VIEWS)
            feet[0], yaws[0] = attempt.episode.goal_position, attempt.episode.goal_yaw
            self._views[env] = self._shoot(self._scenes[env], feet, yaws)
            self._poses[env] = np.column_stack([feet[:, ::2], yaws])
            # The plainer a goal is, the less it is trusted, and the more other places look like it.
            clarity = rng.beta(2, 1)
            self._likeness[env] = 5 + 9 * clarity, *(rng.beta(2, 2, VIEWS - 1) * (10 - 5 * clarity))

    def observe(self, mask: ArrayLike | None = None) -> dict[str, np.ndarray]:
        envs, rng = self.core._chosen(mask), self._rng
        attempts = [self.core.attempts[env] for env in envs]
        feet, yaws = np.array([x.position for x in attempts]), np.array([x.yaw for x in attempts])
        fresh = rng.standard_normal(self._errors[envs].shape)
        fresh[:, : len(RAYS)] = 2.3 * gaussian_filter1d(fresh[:, : len(RAYS)], 1.5, mode="wrap")
        errors = self._errors[envs] = LASTING * self._errors[envs] + math.sqrt(1 - LASTING**2) * fresh
        range_errors, goal_errors = np.split(errors, [len(RAYS)], 1)

        shots = self._shoot([self._scenes[env] for env in envs], feet, yaws)
        rays = yaws[:, None] + RAYS * math.radians(self._camera.hfov)
        ranges = np.concatenate(
            [free_ranges(x.navmesh, feet[row, None], rays[row, None], REACH) for row, x in enumerate(attempts)]
        )
        # What is low and near lies below the camera's view, and the encoder then sees the floor beyond it.
        true, apparent = np.log(ranges + NEAREST), np.log(self._apparent_ranges(shots) + NEAREST)
        log_ranges = gaussian_filter1d(true + 0.85 * np.exp(-ranges) * (apparent - true).clip(0) - 0.025 * ranges, 0.7)
        log_ranges += (0.16 + 0.2 * np.exp(-3 * ranges)) * range_errors
        fingerprint = np.pad(np.column_stack([feet, yaws]), ((0, 0), (0, SENSED_WIDTHS[-1] - 4)))
        senses = np.column_stack([log_ranges, self._sightings(envs, shots, feet, yaws, goal_errors), fingerprint])
        previous = [0 if x.last_action is None else x.last_action + 1 for x in attempts]
        return {"senses": senses.astype(np.float32), "prev_action": np.array(previous)}

    def _apparent_ranges(self, shots: list[Shot]) -> np.ndarray:
        """Along each ray, the metres that would be free if there were no obstacles but those in view."""
        protocol, camera, depth = self.core.protocol, self._camera, np.array([shot.depth for shot in shots])
        pixels, angles = np.arange(SIDE) + 0.5 - SIDE / 2, RAYS * math.radians(camera.hfov)
        heights = protocol.camera_height - depth * pixels[:, None] / camera.focal_y
        nearest = np.where((depth > 0) & (heights > 0.2) & (heights < protocol.body_height), depth, np.inf).min(1)
        columns = (SIDE / 2 - np.tan(angles) * camera.focal).astype(int)
        return (nearest[:, columns] / np.cos(angles) - protocol.body_radius).clip(0, REACH)

    def _sightings(
        self, envs: list[int], shots: list[Shot], feet: np.ndarray, yaws: np.ndarray, errors: np.ndarray
    ) -> np.ndarray:
        """The place, heading, visibility and trust of the view that looks most like the goal, or of none."""
        x, z, turns = np.moveaxis(self._poses[envs] - np.column_stack([feet[:, ::2], yaws])[:, None], 2, 0)
        places = -(z + 1j * x) * np.exp(-1j * yaws)[:, None]  # forward, and as the imaginary part, to the left
        seen = np.zeros(places.shape)
        for row, view in np.argwhere((abs(places) < REACH) & (np.cos(turns) > -0.4)).tolist():
            seen[row, view] = overlap(self._views[envs[row]][view], shots[row], GRID)[0]
        seen *= seen > 0.12 - 0.2 * errors[:, 4:5]  # small overlaps are often missed
        strengths = self._likeness[envs] * np.sqrt(seen.clip(max=0.6) / 0.6) * np.exp(-abs(places) / 12)
        chosen = np.arange(len(envs)), strengths.argmax(1)
        logit = strengths[chosen] - 5 + 1.4 * errors[:, 0]
        doubt = np.where(seen[chosen] > 0, 0.1 + 0.6 / (1 + np.exp(logit + 1)), 2.0)
        place = places[chosen] * (seen[chosen] > 0) + doubt * (errors[:, 1] + 1j * errors[:, 2])
        turn = turns[chosen] + 0.4 * doubt * errors[:, 3]
        visibility = (seen[chosen] / (1 + np.exp(-logit - 1)) + 0.02 + 0.02 * errors[:, 4]).clip(0, 1)
        return np.column_stack([place.real, place.imag, np.cos(turn), np.sin(turn), visibility, logit, logit - 1.7])

    def _shoot(self, scenes: Scene | list[Scene], feet: np.ndarray, yaws: np.ndarray) -> list[Shot]:
        return shoot(self._renderer, scenes, self._camera, feet, yaws, 0 * yaws, self.core.protocol.camera_height)


class ImaginingExtractor(TwoViewExtractor):
    """A `SensingExtractor` that is handed its senses."""

    trains_goal = False

    def __init__(self, space: spaces.Space, extractor: Any) -> None:
        super().__init__(space, extractor.features_dim)
        self.extractor, self.track_size = extractor, extractor.track_size

    def prepare(self, observations: Mapping[str, Tensor]) -> tuple[Tensors, Tensor]:
        return dict(observations), observations["senses"][:, :0]

    def encode_goal(self, images: Tensor) -> Tensor:
        return images

    def frozen(self, own: Tensors, goals: Tensor) -> Tensors:
        return own

    def follow(self, cached: Tensors, track: Tensor) -> tuple[Tensors, Tensor]:
        return self.extractor.follow(cached, track)

    def trained(self, cached: Tensors, goals: Tensor | None) -> Tensor:
        return self.extractor.trained(cached, goals)
