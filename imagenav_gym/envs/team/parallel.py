"""The multi-robot tasks in PettingZoo's parallel interface."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from imagenav_gym.envs.adapters import METADATA, check_render_mode, requested_episodes
from imagenav_gym.envs.registration import make_team_core
from imagenav_gym.envs.team.core import check_actions
from imagenav_gym.envs.team.robots import RobotCore
from imagenav_gym.errors import ImageNavError


class TeamParallelEnv(ParallelEnv):
    """One team, by the id and options of `gym.make`. The agents are the robots that act: `robot_0`, `robot_1`, ...

    Each has its own row of the team's observation, action and `info`, and of its peers what `RobotCore` describes.
    """

    def __init__(self, env_id: str, render_mode: str | None = None, **options: Any) -> None:
        self.render_mode = check_render_mode(render_mode)
        self.core = RobotCore(make_team_core(env_id, 1, **options))
        self.metadata = METADATA | {"name": env_id, "render_fps": self.core.protocol.rate}
        self.possible_agents = [f"robot_{robot}" for robot in self.core.actors]
        self.agents: list[str] = []
        self.observation_spaces = dict.fromkeys(self.possible_agents, self.core.observation_space)
        self.action_spaces = {agent: copy.deepcopy(self.core.action_space) for agent in self.possible_agents}

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict, dict]:
        if seed is not None:
            self.core.seed(seed)
        self.core.reset(episodes=requested_episodes(self.core, options, 1))
        self.agents = list(self.possible_agents)
        return self._observe(), self._by_agent(self.core.infos())

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        if not self.agents:
            raise ImageNavError("No episode is running. Call reset() before the next step().")
        if not (isinstance(actions, Mapping) and actions.keys() == set(self.agents)):
            raise ImageNavError(f"Expected a dictionary with an action for each of {', '.join(self.agents)}.")
        space = self.core.action_space
        rows = [check_actions(actions[agent], space, (), finite=False) for agent in self.agents]
        batch = {key: [row[key] for row in rows] for key in space} if isinstance(space, spaces.Dict) else rows
        rewards, terminated, truncated = (self._by_agent(values.tolist()) for values in self.core.step(batch))
        if any(truncated.values()):
            self.agents = []
        return self._observe(), rewards, terminated, truncated, self._by_agent(self.core.infos())

    def render(self) -> np.ndarray | None:
        return self.core.render(0) if self.render_mode else None

    def close(self) -> None:
        self.core.close()

    def _observe(self) -> dict[str, Any]:
        batch = self.core.observe()
        return self._by_agent([{key: batch[key][row] for key in batch} for row in range(self.core.num_envs)])

    def _by_agent(self, values: list[Any]) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))
