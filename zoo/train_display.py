"""What `zoo.train` prints: the plan, then progress."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from agents.training.memory import GB
from agents.training.plan import Plan
from agents.training.run import Status


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.0f} s"


def counted(number: int, noun: str, ending: str = "s") -> str:
    return f"{number:,} {noun}{ending * (number != 1)}"


def describe_plan(name: str, plan: Plan) -> str:
    recipe, ppo, asked = plan.recipe, plan.recipe.stages.ppo, plan.asked.stages.ppo
    seconds = plan.seconds
    steps = (
        min(ppo.n_timesteps, round(seconds * plan.steps_per_second)) if plan.deadline < math.inf else ppo.n_timesteps
    )
    updates = max(1, math.ceil(steps / ppo.rollout))
    binocular = "only its adapters are trained" if recipe.agent.adapters else "stays frozen"
    protocol = ", ".join(f"{key} {value}" for key, value in dataclasses.asdict(plan.protocol).items())
    rollout = f"{counted(ppo.n_envs, 'environment')} × {counted(ppo.n_steps, 'step')}"
    update = f"{counted(ppo.n_epochs, 'epoch')} of {counted(ppo.n_minibatches, 'minibatch', 'es')}"
    memory = f"about {plan.memory_need / GB:.1f} of {plan.memory_limit / GB:.1f} GB"
    work = f"{updates * ppo.rollout:,} steps in {counted(updates, 'update')}"
    rows = [
        ("Recipe", f"{name}, seed {plan.seed}"),
        ("Agent", f"{plan.parameters / 1e6:.1f} M parameters, {plan.trained_parameters / 1e6:.1f} M of them trained"),
        ("Warning", f"The binocular encoder starts from random weights, and {binocular}."),
        ("", "There is no pre-training, so do not expect the paper's scores."),
        ("Environment", f"{recipe.env}, split {plan.split}" if plan.split else recipe.env),
        ("Protocol", protocol),
        ("Device", f"{plan.device}, {recipe.precision}"),
        ("PPO", f"{rollout}, {update}, learning rate {ppo.learning_rate:g}"),
        ("Memory", f"{memory}; gradients accumulate over micro-batches of up to {ppo.micro_batch_size} images"),
        ("Expected", f"{duration(seconds)}: {work}, at about {plan.steps_per_second:,.1f} steps/s"),
    ]
    if ppo.rollout != asked.rollout:
        reason = "--time" if steps < ppo.n_timesteps else "so few steps"
        rows.append(
            ("Departure", f"The recipe's rollout of {asked.n_envs} × {asked.n_steps} is shrunk to fit {reason}.")
        )
    if steps < ppo.n_timesteps:
        rows.append(("Departure", f"--time ends the run before its {ppo.n_timesteps:,} steps; schedules follow time."))
    if steps < ppo.rollout and steps < ppo.n_timesteps:
        rows.append(("Warning", "--time is too short for start-up and one update. One is made all the same."))
    if seconds > 7200 and plan.deadline == math.inf:
        rows.append(("Hint", "Add --time 10m for a short run. Ctrl-C stops and saves at any time."))
    return "\n".join(f"{label:<12} {text}" for label, text in rows)


def describe_status(status: Status, elapsed: float) -> str:
    parts = [f"{status.progress:4.0%}", f"{status.steps:,} steps", counted(status.updates, "update")]
    if status.steps_per_second is not None:
        parts.append(f"{status.steps_per_second:,.1f} steps/s")
    if status.episode_reward is not None:
        parts.append(f"reward {status.episode_reward:.2f}")
    if status.success is not None:
        parts.append(f"success {status.success:.0%}")
    if status.updates and 0 < status.progress < 1:
        parts.append(f"{duration(elapsed * (1 / status.progress - 1))} left")
    return ", ".join(parts) + (" (updating)" if status.updating else "")


@contextlib.contextmanager
def progress_display() -> Iterator[Callable[[Status], None]]:
    """A bar on a terminal. Elsewhere plain lines: one at once, then every ten seconds, slowing to five minutes."""
    console, start, next_line = Console(), time.monotonic(), 0.0
    columns = BarColumn(20), TextColumn("{task.description}", table_column=Column(no_wrap=False))
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(Progress(*columns, console=console)) if console.is_terminal else None
        task = bar.add_task("starting", total=1) if bar else None

        def report(status: Status) -> None:
            nonlocal next_line
            elapsed = time.monotonic() - start
            if bar and task is not None:
                bar.update(task, completed=status.progress, description=describe_status(status, elapsed))
            elif elapsed >= next_line:
                print(f"[{duration(elapsed):>8}] {describe_status(status, elapsed)}", flush=True)
                next_line = elapsed + min(max(10, elapsed / 20), 300)

        yield report
