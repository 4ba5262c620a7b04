"""A training reward for an agent that must search: it pays for new ground, and for progress only near the goal."""

import math

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from imagenav_gym.protocols import Action

NEAR = 3.0
"""Geodesic metres. Farther away the agent seldom knows where the goal is, so progress there is noise."""
PROGRESS, SUCCESS, COLLISION, STEP = 0.2, 3.0, -0.01, -0.002
TILT = -0.03
"""For looking up or down. If that is free, PPO's entropy bonus spends a quarter of all steps on it."""


class Exploring(VecEnvWrapper):
    """Replaces the rewards. Observations are untouched, and episode statistics keep the environment's own reward."""

    def __init__(self, envs: VecEnv, per_square_metre: float, stop_fine: float) -> None:
        super().__init__(envs)
        self.per_square_metre, self.stop_fine = per_square_metre, stop_fine
        self._visited: list[set[tuple[int, ...]]] = [set() for _ in range(self.num_envs)]
        self._distances = [NEAR] * self.num_envs

    def reset(self) -> VecEnvObs:
        for visited in self._visited:
            visited.clear()
        return self.venv.reset()

    def step_async(self, actions: np.ndarray) -> None:
        self._tilts = np.ravel(actions) >= Action.LOOK_UP
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, _, ended, infos = self.venv.step_wait()
        rewards = np.zeros(self.num_envs, np.float32)
        for env, (info, visited) in enumerate(zip(infos, self._visited, strict=True)):
            x, y, z = info["position"].tolist()
            cell, distance = (math.floor(x), round(y / 2), math.floor(z)), min(info["distance_to_goal"], NEAR)
            reward = STEP + COLLISION * info["collided"] + TILT * self._tilts[env]
            if visited:
                reward += PROGRESS * (self._distances[env] - distance) + self.per_square_metre * (cell not in visited)
            visited.add(cell)
            self._distances[env] = distance
            if ended[env]:
                visited.clear()
                reward += 0 if info["TimeLimit.truncated"] else SUCCESS if info["success"] else -self.stop_fine
            rewards[env] = reward
        return observations, rewards, ended, infos
