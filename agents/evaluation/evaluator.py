"""From an agent's name to its result."""

import contextlib
import importlib.metadata
import logging
import os
import platform
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import imagenav_gym
from agents.evaluation.contestants import Contestant, open_contestant
from agents.evaluation.fingerprint import fingerprint
from agents.evaluation.journal import Journal
from agents.evaluation.playing import play
from agents.evaluation.results import FORMAT_VERSION, SCORINGS, Result, prepare_output, write_result
from agents.evaluation.selection import select_episodes
from agents.evaluation.statistics import summarise
from agents.evaluation.team_playing import play_teams
from agents.evaluation.thresholds import read_threshold
from imagenav_gym import houses
from imagenav_gym.datasets.folders import LAYOUTS, resolve_root
from imagenav_gym.datasets.sources import HouseSeed
from imagenav_gym.envs.registration import ENVS, TEAM_ENVS, make_core, make_team_core
from imagenav_gym.envs.team.core import TeamCore
from imagenav_gym.errors import ImageNavError
from imagenav_gym.tasks import LOCALIZATION

log = logging.getLogger("imagenav_gym")

LIBRARIES = ("numpy", "numba", "torch")
NOT_OPTIONS = {"env_id", "num_envs", "task", "dataset"}  # make_core's own arguments


def evaluate(
    agent: str | os.PathLike[str],
    env_id: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    *,
    agent_kwargs: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    n_envs: int = 16,
    seed: int = 0,
    deterministic: bool = False,
    device: str = "auto",
    name: str | None = None,
    other_protocol: bool = False,
    output: str | os.PathLike[str] | None = None,
    on_progress: Callable[[int, int], object] = lambda done, total: None,
) -> Result:
    """Score an agent, by default on the val split of its own environment.

    With `output` the result is written there, and an evaluation that was interrupted goes on where it stopped.
    """
    if n_envs < 1 or seed < 0 or (episodes is not None and episodes < 1):
        raise ImageNavError("The numbers of episodes and environments must be at least 1, and the seed at least 0.")
    path = Path(output).expanduser() if output else None
    if path:
        prepare_output(path)
    own_kwargs = dict(agent_kwargs or {})
    filtering = {"threshold": read_threshold(own_kwargs.pop("threshold"))} if "threshold" in own_kwargs else {}
    contestant = open_contestant(os.fspath(agent), device, own_kwargs)
    env_id = env_id or contestant.env_id
    options = contestant.options(env_id) | dict(env_kwargs or {})
    with contextlib.closing(open_core(env_id, n_envs if contestant.batched else 1, options)) as core:
        scoring, env = SCORINGS[core.task.name], core.describe()
        if filtering and core.task != LOCALIZATION:
            raise ImageNavError(f"A threshold filters the pairs of {LOCALIZATION.name}. Leave it out here.")
        policy, own_rules = contestant.policy(core), contestant.own_rules(core.protocol)
        if not other_protocol:
            _refuse_other_rules(contestant, own_rules, env["protocol"])
        chosen = select_episodes(core.episodes, episodes or scoring.default_episodes)
        settings: dict[str, Any] = {  # all that the rows depend on
            "format_version": FORMAT_VERSION,
            "version": imagenav_gym.__version__,
            "agent": os.fspath(agent),
            "checkpoint_sha256": contestant.sha256,
            "env_id": env_id,
            "env": env,
            "seed": seed,
            "deterministic": deterministic and not isinstance(core, TeamCore),
            "fingerprint": fingerprint(chosen.values(), core.protocol),
        }
        if agent_kwargs:
            settings["agent_kwargs"] = own_kwargs | filtering
        journal = Journal(path, [settings, list(chosen)], scoring.row) if path else None
        rows = {row.index: row for row in journal.read()} if journal else {}
        if journal and rows:
            log.warning(
                "Resuming after %d of %d episodes. To start anew, delete %s.", len(rows), len(chosen), journal.path
            )

        on_progress(len(rows), len(chosen))
        waiting = {index: episode for index, episode in chosen.items() if index not in rows}
        played: Iterable[Any]
        if isinstance(core, TeamCore):
            played = play_teams(policy, core, waiting, seed, **filtering)
        else:
            played = play(policy, core, waiting, seed, deterministic)
        for row in played:
            rows[row.index] = row
            if journal:
                journal.add(row)
            on_progress(len(rows), len(chosen))

    sources = dict.fromkeys(episode.source for episode in chosen.values())
    ordered = [rows[index] for index in chosen]
    result: Result = Result(
        **settings,
        **summarise(ordered, scoring),
        task=core.task.name,
        name=name or contestant.name,
        privileged=contestant.privileged,
        recipe=contestant.recipe,
        training_seed=contestant.training_seed,
        training_steps=contestant.training_steps,
        trained_on_split=_trained_in({source.name for source in sources}, contestant, env, options),
        own_protocol=own_rules,
        env_kwargs=options,
        navmeshes={source.name: source.navmesh_origin(*core.protocol.body) for source in sources},
        subset=core.episodes.has(len(chosen)),
        versions={"python": platform.python_version()}
        | {library: importlib.metadata.version(library) for library in LIBRARIES if library in sys.modules},
        episodes=ordered,
    )
    if path and journal:
        write_result(result, path)
        journal.remove()
    return result


def open_core(env_id: str, n_envs: int, options: Mapping[str, Any]) -> Any:
    """By default on the val split. It is an `ImageNavCore`, or else a `TeamCore` with one team."""
    if taken := sorted(NOT_OPTIONS & options.keys()):
        raise ImageNavError(f"{taken[0]} is not an environment option. Use --env or --n-envs.")
    if env_id not in ENVS | TEAM_ENVS:
        raise ImageNavError(f"There is no environment {env_id!r}. Choose from: {', '.join(ENVS | TEAM_ENVS)}.")
    options = {"default_split": "val", **options}
    return make_team_core(env_id, 1, **options) if env_id in TEAM_ENVS else make_core(env_id, n_envs, **options)


def _refuse_other_rules(contestant: Contestant, own_rules: Mapping[str, Any], rules: Mapping[str, Any]) -> None:
    """A lower step limit passes: it only cuts the same episodes short."""
    changes = [
        f"{name}:{rules[name]} in place of {own}"
        for name, own in own_rules.items()
        if not (name == "max_steps" and rules[name] < own)
    ]
    if changes:
        raise ImageNavError(
            f"{contestant.name} has a protocol of its own, and this one has {', '.join(changes)}. Leave those options"
            " out, or add --other-protocol to score it so anyway."
        )


def _trained_in(
    scenes: Collection[str], contestant: Contestant, env: Mapping[str, Any], options: Mapping[str, Any]
) -> bool:
    """Whether its run trained in any of these scenes, whatever split they are said to be of now."""
    data = contestant.training_data
    dataset, split = data.get("dataset"), data.get("split")
    if not data:
        return False
    if data["scenes"]:
        trained = data["scenes"]
    elif (data["episodes"] == env["episodes"] and not data["generated"]) or (
        dataset and (dataset, split, None) == (env["dataset"], env["split"], env["scenes"])
    ):
        return True
    elif dataset in LAYOUTS and split:
        trained = [scene.name for scene in LAYOUTS[dataset].scenes(resolve_root(options.get("data_root")), split)]
    else:
        trained = [HouseSeed(seed).name for seed in houses.SPLITS.get(split or "", ())] if dataset == "houses" else []
    return not set(trained).isdisjoint(scenes)
