"""The Stable-Baselines3 VecEnv, on one batched core."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, VecTransposeImage
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from imagenav_gym import make_core
from imagenav_gym.envs.core import to_array
from imagenav_gym.envs.registration import TEAM_ENVS
from imagenav_gym.errors import ImageNavError


class CoreVecEnv(VecEnv):
    """An episode that ends is replaced within the same step; its last observation is in `terminal_observation`.

    The environments share one core, so attributes and methods are those of the whole batch.
    """

    def __init__(self, core: Any) -> None:
        self.core = core
        super().__init__(core.num_envs, core.observation_space, core.action_space)

    def reset(self) -> VecEnvObs:
        if any(self._options):
            raise ImageNavError("This VecEnv takes no reset options. Choose its episodes with `episodes=`.")
        if self._seeds[0] is not None:
            self.core.seed(self._seeds[0])
        self._reset_seeds()
        self.core.reset()
        self.reset_infos = self.core.infos()
        return self.core.observe()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        rewards, terminated, truncated = self.core.step(self._actions)
        rewards, ended, timed_out = np.array(rewards, np.float32), terminated | truncated, truncated & ~terminated
        observations, infos = self.core.observe(), self.core.infos()
        for info, flag in zip(infos, timed_out, strict=True):
            info["TimeLimit.truncated"] = bool(flag)
        if ended.any():
            self.core.reset(ended)
            last = {key: to_array(value[ended]) for key, value in observations.items()}  # one copy from a GPU
            for place, (row, reset_info) in enumerate(zip(np.flatnonzero(ended), self.core.infos(ended), strict=True)):
                infos[row]["terminal_observation"] = {key: value[place] for key, value in last.items()}
                if "success" in infos[row]:
                    infos[row]["is_success"] = bool(infos[row]["success"])
                self.reset_infos[row] = reset_info
            for key, value in self.core.observe(ended).items():
                observations[key][ended] = value
        return observations, rewards, ended, infos

    def get_images(self) -> Sequence[np.ndarray | None]:
        return [self.core.render(row) for row in range(self.num_envs)]

    def close(self) -> None:
        self.core.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        value = "rgb_array" if attr_name == "render_mode" else getattr(self.core, attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._require_all(indices)
        setattr(self.core, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        self._require_all(indices)
        return [getattr(self.core, method_name)(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _require_all(self, indices: VecEnvIndices) -> None:
        if len(set(self._get_indices(indices))) != self.num_envs:
            raise ImageNavError("These environments share one core and change together. Leave `indices` out.")


def make_vec_env(
    env_id: str, n_envs: int = 1, seed: int | None = None, *, tensors: bool = False, **env_kwargs: Any
) -> VecEnv:
    """`n_envs` environments for Stable-Baselines3, with episode statistics. `env_kwargs` are those of `gym.make`.

    In a multi-robot task `n_envs` counts teams, and every robot that acts is one of the VecEnv's environments.
    With `tensors` and `backend="cuda"`, images stay on the GPU, for `CachedRecurrentPPO`.
    """
    from agents.training.team_vec_env import TeamVecEnv  # it builds on this module

    envs: VecEnv
    if env_id in TEAM_ENVS:
        envs = VecMonitor(TeamVecEnv(env_id, n_envs, tensors=tensors, **env_kwargs))
    else:
        core = make_core(env_id, n_envs, **env_kwargs)
        if tensors:
            core.keep_frames_on_gpu()
        envs = VecMonitor(CoreVecEnv(core))
    if tensors:
        envs = VecTransposeImage(envs, skip=True)  # or NumPy would be asked to transpose them
    if seed is not None:
        envs.seed(seed)
    return envs
