"""Threads that share the strips of a batch, without the GIL.

Waking a thread and handing it the GIL can take as long as drawing a frame. So the threads meet on atomic counters
inside one kernel, where helpers wait a moment for the next batch before they go back to sleep.
"""

import functools
import os
import sys
import threading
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

Work = Callable[[np.ndarray, np.ndarray, int, int], None]


def share(work: Work, job: tuple[Any, ...], dtype: np.dtype, strips: int, threads: int, wanted: int) -> None:
    """Have up to `threads` threads do a job, of which `wanted` are worth waking.

    Each runs the kernel `work(board, counters, thread, strips)`, which follows `claim` and reads `job` in `board[0]`.
    """
    board, counters, pool = _crew(os.getpid(), threading.get_ident(), dtype, threads)
    board[0] = job
    for helper in range(1, min(wanted, threads)):
        if not counters[AWAKE + helper]:
            counters[AWAKE + helper] = 1
            pool.submit(work, board, counters, helper, 0)
    work(board, counters, CALLER, strips)


@functools.lru_cache(64)
def _crew(process: int, caller: int, dtype: np.dtype, threads: int) -> tuple[np.ndarray, np.ndarray, Any]:
    """One for each caller, and for each process, because a forked child inherits none of its parent's threads."""
    return np.zeros(1, dtype), np.zeros(AWAKE + threads, np.int64), ThreadPoolExecutor(threads, "imagenav")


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


@functools.partial(kernel, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def claim(counters: np.ndarray, thread: int, posted: int, drawn: int) -> tuple[int, int]:
    """Post a new job's strips or report those just drawn, and wait for a range to draw. An empty one means: return.

    The job on the board stays the same until its last strip is reported, and the caller returns no sooner.
    """
    _add(counters, UNDRAWN, posted - drawn)
    if posted:
        _swap(counters, UNCLAIMED, posted)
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
