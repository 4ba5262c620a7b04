"""The `.navmesh` file: Habitat's container around one Detour tile, little-endian."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from imagenav_gym.errors import ImageNavError
from imagenav_gym.files import LFS_POINTER

FILE_MAGIC = int.from_bytes(b"MSET", "big")
TILE_MAGIC = int.from_bytes(b"DNAV", "big")
TILE_VERSION = 7
MAX_CORNERS = 6
MAX_POLYGONS = 0x7FFF  # a neighbour is stored in 15 bits
MAX_COORDINATE = 1e6  # metres; float32 resolves 6 cm there, and nothing that a query squares can overflow
MAX_FILE_SIZE = 256 << 20
OTHER_TILE = 0x8000  # marks a neighbour in another tile
WALKABLE = 1  # a polygon flag


def _fields(kind: str, names: str) -> list[tuple[Any, ...]]:
    return [(name, kind) for name in names.split()]


FILE_HEADER = np.dtype(
    [
        *_fields("<i4", "magic version tiles"),
        ("origin", "<f4", 3),
        ("tile_size", "<f4", 2),
        *_fields("<i4", "max_tiles max_polygons"),
    ]
)
HABITAT_SETTINGS = {
    "cell_size": 0.05,
    "cell_height": 0.2,
    "agent_height": 1.5,
    "agent_radius": 0.1,
    "agent_max_climb": 0.2,
    "agent_max_slope": 45.0,
    "region_min_size": 20.0,
    "region_merge_size": 20.0,
    "edge_max_len": 12.0,
    "edge_max_error": 1.3,
    "verts_per_poly": 6.0,
    "detail_sample_dist": 6.0,
    "detail_sample_max_error": 1.0,
}
SETTINGS = np.dtype([*((name, "<f4") for name in HABITAT_SETTINGS), ("filters", "u1", 4)])
TILE_ENTRY = np.dtype([("reference", "<u4"), ("size", "<i4")])
TILE_HEADER = np.dtype(
    [
        *_fields("<i4", "magic version x y layer user polygons vertices links details"),
        *_fields("<i4", "detail_vertices detail_triangles nodes off_mesh_links off_mesh_base"),
        *_fields("<f4", "height radius climb"),
        ("bounds", "<f4", (2, 3)),
        ("quantisation", "<f4"),
    ]
)
POLYGON = np.dtype(
    [
        ("first_link", "<u4"),
        ("vertices", "<u2", MAX_CORNERS),
        ("neighbours", "<u2", MAX_CORNERS),  # across the edge from each corner to the next: 0 or index + 1
        ("flags", "<u2"),
        ("corner_count", "u1"),
        ("area", "u1"),
    ]
)
DETAIL = np.dtype(
    [*_fields("<u4", "first_vertex first_triangle"), *_fields("u1", "vertex_count triangle_count"), ("pad", "<u2")]
)
NODE = np.dtype([("low", "<u2", 3), ("high", "<u2", 3), ("index", "<i4")])  # a polygon, or minus the nodes to skip
# The arrays in file order. Each has its length in the tile header's field of the same name.
SECTIONS = {
    "vertices": np.dtype(("<f4", 3)),
    "polygons": POLYGON,
    "links": np.dtype(("<u4", 3)),
    "details": DETAIL,
    "detail_vertices": np.dtype(("<f4", 3)),
    "detail_triangles": np.dtype(("u1", 4)),  # three corners, then two flag bits an edge
    "nodes": NODE,
}


@dataclass(frozen=True, eq=False)
class Tile:
    """A file's content, as stored. The first four fields are single records, the others the arrays of `SECTIONS`."""

    file_header: np.ndarray
    settings: np.ndarray
    entry: np.ndarray
    header: np.ndarray
    vertices: np.ndarray
    polygons: np.ndarray
    links: np.ndarray
    details: np.ndarray
    detail_vertices: np.ndarray
    detail_triangles: np.ndarray
    nodes: np.ndarray


def make_record(dtype: np.dtype, **values: Any) -> np.ndarray:
    """One record, zero but for `values`."""
    record = np.zeros((), dtype)
    for name, value in values.items():
        record[name] = value
    return record


def make_settings(**changes: float) -> np.ndarray:
    """Habitat's default build settings, with `changes`."""
    return make_record(SETTINGS, **{**HABITAT_SETTINGS, **changes}, filters=(1, 1, 1, 0))


def used_corners(polygons: np.ndarray) -> np.ndarray:
    """(P, 6): which slots of each polygon hold a corner."""
    return np.arange(MAX_CORNERS) < polygons["corner_count"][:, None]


def neighbour_indices(polygons: np.ndarray) -> np.ndarray:
    """(P, 6): the polygon across each edge, or -1."""
    stored = polygons["neighbours"].astype(np.int32)
    return np.where(used_corners(polygons) & (stored < OTHER_TILE), stored - 1, -1)


def detail_rows(details: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every detail triangle in polygon order: its polygon, and its row in `detail_triangles`."""
    counts = details["triangle_count"].astype(np.int64)
    owners = np.repeat(np.arange(len(details)), counts)
    shift = details["first_triangle"] - (counts.cumsum() - counts)
    return owners, np.arange(len(owners)) + shift[owners]


def write_tile(tile: Tile, version: int | None = None) -> bytes:
    """The bytes of a file of `version`; by default, of the version that was read."""
    if version not in (None, 1, 2):
        raise ImageNavError(f"There is no .navmesh version {version!r}. Choose 1 or 2.")
    file_header = tile.file_header.copy()
    file_header["version"] = version or file_header["version"]
    settings = [tile.settings] if file_header["version"] == 2 else []
    parts = [file_header, *settings, tile.entry, tile.header, *(getattr(tile, name) for name in SECTIONS)]
    return b"".join(part.tobytes() for part in parts)


def read_tile(data: bytes, name: str) -> Tile:
    """Parse and check a file. Whatever this returns is safe for kernels, which check no index."""
    try:
        tile = _parse(data)
        _check_numbers(tile)
        _check_indices(tile)
    except ImageNavError as error:
        raise ImageNavError(f"{name} is not a usable .navmesh file: {error}. Fetch it again or rebuild it.") from None
    return tile


def _require(condition: Any, cause: str) -> None:
    if not np.all(condition):
        raise ImageNavError(cause)


def _parse(data: bytes) -> Tile:
    offset = 0

    def take(dtype: np.dtype, count: int = 1) -> np.ndarray:
        nonlocal offset
        start, offset = offset, offset + count * dtype.itemsize
        _require(count >= 0, "it has a negative count")
        _require(offset <= len(data), f"it is truncated, with {len(data)} bytes where {offset} or more are needed")
        return np.frombuffer(data, dtype, count, start)

    _require(not data.startswith(LFS_POINTER), "it is a Git LFS pointer (run `git lfs pull`)")
    _require(len(data) <= MAX_FILE_SIZE, f"it is larger than the limit of {MAX_FILE_SIZE >> 20} MiB")
    file_header = take(FILE_HEADER).reshape(())
    _require(file_header["magic"] == FILE_MAGIC, "it does not start with a navmesh's magic number")
    version, tiles = int(file_header["version"]), int(file_header["tiles"])
    _require(version in (1, 2), f"its version is {version}, not 1 or 2")
    _require(tiles == 1, f"it has {tiles} tiles, where Habitat writes one")
    settings = take(SETTINGS).reshape(()) if version == 2 else make_settings()
    entry = take(TILE_ENTRY).reshape(())
    tile_start = offset
    header = take(TILE_HEADER).reshape(())
    _require(header["magic"] == TILE_MAGIC and header["version"] == TILE_VERSION, "its tile is not Detour version 7")
    _require(header["off_mesh_links"] == 0, "it has off-mesh links, which Habitat does not write")
    _require(0 < header["polygons"] <= MAX_POLYGONS, f"it has {header['polygons']} polygons, not 1 to {MAX_POLYGONS}")
    sections = {name: take(dtype, int(header[name])) for name, dtype in SECTIONS.items()}
    _require(offset - tile_start == int(entry["size"]), "its tile's size disagrees with its counts")
    return Tile(file_header, settings, entry, header, **sections)


def _check_numbers(tile: Tile) -> None:
    header = tile.header
    for points in (tile.vertices, tile.detail_vertices, header["bounds"], tile.file_header["origin"]):
        _require(np.abs(points) <= MAX_COORDINATE, f"a coordinate is not finite, or is beyond {MAX_COORDINATE:g} m")
    _require(header["bounds"][0] <= header["bounds"][1], "its bounds are inside out")
    body = tile.settings["agent_radius"], tile.settings["agent_height"]
    sizes = np.array([*tile.file_header["tile_size"], header["climb"], header["quantisation"], *body])
    _require((sizes >= 0) & (sizes <= 2 * MAX_COORDINATE), "a size in its headers is negative, huge or not finite")


def _check_indices(tile: Tile) -> None:
    polygons, details, count = tile.polygons, tile.details, len(tile.polygons)
    corner_counts = polygons["corner_count"].astype(np.int64)
    _require((corner_counts >= 3) & (corner_counts <= MAX_CORNERS), "a polygon does not have 3 to 6 corners")
    _require(polygons["vertices"][used_corners(polygons)] < len(tile.vertices), "a vertex index is out of range")
    neighbours = neighbour_indices(polygons)
    _require(neighbours < count, "a neighbour index is out of range")
    near, edge = np.nonzero(neighbours >= 0)
    _require((neighbours[neighbours[near, edge]] == near[:, None]).any(axis=1), "a neighbour link runs only one way")

    _require(len(details) == count, "it does not have one detail mesh for each polygon")
    _require(details["triangle_count"].sum() <= len(tile.detail_triangles), "it has too few detail triangles")
    owners, rows = detail_rows(details)
    _require(rows < len(tile.detail_triangles), "a detail triangle index is out of range")
    vertex_ends = details["first_vertex"].astype(np.int64) + details["vertex_count"]
    _require(vertex_ends <= len(tile.detail_vertices), "a detail vertex index is out of range")
    limits = (corner_counts + details["vertex_count"])[owners, None]
    _require(tile.detail_triangles[rows, :3] < limits, "a detail triangle's corner is out of range")

    _require(0 < len(tile.nodes) <= 2 * count, "its bounding-volume tree is missing or too large")
    _require(tile.nodes["index"] < count, "a bounding-volume node's polygon is out of range")
    _require(tile.nodes["index"] >= -len(tile.nodes), "a bounding-volume node skips past the end of the tree")
