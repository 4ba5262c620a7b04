"""The floor and the ceiling of every board: an agent that guesses, and one that knows the way."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from imagenav_gym.envs.core import ImageNavCore
from imagenav_gym.navigation import next_action


class RandomAgent:
    """Takes every action, stopping included, with the same probability."""

    def probabilities(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> np.ndarray:
        return np.full((np.size(episode_starts), 4), 1 / 4)

    def keep(self, rows: ArrayLike) -> None:
        """It has no memory to narrow."""


class Oracle:
    """Follows the shortest path. It is privileged: it reads the environment's true state, not its observations."""

    def __init__(self, core: ImageNavCore) -> None:
        self._core = core
        self._envs = np.arange(core.num_envs)

    def probabilities(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> np.ndarray:
        attempts = [self._core.attempts[env] for env in self._envs.tolist()]
        actions = [next_action(a.navmesh, a.position, a.yaw, a.episode.goal_position, a.protocol) for a in attempts]
        return np.eye(4)[actions]

    def keep(self, rows: ArrayLike) -> None:
        self._envs = self._envs[np.asarray(rows)]
