"""Anyone's agent, named `package.module:Class`, as a `Policy`. It is handed observations and nothing else."""

import functools
import importlib
import inspect
import random
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import Action
from imagenav_gym.tasks import Task

HABITAT_ACTIONS = {
    "stop": Action.STOP,
    "move_forward": Action.FORWARD,
    "turn_left": Action.LEFT,
    "turn_right": Action.RIGHT,
    "look_up": Action.LOOK_UP,
    "look_down": Action.LOOK_DOWN,
}


def is_import_path(source: str) -> bool:
    module, colon, name = source.partition(":")
    return bool(colon) and all(part.isidentifier() for part in (*module.split("."), *name.split(".")))


def import_agent(source: str, kwargs: Mapping[str, Any]) -> tuple[Any, str | None]:
    """An instance, and the file of the module. An error in the agent's own code keeps its traceback."""
    module_name, _, name = source.partition(":")
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise ImageNavError(
            f"There is no module {module_name}. Name it as in an import, without .py, from the current folder or"
            " $PYTHONPATH."
        ) from None
    try:
        make: Any = functools.reduce(getattr, name.split("."), module)
        inspect.signature(make).bind(**kwargs)
    except AttributeError:
        raise ImageNavError(f"The module {module_name} has no {name}.") from None
    except TypeError as error:
        needs = "takes these --agent-kwargs" if kwargs else "needs no arguments"
        raise ImageNavError(f"{source} must be a class or function that {needs} ({error}).") from None
    agent = make(**kwargs)
    if not (is_batched(agent) or (hasattr(agent, "act") and hasattr(agent, "reset"))):
        raise ImageNavError(
            f"{source} is not an agent. It needs reset() and act(observations), or act(observations, episode_starts),"
            " or probabilities(observations, episode_starts)."
        )
    return agent, getattr(module, "__file__", None)


def is_batched(agent: Any) -> bool:
    parameters = inspect.signature(agent.act).parameters if hasattr(agent, "act") else {}
    required = [
        one for one in parameters.values() if one.default is one.empty and one.kind <= one.POSITIONAL_OR_KEYWORD
    ]
    return hasattr(agent, "probabilities") or "episode_starts" in parameters or len(required) == 2


def seed_libraries(number: int) -> None:
    """The global generators, which most agents draw from."""
    random.seed(number)
    np.random.seed(number)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(number)


class OneAtATime:
    """An agent of the Habitat challenge, for a batch of one: `reset()`, then `act(observations)` at each step."""

    seed_episode = staticmethod(seed_libraries)

    def __init__(self, agent: Any, task: Task) -> None:
        self._agent, self._task = agent, task

    def probabilities(self, observations: Mapping[str, Any], episode_starts: ArrayLike) -> np.ndarray:
        if np.any(episode_starts):
            self._agent.reset()
        single = {key: batch[0] for key, batch in observations.items()}
        if self._task.instance_goals:
            single["instance_imagegoal"] = single["imagegoal"]  # Habitat's name for it
        action = self._agent.act(single)
        action = action.get("action", action) if isinstance(action, Mapping) else action
        return _certain(
            HABITAT_ACTIONS.get(action.lower(), action) if isinstance(action, str) else action, 1, self._task
        )

    def keep(self, rows: ArrayLike) -> None:
        """A batch of one never narrows."""


class Batched:
    """An agent with `probabilities` or `act`, of (observations, episode_starts).

    Unless it has `keep`, its batch never changes size: a row that has no more episodes starts its last view anew.
    """

    seed_episode = staticmethod(seed_libraries)

    def __init__(self, agent: Any, task: Task, size: int) -> None:
        self._agent, self._task, self._size = agent, task, size
        self._rows = np.arange(size)
        self._last: dict[str, np.ndarray] = {}

    def probabilities(self, observations: Mapping[str, Any], episode_starts: ArrayLike) -> np.ndarray:
        starts = np.ones(self._size, bool)
        starts[self._rows] = episode_starts
        if len(self._rows) < self._size:
            for key, batch in self._last.items():
                self._last[key] = batch.copy()  # the agent may have kept the last one
                self._last[key][self._rows] = observations[key]
        else:
            self._last = dict(observations)
        if hasattr(self._agent, "probabilities"):
            answer = np.asarray(self._agent.probabilities(dict(self._last), starts))
        else:
            answer = _certain(self._agent.act(dict(self._last), starts), self._size, self._task)
        return answer[self._rows] if answer.shape[:1] == (self._size,) else answer

    def keep(self, rows: ArrayLike) -> None:
        self._rows = self._rows[np.asarray(rows)]
        if self._last and hasattr(self._agent, "keep"):
            self._agent.keep(rows)
        if not self._last or hasattr(self._agent, "keep"):  # before its first step, any agent takes any size
            self._size, self._rows = len(self._rows), np.arange(len(self._rows))


def _certain(actions: Any, count: int, task: Task) -> np.ndarray:
    values = np.asarray(actions).ravel().tolist()
    if len(values) != count or not all(value in range(task.actions) for value in values):
        shown = " ".join(repr(actions).split())[:100]
        raise ImageNavError(f"The agent's act must give {count} action(s) from 0 to {task.actions - 1}, not {shown}.")
    return np.eye(task.actions)[np.array(values, int)]
