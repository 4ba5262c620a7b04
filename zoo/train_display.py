"""What `zoo.train` prints: the plan, then progress."""

import contextlib
import dataclasses
import logging
import math
import shlex
import time
from collections.abc import Callable, Iterator, Mapping

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from agents.checkpoints import NAVIGATION
from agents.training.memory import GB
from agents.training.plan import Plan, StagePlan
from agents.training.recipe import (
    PRETRAINING,
    DAggerSettings,
    PretrainingSettings,
    Recipe,
    RolloutSettings,
    StageSettings,
)
from agents.training.run import Run, Status

Rows = list[tuple[str, str]]
SHOWN = {"reward": "reward {:.2f}", "success": "success {:.0%}", "agreement": "agreement {:.0%}"}
SHOWN_IN_PRETRAINING = {"loss": "loss {:.3f}", "drawing_share": "{:.0%} of the time drawing pairs"}


class Once(logging.Filter):
    """Lets each message through once. Every stage opens the environment, which would repeat its warnings."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        new = record.getMessage() not in self._seen
        self._seen.add(record.getMessage())
        return new


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.0f} s"


def counted(number: int, noun: str, ending: str = "s") -> str:
    return f"{number:,} {noun}{ending * (number != 1)}"


def describe_recipes(recipes: Mapping[str, Recipe]) -> str:
    rows = [("recipe", "environment", "stages")]
    for name, recipe in recipes.items():
        stages = [f"{key} {stage.length / 1e6:g} M {stage.unit}s" for key, stage in recipe.stages.present().items()]
        start = [f"after {recipe.continues}"] if recipe.continues else []
        rows.append((name, recipe.env, ", ".join(start + stages)))
    names, envs = (max(len(row[column]) for row in rows) for column in (0, 1))
    lines = [f"{name:<{names}}  {env:<{envs}}  {stages}" for name, env, stages in rows]
    return "\n".join(lines) + "\n\nChange one with --set KEY:VALUE, or in a YAML file that begins `extends: RECIPE`."


def describe_plan(plan: Plan) -> str:
    header, recipe, ranks = plan.header, plan.learner.recipe, plan.learner.ranks
    parameters = sum(parameter.numel() for parameter in plan.learner.parts.parameters())
    split = header.data["split"]
    need = max(stage.memory_need for stage in plan.stages.values())
    seconds = sum(stage.samples / stage.speed for stage in plan.stages.values())
    processes = f"; {ranks.size} processes, each with batches of its own" if ranks.size > 1 else ""
    policy = "" if list(header.stages) == ["pose"] else f", {header.network.actions} actions"
    policy += "; DINOv2 is frozen, and not counted" * (recipe.agent.model == "covisnet")
    rows = [
        ("Recipe", f"{header.name}, seed {header.seed}"),
        ("Agent", f"{parameters / 1e6:.1f} M parameters{policy}"),
        *_describe_start(plan),
        ("Environment", f"{recipe.env}, split {split}" if split else recipe.env),
        ("Protocol", ", ".join(f"{key} {value}" for key, value in dataclasses.asdict(header.protocol).items())),
        ("Device", f"{ranks.device}, {recipe.precision}{processes}"),
        ("Memory", f"about {need / GB:.1f} of {plan.memory_limit / GB:.1f} GB"),
    ]
    for name in header.stages:
        rows += _describe_stage(plan, name) if name in plan.stages else [(f"Stage {name}", "finished")]
    rows.append(("Expected", duration(seconds)))
    if any(stage.timed and stage.samples < stage.settings.batch for stage in plan.stages.values()):
        rows.append(("Warning", "--time is too short for start-up and an update of each stage. One is made anyway."))
    if seconds > 7200 and plan.deadline == math.inf:
        rows.append(("Hint", "Add --time 10m for a short run. Ctrl-C stops and saves, and --resume goes on."))
    return "\n".join(f"{label:<12} {text}" for label, text in rows)


def _describe_start(plan: Plan) -> Rows:
    header, rows = plan.header, []
    if origin := header.pretrained:
        behind = ", ".join(name if done == 1 else f"{done:.0%} of {name}" for name, done in origin.progress.items())
        taken = "the whole agent" if origin.whole else "the binocular encoder"
        rows.append(("Weights", f"{taken} of {origin.path}{f', after {behind}' if behind else ''}"))
    if left_out := [name for name in plan.asked.stages.present() if name not in header.stages]:
        rows.append(("Left out", ", ".join(left_out)))
    if plan.asked.agent.model == "debit" and header.stages.keys() & set(NAVIGATION):
        if header.network.frozen:
            fate = f"pre-trained, then frozen{' but for its adapters' * header.network.adapters}"
        elif origin or header.stages.keys() & set(PRETRAINING):
            fate = "pre-trained, then trained further with the policy"
        else:
            fate = "not pre-trained, so it is not frozen: it learns from scratch with the policy"
        rows.append(("Encoder", fate))
        asked = plan.asked.stages.present()
        shares = [stage.samples / asked[name].length for name, stage in plan.stages.items() if name in PRETRAINING]
        if header.network.frozen and not header.reached() and max(shares, default=1) < 0.01:
            rows.append(("Warning", "Pre-training gets under 1 % of its pairs, so a barely trained encoder is frozen."))
    return rows


def _describe_stage(plan: Plan, name: str) -> Rows:
    stage: StagePlan = plan.stages[name]
    settings, unit, done = stage.settings, stage.settings.unit, plan.header.stages[name].progress
    batch = settings.batch * plan.learner.ranks.size
    updates = max(1, math.ceil(stage.samples / batch))
    if isinstance(settings, RolloutSettings):
        how = f"{counted(settings.n_epochs, 'epoch')} of {counted(settings.n_minibatches, 'minibatch', 'es')}"
    else:
        assert isinstance(settings, PretrainingSettings)
        how = settings.optimizer
    teacher = f"imitates {settings.teacher}: " if isinstance(settings, DAggerSettings) else ""
    work = f"{counted(updates * batch, unit)} in {counted(updates, 'update')}, at about {stage.speed:,.1f} {unit}s/s"
    resumes = f"resumes at {done:.0%}; " if done else ""
    rate = f"learning rate {settings.learning_rate:g}, micro-batches of up to {settings.micro_batch_size}"
    rows = [
        (f"Stage {name}", f"{resumes}{duration(stage.samples / stage.speed)}: {work}"),
        ("", f"{teacher}{_batch(settings)}, {how}, {rate}"),
    ]
    if stage.timed:
        rows.append(
            ("Departure", f"--time ends it before its {counted(settings.length, unit)}; schedules follow time.")
        )
    if settings.length != (length := plan.asked.stages.present()[name].length) and name != "ppo":
        rows.append(
            ("Departure", f"-n shortens it in proportion, from {length:,} to {counted(settings.length, unit)}.")
        )
    if settings.batch != stage.asked.batch:
        reason = "--time" if stage.timed else f"so few {unit}s"
        rows.append(("Departure", f"The recipe's batch of {_batch(stage.asked)} is shrunk to fit {reason}."))
    return rows + [("Note", note) for note in stage.notes]


def _batch(settings: StageSettings) -> str:
    if isinstance(settings, RolloutSettings):
        return f"{counted(settings.n_envs, 'environment')} × {counted(settings.n_steps, 'step')}"
    return counted(settings.batch, settings.unit)


def describe_status(status: Status, unit: str) -> str:
    record, measures = status.record, status.record.measures
    parts = [f"{status.stage} {record.progress:4.0%}", counted(record.samples, unit), counted(record.updates, "update")]
    shown = {"per_second": f"{{:,.1f}} {unit}s/s"} | (SHOWN_IN_PRETRAINING if status.stage in PRETRAINING else SHOWN)
    parts += [text.format(measures[name]) for name, text in shown.items() if name in measures]
    if 0 < record.progress < 1:
        parts.append(f"{duration(record.seconds * (1 / record.progress - 1))} left")
    return ", ".join(parts)


def describe_end(run: Run, seconds: float) -> str:
    folder, stages = shlex.quote(str(run.folder)), run.plan.learner.recipe.stages.present()
    work = ", ".join(f"{name} {counted(record.samples, stages[name].unit)}" for name, record in run.records.items())
    if run.signal:
        hint = f"Go on with: python -m zoo.train {folder} --resume"
    elif run.steps or "pose" in run.records:
        hint = f"Score it with: python -m zoo.evaluate {folder}"
    else:
        hint = f"Train a policy on it with: python -m zoo.train RECIPE --pretrained {folder}"
    return f"{'Stopped' if run.signal else 'Finished'} after {duration(seconds)}: {work}. Saved to {run.folder}\n{hint}"


@contextlib.contextmanager
def progress_display(plan: Plan) -> Iterator[Callable[[Status], None]]:
    """A bar on a terminal. Elsewhere plain lines: one at once, then every ten seconds, slowing to five minutes.

    Validation measures, and the end of each stage, get lines that stay.
    """
    console, start, next_line = Console(markup=False, highlight=False, soft_wrap=True), time.monotonic(), 0.0
    columns = BarColumn(20), TextColumn("{task.description}", table_column=Column(no_wrap=False))
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(Progress(*columns, console=console, transient=True)) if console.is_terminal else None
        task = bar.add_task("starting", total=1) if bar else None

        def report(status: Status) -> None:
            nonlocal next_line
            elapsed, record = time.monotonic() - start, status.record
            text = describe_status(status, plan.stages[status.stage].settings.unit)
            if bar and task is not None:
                bar.update(task, completed=record.progress, description=text)
            scores = [f"{name[4:]} {value:.3g}" for name, value in record.measures.items() if name.startswith("val/")]
            if status.validated and scores:
                text += f"\n{'':>10} val: {', '.join(scores)}"
            if (status.validated and (scores or record.progress == 1)) or (not bar and elapsed >= next_line):
                console.print(f"[{duration(elapsed):>8}] {text}")
                next_line = elapsed + min(max(10, elapsed / 20), 300)

        yield report
