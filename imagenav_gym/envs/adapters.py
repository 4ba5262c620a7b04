"""Gymnasium's two interfaces, on the batched core of any task."""

import itertools
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from imagenav_gym.errors import ImageNavError

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 10}


class CoreEnv(gym.Env):
    """A batch of one."""

    metadata = METADATA
    core_class: Any

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self.render_mode = check_render_mode(render_mode)
        self.core = self.core_class(1, **options)
        self.observation_space, self.action_space = self.core.observation_space, self.core.action_space
        self.protocol, self.split, self.episodes = self.core.protocol, self.core.split, self.core.episodes

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self.core.seed(seed)
        self.core.reset(episodes=requested_episodes(self.core, options, 1))
        return self._observe(), self.core.infos()[0]

    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        rewards, terminated, truncated = self.core.step(action)
        return self._observe(), rewards.item(), terminated.item(), truncated.item(), self.core.infos()[0]

    def render(self) -> Any:
        return self.core.render(0) if self.render_mode else None

    def close(self) -> None:
        self.core.close()

    def _observe(self) -> dict[str, Any]:
        return {key: batch[0] for key, batch in self.core.observe().items()}


class CoreVectorEnv(gym.vector.VectorEnv):
    """Many environments, drawn in one batch. One whose episode has ended ignores its next action, and resets.

    `reset` takes the options `episode`, one index for all or one for each, and `reset_mask`.
    """

    metadata = METADATA | {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}
    core_class: Any

    def __init__(self, num_envs: int = 1, render_mode: str | None = None, **options: Any) -> None:
        if limit := options.pop("max_episode_steps", None):  # Gymnasium's name for it
            options["max_steps"] = limit
        self.num_envs, self.render_mode = num_envs, check_render_mode(render_mode)
        self.core = self.core_class(num_envs, **options)
        self.single_observation_space, self.single_action_space = self.core.observation_space, self.core.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.protocol, self.split, self.episodes = self.core.protocol, self.core.split, self.core.episodes
        self._ended = np.zeros(num_envs, bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            super().reset(seed=int(np.ravel(seed)[0]))
            self.core.seed(seed)
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs)), bool)
        self.core.reset(mask, requested_episodes(self.core, options, int(mask.sum())))
        self._ended[mask] = False
        return self.core.observe(), self._infos()

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        live = ~self._ended
        rewards = np.zeros(self.num_envs)
        terminated, truncated = np.zeros(self.num_envs, bool), np.zeros(self.num_envs, bool)
        rewards[live], terminated[live], truncated[live] = self.core.step(self._rows(actions, live), live)
        self.core.reset(self._ended)
        self._ended = terminated | truncated
        infos: dict[str, Any] = {}
        observations = self.core.observe_while(lambda: infos.update(self._infos()))
        return observations, rewards, terminated, truncated, infos

    def render(self) -> Any:
        return tuple(self.core.render(index) for index in range(self.num_envs)) if self.render_mode else None

    def close_extras(self, **_: Any) -> None:
        self.core.close()

    def _rows(self, actions: Any, live: np.ndarray) -> Any:
        """The actions of the environments that take a step."""
        if np.size(actions) != self.num_envs:
            raise ImageNavError(f"Expected {self.num_envs} actions, one for each environment, not {np.size(actions)}.")
        return np.ravel(actions)[live]

    def _infos(self) -> dict[str, Any]:
        """Gymnasium's form: an array under each key, and under `_key` the environments that have a value."""
        infos, batched = self.core.infos(), {}
        for key in dict.fromkeys(itertools.chain.from_iterable(infos)):
            batched[key] = np.array([info.get(key, 0.0) for info in infos])
            batched[f"_{key}"] = np.array([key in info for info in infos])
        return batched


def check_render_mode(render_mode: str | None) -> str | None:
    if render_mode not in (None, *METADATA["render_modes"]):
        raise ImageNavError(f"There is no render mode {render_mode!r}. Use 'rgb_array', or 'human' through gym.make.")
    return render_mode


def requested_episodes(core: Any, options: dict[str, Any] | None, count: int) -> list[Any] | None:
    """The episodes that `reset`'s options ask for, if any."""
    indices = (options or {}).get("episode")
    if indices is None:
        return None
    indices = list(indices) if np.ndim(indices) else [indices] * count
    if len(indices) != count:
        raise ImageNavError(f"The option `episode` needs one index, or {count}, not {len(indices)}.")
    return [core.episodes[index] for index in indices]
