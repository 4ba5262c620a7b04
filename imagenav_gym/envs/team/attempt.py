"""What an episode of either multi-robot task keeps: robots, their cameras and their radio."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gymnasium import spaces

from imagenav_gym.datasets.team_episodes import TeamEpisode
from imagenav_gym.envs.team.radio import Radio
from imagenav_gym.navigation import NavMesh
from imagenav_gym.protocols import TeamProtocol
from imagenav_gym.teams.mounts import draw_mounts


class TeamAttempt(ABC):
    """The true state. Everything random follows from the episode, whatever the environment's seed."""

    first_actor = 0  # the robots before this one take no actions

    def __init__(
        self, episode: TeamEpisode, navmesh: NavMesh, protocol: TeamProtocol, positions: np.ndarray, yaws: np.ndarray
    ) -> None:
        self.episode, self.navmesh, self.protocol = episode, navmesh, protocol
        self.positions, self.yaws = positions, yaws  # (N, 3) on the floor, and (N,) radians
        self.mounts = draw_mounts(protocol, protocol.robots, episode.random("mounts"))
        self.steps = 0
        self.rewards = np.zeros(protocol.robots)  # of the last step, by robot
        self.trail: list[np.ndarray] = []  # the positions at every step
        self._radio = Radio(protocol, episode.random("radio"))
        self._sense()

    @property
    def ended(self) -> bool:
        return self.steps >= self.protocol.max_steps

    def step(self, action: Any) -> float:
        """Take a checked action. Return the mean reward of the robots that act."""
        self.steps += 1
        self.rewards = self._advance(action)
        self._sense()
        return float(self.rewards.sum()) / (self.protocol.robots - self.first_actor)

    def heard(self) -> np.ndarray:
        """(N, N) bool: robot i holds a message from another, j."""
        return (self.ages >= 0) & ~np.eye(self.protocol.robots, dtype=bool)

    def observation(self) -> dict[str, np.ndarray]:
        """All but the frames."""
        return {"ages": self.ages}

    def info(self) -> dict[str, Any]:
        info = {"positions": self.positions.copy(), "yaws": self.yaws.copy(), "rewards": self.rewards.copy()}
        return info | self.measures() if self.ended else info

    @staticmethod
    @abstractmethod
    def task_spaces(protocol: TeamProtocol) -> tuple[dict[str, spaces.Space], spaces.Space]:
        """What the task adds to the observation, and its action."""

    @abstractmethod
    def measures(self) -> dict[str, float]:
        """Of the steps so far."""

    @abstractmethod
    def _advance(self, action: Any) -> np.ndarray:
        """Replace `positions` and `yaws` with new arrays, and return each robot's reward."""

    def _sense(self) -> None:
        self.trail.append(self.positions)
        self.eyes, self.rotations = self.mounts.cameras(self.positions, self.yaws)
        self.ages = self._radio.exchange(self.steps, self.positions)
