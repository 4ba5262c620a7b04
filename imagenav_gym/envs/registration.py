"""The environment ids."""

from typing import Any

import gymnasium as gym

from imagenav_gym.envs.core import ImageNavCore
from imagenav_gym.envs.team.core import TeamCore
from imagenav_gym.errors import ImageNavError
from imagenav_gym.tasks import FORMATION, IMAGENAV, INSTANCE_IMAGENAV, LOCALIZATION, Task, TeamTask

DEFAULT_ENV = "ImageNav-Houses-v0"
ENVS: dict[str, tuple[Task, str | None]] = {  # the task, and the data set
    DEFAULT_ENV: (IMAGENAV, "houses"),
    "ImageNav-HM3D-v0": (IMAGENAV, "hm3d"),
    "ImageNav-Gibson-v0": (IMAGENAV, "gibson"),
    "ImageNav-MP3D-v0": (IMAGENAV, "mp3d"),
    "ImageNav-v0": (IMAGENAV, None),
    "InstanceImageNav-Houses-v0": (INSTANCE_IMAGENAV, "houses"),
    "InstanceImageNav-HM3D-v0": (INSTANCE_IMAGENAV, "hm3d"),
    "InstanceImageNav-v0": (INSTANCE_IMAGENAV, None),
}
TEAM_ENVS: dict[str, tuple[TeamTask, str]] = {
    "RelativeLocalization-Houses-v0": (LOCALIZATION, "houses"),
    "RelativeLocalization-HM3D-v0": (LOCALIZATION, "hm3d"),
    "Formation-Houses-v0": (FORMATION, "houses"),
    "Formation-HM3D-v0": (FORMATION, "hm3d"),
}


def register_envs() -> None:
    for env_id, (task, dataset) in ENVS.items():
        gym.register(
            env_id,
            entry_point="imagenav_gym.envs.imagenav:ImageNavEnv",
            vector_entry_point="imagenav_gym.envs.imagenav:ImageNavVectorEnv",
            kwargs={"task": task.name, "dataset": dataset},
        )
    for env_id, (team_task, dataset) in TEAM_ENVS.items():
        gym.register(
            env_id,
            entry_point=f"imagenav_gym.envs.team.environments:{team_task.name}Env",
            vector_entry_point="imagenav_gym.envs.team.environments:TeamVectorEnv",
            kwargs={"task": team_task.name, "dataset": dataset},
        )


def make_core(env_id: str, num_envs: int = 1, **options: Any) -> ImageNavCore:
    """The batched core behind an id, for trainers and evaluators that need no Gymnasium interface."""
    if env_id in TEAM_ENVS:
        raise ImageNavError(f"{env_id} is a multi-robot task, and this needs one of: {', '.join(ENVS)}.")
    if env_id not in ENVS:
        raise ImageNavError(f"There is no environment {env_id!r}. Choose from: {', '.join(ENVS)}.")
    task, dataset = ENVS[env_id]
    return ImageNavCore(num_envs, task.name, dataset, **options)


def make_team_core(env_id: str, num_envs: int = 1, **options: Any) -> TeamCore:
    """`make_core` for the multi-robot tasks: a batch of `num_envs` teams."""
    if env_id not in TEAM_ENVS:
        raise ImageNavError(f"There is no multi-robot environment {env_id!r}. Choose from: {', '.join(TEAM_ENVS)}.")
    task, dataset = TEAM_ENVS[env_id]
    return TeamCore(num_envs, task.name, dataset, **options)


def parallel_env(env_id: str, **options: Any) -> Any:
    """A multi-robot task as a PettingZoo `ParallelEnv`. The options are those of `gym.make`."""
    from imagenav_gym.envs.team.parallel import TeamParallelEnv  # it needs this module

    return TeamParallelEnv(env_id, **options)
