"""Habitat's step filter: how far a move gets along the mesh."""

import math

import numpy as np

from imagenav_gym.navigation.compiling import entry, f32, inner, word
from imagenav_gym.navigation.snapping import island_of, locate, project
from imagenav_gym.navigation.surface import Surface
from imagenav_gym.navigation.vectors import (
    HALF,
    INFINITY,
    ZERO,
    Point,
    closest_on_segment,
    contains,
    crossing,
    lerp,
    narrow,
    row,
    squared,
    squared_xz,
)

MAX_VISITED = 64  # polygons that one move may cross, as in Detour
NUDGE = f32(1e-4)  # metres


@inner
def _walk(
    polygons: np.ndarray, work: np.record, first: int, start: Point, end: Point, sliding: bool
) -> tuple[int, Point]:
    """Search outwards for the polygon under `end`, or else the wall that stops the move: (polygon or -1, place)."""
    middle = lerp(start, end, HALF)
    radius = math.sqrt(squared(start, end)) * HALF + f32(0.001)
    best = INFINITY
    last = -1
    place = start
    work.queue[0] = first
    head = 0
    tail = 1
    while head < tail:
        current = word(work.queue[head])
        head += 1
        polygon = polygons[current]
        if contains(polygon, end):
            return current, end
        for corner in range(polygon.corner_count):
            edge = corner - 1 if corner else polygon.corner_count - 1  # the closing edge comes first, and wins ties
            a, b = row(polygon.corners, edge), row(polygon.corners, edge + 1)
            share = ZERO if sliding else crossing(a, b, start, end)
            if share < 0:
                continue
            neighbour = polygon.neighbours[edge]
            if neighbour < 0:
                candidate = closest_on_segment(end, a, b) if sliding else lerp(a, b, share)
                gap = squared_xz(candidate, end)
                if gap < best:
                    best = gap
                    last = current
                    place = candidate
            elif tail < MAX_VISITED and squared_xz(middle, closest_on_segment(middle, a, b)) <= radius * radius:
                fresh = True
                for earlier in range(tail):
                    fresh &= work.queue[earlier] != neighbour
                if fresh:
                    work.queue[tail] = neighbour
                    tail += 1
    return last, place


@inner
def _nudge(polygon: np.record, point: Point) -> Point:
    """A point moved 0.1 mm towards a polygon's centre."""
    x = y = z = ZERO
    for corner in range(polygon.corner_count):
        x += polygon.corners[corner, 0]
        y += polygon.corners[corner, 1]
        z += polygon.corners[corner, 2]
    count = f32(polygon.corner_count)
    centre = x / count, y / count, z / count
    return lerp(point, centre, NUDGE / max(math.sqrt(squared(point, centre)), NUDGE))


@inner
def filter_move(surface: Surface, work: np.record, start: Point, end: Point, sliding: bool) -> Point:
    """Where a body at `start` that tries to go to `end` arrives."""
    first, snapped = locate(surface, start)
    island = island_of(surface, first)
    if first < 0 or island_of(surface, locate(surface, end)[0]) != island:
        return start
    last, place = _walk(surface.polygons, work, first, snapped, end, sliding)
    if last < 0:
        return start
    over, grounded = project(surface.triangles, surface.polygons[last], place)
    if over and math.isfinite(grounded[1]):
        place = grounded
    # A vertex can belong to two islands.
    if island_of(surface, locate(surface, place)[0]) != island:
        return _nudge(surface.polygons[last], place)
    return place


@entry
def try_move(surface: Surface, scratch: np.ndarray, start: Point, end: Point, sliding: bool) -> Point:
    return filter_move(surface, scratch[0], narrow(start), narrow(end), sliding)
