"""Carry out a plan: the one loop that takes every stage through its updates, logs, saves, and stops in time."""

import contextlib
import math
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from agents.checkpoints import CHECKPOINT, StageRecord, save_checkpoint
from agents.training.journal import Journal
from agents.training.optimiser import Measures, optimiser_state, restore_optimisers
from agents.training.plan import Plan, open_trainer, time_shares
from agents.training.recipe import PRETRAINING
from agents.training.trainer import Trainer

EXIT_SECONDS = 2.0
"""Kept free at the end of a time budget, for Python to shut down."""
LOG_PROGRESS, LOG_SECONDS = 0.002, 60.0
"""Measures are averaged over this much of a stage, or over this long."""
VALIDATIONS = 4
"""Evenly over a stage. Every timed checkpoint has one too."""


@dataclass(frozen=True)
class Status:
    stage: str
    record: StageRecord
    validated: bool = False
    """Whether the record has just been given new validation measures."""


@dataclass
class _Clock:
    """A stage's time, by `time.monotonic`."""

    start: float
    end: float
    progress: float
    """At the start."""
    reserve: float = 0.0
    """Seconds before the end at which updates must stop."""

    def left(self) -> float:
        return self.end - self.reserve - time.monotonic()

    def share(self) -> float:
        """The progress that time alone gives."""
        spent, left = time.monotonic() - self.start, self.left()
        return self.progress + (1 - self.progress) * spent / (spent + left) if left > 0 else 1.0


class Run:
    """One training run in its folder. `report` is called on rank 0, often, also in the middle of an update."""

    def __init__(self, plan: Plan, folder: Path, report: Callable[[Status], None]) -> None:
        self.plan, self.folder, self.ranks = plan, folder, plan.learner.ranks
        self.report = report if self.ranks.leads else lambda _: None
        self.records = {name: msgspec.structs.replace(record) for name, record in plan.header.stages.items()}
        self.steps = plan.header.steps
        self.signal = 0
        """The number of the signal that stopped the run, if one did."""
        self._caught = 0
        self._journal: Journal | None = None
        self._next_save = 0.0
        self._save_seconds = 0.0

    def train(self) -> None:
        """An error, such as a loss that is not finite, leaves the last checkpoint as it was."""
        plan = self.plan
        with self._catching_signals(), contextlib.ExitStack() as cleanup:
            if self.ranks.leads:
                self._journal = cleanup.enter_context(contextlib.closing(Journal(self.folder)))
            waiting = {name: stage.settings for name, stage in plan.stages.items()}
            for name, settings in list(waiting.items()):
                with open_trainer(plan.learner, name, settings, self.records[name].samples) as trainer:
                    restore_optimisers(trainer.optimisers, plan.optimiser)
                    plan.optimiser.clear()
                    trainer.prepare()
                    now = time.monotonic()
                    end = now + (plan.deadline - EXIT_SECONDS - now) * time_shares(waiting, self.records)[name]
                    self._stage(name, trainer, _Clock(now, end, self.records[name].progress))
                del waiting[name], trainer
                if self.signal:
                    return

    def _stage(self, name: str, trainer: Trainer, clock: _Clock) -> None:
        stage, record = self.plan.stages[name], self.records[name]
        batch = stage.settings.batch * self.ranks.size
        window: list[Measures] = []
        logged = (record.progress, clock.start)
        before, validation_seconds = record.seconds, 0.0

        def should_stop() -> bool:
            """A stage's first update is made even if time has run out."""
            self.report(Status(name, record))
            return bool(self._caught or (record.updates and clock.left() <= 0))

        while record.progress < 1 and not self.signal:
            # Leave time for the last validation and save, and for the micro-batch under way when time runs out.
            micro_batch = min(trainer.micro_batch_size, stage.settings.batch) * self.ranks.size / stage.speed
            clock.reserve = validation_seconds + 2 * self._save_seconds + micro_batch / stage.settings.passes
            start, done = time.monotonic(), record.progress
            if (measures := trainer.update(done, should_stop)) is not None:
                window.append(measures)
                record.samples += batch
                record.updates += 1
                self.steps += 0 if name in PRETRAINING else batch
            now = time.monotonic()
            # A last update that has time for only some of its epochs is still worth starting.
            by_time = 1.0 if clock.left() < 0.7 * (now - start) else clock.share()
            progress = min(1.0, max(done, record.samples / stage.settings.length, by_time)) if record.updates else 0.0
            record.progress, caught, due = self.ranks.most(progress, self._caught, now >= self._next_save)
            record.seconds, self.signal = before + now - clock.start, int(caught)

            over = record.progress == 1 or bool(self.signal)
            validating = not self.signal and int(record.progress * VALIDATIONS) > int(done * VALIDATIONS)
            validating |= bool(due and self._next_save and not self.signal)
            if over or due or validating or record.progress > logged[0] + LOG_PROGRESS or now > logged[1] + LOG_SECONDS:
                speed = {"per_second": record.samples / record.seconds} if record.samples else {}
                self._log(name, _means(window) | speed)
                window, logged = [], (record.progress, now)
            if validating:
                validation_seconds = self._validate(name, trainer)
            if over or due:
                self._save(name, trainer)

    def _log(self, name: str, measures: Measures) -> None:
        record = self.records[name]
        record.measures = record.measures | {key: value for key, value in measures.items() if math.isfinite(value)}
        if self._journal:
            self._journal.write(name, record.samples, record.seconds, measures)

    def _validate(self, name: str, trainer: Trainer) -> float:
        """Gives the seconds that it took."""
        start, record = time.monotonic(), self.records[name]
        if self._journal:
            measures, pictures = trainer.validate()
            self._journal.show(name, record.samples, pictures)
            record.measures = {key: value for key, value in record.measures.items() if not key.startswith("val/")}
            self._log(name, {f"val/{key}": float(value) for key, value in measures.items()})
            self.report(Status(name, record, validated=True))
        return time.monotonic() - start

    def _save(self, name: str, trainer: Trainer) -> None:
        plan, start = self.plan, time.monotonic()
        plan.learner.heads[name] = trainer.heads()
        if self.ranks.leads:
            seconds_left = max(0.0, plan.deadline - start) if plan.deadline < math.inf else None
            header = msgspec.structs.replace(plan.header, steps=self.steps, stages=self.records, time_left=seconds_left)
            optimiser = optimiser_state(trainer.optimisers if self.records[name].progress < 1 else ())
            weights, heads = plan.learner.parts.state_dict(), plan.learner.heads
            save_checkpoint(self.folder / CHECKPOINT, header, weights, heads, optimiser)
        self._save_seconds = time.monotonic() - start
        self._next_save = time.monotonic() + plan.asked.save_every

    @contextlib.contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """Ctrl-C and SIGTERM stop the run between two optimiser steps, and it is saved. A second one is not caught."""

        def stop(number: int, _: object) -> None:
            self._caught = number
            signal.signal(number, before[number])

        before = {int(number): signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _means(rows: list[Measures]) -> Measures:
    return {name: statistics.fmean(row[name] for row in rows if name in row) for name in (rows[-1] if rows else ())}
