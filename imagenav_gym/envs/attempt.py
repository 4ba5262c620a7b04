"""One agent in one episode: motion, reward and Habitat's measures."""

import ctypes
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from imagenav_gym.datasets import Episode
from imagenav_gym.envs.stepping import STATE, State, step_states
from imagenav_gym.errors import ImageNavError
from imagenav_gym.geometry import quaternion_to_yaw
from imagenav_gym.navigation import NavMesh, Targets
from imagenav_gym.navigation.body import gait_of
from imagenav_gym.navigation.compiling import per_thread
from imagenav_gym.protocols import Action, Protocol

START_TOLERANCE = 1.0  # metres from the navmesh; published starts can lie a little off one that was rebuilt
ACTIONS = range(len(Action))


class Attempt(State):
    """The true state of an episode under way. Agents see none of it. `State` lists the attributes that steps change."""

    __hash__ = object.__hash__  # a C structure has none

    def __init__(self, episode: Episode, navmesh: NavMesh, protocol: Protocol) -> None:
        self.episode, self.navmesh, self.protocol = episode, navmesh, protocol
        self.position = start = tuple(np.array(episode.start_position, np.float32).tolist())
        self.yaw = self.start_yaw = float(quaternion_to_yaw(episode.start_rotation))
        self._targets = Targets(navmesh, episode.targets)
        self.addresses = self._targets.addresses()
        self.distance, self.nearest = self._targets.nearest_index(start)
        self.start_distance, self.first_target = self.distance, self.target
        self.trail = [start]
        if not math.dist(navmesh.snap(start).tolist(), start) <= START_TOLERANCE:
            raise ImageNavError(f"The start of {episode} is off the navmesh. Check that they belong together.")
        if self.distance == math.inf:
            raise ImageNavError(f"The goal of {episode} cannot be reached on the navmesh for the body {protocol.body}.")

    def __setstate__(self, *state: Any) -> None:
        """A copy has its own arrays, at other addresses."""
        super().__setstate__(*state)  # type: ignore[misc]
        self.addresses = self._targets.addresses()

    @property
    def position(self) -> tuple[float, ...]:
        return tuple(self.place[:])

    @position.setter
    def position(self, position: Sequence[float]) -> None:
        self.place[:] = position

    @property
    def target(self) -> np.ndarray:
        """The nearest of the episode's targets."""
        return self._targets.points[self.nearest]

    @property
    def last_action(self) -> int | None:
        return self.prev_action - 1 if self.prev_action else None

    @property
    def path_length(self) -> float:
        """Added up in order, which `sum` does not do in every Python."""
        return functools.reduce(operator.add, map(math.dist, self.trail[1:], self.trail), 0.0)

    def step(self, action: int) -> float:
        """Act, and return the reward."""
        if action not in ACTIONS:
            raise ImageNavError(f"There is no action {action}. Choose from 0 to {ACTIONS[-1]}.")
        step_all([self], [action])
        return self.reward

    def info(self) -> dict[str, Any]:
        return infos_of([self])[0]

    def measures(self) -> dict[str, float]:
        """Of an episode that has ended."""
        shortest = max(self.start_distance, 1e-6)
        efficiency = shortest / max(shortest, self.path_length)
        progress = max(0.0, 1 - self.distance / shortest)
        return {"success": float(self.success), "spl": self.success * efficiency, "soft_spl": progress * efficiency}

    def gps(self) -> tuple[float, float]:
        """Metres ahead of and to the right of the start, as it faced."""
        x, _, z = (now - start for now, start in zip(self.position, self.episode.start_position, strict=True))
        cos, sin = math.cos(self.start_yaw), math.sin(self.start_yaw)
        return -x * sin - z * cos, x * cos - z * sin

    def compass(self) -> float:
        """Radians turned left since the start, in [-π, π]."""
        return math.remainder(self.yaw - self.start_yaw, math.tau)


def step_all(attempts: Sequence[Attempt], actions: Sequence[int]) -> None:
    """Take a valid action in each of some attempts, which share a protocol."""
    if not attempts:
        return
    protocol, addresses = attempts[0].protocol, np.fromiter(map(ctypes.addressof, attempts), np.int64)
    limits = math.radians(protocol.tilt_angle), float(protocol.success_distance), float(protocol.max_steps)
    step_states(addresses, np.array(actions, np.int64), per_thread.scratch, gait_of(protocol), *limits)
    for attempt in attempts:
        if attempt.moved:
            attempt.trail.append(attempt.position)


def states_of(attempts: Sequence[Attempt]) -> np.ndarray:
    """A read-only copy of each one's `State`."""
    return np.frombuffer(b"".join(attempts), STATE)


def infos_of(attempts: Sequence[Attempt]) -> list[dict[str, Any]]:
    positions = states_of(attempts)["place"].astype(np.float32)
    infos = []
    for attempt, position in zip(attempts, positions, strict=True):
        info = {"position": position, "distance_to_goal": attempt.distance, "collided": attempt.collided}
        infos.append(info | attempt.measures() if attempt.ended else info)
    return infos
