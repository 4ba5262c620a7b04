"""The height of the floor under and around one polygon."""

import math
from dataclasses import dataclass

import numpy as np

from imagenav_gym.navigation.builder.floors import Floors
from imagenav_gym.navigation.builder.voxels import LAYER, PER_CELL
from imagenav_gym.navigation.compiling import entry
from imagenav_gym.navigation.tile import HABITAT_SETTINGS

UNKNOWN = -1
SEARCH = math.ceil(HABITAT_SETTINGS["edge_max_error"])  # cells by which a polygon can stray from its floors


@dataclass(frozen=True)
class Patch:
    """The layer of one storey in a rectangle of cells that begins at (`x`, `z`)."""

    x: int
    z: int
    layers: np.ndarray  # (Z, X)

    def ground(self, points: np.ndarray) -> None:
        """Set the Y of (N, 3) points, in metres from the grid's corner, to the floor's."""
        _ground(self.layers, self.x, self.z, points)


def find_patch(floors: Floors, regions: np.ndarray, region: int, corners: np.ndarray) -> Patch:
    """The patch around a polygon of `region`, whose corners are (N, 3) X, layer and Z."""
    (low_x, _, low_z), (high_x, _, high_z) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
    depth, width = floors.shape
    x, z = max(low_x - 1, 0), max(low_z - 1, 0)
    layers = np.full((min(high_z + 1, depth) - z, min(high_x + 1, width) - x), UNKNOWN, np.int32)
    queue = np.empty(layers.size, np.int32)
    _fill(floors.cells, floors.links, floors.starts, width, regions, region, x, z, layers, queue)
    return Patch(x, z, layers)


@entry
def _fill(
    cells: np.ndarray,
    links: np.ndarray,
    starts: np.ndarray,
    width: int,
    regions: np.ndarray,
    region: int,
    left: int,
    near: int,
    layers: np.ndarray,
    queue: np.ndarray,
) -> None:
    """Take the region's own floors, then spread from them along links, which keeps to their storey."""
    tail = 0
    for z in range(layers.shape[0]):
        for x in range(layers.shape[1]):
            column = (near + z) * width + left + x
            for floor in range(starts[column], starts[column + 1]):
                if regions[floor] == region:
                    layers[z, x] = cells[floor, 1]
                    queue[tail] = floor
                    tail += 1
                    break
    head = 0
    while head < tail:
        for side in range(4):
            other = links[queue[head], side]
            if other < 0:
                continue
            x, z = cells[other, 0] - left, cells[other, 2] - near
            if 0 <= x < layers.shape[1] and 0 <= z < layers.shape[0] and layers[z, x] == UNKNOWN:
                layers[z, x] = cells[other, 1]
                queue[tail] = other
                tail += 1
        head += 1


@entry
def _ground(layers: np.ndarray, left: int, near: int, points: np.ndarray) -> None:
    """Over a cell with no floor, take the most similar one in the nearest ring of cells; failing that, keep Y."""
    depth, width = layers.shape
    for index in range(len(points)):
        x = min(max(math.floor(points[index, 0] * PER_CELL + np.float32(0.01)) - left, 0), width - 1)
        z = min(max(math.floor(points[index, 2] * PER_CELL + np.float32(0.01)) - near, 0), depth - 1)
        guess = points[index, 1]
        best = math.inf
        for ring in range(SEARCH + 1):
            for other_z in range(max(z - ring, 0), min(z + ring + 1, depth)):
                for other_x in range(max(x - ring, 0), min(x + ring + 1, width)):
                    height = np.float32(layers[other_z, other_x]) * LAYER
                    if layers[other_z, other_x] != UNKNOWN and abs(height - guess) < best:
                        best = abs(height - guess)
                        points[index, 1] = height
            if best < math.inf:
                break
