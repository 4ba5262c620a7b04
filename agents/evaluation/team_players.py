"""The baselines, the trained agents and anyone's own, as players of the multi-robot tasks."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from agents.baselines.estimators import ConstantGuess, Estimator, MeanMap, TruePoses
from agents.covisnet.controller import PDController
from agents.evaluation.adapters import is_batched
from agents.evaluation.team_playing import TeamPlayer
from imagenav_gym.envs.team.core import TeamCore
from imagenav_gym.errors import ImageNavError
from imagenav_gym.tasks import FORMATION

LOCALIZATION_ENV, FORMATION_ENV = "RelativeLocalization-Houses-v0", "Formation-Houses-v0"
ESTIMATORS_ONLY = ("mean-map", "orb", "lightglue")  # Their variances would never open the controller's gates.
TEAM_BASELINES = dict.fromkeys(("constant", *ESTIMATORS_ONLY), LOCALIZATION_ENV) | {"pd": FORMATION_ENV}
PRIVILEGED = ("oracle", "pd")
MAP_POSES = ("none", "predicted", "truth")
CHOICES = {"feed_forward": (False, True), "map_poses": MAP_POSES}


def check_agent_kwargs(name: str, given: Mapping[str, Any], *taken: str) -> None:
    for key, value in given.items():
        if key not in taken:
            remedy = f"It takes: {', '.join(taken)}." if taken else "Leave it out."
            raise ImageNavError(f"In this task {name} has no option {key} for --agent-kwargs. {remedy}")
        if key in CHOICES and value not in CHOICES[key]:
            raise ImageNavError(f"{key} must be one of {', '.join(map(str, CHOICES[key])).lower()}, not {value!r}.")


def baseline_player(name: str, core: TeamCore, device: str, kwargs: Mapping[str, Any]) -> TeamPlayer:
    """In Formation an estimator drives the PD controller."""
    drives = core.task == FORMATION
    if name in ESTIMATORS_ONLY and drives:
        raise ImageNavError(
            f"{name} is never sure of a pose, so its followers would stand still, as those of constant."
        )
    taken = ["weights"] * (name == "lightglue") + ["feed_forward"] * (drives and name in PRIVILEGED)
    check_agent_kwargs(name, kwargs, *taken)
    if name == "random":
        return TeamPlayer(_Random(core), blind=True, memoryless=True)
    estimator = _estimator(name, core, device, kwargs)
    agent = PDController(estimator, core.protocol, kwargs.get("feed_forward", False)) if drives else estimator
    return TeamPlayer(agent, blind=name not in ("orb", "lightglue"), memoryless=True)


def trained_player(name: str, agent: Any, core: TeamCore, kwargs: Mapping[str, Any]) -> TeamPlayer:
    """`agent` is a `TeamAgent`."""
    from agents.covisnet.agent import CoViSAgent  # these import PyTorch
    from agents.evaluation.map_modes import MapMode

    drives, agent.protocol = core.task == FORMATION, core.protocol
    if not isinstance(agent, CoViSAgent):
        check_agent_kwargs(name, kwargs)
        if not drives:
            raise ImageNavError(f"{name} drives a formation, and estimates no poses. Score it on {agent.env_id}.")
        return TeamPlayer(agent)
    check_agent_kwargs(name, kwargs, *(["feed_forward"] if drives else ["map_poses"] * core.protocol.maps))
    agent.feed_forward, mode = kwargs.get("feed_forward", False), kwargs.get("map_poses", "predicted")
    return TeamPlayer(agent if mode == "predicted" else MapMode(agent.robot, core, mode), memoryless=True)


def own_player(name: str, agent: Any, core: TeamCore) -> TeamPlayer:
    if not (hasattr(agent, "act") and is_batched(agent)):
        raise ImageNavError(f"For {core.task.name}, {name} needs act(observations, episode_starts).")
    if hasattr(agent, "prepare"):
        agent.prepare(core.protocol)
    return TeamPlayer(agent, memoryless=bool(getattr(agent, "memoryless", False)))


def _estimator(name: str, core: TeamCore, device: str, kwargs: Mapping[str, Any]) -> Estimator:
    if name in PRIVILEGED:
        return TruePoses(core)
    if name in ("constant", "mean-map"):
        return ConstantGuess(core.protocol) if name == "constant" else MeanMap(core.protocol)
    from agents.baselines.matching import MatchingAgent

    without_maps = dataclasses.replace(core.protocol, maps=False)
    if name == "orb":
        return MatchingAgent(without_maps)
    from agents.baselines.lightglue import WEIGHTS, LightGlueMatcher  # transformers is slow to import

    return MatchingAgent(without_maps, LightGlueMatcher(str(kwargs.get("weights", WEIGHTS)), device))


class _Random:
    """Uniform within the action's bounds, from NumPy's global generator, which is seeded for each episode."""

    def __init__(self, core: TeamCore) -> None:
        space: Any = core.action_space
        self._box = space["poses"] if isinstance(space, Mapping) else space

    def act(self, observations: Mapping[str, Any], episode_starts: np.ndarray) -> np.ndarray:
        return np.random.uniform(self._box.low, self._box.high)[None]
