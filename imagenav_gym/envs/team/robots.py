"""A batch of teams, seen as a batch of single robots, each with only what its radio has delivered."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from imagenav_gym.datasets.team_episodes import TeamEpisode
from imagenav_gym.envs.team.core import TeamCore, check_actions
from imagenav_gym.envs.team.radio import Inbox


class RobotCore:
    """A core whose environments are the robots that act, team after team. A team's robots start and end together.

    A peer's frame stands in for its message: it is the one that the delivered message was made from, or black. A
    follower gets the leader's as `peer`, with its `age`; in relative localization a robot gets `peers` and `ages`.
    """

    def __init__(self, teams: TeamCore) -> None:
        self.teams = teams
        self.task, self.protocol, self.split, self.episodes = teams.task, teams.protocol, teams.split, teams.episodes
        self.seed, self.describe, self.close = teams.seed, teams.describe, teams.close
        self.actors = range(teams.first_actor, self.protocol.robots)
        self.num_envs = teams.num_envs * len(self.actors)
        self.action_space = _one_robot(teams.action_space)
        observed = _one_robot(teams.observation_space).spaces
        if teams.first_actor:
            del observed["ages"]
            observed["peer"] = _one_robot(teams.observation_space["rgb"])
            observed["age"] = spaces.Box(-1, self.protocol.max_age, (1,), np.int32)
        else:
            observed["peers"] = teams.observation_space["rgb"]
        self.observation_space = spaces.Dict(observed)
        self._inboxes = [Inbox(self.protocol) for _ in range(teams.num_envs)]
        self._latest: dict[int, dict[str, np.ndarray]] = {}

    def reset(self, mask: ArrayLike | None = None, episodes: Sequence[TeamEpisode] | None = None) -> None:
        """Start anew the teams of the chosen robots. `episodes` has one for each such team."""
        chosen = np.ones(self.num_envs, bool) if mask is None else np.asarray(mask)
        teams = np.count_nonzero(chosen.reshape(self.teams.num_envs, -1), axis=1) > 0
        self.teams.reset(teams, episodes)
        self._draw(teams)

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Take every robot's action. Return its own reward, and whether it was terminated and truncated."""
        checked = check_actions(actions, self.action_space, (self.num_envs,), finite=False)
        _, terminated, truncated = self.teams.step(self._by_team(checked))
        self._draw(np.ones(self.teams.num_envs, bool))
        rewards = [self.teams.attempts[team].rewards[robot] for team, robot in self._robots(None)]
        return np.array(rewards), terminated.repeat(len(self.actors)), truncated.repeat(len(self.actors))

    def observe(self, mask: ArrayLike | None = None) -> dict[str, np.ndarray]:
        rows = [self._view(team, robot) for team, robot in self._robots(mask)]
        return {key: np.array([row[key] for row in rows]) for key in self.observation_space}

    def infos(self, mask: ArrayLike | None = None) -> list[dict[str, Any]]:
        """A robot's own entry of each of its team's arrays, and at the end the whole team's measures."""
        infos = self.teams.infos()
        return [
            {key: value[robot] if isinstance(value, np.ndarray) else value for key, value in infos[team].items()}
            for team, robot in self._robots(mask)
        ]

    def render(self, index: int) -> np.ndarray:
        return self.teams.render(index // len(self.actors))

    def _robots(self, mask: ArrayLike | None) -> list[tuple[int, int]]:
        rows = range(self.num_envs) if mask is None else np.flatnonzero(mask).tolist()
        return [(row // len(self.actors), self.actors[row % len(self.actors)]) for row in rows]

    def _by_team(self, actions: Any) -> Any:
        if isinstance(actions, dict):
            return {key: self._by_team(value) for key, value in actions.items()}
        stacked = np.zeros((self.teams.num_envs, self.protocol.robots, *actions.shape[1:]), np.float32)
        stacked[:, self.actors.start :] = actions.reshape(self.teams.num_envs, -1, *actions.shape[1:])
        return stacked

    def _draw(self, teams: np.ndarray) -> None:
        observations = self.teams.observe(teams)
        for row, team in enumerate(np.flatnonzero(teams).tolist()):
            self._latest[team] = {key: value[row] for key, value in observations.items()}
            self._inboxes[team].post([self._latest[team]["rgb"]])

    def _view(self, team: int, robot: int) -> dict[str, Any]:
        view = {key: value[robot] for key, value in self._latest[team].items()}
        ages = view["ages"][:1] if self.teams.first_actor else view["ages"]
        delivered = (self._inboxes[team].read(0, sender, age) for sender, age in enumerate(ages.tolist()))
        frames = [np.zeros_like(view["rgb"]) if frame is None else frame for frame in delivered]
        return view | {"peer": frames[0], "age": ages, "peers": frames}


def _one_robot(space: Any) -> Any:
    """A space without its first axis."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict({key: _one_robot(part) for key, part in space.items()})
    return spaces.Box(space.low[0], space.high[0], dtype=space.dtype)
