"""A batch of teams, seen as a batch of single robots, each with only what its radio has delivered."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from imagenav_gym.datasets.team_episodes import TeamEpisode
from imagenav_gym.envs.team.core import TeamCore, check_actions
from imagenav_gym.envs.team.radio import NOTHING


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
        self._latest: dict[str, Any] = {}  # the teams' observation
        self._senders = np.arange(1 if teams.first_actor else self.protocol.robots)
        self._sent: Any = None  # (slots + 1, teams, senders, H, W, 3): a ring of the last steps' frames, then black
        self._slots, self._now = min(self.protocol.max_age, self.protocol.max_steps) + 1, 0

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
        self._now = (self._now + 1) % self._slots
        self._draw(np.ones(self.teams.num_envs, bool))
        rewards = np.array([self.teams.attempts[team].rewards for team in range(self.teams.num_envs)])
        return (
            rewards[:, self.actors.start :].ravel(),
            terminated.repeat(len(self.actors)),
            truncated.repeat(len(self.actors)),
        )

    def observe(self, mask: ArrayLike | None = None) -> dict[str, np.ndarray]:
        """The arrays are new. Frames are tensors if the teams' core keeps them on a GPU."""
        teams, robots = self._robots(mask)
        view = {key: value[teams, robots] for key, value in self._latest.items()}
        ages = view["ages"][:, self._senders]
        slots = np.where(ages == NOTHING, self._slots, (self._now - ages.astype(np.int64)) % self._slots)
        frames = self._sent[slots, teams[:, None], self._senders]
        view |= {"peer": frames[:, 0], "age": ages, "peers": frames}
        return {key: view[key] for key in self.observation_space}

    def infos(self, mask: ArrayLike | None = None) -> list[dict[str, Any]]:
        """A robot's own entry of each of its team's arrays, and at the end the whole team's measures."""
        infos = self.teams.infos()
        return [
            {key: value[robot] if isinstance(value, np.ndarray) else value for key, value in infos[team].items()}
            for team, robot in np.transpose(self._robots(mask)).tolist()
        ]

    def render(self, index: int) -> np.ndarray:
        return self.teams.render(index // len(self.actors))

    def _robots(self, mask: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        """The team of each chosen robot, and its number there."""
        teams, actors = np.divmod(np.arange(self.num_envs) if mask is None else np.flatnonzero(mask), len(self.actors))
        return teams, actors + self.actors.start

    def _by_team(self, actions: Any) -> Any:
        if isinstance(actions, dict):
            return {key: self._by_team(value) for key, value in actions.items()}
        stacked = np.zeros((self.teams.num_envs, self.protocol.robots, *actions.shape[1:]), np.float32)
        stacked[:, self.actors.start :] = actions.reshape(self.teams.num_envs, -1, *actions.shape[1:])
        return stacked

    def _draw(self, teams: np.ndarray) -> None:
        """A team that starts anew overwrites this step's slot. Its ages never reach back to the older ones."""
        if teams.all():
            self._latest = self.teams.observe()
        elif teams.any():
            for key, value in self.teams.observe(teams).items():
                self._latest[key][teams] = value
        frames = self._latest["rgb"][:, : len(self._senders)]
        if self._sent is None:
            shape = self._slots + 1, *frames.shape
            self._sent = np.zeros(shape, np.uint8) if isinstance(frames, np.ndarray) else frames.new_zeros(shape)
        self._sent[self._now] = frames


def _one_robot(space: Any) -> Any:
    """A space without its first axis."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict({key: _one_robot(part) for key, part in space.items()})
    return spaces.Box(space.low[0], space.high[0], dtype=space.dtype)
