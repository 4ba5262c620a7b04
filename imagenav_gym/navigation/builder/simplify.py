"""Douglas–Peucker simplification, for the outlines of regions and the height profiles of edges."""

import numpy as np

from imagenav_gym.navigation.compiling import entry


def simplify(points: np.ndarray, first: int, last: int, tolerance: float | np.float32) -> list[int]:
    """The indices in `range(first, last)` that keep a line of (N, 3) float32 points within tolerance."""
    limit = float(np.float32(tolerance) * np.float32(tolerance))
    kept, ends = [], [last]
    while ends:
        farthest = _farthest(points, first, ends[-1], limit)
        if farthest >= 0:
            ends.append(farthest)
        else:
            kept.append(first)
            first = ends.pop()
    return kept


@entry
def _farthest(points: np.ndarray, first: int, last: int, limit: float) -> int:
    """The point between two that is farthest from their segment, if its squared distance exceeds `limit`; or -1."""
    # Start from the end with the lower (X, Z), so that a line and its reverse break ties alike.
    step = 1
    if (points[last, 0], points[last, 2]) <= (points[first, 0], points[first, 2]):
        first, last, step = last, first, -1
    ax, ay, az = points[first, 0], points[first, 1], points[first, 2]
    ux, uy, uz = points[last, 0] - ax, points[last, 1] - ay, points[last, 2] - az
    length = ux * ux + uy * uy + uz * uz
    farthest = -1
    for index in range(first + step, last, step):
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        share = ux * (x - ax) + uy * (y - ay) + uz * (z - az)
        if length > 0:
            share /= length
        share = min(max(share, np.float32(0)), np.float32(1))
        dx, dy, dz = ax + share * ux - x, ay + share * uy - y, az + share * uz - z
        gap = dx * dx + dy * dy + dz * dz
        if gap > limit:
            limit = gap
            farthest = index
    return farthest
