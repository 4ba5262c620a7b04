"""Formations in which each follower's estimate of the leader is made up from the true pose, with errors like nano's.

Such a step costs under a hundredth of one that runs CoViS-Net. They are for training only: no agent is scored on them.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike
from torch import Tensor

from agents.covisnet.poses import Poses
from agents.layers.extractor import Tensors
from agents.training.imagined import ImaginingExtractor
from imagenav_gym.envs.registration import make_team_core
from imagenav_gym.envs.team.pose_measures import POSITION, ROTATION, VARIANCES
from imagenav_gym.envs.team.robots import RobotCore
from imagenav_gym.geometry import yaw_to_quaternion

LASTING = np.array([0.95, 0.95, 0.95, 0.9, 0.85, 0.93])
"""From step to step: of the errors in x, z and yaw, the view's difficulty, a failure, and the variance's own error."""
LEVEL = 2e-4
"""The variance that nano gives a height."""


class ImaginedFollowers(RobotCore):
    """A follower observes `senses`, an estimate in the layout of RelativeLocalization's, in place of frames."""

    def __init__(self, env_id: str, teams: int, **options: Any) -> None:
        super().__init__(make_team_core(env_id, teams, **options | {"width": 1, "height": 1, "backend": "cpu"}))
        kept = {key: self.observation_space[key] for key in ("age", "offset", "prev_action")}
        self.observation_space = spaces.Dict(kept | {"senses": spaces.Box(-np.inf, np.inf, (VARIANCES.stop,))})
        self.seed = self._seed
        self._seed(None)

    def _seed(self, seed: Any) -> None:
        self.teams.seed(seed)
        self._rng = np.random.default_rng(seed)
        self._errors = self._rng.normal(size=(self.num_envs, len(LASTING)))

    def observe(self, mask: ArrayLike | None = None) -> dict[str, np.ndarray]:
        self._latest["senses"] = np.pad(self._estimates(), ((0, 0), (1, 0), (0, 0)))
        return super().observe(mask)

    def _estimates(self) -> np.ndarray:
        """(teams, followers, 11). Errors grow with the distance and the turn between two robots, and so do failures."""
        attempts, rng = [self.teams.attempts[team] for team in range(self.teams.num_envs)], self._rng
        places, yaws = np.array([x.positions for x in attempts]) @ (1, 0, 1j), np.array([x.yaws for x in attempts])
        place = ((places[:, :1] - places[:, 1:]) * np.exp(1j * yaws[:, 1:])).ravel()  # x, and z as the imaginary part
        turn = np.angle(np.exp(1j * (yaws[:, :1] - yaws[:, 1:]))).ravel()
        metres, radians = abs(place), abs(turn)

        self._errors = LASTING * self._errors + np.sqrt(1 - LASTING**2) * rng.normal(size=self._errors.shape)
        x, z, yaw = 0.75 * self._errors.T[:3] + 0.66 * rng.normal(size=(3, len(place)))
        difficulty, luck, misjudged = self._errors.T[3:]
        fails = luck > np.maximum(2.1 - (metres - 0.6).clip(0) - 1.3 * (radians - 0.5).clip(0), -1)
        scale = np.exp(difficulty / 2)
        spread = np.where(fails, 0.3 + 0.4 * metres.clip(max=2), (0.035 + 0.07 * metres + 0.04 * radians) * scale)
        swing = np.where(fails, 0.5 + 0.3 * radians, (0.02 + 0.02 * metres + 0.03 * radians) * scale)
        place = place * np.where(fails, 0.4, 0.95) + spread * (x + 1j * z)
        doubt = np.exp(0.8 * misjudged + 0.3 * rng.normal(size=len(place)))
        variances = doubt * spread**2, 0 * doubt + LEVEL, doubt * spread**2, 2 * doubt * swing**2
        columns = place.real, 0 * metres, place.imag, yaw_to_quaternion(turn + swing * yaw), *variances
        return np.column_stack(columns).astype(np.float32).reshape(len(attempts), -1, VARIANCES.stop)


class ImaginingFollower(ImaginingExtractor):
    """A `CoViSNetExtractor` that reads the pose alone, and is handed it."""

    def prepare(self, observations: Mapping[str, Tensor]) -> tuple[Tensors, Tensor]:
        own, goals = super().prepare(observations)
        return own | self.extractor.follower_inputs(observations), goals

    def frozen(self, own: Tensors, goals: Tensor) -> Tensors:
        estimates = own["senses"]
        variances = estimates[:, VARIANCES]
        poses = Poses(estimates[:, POSITION], variances[:, :3], estimates[:, ROTATION], variances[:, 3])
        return own | self.extractor.read_pose(poses, own)
