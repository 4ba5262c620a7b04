"""How the query kernels are compiled, and the memory that they work in."""

import threading
from typing import Any

import numpy as np

from imagenav_gym.navigation.tile import MAX_POLYGONS
from imagenav_gym.runtime import Function, kernel

# Casts for kernels. `word` also keeps an int32 or a literal from costing the callee a second compilation.
f32: Any = np.float32
word: Any = np.intp


def entry(function: Function) -> Function:
    """A kernel that Python calls. It may not allocate, which spares every array its atomic reference counting."""
    return kernel(function, _nrt=False, no_cfunc_wrapper=True)


def inner(function: Function) -> Function:
    """A kernel that only kernels may call. Leaving out the Python wrapper halves its compilation time."""
    return kernel(function, _nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)


MAX_MOVES = 5  # that the follower looks ahead
# The body's state before one of those moves.
STAGE = np.dtype(
    [
        ("yaw", "f8"),
        ("error", "f8"),  # radians from the yaw to the way ahead
        ("length", "f8"),  # metres to the goal
        ("progress", "f8"),  # of the earlier moves, in steps
        ("price", "f8"),  # of the earlier turns, in steps
        ("position", "f4", (1, 3)),
        ("tried", "i4"),  # headings
    ]
)
# Sized for the largest mesh, so that one type serves all; pages that are never touched cost nothing.
SCRATCH = np.dtype(
    [
        ("stages", STAGE, MAX_MOVES + 1),
        # The graph search, indexed by polygon.
        ("place", "f4", (MAX_POLYGONS, 3)),
        ("cost", "f4", MAX_POLYGONS),
        ("total", "f4", MAX_POLYGONS),
        ("parent", "i4", MAX_POLYGONS),
        ("slot", "i4", MAX_POLYGONS),  # its index in the heap, while it is open
        # Routes, indexed by polygon: the next polygon on the way, or -1 at the end.
        ("corridor", "i4", MAX_POLYGONS),
        ("tree", "i4", MAX_POLYGONS),
        ("heap", "i4", MAX_POLYGONS),
        ("queue", "i4", MAX_POLYGONS),
        ("corners", "f4", (MAX_POLYGONS + 2, 3)),
    ]
)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.scratch = np.zeros(1, SCRATCH)


per_thread = _PerThread()
