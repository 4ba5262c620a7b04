"""The Stable-Baselines3 VecEnv in which the robots of many teams share one policy."""

from typing import Any

from gymnasium import spaces

from agents.training.vec_env import CoreVecEnv
from imagenav_gym.envs.registration import make_team_core
from imagenav_gym.envs.team.robots import RobotCore
from imagenav_gym.errors import ImageNavError


class TeamVecEnv(CoreVecEnv):
    """Every robot that acts is one environment, with its own reward: `teams` times the followers, in Formation."""

    def __init__(self, env_id: str, teams: int = 1, *, tensors: bool = False, **env_kwargs: Any) -> None:
        core = RobotCore(make_team_core(env_id, teams, **env_kwargs))
        if isinstance(core.action_space, spaces.Dict):
            raise ImageNavError("Stable-Baselines3 has no dictionary actions. Leave `maps` out.")
        if tensors:
            core.teams.keep_frames_on_gpu()
        super().__init__(core)
