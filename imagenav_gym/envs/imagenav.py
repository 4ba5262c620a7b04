"""ImageNav as a Gymnasium environment, single and vectorised."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from imagenav_gym.datasets import Episode
from imagenav_gym.envs.core import ImageNavCore
from imagenav_gym.errors import ImageNavError

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 10}


class ImageNavEnv(gym.Env):
    """Go to the place where a photograph was taken, in a building never seen before, and stop there.

    ## Actions

    | number | action                              |
    | ------ | ----------------------------------- |
    | 0      | stop, which ends the episode        |
    | 1      | go 0.25 m forward, or up to a wall  |
    | 2      | turn 10° left                       |
    | 3      | turn 10° right                      |

    ## Observation

    | key           | value                                                                 |
    | ------------- | --------------------------------------------------------------------- |
    | `rgb`         | (112, 112, 3) uint8: the view                                         |
    | `imagegoal`   | (112, 112, 3) uint8: the view from the goal                           |
    | `prev_action` | 0 at the start, then the last action + 1                              |
    | `depth`       | with `sensors`: (112, 112, 1) metres, 0 where nothing is seen         |
    | `gps`         | with `sensors`: (2,) metres ahead of and to the right of the start    |
    | `compass`     | with `sensors`: (1,) radians turned left since the start              |

    `info` has `position`, `distance_to_goal` and `collided`, and at the end `success`, `spl` and `soft_spl`.

    ## Reward

    10 for success, plus the metres by which the geodesic distance to the goal fell, less 0.01.

    ## End

    Stopping terminates the episode, with success if the goal is less than 1 m away. Step 1,000 truncates it.

    ## Ids and options

    `ImageNav-Houses-v0` needs no data. `ImageNav-HM3D-v0`, `ImageNav-Gibson-v0` and `ImageNav-MP3D-v0` read Habitat's
    folders. `ImageNav-v0` takes your own scenes.

    | option               | meaning                                                                         |
    | -------------------- | ------------------------------------------------------------------------------- |
    | `split`              | by default `train`, or the only split on disk                                   |
    | `data_root`          | by default `$IMAGENAV_DATA`, else ./data                                        |
    | `scenes`             | mesh files or house seeds; for a published data set, the names to keep          |
    | `up`                 | "y" or "z": the axis that points up in your own scenes' files                   |
    | `episodes`           | an episode file or folder, in place of the split's or of generated episodes     |
    | `episodes_per_scene` | how many to generate                                                            |
    | `extra_episodes`     | whether to keep the Gibson episodes that are labelled "extra"                   |
    | `steps_per_scene`    | how long to stay in one scene: 10,000                                           |
    | `sensors`            | any of `depth`, `gps`, `compass`                                                |
    | `protocol`           | the rules; each field of `Protocol` is an option too, such as `sliding=True`    |
    | `backend`, `threads` | the renderer, and how many cores it uses                                        |

    `reset(options={"episode": 3})` plays `episodes[3]`.

    ## Instance-ImageNav

    In `InstanceImageNav-Houses-v0`, `InstanceImageNav-HM3D-v0` and `InstanceImageNav-v0`, `imagegoal` is a 512 × 512
    photograph of one object, by a camera of its own. The distance to the goal is that to the nearest viewpoint of that
    very object, and success needs less than 0.1 m. The view is 480 wide and 640 high, turns are 30°, and actions 4 and
    5 look up and down by 30°. `input_size=112` draws both images straight at 112 × 112, which is much faster.
    `version` chooses among HM3D's published episodes, each of which comes with its own protocol.
    """

    metadata = METADATA

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self.render_mode = _checked(render_mode)
        self.core = ImageNavCore(1, **options)
        self.observation_space, self.action_space = self.core.observation_space, self.core.action_space
        self.protocol, self.split, self.episodes = self.core.protocol, self.core.split, self.core.episodes

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self.core.seed(seed)
        self.core.reset(episodes=_requested(self.core, options, 1))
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


class ImageNavVectorEnv(gym.vector.VectorEnv):
    """Many `ImageNavEnv`s, drawn in one batch. One whose episode has ended ignores its next action, and resets.

    `reset` takes the options `episode`, one index for all or one for each, and `reset_mask`.
    """

    metadata = METADATA | {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}

    def __init__(self, num_envs: int = 1, render_mode: str | None = None, **options: Any) -> None:
        if limit := options.pop("max_episode_steps", None):  # Gymnasium's name for it
            options["max_steps"] = limit
        self.num_envs, self.render_mode = num_envs, _checked(render_mode)
        self.core = ImageNavCore(num_envs, **options)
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
        self.core.reset(mask, _requested(self.core, options, int(mask.sum())))
        self._ended[mask] = False
        return self.core.observe(), self._infos()

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if np.size(actions) != self.num_envs:
            raise ImageNavError(f"Expected {self.num_envs} actions, one for each environment, not {np.size(actions)}.")
        live = ~self._ended
        rewards = np.zeros(self.num_envs)
        terminated, truncated = np.zeros(self.num_envs, bool), np.zeros(self.num_envs, bool)
        rewards[live], terminated[live], truncated[live] = self.core.step(np.ravel(actions)[live], live)
        self.core.reset(self._ended)
        self._ended = terminated | truncated
        return self.core.observe(), rewards, terminated, truncated, self._infos()

    def render(self) -> Any:
        return tuple(self.core.render(index) for index in range(self.num_envs)) if self.render_mode else None

    def close_extras(self, **_: Any) -> None:
        self.core.close()

    def _infos(self) -> dict[str, Any]:
        """Gymnasium's form: an array under each key, and under `_key` the environments that have a value."""
        infos, batched = self.core.infos(), {}
        for key in max(infos, key=len):
            batched[key] = np.array([info.get(key, 0.0) for info in infos])
            batched[f"_{key}"] = np.array([key in info for info in infos])
        return batched


def _checked(render_mode: str | None) -> str | None:
    if render_mode not in (None, *METADATA["render_modes"]):
        raise ImageNavError(f"There is no render mode {render_mode!r}. Use 'rgb_array', or 'human' through gym.make.")
    return render_mode


def _requested(core: ImageNavCore, options: dict[str, Any] | None, count: int) -> list[Episode] | None:
    """The episodes that `reset`'s options ask for, if any."""
    indices = (options or {}).get("episode")
    if indices is None:
        return None
    indices = list(indices) if np.ndim(indices) else [indices] * count
    if len(indices) != count:
        raise ImageNavError(f"The option `episode` needs one index, or {count}, not {len(indices)}.")
    return [core.episodes[index] for index in indices]
