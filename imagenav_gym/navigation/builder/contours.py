"""Each region's outline as a short ring of corners, with its holes bridged in."""

import numpy as np

from imagenav_gym.navigation.builder.floors import Floors, across
from imagenav_gym.navigation.builder.lattice import Corner, meets_ring, points_inwards, squared_gap, turn
from imagenav_gym.navigation.builder.outlines import trace_outlines
from imagenav_gym.navigation.builder.simplify import simplify
from imagenav_gym.navigation.builder.voxels import CELL
from imagenav_gym.navigation.tile import HABITAT_SETTINGS

MAX_ERROR = HABITAT_SETTINGS["edge_max_error"]  # cells
MAX_EDGE = int(np.float32(HABITAT_SETTINGS["edge_max_len"]) / CELL)  # cells
SIDE_END = np.array([(0, 1), (1, 1), (1, 0), (0, 0)])  # the corner of a cell at which each of its sides ends
ERODED = -1  # in place of a region: Recast tells this kind of wall from the others


def find_contours(floors: Floors, regions: np.ndarray, walkable: np.ndarray) -> list[tuple[int, list[Corner]]]:
    """(region, ring) pairs."""
    owners, sides, loops = trace_outlines(floors.links, regions)
    beyond = across(np.where(walkable, regions, ERODED), floors.links[owners, sides], 0)
    corners = np.column_stack([floors.cells[owners, ::2] + SIDE_END[sides], _corner_layers(floors, owners, sides)])
    outlines: list[tuple[int, list[Corner]]] = []
    holes: dict[int, list[list[Corner]]] = {}
    for loop in loops:
        region = int(regions[owners[loop.start]])
        ring = _simplified(corners[loop], beyond[loop])
        lone_cell = loop.stop - loop.start == 4 and owners[loop.start] == owners[loop.stop - 1]
        if len(ring) < 3 or lone_cell:
            continue
        # Recast rounds the area, so that a hole of one cell or less passes for an outline.
        if sum(turn(ring[0], ring[index - 1], ring[index]) for index in range(len(ring))) > -3:
            outlines.append((region, ring))
        else:
            holes.setdefault(region, []).append(ring)
    for region, ring in dict(outlines).items():
        inner = sorted(holes.get(region, []), key=lambda hole: min(hole)[:2])
        for index in range(len(inner)):
            ring[:] = _bridged(ring, inner[index:])
    return outlines


def _corner_layers(floors: Floors, owners: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The highest of the four floors around the end of each side."""
    layers = floors.cells[owners, 1]
    turned = (sides + 1) & 3
    for first, second in ((sides, turned), (turned, sides)):
        beside = floors.links[owners, first]
        opposite = np.where(beside >= 0, floors.links[beside, second], -1)
        for others in (beside, opposite):
            layers = np.where(others >= 0, np.maximum(layers, floors.cells[others, 1]), layers)
    return layers


def _simplified(corners: np.ndarray, beyond: np.ndarray) -> list[Corner]:
    """Simplify a loop of (N, 3) corners, given what lies beyond the side that ends at each."""
    count = len(corners)
    # Where the neighbour changes, a corner stays, so that both regions have the same edge.
    fixed = np.flatnonzero(beyond != np.roll(beyond, -1)).tolist() if beyond.max() > 0 else []
    if not fixed:
        order = corners[:, 0] << 32 | corners[:, 1]
        fixed = [int(order.argmin()), int(order.argmax())]
    # Two laps, so that any stretch of the loop is a run of indices.
    laps = np.concatenate([corners, corners])
    points = np.zeros((2 * count, 3), np.float32)
    points[:, ::2] = laps[:, :2]
    kept = []
    for first, last in zip(fixed, fixed[1:] + fixed[:1], strict=True):
        last += count * (last <= first)
        if beyond[(first + 1) % count] > 0:
            kept.append(first)
            continue
        wall = simplify(points, first, last, MAX_ERROR)
        for start, end in zip(wall, [*wall[1:], last], strict=True):
            kept += _halved(laps, start, end)
    ring = [(x, z, layer) for x, z, layer in laps[kept].tolist()]
    return [corner for index, corner in enumerate(ring) if corner[:2] != ring[(index + 1) % len(ring)][:2]]


def _halved(corners: np.ndarray, first: int, last: int) -> list[int]:
    """The starts of the pieces of a wall that is halved until none is too long."""
    a, b = corners[first, :2].tolist(), corners[last, :2].tolist()
    if squared_gap(a, b) <= MAX_EDGE**2:
        return [first]
    middle = (first + last + (b <= a)) // 2
    return _halved(corners, first, middle) + _halved(corners, middle, last)


def _bridged(ring: list[Corner], holes: list[list[Corner]]) -> list[Corner]:
    """A ring joined to the first of its holes by the shortest clear line from that hole's leftmost corner."""
    hole = holes[0]
    leftmost = min(range(len(hole)), key=lambda index: hole[index][:2])
    for start in [*range(leftmost, len(hole)), *range(leftmost)]:
        corner = hole[start]
        facing = [index for index in range(len(ring)) if points_inwards(ring, index, corner)]
        for _, index in sorted((squared_gap(ring[index], corner), index) for index in facing):
            if not any(meets_ring(ring[index], corner, other) for other in (ring, *holes)):
                return ring[index:] + ring[: index + 1] + hole[start:] + hole[: start + 1]
    return ring
