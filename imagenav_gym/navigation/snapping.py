"""The nearest point of the mesh, by Habitat's rule."""

import math

import numpy as np

from imagenav_gym.navigation.compiling import entry, f32, inner
from imagenav_gym.navigation.surface import Surface
from imagenav_gym.navigation.vectors import (
    INFINITY,
    NOWHERE,
    ONE,
    ZERO,
    Point,
    closer_on_segment,
    contains,
    narrow,
    row,
    squared,
    turn,
)

REACH, REACH_UP = f32(2), f32(4)  # metres: half the box in which Habitat looks for polygons
MARGIN = f32(0.01)  # metres: covers rounding in the tree's boxes


@inner
def _closest_on_edges(triangles: np.ndarray, polygon: np.record, point: Point, outline_only: bool) -> Point:
    """The XZ-nearest point on the edges of a polygon's detail triangles."""
    closest = NOWHERE
    for index in range(polygon.first_triangle, polygon.end_triangle):
        triangle = triangles[index]
        for end in range(3):
            start = (end + 2) % 3
            if outline_only and not triangle.edge_flags >> 2 * start & 1:
                continue
            closest = closer_on_segment(point, row(triangle.corners, start), row(triangle.corners, end), closest)
    return closest


@inner
def project(triangles: np.ndarray, polygon: np.record, point: Point) -> tuple[bool, Point]:
    """Whether a point is over a polygon, and the point of its detail mesh there, or else the nearest of its outline."""
    over = contains(polygon, point)
    for index in range(polygon.first_triangle, polygon.end_triangle if over else 0):
        corners = triangles[index].corners
        a, b, c = row(corners, 0), row(corners, 1), row(corners, 2)
        whole = turn(a, b, c)
        sign = -ONE if whole < 0 else ONE
        whole *= sign
        weight_c = sign * turn(a, b, point)
        weight_b = sign * turn(a, point, c)
        if whole >= f32(1e-6) and weight_b >= 0 and weight_c >= 0 and weight_b + weight_c <= whole:
            return True, (point[0], a[1] + ((c[1] - a[1]) * weight_c + (b[1] - a[1]) * weight_b) / whole, point[2])
    # Rounding can leave a point that is over the polygon in none of its triangles.
    closest = _closest_on_edges(triangles, polygon, point, not over)
    return over, (point[0], closest[1], point[2]) if over else closest


@inner
def _quantise(frame: np.record, axis: int, centre: float, reach: float) -> tuple[int, int]:
    """An interval in the tree's units: clamped to the tile, and widened to an even start and an odd end."""
    low, high = frame.bounds[0, axis], frame.bounds[1, axis]
    start = frame.quantisation * (min(max(centre - reach, low), high) - low)
    end = frame.quantisation * (min(max(centre + reach, low), high) - low)
    return int(start) & 0xFFFE, int(end + ONE) & 0xFFFF | 1


@inner
def locate(surface: Surface, point: Point) -> tuple[int, Point]:
    """The polygon that a point snaps to and the place on it, or -1 and NaN.

    Habitat scores every polygon within 2 m. A score is at least the squared XZ distance, so a narrow search whose best
    score is within its own reach has the same winner, and nearly every query ends after the narrowest.
    """
    frame = surface.frame[0]
    x, y, z = point
    near_x = frame.footprint[0, 0] <= x + REACH and x - REACH < frame.footprint[1, 0]
    near_z = frame.footprint[0, 1] <= z + REACH and z - REACH < frame.footprint[1, 1]
    if not (near_x and near_z and abs(y) < INFINITY):
        return -1, NOWHERE
    low_y, high_y = _quantise(frame, 1, y, REACH_UP)
    reach = MARGIN
    while True:
        low_x, high_x = _quantise(frame, 0, x, min(reach + MARGIN, REACH))
        low_z, high_z = _quantise(frame, 2, z, min(reach + MARGIN, REACH))
        best = INFINITY
        winner = -1
        place = NOWHERE
        cursor = 0
        while cursor < len(surface.nodes) and best > 0:
            node = surface.nodes[cursor]
            overlaps = (low_x <= node.high[0]) & (high_x >= node.low[0])
            overlaps &= (low_y <= node.high[1]) & (high_y >= node.low[1])
            overlaps &= (low_z <= node.high[2]) & (high_z >= node.low[2])
            cursor += 1 if overlaps or node.index >= 0 else -node.index
            if overlaps and node.index >= 0 and surface.polygons[node.index].enabled:
                over, candidate = project(surface.triangles, surface.polygons[node.index], point)
                rise = max(abs(y - candidate[1]) - frame.climb, ZERO)
                score = rise * rise if over else squared(point, candidate)
                if score < best and math.isfinite(candidate[1]):
                    best = score
                    winner = node.index
                    place = candidate
        if best <= reach * reach or reach >= REACH:
            return winner, place
        reach = min(math.sqrt(best) + MARGIN, reach * f32(25))


@inner
def island_of(surface: Surface, polygon: int) -> int:
    return surface.polygons[polygon].island if polygon >= 0 else -1


@entry
def snap(surface: Surface, point: Point) -> tuple[int, Point]:
    """The island that a point snaps to and the place on it, or -1 and NaN."""
    polygon, place = locate(surface, narrow(point))
    return island_of(surface, polygon), place
