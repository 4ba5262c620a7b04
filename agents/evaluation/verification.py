"""Checking a result without its agent, by taking its actions again."""

import contextlib
import os
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from agents.evaluation.evaluator import open_core
from agents.evaluation.fingerprint import fingerprint
from agents.evaluation.navigation import replay
from agents.evaluation.packing import Packed
from agents.evaluation.results import Result, close, read_result
from agents.evaluation.selection import select_episodes
from agents.evaluation.statistics import summarise
from agents.evaluation.team_playing import replay_team
from imagenav_gym.envs.core import ImageNavCore
from imagenav_gym.envs.team.core import TeamCore
from imagenav_gym.errors import ImageNavError

PLACES = ("data_root", "scenes", "episodes", "up")  # the options that say where data lies
CLAIMS = ("dataset", "split", "scenes", "generated", "protocol")  # of `env`


def reopen(result: Result, places: Mapping[str, Any] | None = None) -> Any:
    """The environment that a result was made in. Replays draw nothing, so its back end is not needed."""
    if others := sorted((places or {}).keys() - PLACES):
        raise ImageNavError(f"A result is replayed under its own {others[0]}. You can change: {', '.join(PLACES)}.")
    options = result.env_kwargs | {"split": result.env["split"], "backend": "cpu", "threads": 1} | dict(places or {})
    try:
        return open_core(result.env_id, 1, options)
    except (TypeError, AttributeError) as error:
        raise ImageNavError(f"Its env_kwargs are damaged ({error}).") from error


def verify(
    path: str | os.PathLike[str],
    places: Mapping[str, Any] | None = None,
    on_progress: Callable[[int, int], object] = lambda done, total: None,
) -> Result:
    """The result, if it has all its episodes and its actions give its scores. Otherwise an error that says why not.

    `places` are environment options that say where the data lies on this machine.
    """
    result = read_result(path)
    if result.fingerprint is None:
        raise ImageNavError(
            f"{path} cannot be verified: it has no fingerprint of its scenes and episodes, as in format version 1."
            " Evaluate the agent again."
        )
    try:
        core = reopen(result, places)
    except ImageNavError as error:
        raise ImageNavError(f"{path} cannot be verified here. {error}") from error
    with contextlib.closing(core):
        try:
            _check(result, core, on_progress)
        except (ImageNavError, ValueError) as error:  # the second from an array that cannot be unpacked
            raise ImageNavError(f"{path} is rejected: {str(error).rstrip('.')}.") from error
    return result


def _check(result: Result, core: ImageNavCore | TeamCore, on_progress: Callable[[int, int], object]) -> None:
    env = core.describe()
    _same("task", result.task, core.task.name)
    _same("env", {key: result.env.get(key) for key in CLAIMS}, {key: env[key] for key in CLAIMS})
    chosen = select_episodes(core.episodes, len(result.episodes) if result.subset else None)
    if missing := chosen.keys() - {row.index for row in result.episodes}:
        raise ImageNavError(f"it lacks {len(missing)} of {len(chosen)} episodes, first {chosen[min(missing)]}")
    if [row.index for row in result.episodes] != list(chosen):
        raise ImageNavError("it has episodes twice, out of order, or from outside its set")
    _same("subset", result.subset, core.episodes.has(len(chosen)))
    for part, found in msgspec.structs.asdict(fingerprint(chosen.values(), core.protocol)).items():
        if found != getattr(result.fingerprint, part):
            cause = "A navmesh or scene differs" if part == "scenes" else "One was dropped or changed"
            raise ImageNavError(f"its {part} are not those here, by their fingerprint. {cause}")

    for done, row in enumerate(result.episodes, 1):
        episode = chosen[row.index]
        if isinstance(core, TeamCore):
            _same(f"{episode}:", row, replay_team(row, episode, core.protocol))
        else:
            _same(f"{episode}:", row, replay(row, episode, core.protocol, core.task.actions).row())
        on_progress(done, len(chosen))
    for key, value in summarise(result.episodes, result.scoring).items():
        _same(key, getattr(result, key), value)


def _same(name: str, stored: Any, found: Any) -> None:
    """Name the first value that differs."""
    if isinstance(stored, Packed) or isinstance(found, Packed):
        if not (stored and found and stored.is_close(found)):
            raise ImageNavError(f"{name} are not in the file what they are on replay")
        return
    stored, found = (
        msgspec.structs.asdict(value) if isinstance(value, msgspec.Struct) else value for value in (stored, found)
    )
    if isinstance(stored, dict) and isinstance(found, dict):
        for key in found | stored:
            _same(f"{name} {key}", stored.get(key), found.get(key))
    elif isinstance(stored, tuple) and isinstance(found, tuple):
        for one, other in zip(stored, found, strict=True):
            _same(name, one, other)
    elif not (close(stored, found) if isinstance(stored, float) and isinstance(found, float) else stored == found):
        raise ImageNavError(f"{name} is {stored!r} in the file, but {found!r} on replay")
