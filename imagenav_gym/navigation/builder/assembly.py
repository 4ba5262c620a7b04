"""Run the stages, and pack their result as a Detour tile."""

import math

import numpy as np

from imagenav_gym.errors import ImageNavError
from imagenav_gym.navigation import tile
from imagenav_gym.navigation.builder.contours import find_contours
from imagenav_gym.navigation.builder.detail import SCALE, Detail, make_detail
from imagenav_gym.navigation.builder.floors import STRAIGHT, border_distance, find_floors
from imagenav_gym.navigation.builder.heights import find_patch
from imagenav_gym.navigation.builder.polygons import Mesh, find_neighbours, make_polygons
from imagenav_gym.navigation.builder.regions import tidy_regions
from imagenav_gym.navigation.builder.voxels import CELL, LAYER, PER_CELL, voxelise
from imagenav_gym.navigation.builder.watershed import watershed

MAX_RADIUS, MAX_HEIGHT = 6.0, 50.0  # metres; Recast keeps both in a byte
MAX_VERTICES = 0xFFFE


def build_tile(triangles: np.ndarray, radius: float, height: float) -> tile.Tile:
    """The navmesh of (T, 3, 3) triangles for a cylinder of `radius` and `height` metres."""
    if not (0 <= radius <= MAX_RADIUS and 0 < height <= MAX_HEIGHT):
        raise ImageNavError(
            f"Cannot build a navmesh for radius {radius} and height {height}: the radius must be from 0 to "
            f"{MAX_RADIUS:g} m, and the height above 0 and at most {MAX_HEIGHT:g} m."
        )
    triangles = np.ascontiguousarray(triangles, np.float32).view()
    triangles.flags.writeable = False  # as a scene's are, so that one compilation serves both
    if triangles.shape[1:] != (3, 3):
        raise ImageNavError(f"Cannot build a navmesh: triangles must have the shape (T, 3, 3), not {triangles.shape}.")
    nothing_walkable = ImageNavError(
        f"Cannot build a navmesh: the scene has no level floor of 1 m² or more with room for a body of radius "
        f"{radius:g} m and height {height:g} m. Check its units, its up axis, and that its floors face up."
    )
    if len(triangles) == 0:
        raise nothing_walkable

    layers = max(math.ceil(np.float32(height) / LAYER), 1)
    voxels = voxelise(triangles)
    floors = find_floors(voxels, layers)
    clearance = border_distance(floors.links, np.ones(len(floors.links), bool))
    walkable = clearance >= STRAIGHT * math.ceil(np.float32(radius) / CELL)
    if not walkable.any():
        raise nothing_walkable
    regions = tidy_regions(floors, watershed(floors.links, walkable))
    mesh = make_polygons(find_contours(floors, regions, walkable))
    if not mesh.polygons:
        raise nothing_walkable
    if len(mesh.polygons) > tile.MAX_POLYGONS or len(mesh.vertices) > MAX_VERTICES:
        raise ImageNavError(
            f"Cannot build a navmesh: the scene needs {len(mesh.polygons)} polygons and {len(mesh.vertices)} vertices, "
            f"and the format holds {tile.MAX_POLYGONS} and {MAX_VERTICES}. Split the scene."
        )
    cells = np.array(mesh.vertices)[:, (0, 2, 1)]
    details = [
        make_detail(cells[polygon], find_patch(floors, regions, region, cells[polygon]))
        for polygon, region in zip(mesh.polygons, mesh.regions, strict=True)
    ]
    bounds = voxels.bounds.copy()
    bounds[1, 1] += np.float32(layers) * LAYER
    return _pack(mesh, details, bounds, tile.make_settings(agent_radius=radius, agent_height=height))


def _pack(mesh: Mesh, details: list[Detail], bounds: np.ndarray, settings: np.ndarray) -> tile.Tile:
    sections = _sections(mesh, details, bounds[0])
    count = len(mesh.polygons)
    header = tile.make_record(
        tile.TILE_HEADER,
        magic=tile.TILE_MAGIC,
        version=tile.TILE_VERSION,
        off_mesh_base=count,
        height=settings["agent_height"],
        radius=settings["agent_radius"],
        climb=settings["agent_max_climb"],
        bounds=bounds,
        quantisation=PER_CELL,
        **{name: len(array) for name, array in sections.items()},
    )
    file_header = tile.make_record(
        tile.FILE_HEADER,
        magic=tile.FILE_MAGIC,
        version=2,
        tiles=1,
        origin=bounds[0],
        tile_size=(bounds[1] - bounds[0])[::2],
        max_tiles=1,
        max_polygons=count,
    )
    # A tile's reference is a salt of 1, above the bits that number its polygons.
    size = header.nbytes + sum(array.nbytes for array in sections.values())
    entry = tile.make_record(tile.TILE_ENTRY, reference=1 << (count - 1).bit_length(), size=size)
    return tile.Tile(file_header, settings, entry, header, **sections)


def _sections(mesh: Mesh, details: list[Detail], origin: np.ndarray) -> dict[str, np.ndarray]:
    polygons = np.zeros(len(mesh.polygons), tile.POLYGON)
    polygons["corner_count"] = [len(polygon) for polygon in mesh.polygons]
    polygons["flags"] = tile.WALKABLE
    used = tile.used_corners(polygons)
    polygons["vertices"][used] = [vertex for polygon in mesh.polygons for vertex in polygon]
    polygons["neighbours"][used] = [other + 1 for others in find_neighbours(mesh.polygons) for other in others]

    # Recast lifts detail points by one layer; a polygon's own corners are lifted only in its bounding box.
    lifted = origin + np.array([0, LAYER, 0], np.float32)
    points = [detail.points + lifted for detail in details]
    added = [own[len(polygon) :] for own, polygon in zip(points, mesh.polygons, strict=True)]
    records = np.zeros(len(details), tile.DETAIL)
    for kind, parts in (("vertex", added), ("triangle", [detail.triangles for detail in details])):
        counts = np.array([len(part) for part in parts])
        records[f"{kind}_count"] = counts
        records[f"first_{kind}"] = counts.cumsum() - counts

    boxes = np.array([(own.min(axis=0), own.max(axis=0)) for own in points])
    boxes = ((boxes - origin) * PER_CELL).astype(int).clip(0, 0xFFFF)
    nodes = _tree([(low, high, index) for index, (low, high) in enumerate(boxes.tolist())])
    return {
        "vertices": origin + np.array(mesh.vertices, np.float32)[:, (0, 2, 1)] * SCALE,
        "polygons": polygons,
        "links": np.zeros(used.sum(), tile.SECTIONS["links"]),  # room for Detour, which fills it in on loading
        "details": records,
        "detail_vertices": np.concatenate(added),
        "detail_triangles": np.array([triangle for detail in details for triangle in detail.triangles], np.uint8),
        "nodes": np.array([*nodes, ([0] * 3, [0] * 3, 0)], tile.NODE),  # Detour stores one node more than it uses
    }


Node = tuple[list[int], list[int], int]


def _tree(leaves: list[Node]) -> list[Node]:
    """The bounding-volume tree in depth-first order: halve the polygons along their box's longest side."""
    if len(leaves) == 1:
        return leaves
    low = [min(axis) for axis in zip(*(leaf[0] for leaf in leaves), strict=True)]
    high = [max(axis) for axis in zip(*(leaf[1] for leaf in leaves), strict=True)]
    longest = max(range(3), key=lambda axis: high[axis] - low[axis])
    leaves = sorted(leaves, key=lambda leaf: leaf[0][longest])
    half = len(leaves) // 2
    return [(low, high, 1 - 2 * len(leaves)), *_tree(leaves[:half]), *_tree(leaves[half:])]
