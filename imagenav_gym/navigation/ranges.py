"""How far a body can walk straight on from where it stands."""

import math

import numpy as np

from imagenav_gym.navigation.compiling import entry, f32, per_thread
from imagenav_gym.navigation.motion import _walk
from imagenav_gym.navigation.navmesh import NavMesh
from imagenav_gym.navigation.snapping import locate
from imagenav_gym.navigation.surface import Surface
from imagenav_gym.navigation.vectors import row, squared_xz

STRIDE = 0.5  # metres: short enough that one walk never runs out of polygons


def free_ranges(mesh: NavMesh, points: np.ndarray, yaws: np.ndarray, limit: float) -> np.ndarray:
    """(N, K) metres to the first wall, up to `limit`, from (N, 3) points along (N, K) headings; 0 off the mesh."""
    ranges = np.zeros(yaws.shape, np.float32)
    _cast(mesh.surface, per_thread.scratch, np.array(points, np.float32), np.array(yaws, float), float(limit), ranges)
    return ranges


@entry
def _cast(
    surface: Surface, scratch: np.ndarray, points: np.ndarray, yaws: np.ndarray, limit: float, ranges: np.ndarray
) -> None:
    for index in range(len(points)):
        first, start = locate(surface, row(points, index))
        for ray in range(yaws.shape[1] if first >= 0 else 0):
            x, z = f32(-STRIDE * math.sin(yaws[index, ray])), f32(-STRIDE * math.cos(yaws[index, ray]))
            polygon, place = first, start
            for _ in range(math.ceil(limit / STRIDE)):
                end = place[0] + x, place[1], place[2] + z
                polygon, place = _walk(surface.polygons, scratch[0], polygon, place, end, False)
                if polygon < 0 or squared_xz(place, end) > 0:
                    break
            ranges[index, ray] = min(math.sqrt(squared_xz(start, place)), limit)
