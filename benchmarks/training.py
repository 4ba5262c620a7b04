"""Each stage of a recipe as `zoo.train` runs it, and the memory of the largest."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from agents import make_vec_env
from agents.training import memory
from agents.training.plan import Plan, make_plan, open_trainer
from agents.training.ranks import Ranks
from agents.training.recipe import Recipe, StageSettings
from agents.training.trainer import Learner, Trainer
from benchmarks.measure import Effort, Target, peak_bytes, rate, table
from imagenav_gym.protocols import Action
from imagenav_gym.runtime import cache_root
from zoo.recipes import load_recipe

CPU_BATCHES = {"debit-nano": 2048, "debit-t": 64, "debit-l": 16, "covisnet-nano": 8, "covisnet": 4}  # at most
STAGE_HEADER = "recipe", "stage", "batch", "precision", "per second"


@functools.cache
def _random_dinov2() -> str:
    from transformers import Dinov2Config, Dinov2Model
    from transformers.utils import logging

    logging.disable_progress_bar()
    Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6)).save_pretrained(cache_root() / "dinov2")
    return str(cache_root() / "dinov2")


def load_offline(name: str, changes: dict[str, Any] | None = None) -> Recipe:
    """A seeded recipe. Its DINOv2-small has random weights, which are as fast and need no download."""
    backbone = {"agent.covisnet.backbone.name": _random_dinov2()} if name.startswith("covisnet") else {}
    return load_recipe(name, {"seed": 0} | backbone | (changes or {}))


def update(trainer: Trainer, samples: int) -> int:
    trainer.update(0.5, lambda: False)
    return samples


def time_stage(learner: Learner, stage: str, settings: StageSettings, seconds: float) -> float:
    """Samples a second in whole updates, once they have warmed up."""
    with open_trainer(learner, stage, settings, 0) as trainer:
        work = functools.partial(update, trainer, settings.batch)
        work()
        if getattr(trainer, "workers", 0):  # until their queues are as full as they will stay
            rate(work, seconds)
        return rate(work, seconds)


def time_stages(name: str, plan: Plan, seconds: float, most: float) -> Iterator[list[Any]]:
    """A row for each stage, on batches of at most `most` samples."""
    for stage, fitted in plan.stages.items():
        settings = fitted.settings.shrunk(most)
        speed = time_stage(plan.learner, stage, settings, seconds)
        yield [name, stage, f"{settings.batch:,} {settings.unit}s", plan.learner.recipe.precision, speed]


def every_stage(effort: Effort) -> None:
    with table("Training stages, on two cores", *STAGE_HEADER) as row:
        for name, most in CPU_BATCHES.items():
            if effort.scale == 1 or name.endswith("nano"):
                plan = make_plan(name, load_offline(name), Ranks())
                for cells in time_stages(name, plan, 5 * effort.seconds, most * effort.scale):
                    row(*cells)


def adapted_memory(effort: Effort) -> list[Target]:
    """The peak of the paper's 16 × 128, from two epochs on one of its environments.

    Gradients add up over micro-batches, and the largest is one unbroken episode. So the other 15 environments add only
    their scenes and their part of the buffer, which this process holds meanwhile.
    """
    name = "debit-l-adapted" if effort.scale == 1 else "debit-t-adapted"
    plan = make_plan(name, load_offline(name, {"only": ["ppo"]}), Ranks())
    stage = plan.stages["ppo"]
    others, steps = stage.settings.n_envs - 1, int(stage.settings.n_steps * effort.scale)
    plan.learner.parts["actor"].bias.data[Action.STOP] = -20
    with (
        contextlib.closing(make_vec_env(plan.learner.recipe.env, others, 0)) as envs,
        open_trainer(plan.learner, "ppo", stage.settings.but(n_envs=1, n_steps=steps, n_epochs=2), 0) as trainer,
    ):
        envs.reset()
        buffer = np.ones(others * steps * trainer.footprint().step, np.uint8)
        update(trainer, steps)
    peak, header = peak_bytes() / memory.GB, ["recipe", "micro-batch", "others' buffer, GB", "peak, GB", "planned, GB"]
    with table("Memory of PPO at 16 × 128, from one of the 16", *header) as row:
        row(name, trainer.micro_batch_size, buffer.nbytes / memory.GB, peak, stage.memory_need / memory.GB)
    return [Target(f"{name} at 16 × 128, extrapolated: GB", peak, 12, at_most=True)]
