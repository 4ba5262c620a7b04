"""The floor and the ceiling of every board: an agent that guesses, and one that knows the way."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from imagenav_gym.envs.attempt import Attempt
from imagenav_gym.envs.core import ImageNavCore
from imagenav_gym.navigation import next_action
from imagenav_gym.protocols import Action


class RandomAgent:
    """Takes every action, stopping included, with the same probability."""

    blind = True

    def __init__(self, core: ImageNavCore) -> None:
        self._actions = core.task.actions

    def probabilities(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> np.ndarray:
        return np.full((np.size(episode_starts), self._actions), 1 / self._actions)

    def keep(self, rows: ArrayLike) -> None:
        """It has no memory to narrow."""


class Oracle:
    """Follows the shortest path. It is privileged: it reads the environment's true state, not its observations."""

    blind = True

    def __init__(self, core: ImageNavCore, look_down: int = 0) -> None:
        """With `look_down`, it first brings the camera to so many steps below level."""
        self._core, self._look_down = core, look_down
        self._envs = np.arange(core.num_envs)

    def probabilities(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> np.ndarray:
        actions = [self._action(self._core.attempts[env]) for env in self._envs.tolist()]
        return np.eye(self._core.task.actions)[actions]

    def keep(self, rows: ArrayLike) -> None:
        self._envs = self._envs[np.asarray(rows)]

    def _action(self, attempt: Attempt) -> Action:
        above = round(math.degrees(attempt.tilt) / attempt.protocol.tilt_angle) + self._look_down
        if self._look_down and above:
            return Action.LOOK_DOWN if above > 0 else Action.LOOK_UP
        return next_action(attempt.navmesh, attempt.position, attempt.yaw, attempt.target, attempt.protocol)
