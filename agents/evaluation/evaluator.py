"""From an agent's name to its result."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import agents
import imagenav_gym
from agents.baselines.scripted import Oracle, RandomAgent
from agents.evaluation.playing import Policy, play
from agents.evaluation.results import Result, mean_metrics
from agents.evaluation.selection import select_episodes
from imagenav_gym.envs.registration import DEFAULT_ENV, ENVS, make_core
from imagenav_gym.errors import ImageNavError

SAME_DATA = ("dataset", "split", "scenes")
SCRIPTED = ("random", "oracle")


def evaluate(
    agent: str,
    env_id: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    *,
    episodes: int | None = None,
    n_envs: int = 16,
    seed: int = 0,
    deterministic: bool = False,
    device: str = "auto",
    on_progress: Callable[[int, int], object] = lambda done, total: None,
) -> Result:
    """Score `random`, `oracle` or a trained agent, by default on the val split of its own environment."""
    if n_envs < 1 or seed < 0 or (episodes is not None and episodes < 1):
        raise ImageNavError("The numbers of episodes and environments must be at least 1, and the seed at least 0.")
    trained = None if agent in SCRIPTED else agents.load_agent(agent, device=device)
    env_id = env_id or (trained.env_id if trained else DEFAULT_ENV)
    options = (_inherited(trained, env_id) if trained else {}) | dict(env_kwargs or {})
    core = make_core(env_id, n_envs, **{"default_split": "val"} | options)
    if trained and trained.header.network.actions != core.task.actions:
        raise ImageNavError(f"{agent} was trained on {trained.env_id}, whose actions are not those of {env_id}.")
    chosen = select_episodes(core.episodes, episodes)
    policy: Policy = trained or (Oracle(core) if agent == "oracle" else RandomAgent(core))

    rows, sources = [], dict.fromkeys(episode.source for episode in chosen.values())
    on_progress(0, len(chosen))
    with contextlib.closing(core):
        for row in play(policy, core, chosen, seed, deterministic):
            rows.append(row)
            on_progress(len(rows), len(chosen))
    rows.sort(key=lambda row: row.index)
    env = core.describe()
    return Result(
        agent=agent,
        privileged=agent == "oracle",
        training_steps=trained.steps if trained else None,
        trained_on_split=bool(trained and all(trained.header.data.get(key) == env[key] for key in SAME_DATA)),
        env_id=env_id,
        env_kwargs=options,
        env=env,
        navmeshes={source.name: source.navmesh_origin(*core.protocol.body) for source in sources},
        seed=seed,
        deterministic=deterministic,
        subset=core.episodes.has(len(chosen)),
        version=imagenav_gym.__version__,
        metrics=mean_metrics(rows),
        episodes=rows,
    )


def _inherited(trained: Any, env_id: str) -> dict[str, Any]:
    """An agent's rules, and where its data lies, but not the episodes that it was trained on."""
    names, options = ["sensors", "data_root", "backend"], {"protocol": trained.protocol}
    if env_id == trained.env_id and env_id in ENVS and ENVS[env_id][1] is None:
        # The user's own scenes have no held-out split. Naming one at least generates new episodes in them.
        generated = "scenes" in trained.env_kwargs and not ENVS[env_id][0].instance_goals
        names += ["scenes", "up"] if generated else ["scenes", "up", "episodes"]
        options["split"] = "val"
    return options | {name: trained.env_kwargs[name] for name in names if name in trained.env_kwargs}
