"""What the batched cores of all tasks share: choosing environments, dealing episodes and loading scenes."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from imagenav_gym.datasets.sources import Source
from imagenav_gym.envs.schedule import Schedule
from imagenav_gym.errors import ImageNavError
from imagenav_gym.navigation import NavMesh
from imagenav_gym.rendering import make_renderer
from imagenav_gym.scenes import Scene

State = TypeVar("State", bound=Any)  # of one episode; it has `episode`, `navmesh`, `steps`, `ended` and `info()`


class Batch(Generic[State]):
    """A core never resets by itself. A `mask` has a boolean for each environment; results have a row for each true."""

    protocol: Any
    episodes: Any

    def __init__(self, num_envs: int, backend: str, threads: int | None, steps_per_scene: int) -> None:
        for name, value in ("num_envs", num_envs), ("steps_per_scene", steps_per_scene):
            if not isinstance(value, int | np.integer) or value < 1:
                raise ImageNavError(f"`{name}` must be a positive whole number, not {value!r}.")
        self.num_envs, self.backend = int(num_envs), backend
        self.attempts: dict[int, State] = {}  # by environment: the true state, for measures and privileged agents
        self._renderer = make_renderer(backend, threads)
        self._steps_per_scene = steps_per_scene
        self._scenes: dict[int, Scene] = {}

    def seed(self, seed: int | Sequence[int] | None) -> None:
        """Start the order of episodes anew."""
        self._schedule = Schedule(self.episodes, self._steps_per_scene, seed)

    def observe(self, mask: ArrayLike | None = None) -> Any:
        raise NotImplementedError

    def infos(self, mask: ArrayLike | None = None) -> list[dict[str, Any]]:
        return [attempt.info() for attempt in self._attempts(self._chosen(mask))]

    def observe_while(self, chore: Callable[[], object]) -> Any:
        """`observe`, and a chore that a core may do while its frames are drawn."""
        chore()
        return self.observe()

    def close(self) -> None:
        self.attempts.clear()
        self._scenes.clear()
        self._renderer.close()

    def _chosen(self, mask: ArrayLike | None) -> list[int]:
        return list(range(self.num_envs)) if mask is None else np.ravel(mask).nonzero()[0].tolist()

    def _attempts(self, envs: list[int]) -> list[State]:
        try:
            return [self.attempts[env] for env in envs]
        except KeyError:
            raise ImageNavError("No episode has begun. Call reset() first.") from None

    def _require_running(self, attempts: list[State]) -> None:
        if any(map(operator.attrgetter("ended"), attempts)):
            raise ImageNavError("The episode has ended. Call reset() before the next step().")

    def _deal(self, env: int) -> Any:
        last = self.attempts.get(env)
        return self._schedule.deal(env, last.steps if last else 0)

    def _load(self, source: Source, env: int) -> tuple[Scene, NavMesh]:
        """A scene and its navmesh, shared with any environment that is already there."""
        for other in itertools.chain([env], self.attempts):
            if other in self.attempts and self.attempts[other].episode.source == source:
                return self._scenes[other], self.attempts[other].navmesh
        return source.scene(self.protocol.finest_texel), source.navmesh(*self.protocol.body)


def kept_rows(count: int, rows: ArrayLike) -> np.ndarray:
    """The indices of those of `count` rows that `rows` names, by index or by mask."""
    return np.arange(count)[np.asarray(rows) if np.size(rows) else []]
