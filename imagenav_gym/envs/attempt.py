"""One agent in one episode: motion, reward and Habitat's measures."""

import math
from typing import Any

import numpy as np

from imagenav_gym.datasets import Episode
from imagenav_gym.errors import ImageNavError
from imagenav_gym.geometry import quaternion_to_yaw
from imagenav_gym.navigation import NavMesh, Targets, step_body
from imagenav_gym.protocols import Action, Protocol

SUCCESS_REWARD = 10.0
STEP_COST = 0.01
TILTS: dict[int, int] = {Action.LOOK_UP: 1, Action.LOOK_DOWN: -1}
START_TOLERANCE = 1.0  # metres from the navmesh; published starts can lie a little off one that was rebuilt


class Attempt:
    """The true state of an episode under way. Agents see none of it."""

    def __init__(self, episode: Episode, navmesh: NavMesh, protocol: Protocol) -> None:
        self.episode, self.navmesh, self.protocol = episode, navmesh, protocol
        self.position = tuple(np.array(episode.start_position, np.float32).tolist())
        self.yaw = self.start_yaw = float(quaternion_to_yaw(episode.start_rotation))
        self.tilt = 0.0
        self._targets = Targets(navmesh, episode.targets)
        self.distance, self.target = self._targets.nearest(self.position)
        self.start_distance, self.first_target = self.distance, self.target
        self.trail = [self.position]
        self.path_length = 0.0
        self.steps = 0
        self.last_action: int | None = None
        self.collided = False
        if not math.dist(navmesh.snap(self.position).tolist(), self.position) <= START_TOLERANCE:
            raise ImageNavError(f"The start of {episode} is off the navmesh. Check that they belong together.")
        if self.distance == math.inf:
            raise ImageNavError(f"The goal of {episode} cannot be reached on the navmesh for the body {protocol.body}.")

    @property
    def stopped(self) -> bool:
        return self.last_action == Action.STOP

    @property
    def ended(self) -> bool:
        return self.stopped or self.steps >= self.protocol.max_steps

    @property
    def success(self) -> bool:
        return self.stopped and self.distance < self.protocol.success_distance

    def step(self, action: int) -> float:
        """Act, and return the reward."""
        before, self.last_action = self.distance, action
        if action in TILTS:
            self.tilt += TILTS[action] * math.radians(self.protocol.tilt_angle)  # without limit, as in Habitat
            self.collided = False
        else:
            moved, self.yaw, self.collided = step_body(self.navmesh, self.position, self.yaw, action, self.protocol)
            if (position := tuple(moved.tolist())) != self.position:
                self._arrive(position)
        self.steps += 1
        return SUCCESS_REWARD * self.success + before - self.distance - STEP_COST

    def _arrive(self, position: tuple[float, ...]) -> None:
        self.path_length += math.dist(position, self.position)
        self.position = position
        self.trail.append(position)
        distance, target = self._targets.nearest(position)
        if distance < math.inf:  # on a border, Habitat's snap can pick a neighbouring island for a step
            self.distance, self.target = distance, target

    def info(self) -> dict[str, Any]:
        position = np.array(self.position, np.float32)
        info = {"position": position, "distance_to_goal": self.distance, "collided": self.collided}
        if self.ended:
            shortest = max(self.start_distance, 1e-6)
            efficiency = shortest / max(shortest, self.path_length)
            info["success"] = float(self.success)
            info["spl"] = self.success * efficiency
            info["soft_spl"] = max(0.0, 1 - self.distance / shortest) * efficiency
        return info

    def gps(self) -> tuple[float, float]:
        """Metres ahead of and to the right of the start, as it faced."""
        x, _, z = (now - start for now, start in zip(self.position, self.episode.start_position, strict=True))
        cos, sin = math.cos(self.start_yaw), math.sin(self.start_yaw)
        return -x * sin - z * cos, x * cos - z * sin

    def compass(self) -> float:
        """Radians turned left since the start, in [-π, π]."""
        return math.remainder(self.yaw - self.start_yaw, math.tau)
