"""Walk around regions, along the sides of their floors."""

from collections.abc import Iterator

import numpy as np

from imagenav_gym.navigation.builder.floors import links_within
from imagenav_gym.navigation.compiling import entry


def trace_outlines(links: np.ndarray, regions: np.ndarray) -> tuple[np.ndarray, np.ndarray, Iterator[slice]]:
    """Every side that borders a region, as its floor and its number from 0 to 3, and a slice for each loop."""
    inside = links_within(links, regions)
    unwalked = ((inside < 0) & (regions > 0)[:, None]).ravel()
    sides = np.empty(np.count_nonzero(unwalked), np.int64)
    ends = np.zeros(len(sides) + 1, np.int64)
    loops = _walk(inside, unwalked, sides, ends)
    return sides >> 2, sides & 3, map(slice, ends[:loops].tolist(), ends[1 : loops + 1].tolist())


@entry
def _walk(inside: np.ndarray, unwalked: np.ndarray, sides: np.ndarray, ends: np.ndarray) -> int:
    """Follow each border with one hand on the wall, writing floor × 4 + side. Return the count of loops."""
    count = loops = 0
    for start in range(len(unwalked)):
        if not unwalked[start]:
            continue
        floor, side = start >> 2, start & 3
        while inside[floor, side] >= 0 or unwalked[4 * floor + side]:
            if inside[floor, side] >= 0:
                floor = inside[floor, side]
                side = (side + 3) & 3
            else:
                unwalked[4 * floor + side] = False
                sides[count] = 4 * floor + side
                count += 1
                side = (side + 1) & 3
        loops += 1
        ends[loops] = count
    return loops
