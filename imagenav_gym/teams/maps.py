"""Bird's-eye maps: where a robot could stand, on a square of floor around it.

A map is seen from above with the robot at its centre, heading up: row 0 is the farthest ahead, and column 0 the
farthest to the left. It follows the heading alone, so it stays level however the camera is tilted.
"""

import math

import numpy as np

from imagenav_gym.navigation import NavMesh
from imagenav_gym.runtime import kernel

CELLS = 60  # along a side
CELL = 0.1  # metres
STOREY = 1.0  # metres above or below the robot's feet that count as its floor


class Floor:
    """The connected piece of a navmesh that a point is on. Table tops and sealed rooms are other pieces."""

    def __init__(self, mesh: NavMesh, point: np.ndarray) -> None:
        polygons = mesh.surface.polygons
        kept = (polygons["island"] == mesh.island(point)) & (polygons["enabled"] > 0)
        rows = np.repeat(kept, polygons["end_triangle"] - polygons["first_triangle"])
        self.triangles = mesh.surface.triangles["corners"][rows].astype(np.float64)

    def maps(self, feet: np.ndarray, yaws: np.ndarray, cells: int = CELLS, cell: float = CELL) -> np.ndarray:
        """(N, cells, cells) bool, true where a cell's centre is navigable, for (N, 3) positions and (N,) headings."""
        maps = np.zeros((len(feet), cells, cells), bool)
        _rasterise(self.triangles, np.array(feet, np.float64), np.array(yaws, np.float64), float(cell), maps)
        return maps


@kernel
def _rasterise(triangles: np.ndarray, feet: np.ndarray, yaws: np.ndarray, cell: float, maps: np.ndarray) -> None:
    """Fill each triangle row by row. Coordinates are in cells, and a cell's centre is at whole numbers."""
    cells = maps.shape[1]
    columns, rows, rises = np.empty(3), np.empty(3), np.empty(3)
    for robot in range(len(feet)):
        cos, sin = math.cos(yaws[robot]) / cell, math.sin(yaws[robot]) / cell
        for triangle in triangles:
            for corner in range(3):
                x, z = triangle[corner, 0] - feet[robot, 0], triangle[corner, 2] - feet[robot, 2]
                columns[corner] = cos * x - sin * z + (cells - 1) / 2
                rows[corner] = sin * x + cos * z + (cells - 1) / 2
                rises[corner] = triangle[corner, 1] - feet[robot, 1]
            top, bottom = min(rows[0], rows[1], rows[2]), max(rows[0], rows[1], rows[2])
            for row in range(max(math.ceil(top), 0), min(math.floor(bottom) + 1, cells)):
                left, right = (1e9, 0.0), (-1e9, 0.0)  # the row's ends: a column, and the floor's height there
                for end in range(3):
                    start = (end + 2) % 3
                    if (rows[start] <= row) != (rows[end] <= row):
                        share = (row - rows[start]) / (rows[end] - rows[start])
                        column = columns[start] + share * (columns[end] - columns[start])
                        crossing = column, rises[start] + share * (rises[end] - rises[start])
                        left = crossing if column < left[0] else left
                        right = crossing if column > right[0] else right
                slope = (right[1] - left[1]) / max(right[0] - left[0], 1e-6)
                # The margin closes the seam that rounding could leave between two triangles.
                for index in range(max(math.ceil(left[0] - 1e-6), 0), min(math.floor(right[0] + 1e-6) + 1, cells)):
                    maps[robot, row, index] |= abs(left[1] + slope * (index - left[0])) <= STOREY
