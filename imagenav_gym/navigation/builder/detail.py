"""The detail mesh of one polygon: triangles that follow the floor's height, as on stairs and ramps.

Points are float32 (X, Y, Z), in metres from the grid's corner. The tolerance equals one layer, so rounding decides many
comparisons, and the arithmetic keeps Recast's order.
"""

from dataclasses import dataclass

import numpy as np

from imagenav_gym.navigation.builder.heights import UNKNOWN, Patch
from imagenav_gym.navigation.builder.simplify import simplify
from imagenav_gym.navigation.builder.triangulation import Triangle, insert_point, triangulate_hull
from imagenav_gym.navigation.builder.voxels import CELL, LAYER
from imagenav_gym.navigation.tile import HABITAT_SETTINGS

SCALE = np.array([CELL, LAYER, CELL])
SPACING = CELL * np.float32(HABITAT_SETTINGS["detail_sample_dist"])
TOLERANCE = LAYER * np.float32(HABITAT_SETTINGS["detail_sample_max_error"])
MAX_POINTS = 127  # so that the count of triangles fits in a byte
MAX_EDGE_PIECES = 31
JITTER = np.array([0x8DA6B343, 0xD8163841])  # Recast's hashes, which keep samples off common circles


@dataclass(frozen=True)
class Detail:
    points: np.ndarray  # (N, 3): the polygon's corners, then the added points
    triangles: list[tuple[int, int, int, int]]  # three points, and two flag bits an edge


def make_detail(cells: np.ndarray, patch: Patch) -> Detail:
    """The detail mesh of a polygon whose corners are (N, 3) X, layer and Z."""
    corners = points = cells.astype(np.float32) * SCALE
    count = len(corners)
    layer = cells[0, 1]
    flat = (cells[:, 1] == layer).all() and ((patch.layers == layer) | (patch.layers == UNKNOWN)).all()
    hull = []
    # For each point of the hull, one bit for every edge of the polygon that it lies on.
    on_edges = {corner: 1 << corner | 1 << (corner - 1) % count for corner in range(count)}
    for start in (count - 1, *range(count - 1)):
        hull.append(start)
        if not flat:
            added = _edge_points(corners[start], corners[(start + 1) % count], patch, MAX_POINTS - 1 - len(points))
            indices = range(len(points), len(points) + len(added))
            hull.extend(indices)
            on_edges.update(dict.fromkeys(indices, 1 << start))
            points = np.concatenate([points, added])
    triangles = triangulate_hull(points, hull, count)
    if not flat:
        points, triangles = _refined(points, triangles, _inner_samples(corners, patch))

    def flags(a: int, b: int) -> int:
        return int(on_edges.get(a, 0) & on_edges.get(b, 0) != 0)

    return Detail(points, [(a, b, c, flags(a, b) | flags(b, c) << 2 | flags(c, a) << 4) for a, b, c in triangles])


def _edge_points(start: np.ndarray, end: np.ndarray, patch: Patch, room: int) -> np.ndarray:
    """The points that an edge needs to follow the floor. Both of its polygons sample it in the same direction."""
    if (start[0], start[2]) > (end[0], end[2]):
        return _edge_points(end, start, patch, room)[::-1]
    span = end - start
    pieces = min(1 + int(np.sqrt(span[0] * span[0] + span[2] * span[2]) / SPACING), MAX_EDGE_PIECES, max(room, 1))
    samples = start + span * (np.arange(pieces + 1, dtype=np.float32) / np.float32(pieces))[:, None]
    patch.ground(samples)
    return samples[simplify(samples, 0, pieces, TOLERANCE)[1:]]


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 0] + a[..., 2] * b[..., 2]


def _squared_to_edges(points: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(points, edges): the squared distance in XZ, and whether the point is on the inner side."""
    spans = np.roll(corners, -1, axis=0) - corners
    offsets = points[:, None] - corners
    shares = (_dot(spans, offsets) / np.maximum(_dot(spans, spans), np.float32(1e-12))).clip(0, 1)
    gaps = corners + shares[..., None] * spans - points[:, None]
    return _dot(gaps, gaps), offsets[..., 0] * spans[:, 2] > spans[:, 0] * offsets[..., 2]


def _inner_samples(corners: np.ndarray, patch: Patch) -> np.ndarray:
    """Points of the floor on a grid, well inside the polygon; none for a narrow one."""
    if np.sqrt(_squared_to_edges(corners, corners)[0].max(axis=0).min()) < 2 * SPACING:
        return corners[:0]
    low, high = corners.min(axis=0), corners.max(axis=0)
    xs, _, zs = map(np.arange, np.floor(low / SPACING), np.ceil(high / SPACING))
    grid = np.empty((len(zs), len(xs), 3), np.float32)
    grid[..., 0] = xs.astype(np.float32) * SPACING
    grid[..., 1] = (low[1] + high[1]) / 2
    grid[..., 2] = zs.astype(np.float32)[:, None] * SPACING
    samples = grid.reshape(-1, 3)
    squared, inside = _squared_to_edges(samples, corners)
    samples = samples[(inside & (squared >= SPACING / 2)).all(axis=1)]  # Recast compares a square with a length here
    patch.ground(samples)
    jitter = (np.arange(len(samples))[:, None] * JITTER & 0xFFFF).astype(np.float32) / np.float32(0xFFFF) * 2 - 1
    samples[:, ::2] += jitter * CELL * np.float32(0.1)
    return samples


def _errors(samples: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """(samples, triangles): how far above or below each of (T, 3, 3) triangles a sample is; inf beside it."""
    a = corners[:, 0]
    to_b, to_c, to_sample = corners[:, 1] - a, corners[:, 2] - a, samples[:, None] - a
    bb, bc, cc = _dot(to_b, to_b), _dot(to_c, to_b), _dot(to_c, to_c)
    along_b, along_c = _dot(to_b, to_sample), _dot(to_c, to_sample)
    with np.errstate(divide="ignore", invalid="ignore"):  # a triangle without area is beside every sample
        scale = 1 / (cc * bb - bc * bc)
        u = (bb * along_c - bc * along_b) * scale
        v = (cc * along_b - bc * along_c) * scale
        over = (u >= -1e-4) & (v >= -1e-4) & (u + v <= 1 + 1e-4)
        return np.where(over, np.abs(a[:, 1] + to_c[:, 1] * u + to_b[:, 1] * v - samples[:, None, 1]), np.inf)


def _refined(points: np.ndarray, triangles: list[Triangle], samples: np.ndarray) -> tuple[np.ndarray, list[Triangle]]:
    """Add the sample that is farthest from the mesh, until all are near enough."""
    while len(samples) and len(points) < MAX_POINTS:
        errors = _errors(samples, points[np.array(triangles)]).min(axis=1)
        errors[np.isinf(errors)] = 0
        worst = errors.argmax()
        if errors[worst] <= TOLERANCE:
            break
        points = np.concatenate([points, samples[worst, None]])
        triangles = insert_point(points[:, ::2].tolist(), triangles)
        samples = np.delete(samples, worst, axis=0)
    return points, triangles
