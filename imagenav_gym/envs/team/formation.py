"""One episode of driving in formation, and its measures."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from imagenav_gym.datasets.team_episodes import TeamEpisode
from imagenav_gym.envs.team.attempt import TeamAttempt
from imagenav_gym.navigation import NavMesh
from imagenav_gym.protocols import TeamProtocol

MAX_COMMAND = 1.0  # m/s on each axis, and rad/s
LOST = 1.0  # metres from its place, beyond which a follower is lost
REWARD_SCALE = 0.5  # metres
CONTACT_PENALTY = 0.5
BLOCKED = 1e-3  # metres by which a wall must change a move


class Tracking(NamedTuple):
    """A row for each follower and step. Join those of many episodes to measure them together."""

    distances: np.ndarray  # metres from its place
    angles: np.ndarray  # degrees from the leader's heading
    collisions: np.ndarray  # bool: a contact with a wall or a robot began

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def tracking_measures(tracking: Tracking, rate: float, episodes: int = 1, followers: int = 1) -> dict[str, float]:
    """Errors over all rows; `collisions` of the whole team in an episode; seconds of `time_lost` for a follower."""
    lost = tracking.distances > LOST
    return {
        "mean_error": float(tracking.distances.mean()),
        "median_error": float(np.median(tracking.distances)),
        "mean_heading_error": float(tracking.angles.mean()),
        "median_heading_error": float(np.median(tracking.angles)),
        "collisions": float(tracking.collisions.sum() / episodes),
        "time_lost": float(lost.sum() / rate / episodes / followers),
        "share_lost": float(lost.mean()),
    }


class FormationAttempt(TeamAttempt):
    """Robot 0 leads. Walls stop or deflect a robot; other robots do not, but touching one is a collision too."""

    first_actor = 1

    def __init__(self, episode: TeamEpisode, navmesh: NavMesh, protocol: TeamProtocol) -> None:
        from imagenav_gym.envs.team import tracks  # SciPy is slow to import

        self.offsets = tracks.formation_offsets(protocol.robots, protocol.spacing)
        self.track = tracks.plan_track(episode, navmesh, protocol)
        self.places = self.track.places(self.offsets)  # (T, N, 2): x and z of where each robot should be
        self.commands = np.zeros((protocol.robots, 3), np.float32)
        self.touching = [False] * protocol.robots
        self._rows: list[tuple[float, float, bool]] = []
        yaws = np.full(protocol.robots, math.remainder(self.track.yaws[0], math.tau))
        super().__init__(episode, navmesh, protocol, tracks.line_up(navmesh, self.track, self.offsets), yaws)

    @staticmethod
    def task_spaces(protocol: TeamProtocol) -> tuple[dict[str, spaces.Space], spaces.Space]:
        count, reach = protocol.robots, protocol.robots * protocol.spacing
        observed: dict[str, spaces.Space] = {
            "offset": spaces.Box(-reach, reach, (count, 2), np.float32),
            "prev_action": spaces.Box(-MAX_COMMAND, MAX_COMMAND, (count, 3), np.float32),
        }
        return observed, spaces.Box(-MAX_COMMAND, MAX_COMMAND, (count, 3), np.float32)

    def observation(self) -> dict[str, np.ndarray]:
        return super().observation() | {"offset": self.offsets.astype(np.float32), "prev_action": self.commands}

    def info(self) -> dict[str, Any]:
        errors = np.hypot(*(self.positions[:, ::2] - self.places[self.steps]).T)
        return super().info() | {"errors": errors, "collided": np.array(self.touching)}

    def tracking(self) -> Tracking:
        distances, angles, collisions = np.reshape(self._rows, (-1, 3)).T
        return Tracking(distances, np.degrees(angles), collisions.astype(bool))

    def measures(self) -> dict[str, float]:
        followers = self.protocol.robots - 1
        return tracking_measures(self.tracking(), self.protocol.rate, 1, followers) if self.steps else {}

    def _advance(self, action: Any) -> np.ndarray:
        self.commands = np.minimum(np.maximum(action, -MAX_COMMAND), MAX_COMMAND)
        self.commands[0] = 0  # the leader's velocity is not given away
        places, heading = self.places[self.steps].tolist(), float(self.track.yaws[self.steps])
        moves = (self.commands / self.protocol.rate).tolist()
        positions: list[list[float]] = []
        yaws, blocked = [], []
        for (x, y, z), yaw, (ahead, left, turn) in zip(self.positions.tolist(), self.yaws.tolist(), moves, strict=True):
            sin, cos = math.sin(yaw), math.cos(yaw)
            to_x, to_z, yaw = x - sin * ahead - cos * left, z - cos * ahead + sin * left, yaw + turn
            if not positions:
                (to_x, to_z), yaw = places[0], heading
            positions.append(self.navmesh.move((x, y, z), (to_x, y, to_z), sliding=True).tolist())
            yaws.append(math.remainder(yaw, math.tau))
            blocked.append(math.dist(positions[-1][::2], (to_x, to_z)) > BLOCKED)

        rewards = [0.0]
        for robot, here in enumerate(positions[1:], 1):
            near = sum(math.dist(here, other) < 2 * self.protocol.body_radius for other in positions)
            touching = blocked[robot] or near > 1
            distance, angle = math.dist(here[::2], places[robot]), abs(math.remainder(yaws[robot] - heading, math.tau))
            self._rows.append((distance, angle, touching and not self.touching[robot]))
            self.touching[robot] = touching
            rewards.append(math.exp(-distance / REWARD_SCALE) * (1 + math.cos(angle)) / 2 - CONTACT_PENALTY * touching)
        self.positions, self.yaws = np.array(positions, np.float32), np.array(yaws)
        return np.array(rewards)
