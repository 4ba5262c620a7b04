"""The places where a body can stand: the tops of solid spans, linked to their four neighbours."""

from dataclasses import dataclass

import numpy as np

from imagenav_gym.navigation.builder.voxels import CLIMB, Voxels
from imagenav_gym.navigation.compiling import entry, inner, word

STEP_X, STEP_Z = (-1, 0, 1, 0), (0, 1, 0, -1)  # the four sides of a cell
SKY = 0xFFFF  # the ceiling of a column's highest span
STRAIGHT, DIAGONAL = 2, 3  # distances are in half cells


@dataclass(frozen=True)
class Floors:
    """N floors, in the order of Z, X, height. A link of -1 leads nowhere."""

    cells: np.ndarray  # (N, 3): X, layer, Z
    links: np.ndarray  # (N, 4): the floor that a body reaches on each side
    starts: np.ndarray  # (Z * X + 1): where each column's floors begin
    shape: tuple[int, int]  # (Z, X)


def find_floors(voxels: Voxels, height: int) -> Floors:
    """The floors of a body that is `height` layers tall."""
    cells = np.empty((len(voxels.spans), 3), np.int32)
    ceilings = np.empty(len(voxels.spans), np.int32)
    starts = np.empty(voxels.columns.size + 1, np.int32)
    count = _filter(voxels.columns, voxels.spans, height, cells, ceilings, starts)
    links = np.full((count, 4), -1, np.int32)
    _link(cells, ceilings, starts, voxels.columns.shape[1], height, links)
    return Floors(cells[:count], links, starts, voxels.columns.shape)


def across(values: np.ndarray, links: np.ndarray, missing: int) -> np.ndarray:
    """`values[links]`, with `missing` where a link leads nowhere."""
    return np.concatenate([values, np.full((1, *values.shape[1:]), missing, values.dtype)]).take(links, axis=0)


def links_within(links: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The links between floors with equal labels."""
    return np.where(labels.take(links) == labels[:, None], links, np.int32(-1))


def border_distance(links: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each floor's distance, in half cells, to the nearest floor that borders a gap or another label."""
    distance = np.full(len(links), SKY, np.int32)
    _chamfer(links, labels, distance)
    return distance


@inner
def _ceiling(spans: np.ndarray, above: int) -> int:
    return word(spans[above].bottom) if above else SKY


@inner
def _is_ledge(columns: np.ndarray, spans: np.ndarray, x: int, z: int, floor: int, ceiling: int, height: int) -> bool:
    """Whether a body on this floor could fall off it, or its neighbours are too far apart in height."""
    lowest = highest = floor
    for side in range(4):
        next_x, next_z = x + STEP_X[side], z + STEP_Z[side]
        if not (0 <= next_x < columns.shape[1] and 0 <= next_z < columns.shape[0]):
            return True
        # Every gap in the column, beginning with the bottomless one under its lowest span.
        other = -CLIMB
        above = word(columns[next_z, next_x])
        while True:
            if min(ceiling, _ceiling(spans, above)) - max(floor, other) > height:
                if other < floor - CLIMB:
                    return True
                if other <= floor + CLIMB:
                    lowest = min(lowest, other)
                    highest = max(highest, other)
            if not above:
                break
            other = word(spans[above].top)
            above = word(spans[above].next)
    return highest - lowest > CLIMB


@entry
def _filter(
    columns: np.ndarray, spans: np.ndarray, height: int, cells: np.ndarray, ceilings: np.ndarray, starts: np.ndarray
) -> int:
    """Write out the span tops that pass Recast's low-obstacle, low-ceiling and ledge filters; return their count."""
    depth, width = columns.shape
    count = 0
    for z in range(depth):
        for x in range(width):
            starts[z * width + x] = count
            within_step = -1  # an obstacle up to this layer can be climbed from the walkable span below it
            current = word(columns[z, x])
            while current:
                span = spans[current]
                current = word(span.next)
                floor = word(span.top)
                ceiling = _ceiling(spans, current)
                standable = (span.walkable or floor <= within_step) and ceiling - floor > height
                within_step = floor + CLIMB if span.walkable else -1
                if standable and not _is_ledge(columns, spans, x, z, floor, ceiling, height):
                    cells[count, 0] = x
                    cells[count, 1] = floor
                    cells[count, 2] = z
                    ceilings[count] = ceiling
                    count += 1
    starts[depth * width] = count
    return count


@entry
def _link(
    cells: np.ndarray, ceilings: np.ndarray, starts: np.ndarray, width: int, height: int, links: np.ndarray
) -> None:
    """Link floors that are one step apart, with room for the body between them."""
    for index in range(len(links)):
        for side in range(4):
            # The grid's outermost cells are ledges, so this column exists.
            column = (cells[index, 2] + STEP_Z[side]) * width + cells[index, 0] + STEP_X[side]
            for other in range(starts[column], starts[column + 1]):
                room = min(ceilings[index], ceilings[other]) - max(cells[index, 1], cells[other, 1])
                if room >= height and abs(cells[other, 1] - cells[index, 1]) <= CLIMB:
                    links[index, side] = other


@entry
def _chamfer(links: np.ndarray, labels: np.ndarray, distance: np.ndarray) -> None:
    """Two sweeps, forwards and then backwards, each looking at the neighbours that it has already passed."""
    count = len(links)
    for index in range(count):
        for side in range(4):
            if links[index, side] < 0 or labels[links[index, side]] != labels[index]:
                distance[index] = 0
    for visit in range(2 * count):
        forwards = visit < count
        index = visit if forwards else 2 * count - 1 - visit
        for side in (0, 3) if forwards else (2, 1):
            other = links[index, side]
            if other >= 0:
                distance[index] = min(distance[index], distance[other] + STRAIGHT)
                corner = links[other, (side + 3) & 3]
                if corner >= 0:
                    distance[index] = min(distance[index], distance[corner] + DIAGONAL)
