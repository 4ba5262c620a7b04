"""A batch of ImageNav environments. Gymnasium's and Stable-Baselines3's interfaces are thin adapters of it."""

import dataclasses
import inspect
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from imagenav_gym.datasets import Episode, EpisodeSet, open_dataset
from imagenav_gym.datasets.episodes import Photo
from imagenav_gym.envs.attempt import Attempt, infos_of, states_of, step_all
from imagenav_gym.envs.batch import Batch
from imagenav_gym.envs.drawing import draw_frame
from imagenav_gym.errors import ImageNavError, check_options
from imagenav_gym.geometry import Camera, yaw_to_quaternion
from imagenav_gym.protocols import FIELDS, Protocol
from imagenav_gym.rendering import Frames
from imagenav_gym.rendering.trace import FAR
from imagenav_gym.tasks import IMAGENAV, TASKS

GPS_RANGE = 1e4  # metres
DATA_OPTIONS = {name for name, p in inspect.signature(open_dataset).parameters.items() if p.kind == p.KEYWORD_ONLY}
OPTIONS = {*DATA_OPTIONS, *FIELDS, "sensors", "backend", "threads", "steps_per_scene"}


class ImageNavCore(Batch[Attempt]):
    """`ImageNavEnv` describes the task and the options."""

    protocol: Protocol
    episodes: EpisodeSet

    def __init__(
        self,
        num_envs: int = 1,
        task: str = IMAGENAV.name,
        dataset: str | None = None,
        *,
        sensors: Sequence[str] = (),
        backend: str = "cpu",
        threads: int | None = None,
        steps_per_scene: int = 10_000,
        **options: Any,
    ) -> None:
        check_options(options, OPTIONS)
        data_options = {name: options.pop(name) for name in DATA_OPTIONS & options.keys()}
        self.task = TASKS[task]
        self.dataset = open_dataset(self.task, dataset, options, **data_options)
        self.protocol, self.split, self.episodes = self.dataset.protocol, self.dataset.split, self.dataset.episodes
        self.sensors = [sensors] if isinstance(sensors, str) else list(sensors or ())
        self._camera = goal_camera = self.protocol.camera
        if self.task.instance_goals and not self.protocol.input_size:
            goal_camera = self.episodes[0].photo(self.protocol).camera  # as in Habitat, the first gives the size
        self.observation_space = _observation_space(self._camera, goal_camera, self.task.actions, self.sensors)
        self.action_space = spaces.Discrete(self.task.actions)
        super().__init__(num_envs, backend, threads, steps_per_scene)
        self._render: Callable[..., Any] = self._renderer.render
        self._goal_images: Any = np.zeros((num_envs, goal_camera.height, goal_camera.width, 3), np.uint8)
        self.seed(None)

    def keep_frames_on_gpu(self) -> None:
        """From now on, the images that `observe` gives are tensors on the GPU that drew them."""
        import torch

        renderer: Any = self._renderer
        if self.backend != "cuda":
            raise ImageNavError(f"Frames can stay on the GPU only with backend='cuda', not {self.backend!r}.")
        self._render = renderer.render_tensors
        self._goal_images = torch.as_tensor(self._goal_images, device=renderer.device)

    def reset(self, mask: ArrayLike | None = None, episodes: Sequence[Episode] | None = None) -> None:
        """Start the next episodes, or the given ones."""
        envs = self._chosen(mask)
        if not envs:
            return
        photos: dict[Camera, dict[int, Photo]] = defaultdict(dict)
        for row, env in enumerate(envs):
            episode = self._deal(env) if episodes is None else episodes[row]
            scene, navmesh = self._load(episode.source, env)
            try:
                self.attempts[env], self._scenes[env] = Attempt(episode, navmesh, self.protocol), scene
            except ImageNavError as error:
                raise ImageNavError(f"{error} Episodes: {self.episodes.origin}.") from None
            photo = episode.photo(self.protocol)
            photos[photo.camera][env] = photo
        for camera, batch in photos.items():
            poses = [photo.position for photo in batch.values()], [photo.rotation for photo in batch.values()]
            sized = camera.resized(self._goal_images.shape[2], self._goal_images.shape[1])
            self._goal_images[list(batch)] = self._draw(list(batch), sized, *poses).rgb

    def step(self, actions: ArrayLike, mask: ArrayLike | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Take an action in each chosen environment. Return rewards, and which were terminated and truncated."""
        attempts = self._attempts(self._chosen(mask))
        actions = np.asarray(actions)
        values = actions.ravel().tolist()
        if len(values) != len(attempts) or not all(map(range(self.task.actions).__contains__, values)):
            raise ImageNavError(f"Expected {len(attempts)} action(s) from 0 to {self.task.actions - 1}, not {actions}.")
        self._require_running(attempts)
        step_all(attempts, values)
        states = states_of(attempts)
        return states["reward"].copy(), states["stopped"].copy(), states["ended"] != states["stopped"]

    def observe(
        self, mask: ArrayLike | None = None, chore: Callable[[], object] = lambda: None
    ) -> dict[str, np.ndarray]:
        """Draw what the agents see. The arrays are new, and the caller's to keep.

        What does not need the frames, `chore` included, is done while other threads or a GPU draw them.
        """
        envs = self._chosen(mask)
        attempts = self._attempts(envs)
        states = states_of(attempts)
        eyes, rotations = states["place"].copy(), yaw_to_quaternion(states["yaw"], states["tilt"])
        eyes[:, 1] += self.protocol.camera_height
        observations: dict[str, Any] = {"rgb": None}

        def meanwhile() -> None:
            observations["imagegoal"] = self._goal_images[np.array(envs, np.int64)]
            observations["prev_action"] = states["prev_action"].copy()
            for env in itertools.compress(envs, states["ended"].tolist()):
                if episode := self._schedule.peek(env):
                    episode.photo(self.protocol)  # both are slow only the first time, which spares `reset`
            chore()

        depth = "depth" in self.sensors
        if self.backend == "cpu":
            frames = self._draw(envs, self._camera, eyes, rotations, depth, meanwhile=meanwhile)
        else:
            frames = self._draw(envs, self._camera, eyes, rotations, depth)
            meanwhile()
        observations["rgb"] = frames.rgb
        if depth:
            observations["depth"] = frames.depth[..., None]
        if "gps" in self.sensors:
            observations["gps"] = np.array([attempt.gps() for attempt in attempts], np.float32).reshape(-1, 2)
        if "compass" in self.sensors:
            observations["compass"] = np.array([attempt.compass() for attempt in attempts], np.float32)[:, None]
        return observations

    def observe_while(self, chore: Callable[[], object]) -> dict[str, np.ndarray]:
        return self.observe(None, chore)

    def infos(self, mask: ArrayLike | None = None) -> list[dict[str, Any]]:
        return infos_of(self._attempts(self._chosen(mask)))

    def render(self, index: int) -> np.ndarray:
        """One environment's view, goal and map, side by side."""
        observation = self.observe(np.arange(self.num_envs) == index)
        return draw_frame(self.attempts[index], to_array(observation["rgb"][0]), to_array(observation["imagegoal"][0]))

    def describe(self) -> dict[str, Any]:
        """What a run or a result must record of its environment."""
        settings = {"protocol": dataclasses.asdict(self.protocol), "sensors": self.sensors, "backend": self.backend}
        return self.dataset.describe() | settings

    def _draw(
        self,
        envs: list[int],
        camera: Camera,
        eyes: ArrayLike,
        rotations: ArrayLike,
        depth: bool = False,
        **options: Any,
    ) -> Frames:
        scenes = [self._scenes[env] for env in envs]
        return self._render(scenes, camera, eyes, rotations, depth=depth, instances=False, **options)


def to_array(value: Any) -> Any:
    """A copy of an array, or of a tensor on any device, for NumPy."""
    return (value.cpu().numpy() if hasattr(value, "cpu") else value).copy()


def _observation_space(camera: Camera, goal: Camera, actions: int, sensors: Sequence[str]) -> spaces.Dict:
    size = camera.height, camera.width
    always: dict[str, spaces.Space] = {
        "rgb": spaces.Box(0, 255, (*size, 3), np.uint8),
        "imagegoal": spaces.Box(0, 255, (goal.height, goal.width, 3), np.uint8),
        "prev_action": spaces.Discrete(actions + 1),
    }
    optional: dict[str, spaces.Space] = {
        "depth": spaces.Box(0, FAR, (*size, 1), np.float32),
        "gps": spaces.Box(-GPS_RANGE, GPS_RANGE, (2,), np.float32),
        "compass": spaces.Box(-math.pi, math.pi, (1,), np.float32),
    }
    for sensor in sensors:
        if sensor not in optional | always:
            raise ImageNavError(f"There is no sensor {sensor!r}. `sensors` can add: {', '.join(optional)}.")
    return spaces.Dict(always | {name: space for name, space in optional.items() if name in sensors})
