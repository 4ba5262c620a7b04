"""The supervised loop, for any `Objective`."""

import functools
import math
import time

import numpy as np
import torch
from torch import Tensor

from agents.layers.devices import Precision, autocast
from agents.layers.objective import Batch, Objective
from agents.training import memory
from agents.training.optimiser import Measures, PretrainingOptimiser, ShouldStop, accumulate, clip_gradients
from agents.training.ranks import Ranks
from agents.training.recipe import PretrainingSettings
from agents.training.trainer import Trainer

FIRST_PROGRESS = 1e-4
"""The schedule starts here: at 0, the warm-up would give the first update no step."""


class SupervisedTrainer(Trainer):
    workers = 0
    """Processes that draw batches meanwhile."""

    def __init__(self, objective: Objective, settings: PretrainingSettings, precision: Precision, ranks: Ranks) -> None:
        self.objective, self.settings, self.precision, self.ranks = objective, settings, precision, ranks
        self.micro_batch_size = settings.micro_batch_size or settings.batch_size
        self._optimiser = PretrainingOptimiser(objective, settings)
        self.optimisers = self._optimiser.parts
        self._drawing = self._working = 0.0

    def update(self, progress: float, should_stop: ShouldStop) -> Measures | None:
        settings, start = self.settings, time.perf_counter()
        batch = self.objective.batch(settings.batch_size)
        drawn = time.perf_counter()
        measures = self.accumulate_gradients(batch, should_stop)
        if measures is None:
            return None
        norm = clip_gradients(self.objective, settings.max_grad_norm or math.inf, measures["loss"])
        rate = settings.rate(max(progress, FIRST_PROGRESS))
        self._optimiser.step(rate)
        self._drawing += drawn - start
        self._working += time.perf_counter() - start
        return measures | {"gradient_norm": norm, "learning_rate": rate, "drawing_share": self._drawing / self._working}

    def accumulate_gradients(self, batch: Batch, should_stop: ShouldStop = lambda: False) -> Measures | None:
        """Leave in `.grad` the gradient of the mean loss over every rank's batch."""
        self.objective.train()
        starts = range(0, len(next(iter(batch.values()))), self.micro_batch_size)
        losses = [functools.partial(self._terms, batch, slice(at, at + self.micro_batch_size)) for at in starts]
        return accumulate(self.objective, losses, self.ranks, should_stop)

    def validate(self) -> tuple[Measures, dict[str, np.ndarray]]:
        self.objective.eval()
        with torch.no_grad(), autocast(self.precision, self.ranks.device):
            return self.objective.validate(self.settings.val_pairs), self.objective.pictures()

    def footprint(self) -> memory.Footprint:
        batch = self.objective.batch(2)
        sample = memory.activation_bytes(lambda count: self._terms(batch, slice(count)))
        kept = sum(value.nbytes for value in batch.values()) // 2
        return memory.Footprint(memory.weight_bytes(self.objective), kept, sample)

    def rehearse(self) -> float:
        drawing = []
        for _ in range(4):  # Early batches open scenes, so the quickest is the typical one.
            start = time.monotonic()
            batch = self.objective.batch(self.settings.batch_size)
            drawing.append(time.monotonic() - start)
        for _ in range(2):  # The first pass compiles kernels.
            start = time.monotonic()
            self.accumulate_gradients(batch)
        learning = time.monotonic() - start
        return max(min(drawing) / self.workers, learning) if self.workers else min(drawing) + learning

    def heads(self) -> dict[str, Tensor]:
        return self.objective.heads.state_dict()

    def close(self) -> None:
        self.objective.zero_grad()

    def _terms(self, batch: Batch, rows: slice) -> dict[str, Tensor]:
        with autocast(self.precision, self.ranks.device):
            return self.objective(
                {key: value[rows].to(self.ranks.device, non_blocking=True) for key, value in batch.items()}
            )
