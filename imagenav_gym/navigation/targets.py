"""The distance to the nearest of many points, for the price of a few paths."""

import math

import numpy as np
from numpy.typing import ArrayLike

from imagenav_gym.errors import ImageNavError
from imagenav_gym.navigation.compiling import entry, f32, inner, per_thread, word
from imagenav_gym.navigation.navmesh import NavMesh
from imagenav_gym.navigation.paths import shortest_path
from imagenav_gym.navigation.snapping import locate
from imagenav_gym.navigation.surface import FACE, FRAME, TRIANGLE, Surface
from imagenav_gym.navigation.tile import NODE
from imagenav_gym.navigation.vectors import INFINITY, Point, as_point, narrow, row, set_row, squared, squared_xz
from imagenav_gym.runtime import array_at

PATCH = 1.0  # metres: the side of the squares into which a large polygon's points are grouped
SLACK = f32(1e-4)  # metres: covers rounding in the bounds
ADDRESSES = 13  # the length of `Targets.addresses`


class Targets:
    """Points of which any will do, such as an object's viewpoints. Not for several threads at once.

    Habitat takes the minimum over a path to each. Here the points are grouped by polygon, and a path to one rules out
    most others of its group: along one corridor the length is convex in the end point, so its tangent is a lower bound.
    """

    def __init__(self, mesh: NavMesh, points: ArrayLike) -> None:
        self._mesh = mesh
        points = np.array(points, np.float32, order="C").reshape(-1, 3)
        if len(points) == 0:
            raise ImageNavError("Targets needs at least one point.")
        places, groups = np.empty_like(points), np.empty(len(points), np.int64)
        if len(points) > 1:
            _locate_all(mesh.surface, points, places, groups)
            order = groups.argsort(kind="stable")
            points, places, groups = points[order], places[order], groups[order]
        self.points = points
        self._arrays = points, places, groups, np.empty(len(points), np.float32)

    def nearest(self, start: ArrayLike) -> tuple[float, np.ndarray]:
        """The geodesic distance to the nearest point, which is inf if none can be reached, and that point."""
        distance, index = self.nearest_index(start)
        return distance, self.points[index]

    def nearest_index(self, start: ArrayLike) -> tuple[float, int]:
        """As `nearest`, with the point's index in `points`."""
        return nearest_target(self._mesh.surface, per_thread.scratch, as_point(start), *self._arrays)

    def addresses(self) -> tuple[int, ...]:
        """For `targets_at`. They hold while this object lives, and not for a copy of it."""
        return *self._mesh.addresses, len(self.points), *(array.ctypes.data for array in self._arrays)


@inner
def targets_at(at: np.ndarray) -> tuple[Surface, tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """From `Targets.addresses`, the surface and the last four arguments of `nearest_target`."""
    polygons, triangles = array_at(at[0], (at[1],), FACE), array_at(at[2], (at[3],), TRIANGLE)
    surface = Surface(polygons, triangles, array_at(at[4], (at[5],), NODE), array_at(at[6], (at[7],), FRAME))
    count = at[8]
    points, places = array_at(at[9], (count, 3), f32), array_at(at[10], (count, 3), f32)
    return surface, (points, places, array_at(at[11], (count,), np.int64), array_at(at[12], (count,), f32))


@entry
def _locate_all(surface: Surface, points: np.ndarray, places: np.ndarray, groups: np.ndarray) -> None:
    """Where each point snaps to, and a number for its polygon and patch; -1 off the mesh."""
    for index in range(len(points)):
        polygon, place = locate(surface, row(points, index))
        set_row(places, index, place)
        groups[index] = -1
        if polygon >= 0:
            column = math.floor(place[0] / PATCH) & 0xFFFF
            line = math.floor(place[2] / PATCH) & 0xFFFF
            groups[index] = polygon << 32 | column << 16 | line


@inner
def _lowest(bounds: np.ndarray, first: int, end: int) -> int:
    lowest = first
    for index in range(first + 1, end):
        if bounds[index] < bounds[lowest]:
            lowest = index
    return lowest


@inner
def _tighten(
    bounds: np.ndarray, places: np.ndarray, first: int, end: int, corners: np.ndarray, count: int, length: float
) -> None:
    """Raise the bounds of one group to the tangent of a path into it, which has `count` corners."""
    for leg in range(max(count - 2, 1), count):
        # Another point may lie at another height or skip the last bend, so the last two legs count as level.
        a, b = row(corners, leg - 1), row(corners, leg)
        length += math.sqrt(squared_xz(a, b)) - math.sqrt(squared(a, b))
    bend, arrival = row(corners, max(count - 2, 0)), row(corners, count - 1)
    last_leg = max(math.sqrt(squared_xz(bend, arrival)), SLACK)
    slope_x, slope_z = (arrival[0] - bend[0]) / last_leg, (arrival[2] - bend[2]) / last_leg
    for index in range(first, end):
        rise = slope_x * (places[index, 0] - arrival[0]) + slope_z * (places[index, 2] - arrival[2])
        bounds[index] = max(bounds[index], length + rise)


@entry
def nearest_target(
    surface: Surface,
    scratch: np.ndarray,
    start: Point,
    points: np.ndarray,
    places: np.ndarray,
    groups: np.ndarray,
    bounds: np.ndarray,
) -> tuple[float, int]:
    """The least distance and its point's index. `bounds` is room for a lower bound on each distance."""
    work = scratch[0]
    origin = narrow(start)
    if len(points) == 1:
        return shortest_path(surface, work, origin, row(points, word(0)))[0], 0
    here = locate(surface, origin)[1]
    for index in range(len(points)):
        bounds[index] = math.sqrt(squared_xz(here, row(places, index))) if groups[index] >= 0 else INFINITY

    # The nearest in a straight line is often the answer, and then rules out all the rest.
    nearest = _lowest(bounds, word(0), len(points))
    least = shortest_path(surface, work, origin, row(points, nearest))[0]
    bounds[nearest] = INFINITY
    first = word(0)
    while first < len(points):
        end = first + 1
        while end < len(points) and groups[end] == groups[first]:
            end += 1
        tried = _lowest(bounds, first, end)
        while bounds[tried] < least + SLACK:
            distance, count = shortest_path(surface, work, origin, row(points, tried))
            if distance < least:
                least, nearest = distance, tried
            if count == 0:  # no path to this polygon
                break
            _tighten(bounds, places, first, end, work.corners, count, distance)
            bounds[tried] = INFINITY
            tried = _lowest(bounds, first, end)
        first = end
    return least, nearest
