"""Two ways to serve pairs beyond one sampler: from a mixture, and from several processes."""

import gc
import os
import shutil
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from agents.debit.pairs import PairSource
from agents.training.ranks import local_size
from imagenav_gym.datasets.pair_labels import Pairs
from imagenav_gym.runtime import thread_count

MOST_WORKERS = 16
PAIR_BYTES = 100_000
BATCHES_EACH = 3
"""That a worker can have in shared memory: two that wait, and one in use."""
SHARED_MEMORY = Path("/dev/shm")


class Mixture:
    """`share` of the pairs come from `second`."""

    def __init__(self, first: PairSource, second: PairSource, share: float) -> None:
        self.sources, self.share, self.seed = (first, second), share, first.seed
        self._rng = np.random.default_rng(self.seed)

    def draw(self, count: int, visible_share: float | None = None) -> Pairs:
        seconds = self._rng.binomial(count, self.share)
        parts = zip(self.sources, (count - seconds, seconds), strict=True)
        return Pairs.join([source.draw(number, visible_share) for source, number in parts if number])


def choose_workers(device: torch.device, batch: int) -> int:
    """A GPU learns faster than one core draws. Containers often have too little shared memory for many workers."""
    if device.type != "cuda" or not SHARED_MEMORY.is_dir():
        return 0
    room = shutil.disk_usage(SHARED_MEMORY).total // (2 * BATCHES_EACH * batch * PAIR_BYTES)
    return max(0, min(MOST_WORKERS, min(room, thread_count() - local_size()) // local_size()))


@dataclass
class _Batches(IterableDataset):
    make: Callable[[int], PairSource]
    seed: int
    count: int
    visible_share: float | None

    def __iter__(self) -> Iterator[Pairs]:
        os.environ["IMAGENAV_THREADS"] = "1"
        for number in signal.SIGINT, signal.SIGTERM:  # They reach the trainer too, which saves before it ends us.
            signal.signal(number, signal.SIG_IGN)
        worker = get_worker_info()
        assert worker
        source = self.make(int(np.random.SeedSequence([self.seed, worker.id]).generate_state(1)[0]))
        while True:
            yield source.draw(self.count, self.visible_share)


class Workers:
    """Processes that take turns to give whole batches, all like the first one asked for. The fields are tensors.

    :param make: gives each worker its source, from a seed. It must draw on the CPU
    """

    def __init__(self, make: Callable[[int], PairSource], seed: int, count: int, device: torch.device) -> None:
        self.seed, self._make, self._count, self._device = seed, make, count, device
        self._batches: Iterator[Pairs] | None = None

    def draw(self, count: int, visible_share: float | None = None) -> Pairs:
        if self._batches is None:
            gc.collect()  # A forked worker must not be the one to free what lies on a GPU.
            batches = _Batches(self._make, self.seed, count, visible_share)
            loader = DataLoader(batches, None, num_workers=self._count, pin_memory=self._device.type == "cuda")
            self._batches = iter(loader)
        return next(self._batches)

    def close(self) -> None:
        self._batches = None
