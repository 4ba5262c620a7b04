"""Triangles to columns of solid spans."""

import math
from dataclasses import dataclass

import numpy as np

from imagenav_gym.errors import ImageNavError
from imagenav_gym.navigation.compiling import entry, inner, word
from imagenav_gym.navigation.tile import HABITAT_SETTINGS, MAX_COORDINATE

CELL = np.float32(HABITAT_SETTINGS["cell_size"])
LAYER = np.float32(HABITAT_SETTINGS["cell_height"])
CLIMB = int(np.float32(HABITAT_SETTINGS["agent_max_climb"]) / LAYER)  # layers
LEVEL = np.float32(math.cos(math.radians(HABITAT_SETTINGS["agent_max_slope"])))  # a walkable normal's least Y
PER_CELL, PER_LAYER = np.float32(1) / CELL, np.float32(1) / LAYER
MAX_SIDE = 1600  # metres; Recast counts layers in 13 bits
MAX_FOOTPRINT = 62_500  # m²
MAX_SPANS = 100_000_000
MAX_CLIPPED = 8  # corners of a triangle clipped to a cell: 7, were it not for rounding

# A column is a list of spans, from the bottom up, in layers. Span 0 is no span: it ends every list.
SPAN = np.dtype([("bottom", "i2"), ("top", "i2"), ("next", "i4"), ("walkable", "?")], align=True)


@dataclass(frozen=True)
class Voxels:
    bounds: np.ndarray  # (2, 3) float32, metres
    columns: np.ndarray  # (Z, X): each column's lowest span
    spans: np.ndarray  # SPAN


def voxelise(triangles: np.ndarray) -> Voxels:
    """Rasterise (T, 3, 3) float32 triangles, in order: where surfaces meet, the order decides what is walkable."""
    bounds = np.array([[extreme(triangles[..., axis]) for axis in range(3)] for extreme in (np.min, np.max)])
    if not (np.abs(bounds) <= MAX_COORDINATE).all():
        raise ImageNavError(f"Cannot build a navmesh: a coordinate is not finite, or is beyond {MAX_COORDINATE:g} m.")
    size = bounds[1] - bounds[0]
    if size.max() > MAX_SIDE or size[0] * size[2] > MAX_FOOTPRINT:
        raise ImageNavError(
            f"Cannot build a navmesh for a scene of {size[0]:.0f} × {size[1]:.0f} × {size[2]:.0f} m: the limits are "
            f"{MAX_SIDE} m a side and {MAX_FOOTPRINT} m² of ground. Check that its units are metres."
        )
    columns = np.zeros(np.maximum(size[::-2] / CELL + np.float32(0.5), 1).astype(int), np.int32)
    # A triangle adds at most one span to a column, so a spare span for each column is room for any triangle.
    spans = np.zeros(4 * columns.size + 1, SPAN)
    pieces = np.zeros((5, 2 * MAX_CLIPPED, 3), np.float32)
    done, used = 0, 1
    while True:
        done, used = _rasterise(triangles, done, bounds, columns, spans, used, pieces)
        if done == len(triangles):
            return Voxels(bounds, columns, spans[:used])
        if used > MAX_SPANS:
            raise ImageNavError(f"Cannot build a navmesh: the scene fills more than {MAX_SPANS} spans of voxels.")
        spans = np.concatenate([spans[:used], np.zeros(min(used, MAX_SPANS - used) + columns.size, SPAN)])


@inner
def _cut(pieces: np.ndarray, source: int, count: int, near: int, far: int, axis: int, at: float) -> tuple[int, int]:
    """Cut the polygon `pieces[source, :count]` by a plane, into the pieces `near` and `far`; return their sizes."""
    near_count = far_count = 0
    previous = count - 1
    for corner in range(count):
        before = at - pieces[source, previous, axis]
        gap = at - pieces[source, corner, axis]
        crosses = (before >= 0) != (gap >= 0)
        if crosses:
            share = before / (before - gap)
            for k in range(3):
                start = pieces[source, previous, k]
                pieces[near, near_count, k] = start + (pieces[source, corner, k] - start) * share
                pieces[far, far_count, k] = pieces[near, near_count, k]
            near_count += 1
            far_count += 1
        # Write to both sides and keep what belongs: a corner on the plane belongs to both, unless it is the crossing.
        for k in range(3):
            pieces[near, near_count, k] = pieces[source, corner, k]
            pieces[far, far_count, k] = pieces[source, corner, k]
        on_plane = gap == 0 and not crosses
        near_count += gap > 0 or on_plane
        far_count += gap < 0 or on_plane
        previous = corner
    return min(near_count, MAX_CLIPPED), min(far_count, MAX_CLIPPED)


@inner
def _extent(pieces: np.ndarray, piece: int, count: int, axis: int) -> tuple[float, float]:
    low = high = pieces[piece, 0, axis]
    for corner in range(1, count):
        low = min(low, pieces[piece, corner, axis])
        high = max(high, pieces[piece, corner, axis])
    return low, high


@inner
def _cells(extent: tuple[float, float], origin: float, count: int) -> tuple[int, int]:
    """The first and last of `count` cells that an extent touches."""
    first = int((extent[0] - origin) * PER_CELL)
    last = int((extent[1] - origin) * PER_CELL)
    return min(max(first, 0), count - 1), min(max(last, 0), count - 1)


@inner
def _is_level(corners: np.ndarray, index: int) -> bool:
    """Whether a triangle faces up, within the slope limit. A degenerate one has a NaN normal, and does not."""
    ax, ay, az = corners[index, 0, 0], corners[index, 0, 1], corners[index, 0, 2]
    ux, uy, uz = corners[index, 1, 0] - ax, corners[index, 1, 1] - ay, corners[index, 1, 2] - az
    vx, vy, vz = corners[index, 2, 0] - ax, corners[index, 2, 1] - ay, corners[index, 2, 2] - az
    x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
    return y * (np.float32(1) / math.sqrt(x * x + y * y + z * z)) > LEVEL


@inner
def _insert(spans: np.ndarray, head: int, spare: int, bottom: int, top: int, walkable: bool) -> tuple[int, int]:
    """Add a span to a column, fused with those it touches. Return the column's new head and the next spare span."""
    below = 0
    slot = spare
    current = head
    while current and spans[current].bottom <= top:
        span = spans[current]
        if span.top < bottom:
            below = current
        else:
            bottom = min(bottom, word(span.bottom))
            top = max(top, word(span.top))
            walkable |= span.walkable and top - span.top <= CLIMB
            slot = current
        current = word(span.next)
    spans[slot].bottom = bottom
    spans[slot].top = top
    spans[slot].walkable = walkable
    spans[slot].next = current
    if below:
        spans[below].next = slot
    return head if below else slot, spare + (slot == spare)


@entry
def _rasterise(
    triangles: np.ndarray,
    done: int,
    bounds: np.ndarray,
    columns: np.ndarray,
    spans: np.ndarray,
    used: int,
    pieces: np.ndarray,
) -> tuple[int, int]:
    """Continue from triangle `done` while there is room; return the new counts of triangles done and spans used.

    A triangle is cut into rows along Z, and each row into cells. Of `pieces`, 0 and 1 take turns to hold what is left
    of the triangle, 2 and 3 what is left of the row, and 4 holds the cell.
    """
    depth, width = columns.shape
    x_axis, y_axis, z_axis, cell = word(0), word(1), word(2), word(4)
    height = bounds[1, 1] - bounds[0, 1]
    while done < len(triangles) and used + columns.size <= len(spans):
        walkable = _is_level(triangles, done)
        rest = done & 1
        count = word(3)
        for corner in range(3):
            for axis in range(3):
                pieces[rest, corner, axis] = triangles[done, corner, axis]
        first_z, last_z = _cells(_extent(pieces, rest, count, z_axis), bounds[0, 2], depth)
        for z in range(first_z, last_z + 1):
            strip = 2 + rest
            edge = bounds[0, 2] + np.float32(z) * CELL + CELL
            strip_count, count = _cut(pieces, rest, count, strip, rest ^ 1, z_axis, edge)
            rest ^= 1
            if strip_count < 3:
                continue
            first_x, last_x = _cells(_extent(pieces, strip, strip_count, x_axis), bounds[0, 0], width)
            for x in range(first_x, last_x + 1):
                edge = bounds[0, 0] + np.float32(x) * CELL + CELL
                cell_count, strip_count = _cut(pieces, strip, strip_count, cell, strip ^ 1, x_axis, edge)
                strip ^= 1
                if cell_count < 3:
                    continue
                low, high = _extent(pieces, cell, cell_count, y_axis)
                low -= bounds[0, 1]
                high -= bounds[0, 1]
                if high < 0 or low > height:
                    continue
                bottom = max(math.floor(low * PER_LAYER), 0)
                top = max(math.ceil(min(high, height) * PER_LAYER), bottom + 1)
                columns[z, x], used = _insert(spans, word(columns[z, x]), used, bottom, top, walkable)
        done += 1
    return done, used
