"""Fit a recipe to this machine and to a time budget, by timing a few steps of each stage."""

import contextlib
import importlib.metadata
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from agents.checkpoints import Checkpoint, Header, StageRecord
from agents.layers.devices import choose_precision
from agents.loading import open_checkpoint
from agents.training import memory, start
from agents.training.localization import pose_trainer
from agents.training.navigation import DAggerTrainer, PPOTrainer
from agents.training.pretraining import croco_trainer, rpev_trainer
from agents.training.ranks import Ranks
from agents.training.recipe import PretrainingSettings, Recipe, RolloutSettings, StageSettings
from agents.training.trainer import Learner, Trainer
from imagenav_gym.errors import ImageNavError

TRAINERS: dict[str, Callable[[Learner, Any, int], Trainer]] = {
    "croco": croco_trainer,
    "rpev": rpev_trainer,
    "pose": pose_trainer,
    "dagger": DAggerTrainer,
    "practice": PPOTrainer,
    "ppo": PPOTrainer,
}
PACKAGES = ("imagenav-gym", "torch", "stable-baselines3", "sb3-contrib")
VELOCITIES = 3
"""A follower's action: forward, left and turn."""
VALIDATION_SHARE = 0.03
"""One validation has at most this many pairs for each that the stage trains on."""


@dataclass(frozen=True)
class StagePlan:
    asked: StageSettings
    settings: StageSettings
    """As it will run: fitted, and with nothing left to choose."""
    speed: float
    """Samples a second, over all ranks."""
    samples: int
    """How many it is expected to train on from now."""
    timed: bool
    """Whether the time budget will end it."""
    memory_need: int
    notes: list[str]


@dataclass(frozen=True)
class Plan:
    asked: Recipe
    learner: Learner
    header: Header
    """As the run starts or resumes."""
    optimiser: dict[str, Tensor]
    """The state that the first of the stages resumes with. The run takes it out."""
    stages: dict[str, StagePlan]
    """Those that are not finished."""
    deadline: float
    """By `time.monotonic`; infinite without a time budget."""
    memory_limit: int


def open_trainer(learner: Learner, name: str, settings: StageSettings, done: int) -> contextlib.closing[Trainer]:
    """Each stage and rank has its own random numbers, and new ones when it resumes after `done` samples."""
    entropy = [learner.recipe.seed or 0, *name.encode(), learner.ranks.rank, done]
    seed = int(np.random.SeedSequence(entropy).generate_state(1)[0]) // 2
    torch.manual_seed(seed)
    return contextlib.closing(TRAINERS[name](learner, settings, seed))


def time_shares(stages: Mapping[str, StageSettings], records: Mapping[str, StageRecord]) -> dict[str, float]:
    """Each stage's part of the time that is left."""
    left = {name: stage.time_share * (1 - records[name].progress) for name, stage in stages.items()}
    return {name: share / sum(left.values()) for name, share in left.items()}


def make_plan(
    name: str, asked: Recipe, ranks: Ranks, deadline: float = math.inf, last: Checkpoint | None = None
) -> Plan:
    """Build the network, with the weights of `last` if the run resumes, and size batches and micro-batches."""
    limit = memory.memory_limit(ranks.device)
    learner, header = _resume(asked, ranks, last, limit) if last else _begin(name, asked, ranks, limit)
    records = header.stages
    stages = {key: stage for key, stage in learner.recipe.stages.present().items() if records[key].progress < 1}
    trials = {key: _try(learner, key, stage, records[key].samples, limit) for key, stage in stages.items()}

    seconds, plans = max(0, ranks.leaders(deadline - time.monotonic())), {}
    for key, stage in stages.items():
        share = time_shares({k: s for k, s in stages.items() if k not in plans}, records)[key]
        plans[key] = plan = _fit(stage, trials[key], records[key], seconds * share, limit, learner)
        seconds = max(0, seconds - plan.samples / plan.speed)

    fitted = msgspec.to_builtins(learner.recipe)
    finished = {key: last.header.recipe["stages"][key] for key in records.keys() - plans.keys()} if last else {}
    fitted["stages"] |= finished | {key: msgspec.to_builtins(plan.settings) for key, plan in plans.items()}
    versions = {package: importlib.metadata.version(package) for package in PACKAGES}
    header = msgspec.structs.replace(header, recipe=fitted, versions=versions)
    return Plan(asked, learner, header, last.optimiser if last else {}, plans, deadline, limit)


def _begin(name: str, asked: Recipe, ranks: Ranks, limit: int) -> tuple[Learner, Header]:
    source = open_checkpoint(asked.pretrained) if asked.pretrained else None
    whole = start.takes_policy(asked, source)
    recipe = asked.but(stages=start.choose_stages(asked, source))
    if source and whole and source.official and recipe.env.startswith("ImageNav-"):
        recipe = recipe.but(env_kwargs={"protocol": "debit-released"} | recipe.env_kwargs)
    if taken := sorted(recipe.env_kwargs.keys() & {"env_id", "n_envs", "num_envs", "seed", "part"}):
        raise ImageNavError(f"{taken[0]} is not an environment option. Use --env, --seed or the recipe's n_envs.")
    with contextlib.closing(start.open_core(recipe.env, **recipe.env_kwargs)) as core:
        if core.split == "test":
            raise ImageNavError("The test split is for scoring, never for training. Use --env-kwargs split:train.")
        actions = int(core.action_space.n) if isinstance(core.action_space, spaces.Discrete) else VELOCITIES
        header = Header(
            start.choose_network(recipe, actions, core.protocol, source),
            core.protocol,  # type: ignore[arg-type]  # A team's is read back as a `TeamHeader`.
            recipe.env,
            recipe.env_kwargs,
            steps=source.header.steps if source and whole else 0,
            name=name,
            data=core.describe(),
            seed=recipe.seed,
            stages={key: StageRecord() for key in recipe.stages.present()},
            pretrained=source.header.as_source(str(asked.pretrained), whole) if source else None,
        )
    return _learner(recipe, header, source, whole, ranks, limit), header


def _resume(asked: Recipe, ranks: Ranks, last: Checkpoint, limit: int) -> tuple[Learner, Header]:
    stages = start.choose_stages(asked.but(only=list(last.header.stages)), None)
    recipe = asked.but(stages=stages, env_kwargs=last.header.env_kwargs)
    return _learner(recipe, last.header, last, True, ranks, limit), last.header


def _learner(
    recipe: Recipe, header: Header, source: Checkpoint | None, whole: bool, ranks: Ranks, limit: int
) -> Learner:
    network = header.network
    memory.require_memory(memory.OVERHEAD + memory.weight_bytes(network.without_weights()), limit)
    torch.manual_seed(recipe.seed or 0)
    parts = network.build().parts()
    if source:
        start.take_weights(parts, source.weights, whole, source.path)
        source.weights.clear()
    ranks.share(parts.to(ranks.device))
    recipe = recipe.but(precision=choose_precision(recipe.precision, ranks.device))
    return Learner(recipe, header.protocol, network, parts, source.heads if source else {}, ranks)


@dataclass(frozen=True)
class _Trial:
    footprint: memory.Footprint
    speed: float
    """Samples a second, on the slowest rank."""
    notes: list[str]


def _try(learner: Learner, name: str, stage: StageSettings, done: int, limit: int) -> _Trial:
    # Under a second's work on a CPU: 128 samples for nano, 8 for DEBiT-L.
    ranks = learner.ranks
    work = (5e8 if ranks.device.type == "cpu" else 1e10) / sum(weight.numel() for weight in learner.parts.parameters())
    small = stage.shrunk(min(max(8, work), 512, stage.length))
    with open_trainer(learner, name, small, done) as trainer:
        footprint = trainer.footprint()
        trainer.micro_batch_size = _micro_batch(small, footprint, limit, ranks)
        return _Trial(footprint, small.batch / ranks.most(trainer.rehearse())[0], list(trainer.notes))


def _fit(
    stage: StageSettings, trial: _Trial, record: StageRecord, seconds: float, limit: int, learner: Learner
) -> StagePlan:
    ranks = learner.ranks
    speed, left = trial.speed * ranks.size, max(1, stage.length - record.samples)
    timed = speed * seconds < left
    samples = int(min(left, speed * seconds))
    fitted = stage.shrunk(stage.length / ranks.size)
    if timed:
        fitted = fitted.shrunk(samples / ranks.size / stage.fewest_updates / (1 - record.progress))
    if isinstance(fitted, RolloutSettings):
        fitted = fitted.but(n_envs=learner.teams(fitted.n_envs) * learner.actors)
    if isinstance(fitted, PretrainingSettings):
        affordable = max(8, int(VALIDATION_SHARE * (record.samples + samples) / ranks.size))
        fitted = fitted.but(val_pairs=min(fitted.val_pairs, affordable))
    micro_batch = _micro_batch(fitted, trial.footprint, limit, ranks)
    need = trial.footprint.total(fitted.batch, micro_batch)
    return StagePlan(stage, fitted.but(micro_batch_size=micro_batch), speed, samples, timed, need, trial.notes)


def _micro_batch(stage: StageSettings, footprint: memory.Footprint, limit: int, ranks: Ranks) -> int:
    # A sequence is best held whole, with its goal; at worst every step has a goal of its own.
    least, most = (stage.n_steps + 1, 2 * stage.batch) if isinstance(stage, RolloutSettings) else (1, stage.batch)
    return stage.micro_batch_size or memory.choose_micro_batch(footprint, stage.batch, least, most, limit, ranks.device)
