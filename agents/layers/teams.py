"""What every trained agent of the multi-robot tasks shares, and a recurrent policy as the followers of a formation."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from agents.layers.extractor import GoalCache
from agents.layers.policy import GRUPolicy
from imagenav_gym.envs.batch import kept_rows
from imagenav_gym.envs.team.formation import MAX_COMMAND
from imagenav_gym.envs.team.radio import Inbox
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import TeamProtocol


class TeamAgent(ABC):
    """Acts for batches of teams, whose observations are (teams, robots, ...). Each call of `act` is one step."""

    def __init__(self, header: Any) -> None:
        self.header, self.env_id, self.env_kwargs, self.steps = header, header.env_id, header.env_kwargs, header.steps
        self.protocol: TeamProtocol = header.protocol
        """At first the one that it was trained under. Assign the environment's if that has `maps` or another radio."""
        self._teams: int | None = None

    @torch.no_grad()
    def act(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> Any:
        """The environment's action for each team."""
        starts = np.array(episode_starts, bool).reshape(-1)
        frames, ages = (np.shape(observations.get(key, ())) for key in ("rgb", "ages"))
        if len(frames) != 5 or frames[0] != len(starts) or ages != (*frames[:2], frames[1]):
            raise ImageNavError(
                f"The agent needs a multi-robot task's 'rgb' and 'ages', and got the shapes {frames} and {ages} with"
                f" {len(starts)} episode starts. It takes batches of teams: for one environment, add a first axis."
            )
        if self._teams is None or starts.all():
            self._begin(dataclasses.replace(self.protocol, robots=frames[1]), "offset" in observations)
            self._teams = len(starts)
        if self._teams != len(starts):
            raise ImageNavError(
                f"The agent remembers {self._teams} teams, but got {len(starts)}. Start all anew, or drop some with"
                " `keep`."
            )
        return self._act(observations, starts)

    def keep(self, rows: ArrayLike) -> None:
        """Narrow the batch to these teams, given as indices or as a mask."""
        if self._teams is not None:
            teams = kept_rows(self._teams, rows)
            self._teams = len(teams)
            self._keep(teams)

    @abstractmethod
    def _begin(self, protocol: TeamProtocol, formation: bool) -> None:
        """Forget everything."""

    @abstractmethod
    def _act(self, observations: Mapping[str, ArrayLike], starts: np.ndarray) -> Any: ...

    @abstractmethod
    def _keep(self, teams: np.ndarray) -> None: ...


def read_inbox(inbox: Inbox, team: int, sender: int, age: int) -> Any:
    try:
        return inbox.read(team, sender, age)
    except IndexError:
        raise ImageNavError(
            f"A message is {age} steps old, and the agent has not kept it. Call `act` at every step of an episode, and"
            " first set `agent.protocol` to the environment's."
        ) from None


class Followers(TeamAgent):
    """Every follower runs the one policy, with a memory of its own, and takes its mean action.

    As in training, the leader's message is made from the frame that the radio has delivered.
    """

    def __init__(self, policy: GRUPolicy, header: Any) -> None:
        super().__init__(header)
        self.policy = policy.eval()

    def _begin(self, protocol: TeamProtocol, formation: bool) -> None:
        if not formation:
            raise ImageNavError(f"This agent drives a formation. Give it the observations of {self.env_id}.")
        self._inbox, self._goals = Inbox(protocol), GoalCache()
        self._memory = torch.zeros(0, protocol.robots - 1, self.policy.memory_size, device=self.policy.device)

    def _act(self, observations: Mapping[str, ArrayLike], starts: np.ndarray) -> np.ndarray:
        policy, frames, ages = self.policy, np.asarray(observations["rgb"]), np.asarray(observations["ages"])[:, 1:, :1]
        self._inbox.post(frames[:, :1].copy())
        peers = np.zeros_like(frames[:, 1:])
        for team, follower, _ in np.argwhere(ages >= 0):
            peers[team, follower] = read_inbox(self._inbox, team, 0, ages[team, follower, 0])
        own = {key: np.asarray(observations[key])[:, 1:] for key in ("rgb", "offset", "prev_action")}
        inputs = own | {"peer": peers, "age": ages, "starts": starts[:, None].repeat(ages.shape[1], 1)}
        tensors = {key: torch.tensor(value, device=policy.device).flatten(0, 1) for key, value in inputs.items()}
        if not len(self._memory):
            self._memory = self._memory.new_zeros(len(starts), *self._memory.shape[1:])
        memory, _ = policy.step(tensors, self._memory.flatten(0, 1), tensors["starts"], self._goals)
        self._memory = memory.view_as(self._memory)
        commands = policy.action_net(policy.latent(self._memory)).clamp(-MAX_COMMAND, MAX_COMMAND).cpu().numpy()
        return np.pad(commands, ((0, 0), (1, 0), (0, 0)))

    def _keep(self, teams: np.ndarray) -> None:
        self._inbox.keep(teams)
        self._memory, self._goals = self._memory[torch.from_numpy(teams)], GoalCache()
