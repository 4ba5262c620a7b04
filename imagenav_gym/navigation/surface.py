"""A tile rearranged for the query kernels, with its areas and islands."""

from typing import NamedTuple

import numpy as np

from imagenav_gym.navigation.tile import MAX_CORNERS, WALKABLE, Tile, detail_rows, neighbour_indices, used_corners

MIN_POLYGON_AREA = 1e-5  # m²; Habitat disables smaller polygons

# Records hold coordinates, not indices, so that a query reads one place. Few arrays also make a kernel quick to call.
FACE = np.dtype(
    [
        ("corners", "f4", (MAX_CORNERS + 1, 3)),  # the first is repeated after the last
        ("neighbours", "i4", MAX_CORNERS),  # -1 for a wall or a disabled polygon
        ("corner_count", "i4"),
        ("island", "i4"),
        ("first_triangle", "i4"),
        ("end_triangle", "i4"),
        ("enabled", "i4"),
    ]
)
TRIANGLE = np.dtype([("corners", "f4", (3, 3)), ("edge_flags", "i4")])
FRAME = np.dtype([("bounds", "f4", (2, 3)), ("footprint", "f4", (2, 2)), ("quantisation", "f4"), ("climb", "f4")])


class Surface(NamedTuple):
    """What kernels know of a navmesh."""

    polygons: np.ndarray  # FACE
    triangles: np.ndarray  # TRIANGLE: the detail mesh, which gives heights
    nodes: np.ndarray  # NODE: the bounding-volume tree, in depth-first order
    frame: np.ndarray  # one FRAME; the footprint is the tile's extent in XZ


def make_surface(tile: Tile) -> tuple[Surface, np.ndarray]:
    """The surface of a checked tile, and the walkable area of each of its detail triangles."""
    stored = tile.polygons
    slots = np.where(used_corners(stored), stored["vertices"], stored["vertices"][:, :1])
    slots = np.column_stack([slots, slots[:, 0]])
    owners, triangles = _detail_triangles(tile, slots)
    a, b, c = triangles["corners"].astype(np.float64).transpose(1, 0, 2)
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
    enabled = (stored["flags"] & WALKABLE > 0) & (np.bincount(owners, areas, len(stored)) >= MIN_POLYGON_AREA)
    neighbours = neighbour_indices(stored)

    polygons = np.zeros(len(stored), FACE)
    polygons["corners"] = tile.vertices[slots]
    polygons["neighbours"] = np.where(enabled[neighbours], neighbours, -1)
    polygons["corner_count"] = stored["corner_count"]
    polygons["island"] = _islands(polygons["neighbours"].tolist())
    polygons["end_triangle"] = tile.details["triangle_count"].cumsum()
    polygons["first_triangle"] = polygons["end_triangle"] - tile.details["triangle_count"]
    polygons["enabled"] = enabled

    frame = np.zeros(1, FRAME)
    for name in ("bounds", "quantisation", "climb"):
        frame[name] = tile.header[name]
    origin = tile.file_header["origin"][::2]
    frame["footprint"] = origin, origin + tile.file_header["tile_size"]
    return Surface(polygons, triangles, tile.nodes.copy(), frame), areas * enabled[owners]


def island_radii(polygons: np.ndarray) -> np.ndarray:
    """For each island, the largest distance from the mean of its polygons' corners to one of them."""
    used = used_corners(polygons)
    corners = polygons["corners"][:, :MAX_CORNERS][used]
    islands = np.repeat(polygons["island"], polygons["corner_count"])
    centres = np.column_stack([np.bincount(islands, axis) for axis in corners.T]) / np.bincount(islands)[:, None]
    radii = np.zeros(len(centres))
    np.maximum.at(radii, islands, np.linalg.norm(corners - centres[islands], axis=1))
    return radii


def _detail_triangles(tile: Tile, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each detail triangle's polygon, and its TRIANGLE record. `slots` is (P, 7): the polygons' vertex indices."""
    owners, rows = detail_rows(tile.details)
    local = tile.detail_triangles[rows, :3].astype(np.int64)
    # A local index counts the polygon's own corners first, then its detail vertices.
    beyond = local - tile.polygons["corner_count"][owners, None]
    own = slots[owners[:, None], np.minimum(local, MAX_CORNERS)]
    extra = len(tile.vertices) + beyond + tile.details["first_vertex"][owners, None]
    triangles = np.zeros(len(rows), TRIANGLE)
    triangles["corners"] = np.concatenate([tile.vertices, tile.detail_vertices])[np.where(beyond < 0, own, extra)]
    triangles["edge_flags"] = tile.detail_triangles[rows, 3]
    return owners, triangles


def _islands(neighbours: list[list[int]]) -> list[int]:
    """Connected components, numbered in the order of their first polygons, as Habitat numbers them."""
    islands = [-1] * len(neighbours)
    count = 0
    for seed in range(len(neighbours)):
        if islands[seed] >= 0:
            continue
        islands[seed] = count
        pending = [seed]
        while pending:
            for neighbour in neighbours[pending.pop()]:
                if neighbour >= 0 and islands[neighbour] < 0:
                    islands[neighbour] = count
                    pending.append(neighbour)
        count += 1
    return islands
