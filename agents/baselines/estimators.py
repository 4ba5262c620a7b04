"""The floor and the ceiling of relative localization: an agent that guesses, and one that knows."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from imagenav_gym import houses
from imagenav_gym.datasets.sources import HouseSeed
from imagenav_gym.envs.team.core import TeamCore
from imagenav_gym.envs.team.pose_measures import MIN_VARIANCE, POSITION, ROTATION, VARIANCES
from imagenav_gym.envs.team.radio import Inbox
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import TeamProtocol
from imagenav_gym.teams.maps import CELLS, Floor
from imagenav_gym.teams.placing import place_group
from imagenav_gym.teams.poses import relative_poses

UNKNOWN_ROTATION = 4.0  # the mean squared chordal distance between random headings
MEAN_MAP_HOUSES, MEAN_MAP_GROUPS = 16, 32  # and the groups in each


class Estimator(Protocol):
    """An agent of relative localization. It may skip the pairs whose `ages` are -1."""

    def act(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> Any:
        """(teams, N, N, 11) estimates, or with maps a dictionary of `poses` and `maps`. Each call is one step."""

    def keep(self, rows: ArrayLike) -> None:
        """From now on the batch has only these teams."""


class ConstantGuess:
    """Says that every peer is where it is itself, with a variance to match, and that every cell is navigable."""

    def __init__(self, protocol: TeamProtocol) -> None:
        self.protocol = protocol

    def act(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> Any:
        teams = len(team_ages(observations, episode_starts, self.protocol))
        return with_guessed_maps(guesses(self.protocol, teams), self.protocol)

    def keep(self, rows: ArrayLike) -> None:
        """It has no memory to narrow."""


class MeanMap(ConstantGuess):
    """The constant guess, with the mean of the maps at random places in some training houses."""

    def __init__(self, protocol: TeamProtocol) -> None:
        super().__init__(protocol)
        rng, maps = np.random.RandomState(0), []
        for seed in houses.SPLITS["train"][:MEAN_MAP_HOUSES]:
            mesh = HouseSeed(seed).navmesh(*protocol.body)
            for _ in range(MEAN_MAP_GROUPS):
                feet = place_group(mesh, protocol.robots, protocol.spread, 0, rng)
                maps.append(Floor(mesh, feet[0]).maps(feet, rng.uniform(-np.pi, np.pi, len(feet))).mean(0))
        self.map = np.mean(maps, axis=0, dtype=np.float32)

    def act(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> Any:
        action = super().act(observations, episode_starts)
        return action | {"maps": action["maps"] * self.map} if self.protocol.maps else action


class TruePoses:
    """A perfect estimator, in either task. It is privileged: it reads the environment's true state.

    It still uses the radio, so it knows where a peer was when its message was sent, and nothing without a message.
    """

    privileged = True

    def __init__(self, core: TeamCore) -> None:
        self._core, self._envs, self._inbox = core, np.arange(core.num_envs), Inbox(core.protocol)

    def act(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> Any:
        protocol = self._core.protocol
        ages = team_ages(observations, episode_starts, protocol)
        attempts = [self._core.attempts[env] for env in self._envs.tolist()]
        self._inbox.post([np.hstack([attempt.eyes, attempt.rotations]) for attempt in attempts])
        estimates = guesses(protocol, len(ages))
        for team, robot, peer in neighbours(ages):
            pair = np.array([self._inbox.read(team, robot, 0), self._inbox.read(team, peer, ages[team, robot, peer])])
            positions, rotations = relative_poses(pair[:, :3], pair[:, 3:])
            estimate = estimates[team, robot, peer]
            estimate[POSITION], estimate[ROTATION], estimate[VARIANCES] = positions[0, 1], rotations[0, 1], MIN_VARIANCE
        if not protocol.maps:
            return estimates
        return {"poses": estimates, "maps": np.array([attempt.true_maps() for attempt in attempts], np.float32)}

    def keep(self, rows: ArrayLike) -> None:
        self._envs = self._envs[np.asarray(rows)]
        self._inbox.keep(rows)


def guesses(protocol: TeamProtocol, teams: int) -> np.ndarray:
    """(teams, N, N, 11): what can be said without looking."""
    guess = np.array([0, 0, 0, 0, 0, 0, 1, *[protocol.spread**2 / 4] * 3, UNKNOWN_ROTATION], np.float32)
    return np.tile(guess, (teams, protocol.robots, protocol.robots, 1))


def with_guessed_maps(estimates: np.ndarray, protocol: TeamProtocol) -> Any:
    """The action of an agent that predicts no maps."""
    if not protocol.maps:
        return estimates
    return {"poses": estimates, "maps": np.ones((*estimates.shape[:2], CELLS, CELLS), np.float32)}


def neighbours(ages: np.ndarray) -> list[list[int]]:
    """(team, robot, peer) for every message that a robot holds from another."""
    return np.argwhere((ages >= 0) & ~np.eye(ages.shape[-1], dtype=bool)).tolist()


def team_ages(observations: Mapping[str, ArrayLike], episode_starts: ArrayLike, protocol: TeamProtocol) -> np.ndarray:
    """The observed `ages`, if they are those of a batch of the protocol's teams."""
    ages, shape = np.asarray(observations.get("ages", ())), (np.size(episode_starts), protocol.robots, protocol.robots)
    if ages.shape != shape:
        raise ImageNavError(
            f"The agent needs the observation 'ages' of shape {shape}, not {ages.shape}. It takes batches of teams: for"
            " one environment, add a first axis."
        )
    return ages
