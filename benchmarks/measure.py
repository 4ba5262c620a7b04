"""What the benchmarks share: clocks, fresh processes, tables and targets."""

import contextlib
import importlib
import multiprocessing
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from imagenav_gym.runtime import cache_root

Work = Callable[[], int]  # does some items of work, and gives their number


@dataclass(frozen=True)
class Effort:
    seconds: float  # of each round
    rounds: int
    scale: float = 1.0  # of the inputs. Below 1, the figures mean nothing


EFFORTS = {"rehearsal": Effort(0.02, 1, 0.05), "normal": Effort(0.4, 3), "full": Effort(1.0, 5)}


class Target(NamedTuple):
    """A figure that should be at least `goal`, or else at most."""

    name: str
    value: float
    goal: float
    at_most: bool = False

    def row(self) -> list[object]:
        met = self.value <= self.goal if self.at_most else self.value >= self.goal
        return [self.name, self.value, f"{'≤' if self.at_most else '≥'} {self.goal:,g}", "yes" if met else "**no**"]


def clock() -> float:
    """CPU time on one core, which other programs disturb less; wall-clock time on several."""
    return time.process_time() if len(os.sched_getaffinity(0)) == 1 else time.perf_counter()


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """Its result, and the seconds that it took."""
    start = clock()
    return work(), clock() - start


def rate(work: Work, seconds: float) -> float:
    """Items per second. It works at least once."""
    start, count = clock(), work()
    while (elapsed := clock() - start) < seconds:
        count += work()
    return count / elapsed


def medians(contenders: Sequence[Work], effort: Effort) -> list[float]:
    """Each contender's rate. They take turns, so that a change in the machine's load falls on all."""
    rounds = [[rate(work, effort.seconds) for work in contenders] for _ in range(effort.rounds)]
    return np.median(rounds, axis=0).tolist()


def peak_bytes() -> int:
    """The most memory that this process has held. `getrusage` would count its parent's too."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


@contextlib.contextmanager
def table(title: str, *header: str) -> Iterator[Callable[..., None]]:
    """Print a Markdown table, through a function that takes a row's cells."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    def row(*cells: object) -> None:
        print("|", " | ".join(map(cell, cells)), "|", flush=True)

    print(f"\n### {title}\n")
    row(*header)
    row(*["---"] * len(header))
    yield row


def print_targets(targets: Sequence[Target]) -> None:
    with table("Targets", "target", "measured", "goal", "met") as row:
        for target in targets:
            row(*target.row())


class Failed(Exception):
    """A fresh process gave no result."""


def fresh(function: str, *arguments: object, cores: int | None = 1, limit: float | None = None) -> Any:
    """Call `module.function` of this package in a new process on so many cores, for at most `limit` seconds.

    It has the user's compiled kernels and an empty scene cache, which is deleted afterwards.
    """
    chosen, kernels = sorted(os.sched_getaffinity(0))[:cores], (cache_root() / "kernels").resolve()
    kernels.mkdir(parents=True, exist_ok=True)
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_call, args=(sender, chosen, function, arguments))
    with tempfile.TemporaryDirectory() as cache:
        (Path(cache) / "kernels").symlink_to(kernels)
        threads = dict.fromkeys(["IMAGENAV_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(len(chosen)))
        with mock.patch.dict(os.environ, threads, IMAGENAV_CACHE=cache):
            process.start()
        sender.close()
        try:
            if not receiver.poll(limit):
                raise Failed(f"{function} was stopped after {limit:.0f} s")
            return receiver.recv()
        except EOFError:
            raise Failed(f"{function} failed") from None
        finally:
            process.join(2)
            process.kill()
            process.join()


def _call(sender: Connection, cores: list[int], function: str, arguments: tuple[object, ...]) -> None:
    os.sched_setaffinity(0, cores)
    module, name = function.split(".")
    sender.send(getattr(importlib.import_module(f"benchmarks.{module}"), name)(*arguments))
