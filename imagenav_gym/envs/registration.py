"""The environment ids."""

from typing import Any

import gymnasium as gym

from imagenav_gym.envs.core import ImageNavCore
from imagenav_gym.errors import ImageNavError
from imagenav_gym.tasks import IMAGENAV, INSTANCE_IMAGENAV, Task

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


def register_envs() -> None:
    for env_id, (task, dataset) in ENVS.items():
        gym.register(
            env_id,
            entry_point="imagenav_gym.envs.imagenav:ImageNavEnv",
            vector_entry_point="imagenav_gym.envs.imagenav:ImageNavVectorEnv",
            kwargs={"task": task.name, "dataset": dataset},
        )


def make_core(env_id: str, num_envs: int = 1, **options: Any) -> ImageNavCore:
    """The batched core behind an id, for trainers and evaluators that need no Gymnasium interface."""
    if env_id not in ENVS:
        raise ImageNavError(f"There is no environment {env_id!r}. Choose from: {', '.join(ENVS)}.")
    task, dataset = ENVS[env_id]
    return ImageNavCore(num_envs, task.name, dataset, **options)
