"""The environment ids."""

from typing import Any

import gymnasium as gym

from imagenav_gym.envs.core import ImageNavCore
from imagenav_gym.errors import ImageNavError

DEFAULT_ENV = "ImageNav-Houses-v0"
DATASETS = {
    DEFAULT_ENV: "houses",
    "ImageNav-HM3D-v0": "hm3d",
    "ImageNav-Gibson-v0": "gibson",
    "ImageNav-MP3D-v0": "mp3d",
    "ImageNav-v0": None,
}


def register_envs() -> None:
    for env_id, dataset in DATASETS.items():
        gym.register(
            env_id,
            entry_point="imagenav_gym.envs.imagenav:ImageNavEnv",
            vector_entry_point="imagenav_gym.envs.imagenav:ImageNavVectorEnv",
            kwargs={"dataset": dataset},
        )


def make_core(env_id: str, num_envs: int = 1, **options: Any) -> ImageNavCore:
    """The batched core behind an id, for trainers and evaluators that need no Gymnasium interface."""
    if env_id not in DATASETS:
        raise ImageNavError(f"There is no environment {env_id!r}. Choose from: {', '.join(DATASETS)}.")
    return ImageNavCore(num_envs, DATASETS[env_id], **options)
