"""Threads that share the strips of a batch, without the GIL.

Waking a thread and handing it the GIL can take as long as drawing a frame. So the threads meet on atomic counters
inside one kernel, where helpers wait a moment for the next batch before they go back to sleep.
"""

import functools
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from imagenav_gym.runtime import kernel

# The counters. After these comes one for each thread, which is 1 while it is awake.
UNCLAIMED, UNDRAWN, AWAKE = range(3)
CALLER = 0  # the number of the thread that asks for a batch
PATIENCE = 4000  # times that an idle helper offers its core to others before it sleeps: about 2 ms


class Crew:
    """One caller's threads. Each runs the kernel `work(board, counters, thread)`, which follows `claim`."""

    def __init__(self, work: Callable[[np.ndarray, np.ndarray, int], None], job: np.dtype, threads: int) -> None:
        self._board, self._counters = np.zeros(1, job), np.zeros(AWAKE + threads, np.int64)
        self._work, self._threads = functools.partial(work, self._board, self._counters), threads
        self._pool = ThreadPoolExecutor(threads, "imagenav")
        self._held: object = None

    def start(self, job: tuple[Any, ...], held: object, strips: int, wanted: int) -> None:
        """Put a job on the board, with `wanted` threads awake. `held` owns the memory that the job points to."""
        self.finish()  # in case the last one's caller was interrupted
        self._board[0], self._held = job, held
        _post(self._counters, strips)
        for helper in range(1, min(wanted, self._threads)):
            if not self._counters[AWAKE + helper]:
                self._counters[AWAKE + helper] = 1
                self._pool.submit(self._work, helper)

    def finish(self) -> None:
        """Work on the job until it is done."""
        if self._held is not None:
            self._work(CALLER)
            self._held = None


def _atomic(operation: str) -> Any:
    """Change a counter, and give its value before."""

    def change(_: Any, counters: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            data = cgutils.create_struct_proxy(counters)(context, builder, values[0]).data
            return builder.atomic_rmw(operation, builder.gep(data, [values[1]]), values[2], "seq_cst")

        return types.int64(counters, types.intp, types.int64), emit

    return intrinsic(change)


_add, _swap = _atomic("add"), _atomic("xchg")


@intrinsic
def _yield(_: Any) -> Any:
    """Let any other thread that is waiting for this core have it."""
    name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
    return types.int32(), lambda _, builder, *__: builder.call(
        cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), name), []
    )


@functools.partial(kernel, _nrt=False, no_cfunc_wrapper=True)
def _post(counters: np.ndarray, strips: int) -> None:
    _swap(counters, UNDRAWN, strips)
    _swap(counters, UNCLAIMED, strips)


@functools.partial(kernel, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def claim(counters: np.ndarray, thread: int, drawn: int) -> tuple[int, int]:
    """Report the strips just drawn, and wait for a range of others. An empty one means that the thread should return.

    The job on the board stays the same until its last strip is reported, and the caller returns no sooner.
    """
    _add(counters, UNDRAWN, -drawn)
    idle = 0
    while idle < PATIENCE:
        left = _add(counters, UNCLAIMED, 0)
        if left > 0:
            # Ranges shrink towards the end, so that no thread waits long for the last.
            size = max(left // (2 * (len(counters) - AWAKE)), 1)
            stop = _add(counters, UNCLAIMED, -size)
            if stop > 0:
                return max(stop - size, 0), stop
        if thread != CALLER:
            idle += 1
        elif _add(counters, UNDRAWN, 0) == 0:
            break
        _yield()
    _swap(counters, AWAKE + thread, 0)
    return 0, 0
