"""The paper's uncertainty-gated PD controller, as an agent for Formation, on any estimator of poses.

Planar vectors are complex numbers: ahead is real, and left is imaginary.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agents.baselines.estimators import Estimator, team_ages
from imagenav_gym.envs.team.pose_measures import POSITION, ROTATION, VARIANCES
from imagenav_gym.envs.team.radio import NOTHING
from imagenav_gym.errors import ImageNavError
from imagenav_gym.geometry import quaternion_to_yaw
from imagenav_gym.protocols import TeamProtocol

SMOOTHING = 0.6  # the weight of the newest measurement of the leader's velocity

# What a follower remembers. Places and headings are in the frame in which it adds up its own commands.
MEMORY = np.dtype(
    [
        ("position", complex),
        ("yaw", float),
        ("place", complex),  # where it should have been when the last message was sent
        ("heading", float),
        ("age", int),  # of that message
        ("velocity", complex),  # of the place
        ("turn", float),
        ("error", float, 3),  # forward, left and yaw
        ("trusted", bool, 3),
    ]
)


@dataclass(frozen=True)
class Gains:
    """Forward, sideways and yaw. The defaults are those of the authors' controller."""

    p: tuple[float, float, float] = (1.45, 1.3, 0.35)
    d: tuple[float, float, float] = (0.04, 0.08, 0.02)
    limits: tuple[float, float, float] = (0.75, 0.75, 0.8)  # m/s and rad/s
    position_gate: float = 0.75  # m²: a planar variance from which it does not translate
    rotation_gate: float = 0.4


class PDController:
    """Each follower steers for its place by its estimate of the leader's pose, and stands still without a message.

    With `feed_forward` it adds the velocity of that place, which it takes from successive estimates and its own
    commands. That removes the lag behind a moving leader, but amplifies an estimator's noise.
    """

    def __init__(
        self, estimator: Estimator, protocol: TeamProtocol, feed_forward: bool = False, gains: Gains | None = None
    ) -> None:
        if protocol.mount != "level":
            raise ImageNavError(f"The PD controller needs level cameras, not mount={protocol.mount!r}.")
        self.estimator, self.protocol, self.feed_forward, self.gains = (
            estimator,
            protocol,
            feed_forward,
            gains or Gains(),
        )
        self.privileged = getattr(estimator, "privileged", False)
        self.estimates: np.ndarray | None = None
        """(teams, N, N, 11), from the last step. Only the followers' estimates of the leader are asked for."""
        self._memory: np.ndarray = np.zeros((0, protocol.robots), MEMORY)

    def act(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> np.ndarray:
        """(teams, N, 3) commands."""
        starts = np.array(episode_starts, bool).reshape(-1)
        ages = team_ages(observations, starts, self.protocol)
        if not {"offset", "prev_action"} <= observations.keys():
            raise ImageNavError("The PD controller needs the observations of a Formation environment.")
        if starts.all() or not len(self._memory):
            self._memory = np.zeros(ages.shape[:2], MEMORY)
        if len(self._memory) != len(starts):
            raise ImageNavError(
                f"The controller remembers {len(self._memory)} teams, but got {len(starts)}. Use `keep`."
            )
        memory, gains, age = self._memory, self.gains, ages[:, :, 0]
        memory[starts] = np.zeros(1, MEMORY)

        leader = self._estimate_leader(observations, starts, ages)
        (x, _, z), variances = np.moveaxis(leader[..., POSITION], -1, 0), leader[..., VARIANCES]
        sure = variances[..., [0, 2]].max(-1) < gains.position_gate, variances[..., 3] < gains.rotation_gate
        usable = (age != NOTHING) & np.isfinite(leader).all(-1) & (np.arange(self.protocol.robots) > 0)
        trusted = np.stack([sure[0], sure[0], sure[1]], -1) & usable[..., None]
        angle = np.where(usable, quaternion_to_yaw(leader[..., ROTATION]), 0)
        gap = np.where(usable, -z - 1j * x, 0) + np.exp(1j * angle) * (np.asarray(observations["offset"]) @ (1, 1j))

        error, velocity = _axes(gap, angle), np.zeros(3)
        if self.feed_forward:
            velocity = self._track(np.asarray(observations["prev_action"]), gap, angle, age, trusted)
            error += velocity * age[..., None] / self.protocol.rate
        change = (error - memory["error"]) * memory["trusted"]
        change[..., 2] = _wrap(change[..., 2])
        memory["error"], memory["trusted"], memory["age"] = error, trusted, age
        command = velocity + error * gains.p + change * self.protocol.rate * gains.d
        return np.where(trusted, np.clip(command, np.negative(gains.limits), gains.limits), 0).astype(np.float32)

    def keep(self, rows: ArrayLike) -> None:
        """Narrow the batch to these teams, given as indices or as a mask."""
        self.estimator.keep(rows)
        if len(self._memory):
            self._memory = self._memory[np.asarray(rows)]

    def _estimate_leader(self, observations: Mapping[str, Any], starts: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """The other messages are hidden, which spares the estimator their pairs."""
        needed = np.eye(self.protocol.robots, dtype=bool)
        needed[:, 0] = True
        action = self.estimator.act({**observations, "ages": np.where(needed, ages, NOTHING)}, starts)
        self.estimates = np.asarray(action["poses"] if isinstance(action, Mapping) else action)
        return self.estimates[:, :, 0]

    def _track(
        self, command: np.ndarray, gap: np.ndarray, angle: np.ndarray, age: np.ndarray, trusted: np.ndarray
    ) -> np.ndarray:
        """(teams, N, 3): the velocity of each follower's place, in the follower's frame."""
        memory, rate = self._memory, self.protocol.rate
        memory["position"] += np.exp(1j * memory["yaw"]) * (command[..., :2] @ (1, 1j)) / rate
        memory["yaw"] += command[..., 2] / rate
        facing = np.exp(1j * memory["yaw"])
        place, heading = memory["position"] + facing * gap, memory["yaw"] + angle
        steps = memory["age"] + 1 - age  # between the two messages; 0 if no new one has come
        known = trusted & memory["trusted"]
        moves = ("velocity", place - memory["place"], 0), ("turn", _wrap(heading - memory["heading"]), 2)
        for name, move, axis in moves:
            measured = move * rate / np.maximum(steps, 1)
            measured /= np.maximum(np.abs(measured), 1)  # no leader is faster than a command can be
            memory[name] = (memory[name] + SMOOTHING * (steps > 0) * (measured - memory[name])) * known[..., axis]
        memory["place"], memory["heading"] = place, heading
        return _axes(memory["velocity"] / facing, memory["turn"])


def _axes(planar: np.ndarray, yaw: np.ndarray) -> np.ndarray:
    return np.stack([planar.real, planar.imag, yaw], -1)


def _wrap(angle: np.ndarray) -> np.ndarray:
    return (angle + np.pi) % (2 * np.pi) - np.pi
