"""Exact tests on the corners of cells, seen from above. A corner is (X, Z, layer), in whole numbers."""

from collections.abc import Sequence

Corner = tuple[int, int, int]
Flat = Sequence[float]  # anything that begins with X and Z


def turn(a: Flat, b: Flat, c: Flat) -> float:
    """Twice a triangle's signed area: positive when it winds as outlines and polygons do."""
    return (c[0] - a[0]) * (b[1] - a[1]) - (b[0] - a[0]) * (c[1] - a[1])


def squared_gap(a: Flat, b: Flat) -> float:
    x, z = b[0] - a[0], b[1] - a[1]
    return x * x + z * z


def points_inwards(ring: list[Corner], index: int, target: Corner, loose: bool = False) -> bool:
    """Whether the line from one corner of a ring to `target` sets out inside it; if `loose`, or along its edge."""
    before, corner, after = ring[index - 1], ring[index], ring[(index + 1) % len(ring)]
    sides = turn(corner, target, before), turn(target, corner, after)
    if turn(before, corner, after) < 0:
        return max(sides) > 0
    return min(sides) >= 0 if loose else min(sides) > 0


def meets_ring(a: Corner, b: Corner, ring: list[Corner], loose: bool = False) -> bool:
    """Whether a segment crosses or, unless `loose`, touches an edge of a ring with which it shares no end."""
    low_x, high_x = sorted((a[0], b[0]))
    low_z, high_z = sorted((a[1], b[1]))
    ends = a[:2], b[:2]
    d = ring[-1]
    for corner in ring:
        c, d = d, corner
        # Most edges are far away. The boxes also settle the case of two segments on one line.
        if (c[0] < low_x > d[0]) or (c[0] > high_x < d[0]) or (c[1] < low_z > d[1]) or (c[1] > high_z < d[1]):
            continue
        if c[:2] in ends or d[:2] in ends:
            continue
        apart = max(turn(a, b, c) * turn(a, b, d), turn(c, d, a) * turn(c, d, b))
        if apart < 0 or (apart == 0 and not loose):
            return True
    return False
