"""Points as float32 triples, and geometry in the XZ plane.

Operations come in the order that Detour does them, because many queries start exactly on an edge, where the last bit
decides. Constants are float32 too: a plain Python number would widen the expression.
"""

import math
from typing import Any

import numpy as np

from imagenav_gym.errors import ImageNavError
from imagenav_gym.navigation.compiling import f32, inner

Point = tuple[float, float, float]

ZERO, HALF, ONE, INFINITY = (f32(value) for value in (0, 0.5, 1, math.inf))
NOWHERE = (f32(math.nan),) * 3


def as_point(point: Any) -> Point:
    """Three Python floats: unlike arrays, they always reach a kernel as the same type."""
    try:
        x, y, z = point.tolist() if isinstance(point, np.ndarray) else point
        return float(x), float(y), float(z)
    except (TypeError, ValueError, OverflowError):
        raise ImageNavError(f"A point is three numbers (x, y, z), not {point!r}.") from None


@inner
def narrow(point: Point) -> Point:
    return f32(point[0]), f32(point[1]), f32(point[2])


@inner
def row(points: np.ndarray, index: int) -> Point:
    return points[index, 0], points[index, 1], points[index, 2]


@inner
def set_row(points: np.ndarray, index: int, point: Point) -> None:
    points[index, 0], points[index, 1], points[index, 2] = point


@inner
def lerp(a: Point, b: Point, share: float) -> Point:
    return a[0] + (b[0] - a[0]) * share, a[1] + (b[1] - a[1]) * share, a[2] + (b[2] - a[2]) * share


@inner
def squared(a: Point, b: Point) -> float:
    """The squared distance in 3-D."""
    x, y, z = b[0] - a[0], b[1] - a[1], b[2] - a[2]
    return x * x + y * y + z * z


@inner
def squared_xz(a: Point, b: Point) -> float:
    x, z = b[0] - a[0], b[2] - a[2]
    return x * x + z * z


@inner
def coincide(a: Point, b: Point) -> bool:
    return squared(a, b) < 2.0**-28


@inner
def turn(a: Point, b: Point, c: Point) -> float:
    """Twice the signed area of a triangle in XZ: positive when it is counter-clockwise from above."""
    return (c[0] - a[0]) * (b[2] - a[2]) - (b[0] - a[0]) * (c[2] - a[2])


@inner
def closest_on_segment(point: Point, a: Point, b: Point) -> Point:
    """The point of a segment that is nearest in XZ."""
    x, z = b[0] - a[0], b[2] - a[2]
    length = x * x + z * z
    share = x * (point[0] - a[0]) + z * (point[2] - a[2])
    if length > 0:
        share /= length
    return lerp(a, b, ZERO if share < 0 else ONE if share > 1 else share)


@inner
def closer_on_segment(point: Point, a: Point, b: Point, so_far: Point) -> Point:
    """`closest_on_segment`, unless `so_far` is at least as near. NOWHERE never is."""
    candidate = closest_on_segment(point, a, b)
    return so_far if squared_xz(point, so_far) <= squared_xz(point, candidate) else candidate


@inner
def crossing(a: Point, b: Point, start: Point, end: Point) -> float:
    """The share of the way from `a` to `b` at which the segment from `start` to `end` crosses in XZ, or -1."""
    edge_x, edge_z = b[0] - a[0], b[2] - a[2]
    move_x, move_z = end[0] - start[0], end[2] - start[2]
    gap_x, gap_z = a[0] - start[0], a[2] - start[2]
    determinant = edge_x * move_z - edge_z * move_x
    if abs(determinant) < f32(1e-6):
        return -ONE
    along_edge = (move_x * gap_z - move_z * gap_x) / determinant
    along_move = (edge_x * gap_z - edge_z * gap_x) / determinant
    return along_edge if 0 <= along_edge <= 1 and 0 <= along_move <= 1 else -ONE


@inner
def contains(polygon: np.record, point: Point) -> bool:
    """Whether a point is over a polygon, by counting the edges that a ray along +X crosses."""
    inside = False
    for edge in range(polygon.corner_count):
        a = row(polygon.corners, edge + 1)
        b = row(polygon.corners, edge)
        if (a[2] > point[2]) != (b[2] > point[2]):
            inside ^= point[0] < (b[0] - a[0]) * (point[2] - a[2]) / (b[2] - a[2]) + a[0]
    return inside
