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
from agents.training.imagined_goals import ERRORS, SIDE, ObjectSightings, Sightings
from imagenav_gym import make_core, make_renderer
from imagenav_gym.datasets.pair_labels import RAYS, REACH, Shot, shoot
from imagenav_gym.navigation.ranges import free_ranges
from imagenav_gym.scenes import Scene

LASTING = 0.7
"""The correlation of an error with that of the step before."""
STEPS_PER_SCENE = 40_000


class ImaginedCore:
    """A navigation core whose observations are `senses`, the joined values of a `Sensed`, and `prev_action`."""

    def __init__(self, env_id: str, num_envs: int, **options: Any) -> None:
        self.core = core = make_core(env_id, num_envs, **{"steps_per_scene": STEPS_PER_SCENE} | options)
        self.observation_space = spaces.Dict(
            senses=spaces.Box(-np.inf, np.inf, (sum(SENSED_WIDTHS),)), prev_action=core.observation_space["prev_action"]
        )
        self._renderer = make_renderer("cpu")
        self._camera = core.protocol.camera.resized(SIDE, SIDE)
        self._rng = np.random.RandomState()
        self._scenes: dict[int, Scene] = {}
        self._errors = np.zeros((num_envs, len(RAYS) + ERRORS))
        self._sightings = (
            ObjectSightings(num_envs, self._renderer, core.episodes)
            if core.task.instance_goals
            else Sightings(num_envs, self._renderer)
        )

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
            self._sightings.begin(env, attempt, self._scenes[env], rng)

    def observe(self, mask: ArrayLike | None = None) -> dict[str, np.ndarray]:
        envs, rng = self.core._chosen(mask), self._rng
        attempts = [self.core.attempts[env] for env in envs]
        feet, yaws = np.array([x.position for x in attempts]), np.array([x.yaw for x in attempts])
        fresh = rng.standard_normal(self._errors[envs].shape)
        fresh[:, : len(RAYS)] = 2.3 * gaussian_filter1d(fresh[:, : len(RAYS)], 1.5, mode="wrap")
        errors = self._errors[envs] = LASTING * self._errors[envs] + math.sqrt(1 - LASTING**2) * fresh
        range_errors, goal_errors = np.split(errors, [len(RAYS)], 1)

        scenes, tilts = [self._scenes[env] for env in envs], np.array([x.tilt for x in attempts])
        shots = shoot(self._renderer, scenes, self._camera, feet, yaws, tilts, self.core.protocol.camera_height)
        rays = yaws[:, None] + RAYS * math.radians(self._camera.hfov)
        ranges = np.concatenate(
            [free_ranges(x.navmesh, feet[row, None], rays[row, None], REACH) for row, x in enumerate(attempts)]
        )
        # What is low and near lies below the camera's view, and the encoder then sees the floor beyond it.
        true, apparent = np.log(ranges + NEAREST), np.log(self._apparent_ranges(shots) + NEAREST)
        flaws, missed = self._sightings.flaws, 0.85 * np.exp(-ranges) * (apparent - true).clip(0)
        log_ranges = gaussian_filter1d(true + missed - flaws.shortfall * ranges, 0.7)
        log_ranges += (0.16 + 0.2 * np.exp(-3 * ranges) + flaws.range_noise * ranges) * range_errors
        fingerprint = np.pad(np.column_stack([feet, yaws, tilts]), ((0, 0), (0, SENSED_WIDTHS[-1] - 5)))
        senses = np.column_stack([log_ranges, self._sightings(envs, shots, goal_errors), fingerprint])
        previous = [0 if x.last_action is None else x.last_action + 1 for x in attempts]
        return {"senses": senses.astype(np.float32), "prev_action": np.array(previous)}

    def _apparent_ranges(self, shots: list[Shot]) -> np.ndarray:
        """Along each ray, the metres that would be free if there were no obstacles but those in view."""
        protocol, camera, depth = self.core.protocol, self._camera, np.array([shot.depth for shot in shots])
        down, angles = (np.arange(SIDE) + 0.5 - SIDE / 2) / camera.focal_y, RAYS * math.radians(camera.hfov)
        cos, sin = (function([[shot.tilt] for shot in shots]) for function in (np.cos, np.sin))
        ahead = depth * (cos + down * sin)[..., None]
        heights = protocol.camera_height + depth * (sin - down * cos)[..., None]
        nearest = np.where((depth > 0) & (heights > 0.2) & (heights < protocol.body_height), ahead, np.inf).min(1)
        columns = (SIDE / 2 - np.tan(angles) * camera.focal).astype(int)
        return (nearest[:, columns] / np.cos(angles) - protocol.body_radius).clip(0, REACH)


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
