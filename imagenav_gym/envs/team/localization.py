"""One episode of relative localization: robots roam by themselves, and their estimates are scored."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from imagenav_gym.datasets.team_episodes import TeamEpisode
from imagenav_gym.envs.team.attempt import TeamAttempt
from imagenav_gym.envs.team.pose_measures import (
    MAX_VARIANCE,
    MIN_VARIANCE,
    ScoredPairs,
    map_measures,
    map_overlap,
    pose_measures,
    pose_reward,
)
from imagenav_gym.navigation import NavMesh
from imagenav_gym.protocols import TeamProtocol
from imagenav_gym.teams.maps import CELLS, Floor
from imagenav_gym.teams.placing import place_group, spot_near
from imagenav_gym.teams.poses import relative_poses, visible_pairs

ROAMING_TURN = 0.8  # rad/s, at most
WAYPOINT_TRIES = 8  # before a robot waits for a step


class LocalizationAttempt(TeamAttempt):
    """An action is scored against the poses at which its observation was drawn; then the robots move on."""

    def __init__(self, episode: TeamEpisode, navmesh: NavMesh, protocol: TeamProtocol) -> None:
        rng = episode.random("motion")
        starts = place_group(navmesh, protocol.robots, protocol.spread, 2 * protocol.body_radius, rng)
        yaws = rng.uniform(-math.pi, math.pi, protocol.robots)
        super().__init__(episode, navmesh, protocol, starts, yaws)
        self._roams = [
            _roam(navmesh, starts[0], start, yaw, protocol, rng)
            for start, yaw in zip(starts, yaws.tolist(), strict=True)
        ]
        self._floor = Floor(navmesh, starts[0])
        self._history: list[tuple[np.ndarray, ...]] = []
        self._overlaps: list[np.ndarray] = []

    @staticmethod
    def task_spaces(protocol: TeamProtocol) -> tuple[dict[str, spaces.Space], spaces.Space]:
        count, reach = protocol.robots, 2 * protocol.spread + 2
        low = np.array([-reach] * 3 + [-1] * 4 + [MIN_VARIANCE] * 4, np.float32)
        high = np.array([reach] * 3 + [1] * 4 + [MAX_VARIANCE] * 4, np.float32)
        poses = spaces.Box(np.tile(low, (count, count, 1)), np.tile(high, (count, count, 1)))
        maps = spaces.Box(0, 1, (count, CELLS, CELLS), np.float32)
        return {}, spaces.Dict(poses=poses, maps=maps) if protocol.maps else poses

    def true_poses(self) -> tuple[np.ndarray, np.ndarray]:
        """(N, N, 3) positions and (N, N, 4) rotations: entry [i, j] is camera j in camera i's frame, now."""
        return relative_poses(self.eyes, self.rotations)

    def true_maps(self) -> np.ndarray:
        """(N, 60, 60) bool, now."""
        return self._floor.maps(self.positions, self.yaws)

    def skip(self) -> None:
        """A step at which nothing is scored."""
        self.steps += 1
        self._move()
        self._sense()

    def scored_pairs(self) -> ScoredPairs:
        """Every estimate so far of a robot whose message was held."""
        *columns, scored = map(np.array, zip(*self._history, strict=True))
        return ScoredPairs(*(column[scored] for column in columns))

    def map_overlaps(self) -> np.ndarray:
        """(M, 2): the Dice and IoU of every map so far."""
        return np.reshape(self._overlaps, (-1, 2))

    def measures(self) -> dict[str, float]:
        return pose_measures(self.scored_pairs()) | map_measures(self.map_overlaps()) if self._history else {}

    def _advance(self, action: Any) -> np.ndarray:
        estimates = action
        if isinstance(action, Mapping):
            estimates = action["poses"]
            self._overlaps.append(map_overlap(action["maps"], self.true_maps()))
        truth, scored = self.true_poses(), self.heard()
        self._history.append((estimates, *truth, visible_pairs(self.yaws), scored))
        self._move()
        return (pose_reward(estimates, *truth) * scored).sum(1) / np.maximum(scored.sum(1), 1)

    def _move(self) -> None:
        positions, yaws = zip(*map(next, self._roams), strict=True)
        self.positions, self.yaws = np.array(positions), np.array(yaws)


def _roam(
    mesh: NavMesh, centre: np.ndarray, here: np.ndarray, yaw: float, protocol: TeamProtocol, rng: np.random.RandomState
) -> Iterator[tuple[np.ndarray, float]]:
    """A robot's pose at every step. It drives to one random waypoint after another, turning at a random rate."""
    stride = protocol.speed / protocol.rate
    while True:
        turn = rng.uniform(-ROAMING_TURN, ROAMING_TURN) / protocol.rate
        corners = _next_leg(mesh, centre, here, protocol.spread, rng)
        reached = np.append(0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum())
        distances = np.arange(1, max(reached[-1] // stride, 1) + 1) * stride
        for point in np.stack([np.interp(distances, reached, axis) for axis in corners.T], 1).tolist():
            here, yaw = mesh.snap(point), math.remainder(yaw + turn, math.tau)
            yield here, yaw


def _next_leg(
    mesh: NavMesh, centre: np.ndarray, here: np.ndarray, radius: float, rng: np.random.RandomState
) -> np.ndarray:
    """The corners of a path from `here` that stays within `radius` of `centre`."""
    for _ in range(WAYPOINT_TRIES):
        if (waypoint := spot_near(mesh, centre, radius, rng)) is not None:
            corners = mesh.path(here, waypoint)
            if len(corners) and np.hypot(*(corners[1:] - centre).T[::2]).max(initial=0) <= radius:
                return corners
    return here[None]
