"""A batch of robot teams. Gymnasium's, PettingZoo's and Stable-Baselines3's interfaces are thin adapters of it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from imagenav_gym.datasets.team_episodes import DATA_OPTIONS, TeamEpisode, open_team_dataset
from imagenav_gym.envs.batch import Batch
from imagenav_gym.envs.core import to_array
from imagenav_gym.envs.team.drawing import draw_team
from imagenav_gym.envs.team.formation import FormationAttempt
from imagenav_gym.envs.team.localization import LocalizationAttempt
from imagenav_gym.envs.team.radio import NOTHING
from imagenav_gym.errors import ImageNavError, check_options
from imagenav_gym.protocols import TEAM_FIELDS, TeamProtocol, make_team_protocol
from imagenav_gym.scenes import Scene
from imagenav_gym.tasks import FORMATION, LOCALIZATION, TEAM_TASKS
from imagenav_gym.teams.mounts import photograph

OPTIONS = {*DATA_OPTIONS, *TEAM_FIELDS, "protocol", "backend", "threads", "steps_per_scene", "teams_per_scene"}


class TeamCore(Batch[Any]):
    """`RelativeLocalizationEnv` and `FormationEnv` describe the tasks. An environment is one team.

    `attempts` holds a `LocalizationAttempt` or a `FormationAttempt` for each.
    """

    protocol: TeamProtocol

    def __init__(
        self,
        num_envs: int = 1,
        task: str = LOCALIZATION.name,
        dataset: str | None = "houses",
        *,
        protocol: TeamProtocol | str | Mapping[str, Any] | None = None,
        backend: str = "cpu",
        threads: int | None = None,
        steps_per_scene: int = 1500,
        teams_per_scene: int = 1,
        **options: Any,
    ) -> None:
        check_options(options, OPTIONS)
        data_options = {name: options.pop(name) for name in DATA_OPTIONS & options.keys()}
        self.task = TEAM_TASKS[task]
        self.protocol = make_team_protocol(protocol or self.task.protocol, **options)
        self.dataset = open_team_dataset(self.task, dataset, self.protocol, **data_options)
        self.split, self.episodes = self.dataset.split, self.dataset.episodes
        if not isinstance(teams_per_scene, int | np.integer) or teams_per_scene < 1:
            raise ImageNavError(f"`teams_per_scene` must be a positive whole number, not {teams_per_scene!r}.")
        super().__init__(num_envs, backend, threads, steps_per_scene)
        self._teams_per_scene = int(teams_per_scene)
        self._frames_on_gpu = False

        self._kind = FormationAttempt if self.task == FORMATION else LocalizationAttempt
        self.first_actor = self._kind.first_actor
        count = self.protocol.robots
        observed, self.action_space = self._kind.task_spaces(self.protocol)
        observed["rgb"] = spaces.Box(0, 255, (count, self.protocol.height, self.protocol.width, 3), np.uint8)
        observed["ages"] = spaces.Box(NOTHING, self.protocol.max_age, (count, count), np.int32)
        self.observation_space = spaces.Dict(observed)
        self.seed(None)

    def keep_frames_on_gpu(self) -> None:
        """From now on, `observe` gives tensors on the GPU that drew them, unless each camera has its own lens."""
        if self.backend != "cuda":
            raise ImageNavError(f"Frames can stay on the GPU only with backend='cuda', not {self.backend!r}.")
        self._frames_on_gpu = True

    def reset(self, mask: ArrayLike | None = None, episodes: Sequence[TeamEpisode] | None = None) -> None:
        """Start the next episodes, or the given ones."""
        for row, env in enumerate(self._chosen(mask)):
            episode = self._deal(env) if episodes is None else episodes[row]
            scene, navmesh = self._load(episode.source, env)
            self.attempts[env], self._scenes[env] = self._kind(episode, navmesh, self.protocol), scene

    def step(self, actions: Any, mask: ArrayLike | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Take an action in each chosen team. Return mean rewards, and which were terminated (none) and truncated."""
        attempts = self._attempts(self._chosen(mask))
        checked = check_actions(actions, self.action_space, (len(attempts),))
        self._require_running(attempts)
        rewards = np.array([attempt.step(pick(checked, row)) for row, attempt in enumerate(attempts)])
        return rewards, np.zeros(len(attempts), bool), np.array([attempt.ended for attempt in attempts], bool)

    def observe(self, mask: ArrayLike | None = None) -> dict[str, np.ndarray]:
        """Draw what the robots see: (teams, robots, ...). The arrays are new, and the caller's to keep."""
        envs = self._chosen(mask)
        attempts = self._attempts(envs)
        if not envs:
            return {key: np.zeros((0, *(box.shape or ())), box.dtype) for key, box in self.observation_space.items()}
        scenes = [self._scenes[env] for env in envs for _ in range(self.protocol.robots)]
        cameras = zip(*((attempt.eyes, attempt.rotations, attempt.mounts.hfovs) for attempt in attempts), strict=True)
        eyes, rotations, hfovs = map(np.concatenate, cameras)
        rgb = self._draw(scenes, eyes, rotations, hfovs)
        rows = [attempt.observation() for attempt in attempts]
        observations = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        return observations | {"rgb": rgb.reshape(len(envs), -1, *rgb.shape[1:])}

    def render(self, index: int) -> np.ndarray:
        """One team's cameras, and the team from above."""
        frames = self.observe(np.arange(self.num_envs) == index)["rgb"][0]
        return draw_team(self.attempts[index], to_array(frames))

    def describe(self) -> dict[str, Any]:
        """What a run or a result must record of its environment."""
        return self.dataset.describe() | {"protocol": dataclasses.asdict(self.protocol), "backend": self.backend}

    def _deal(self, env: int) -> Any:
        """Neighbouring teams count as one environment of the schedule, whose steps are those of the first."""
        group, place = divmod(env, self._teams_per_scene)
        last = self.attempts.get(env)
        return self._schedule.deal(group, last.steps if last and not place else 0)

    def _draw(self, scenes: list[Scene], eyes: np.ndarray, rotations: np.ndarray, hfovs: np.ndarray) -> Any:
        renderer: Any = self._renderer
        if self._frames_on_gpu and self.protocol.mount != "6d":
            return renderer.render_tensors(
                scenes, self.protocol.camera, eyes, rotations, depth=False, instances=False
            ).rgb
        return photograph(renderer, scenes, self.protocol, eyes, rotations, hfovs).rgb


def begin_attempt(episode: TeamEpisode, protocol: TeamProtocol) -> Any:
    """An episode's first state, apart from any core. It needs the navmesh alone."""
    kind = FormationAttempt if episode.trajectory else LocalizationAttempt
    return kind(episode, episode.source.navmesh(*protocol.body), protocol)


def pick(actions: Any, index: Any) -> Any:
    """Index an array, or each array of a dictionary."""
    return {key: value[index] for key, value in actions.items()} if isinstance(actions, dict) else actions[index]


def check_actions(actions: Any, space: spaces.Space, batch: tuple[int, ...], finite: bool = True) -> Any:
    """A float32 copy of `actions`, which must have the shape of `space` after the axes of `batch`."""
    if isinstance(space, spaces.Dict):
        if not (isinstance(actions, Mapping) and actions.keys() == space.keys()):
            raise ImageNavError(f"With maps=True an action is a dictionary of {' and '.join(space)}.")
        return {key: check_actions(actions[key], part, batch, finite) for key, part in space.items()}
    shape = *batch, *(space.shape or ())
    try:
        values = np.array(actions, np.float32)
    except (TypeError, ValueError, OverflowError):
        remedy = " To report maps too, pass maps=True." if isinstance(actions, Mapping) else ""
        raise ImageNavError(f"Expected actions as an array of numbers of shape {shape}.{remedy}") from None
    if values.shape != shape:
        raise ImageNavError(f"Expected actions of shape {shape}, not {values.shape}.")
    if finite and not np.isfinite(values).all():
        raise ImageNavError("An action holds NaN or infinity. Give finite numbers, such as 0 for entries not in use.")
    return values
