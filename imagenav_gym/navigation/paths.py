"""Habitat's paths: A* over polygons for a corridor, then a string pulled tight through it."""

import math

import numpy as np

from imagenav_gym.navigation.compiling import entry, f32, inner, word
from imagenav_gym.navigation.snapping import island_of, locate
from imagenav_gym.navigation.surface import Surface
from imagenav_gym.navigation.vectors import (
    HALF,
    INFINITY,
    NOWHERE,
    ZERO,
    Point,
    closer_on_segment,
    closest_on_segment,
    coincide,
    contains,
    narrow,
    row,
    set_row,
    squared,
    squared_xz,
    turn,
)

MAX_NODES = 2048  # Habitat finds no path past these two limits
MAX_CORRIDOR = 256
HEURISTIC = f32(0.999)
UNSEEN, CLOSED = -1, -2  # in place of a heap slot


@inner
def _rise(work: np.record, slot: int, polygon: int) -> None:
    """Put a polygon in the heap, at `slot` or as far above it as its total belongs."""
    while slot > 0 and work.total[work.heap[(slot - 1) >> 1]] > work.total[polygon]:
        above = work.heap[(slot - 1) >> 1]
        work.heap[slot] = above
        work.slot[above] = slot
        slot = (slot - 1) >> 1
    work.heap[slot] = polygon
    work.slot[polygon] = slot


@inner
def _pop(work: np.record, size: int) -> int:
    """Close and return the top of a heap that is then left with `size` polygons. Ties fall as in Detour."""
    top = word(work.heap[0])
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size and work.total[work.heap[child]] > work.total[work.heap[child + 1]]:
            child += 1
        work.heap[hole] = work.heap[child]
        work.slot[work.heap[hole]] = hole
        hole = child
    _rise(work, hole, word(work.heap[size]))
    work.slot[top] = CLOSED
    return top


@inner
def search(polygons: np.ndarray, work: np.record, first: int, start: Point, last: int, end: Point) -> bool:
    """A* from polygon `first` to `last`, leaving each reached polygon's predecessor in `work.parent`.

    With `last` = -1 there is no heuristic and no limit, and the whole island is reached.
    """
    for index in range(len(polygons)):
        work.slot[index] = UNSEEN
    weight = HEURISTIC if last >= 0 else ZERO
    set_row(work.place, first, start)
    work.cost[first] = 0
    work.parent[first] = -1
    work.heap[0] = first
    size = 1
    seen = 1
    while size > 0 and (seen <= MAX_NODES or last < 0):
        size -= 1
        current = _pop(work, size)
        if current == last:
            return True
        polygon = polygons[current]
        for edge in range(polygon.corner_count):
            neighbour = word(polygon.neighbours[edge])
            if neighbour < 0 or neighbour == work.parent[current] or neighbour == first:
                continue
            slot = word(work.slot[neighbour])
            if slot == UNSEEN:
                # A node stays on the edge through which it was first reached, so paths are not quite the shortest.
                for axis in range(3):
                    work.place[neighbour, axis] = (polygon.corners[edge, axis] + polygon.corners[edge + 1, axis]) * HALF
                seen += 1
            place = row(work.place, neighbour)
            cost = work.cost[current] + math.sqrt(squared(row(work.place, current), place))
            ahead = math.sqrt(squared(place, end))
            total = cost + (ahead if neighbour == last else ahead * weight)
            if slot != UNSEEN and total >= work.total[neighbour]:
                continue
            work.parent[neighbour] = current
            work.cost[neighbour] = cost
            work.total[neighbour] = total
            if slot < 0:
                slot = size
                size += 1
            _rise(work, slot, neighbour)
    return False


@inner
def _clamp(polygon: np.record, point: Point) -> Point:
    """A point itself if it is over the polygon, else the XZ-nearest point of the polygon's edges."""
    if contains(polygon, point):
        return point
    closest = NOWHERE
    for edge in range(polygon.corner_count):
        closest = closer_on_segment(point, row(polygon.corners, edge), row(polygon.corners, edge + 1), closest)
    return closest


@inner
def pull_string(polygons: np.ndarray, route: np.ndarray, first: int, start: Point, end: Point, out: np.ndarray) -> int:
    """Write to `out` the corners of the XZ-shortest line along `route` from polygon `first`; return their count.

    A funnel opens from the latest corner, and each edge on the route narrows it. When one side would pass the other,
    that other's tip is the next corner, and the walk resumes from there.
    """
    apex = left = right = start
    current = after_left = after_right = first
    set_row(out, 0, start)
    count = 1
    while current >= 0:
        polygon = polygons[current]
        following = word(route[current])
        new_left = new_right = end
        for edge in range(polygon.corner_count if following >= 0 else 0):
            if polygon.neighbours[edge] == following:
                new_left = row(polygon.corners, edge)
                new_right = row(polygon.corners, edge + 1)
                break
        at_start = current == first and following >= 0
        current = following
        if at_start and squared_xz(apex, closest_on_segment(apex, new_left, new_right)) < f32(0.001) * f32(0.001):
            after_left = after_right = following
            continue
        bent = False
        if turn(apex, right, new_right) <= 0:
            if coincide(apex, right) or turn(apex, left, new_right) > 0:
                right = new_right
                after_right = following
            else:
                bent = True
                right = left
                after_right = after_left
        if not bent and turn(apex, left, new_left) >= 0:
            if coincide(apex, left) or turn(apex, right, new_left) < 0:
                left = new_left
                after_left = following
            else:
                bent = True
        if bent:
            apex = left = right
            current = after_left = after_right
            if not coincide(row(out, count - 1), apex):
                set_row(out, count, apex)
                count += 1
    if not coincide(row(out, count - 1), end):
        set_row(out, count, end)
        count += 1
    return count


@inner
def shortest_path(surface: Surface, work: np.record, start: Point, end: Point) -> tuple[float, int]:
    """The length of Habitat's path and the count of its corners, which are left in `work.corners`; or inf and 0."""
    polygons = surface.polygons
    first, snapped_start = locate(surface, start)
    last, snapped_end = locate(surface, end)
    if first < 0 or island_of(surface, first) != island_of(surface, last):
        return INFINITY, 0
    if coincide(snapped_start, snapped_end):
        set_row(work.corners, word(0), snapped_start)
        set_row(work.corners, word(1), snapped_end)
        return ZERO, 2
    if not search(polygons, work, first, snapped_start, last, snapped_end):
        return INFINITY, 0
    current = last
    work.corridor[last] = -1
    for _ in range(MAX_CORRIDOR - 1):
        if current == first:
            break
        work.corridor[work.parent[current]] = current
        current = work.parent[current]
    if current != first:
        return INFINITY, 0
    # The line joins the requested points, not the snapped ones.
    start, end = _clamp(polygons[first], start), _clamp(polygons[last], end)
    count = pull_string(polygons, work.corridor, first, start, end, work.corners)
    length = ZERO
    for corner in range(1, count):
        length += math.sqrt(squared(row(work.corners, corner - 1), row(work.corners, corner)))
    return length, count


@entry
def find_path(surface: Surface, scratch: np.ndarray, start: Point, end: Point) -> tuple[float, int]:
    return shortest_path(surface, scratch[0], narrow(start), narrow(end))
