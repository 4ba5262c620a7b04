"""The walkable surface of a scene, with Habitat's queries."""

import functools
import os
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from imagenav_gym.errors import ImageNavError
from imagenav_gym.files import write_file
from imagenav_gym.navigation.compiling import entry, per_thread
from imagenav_gym.navigation.motion import try_move
from imagenav_gym.navigation.paths import find_path
from imagenav_gym.navigation.snapping import snap
from imagenav_gym.navigation.surface import island_radii, make_surface
from imagenav_gym.navigation.tile import MAX_FILE_SIZE, Tile, read_tile, write_tile
from imagenav_gym.navigation.vectors import as_point


class HasTriangles(Protocol):
    @property
    def triangles(self) -> np.ndarray:
        """(T, 3, 3) world-space corners, counter-clockwise from the front."""


class NavMesh:
    """Where the centre of a body can stand. Make one with `load`, `from_bytes` or `build`.

    Points are any three numbers, in metres with +Y up, and are rounded to float32 as in Habitat. A mesh never changes,
    and any number of threads may query it at once.
    """

    def __init__(self, tile: Tile) -> None:
        self.tile = tile
        self.surface, self._triangle_areas = make_surface(tile)
        self.addresses = [number for array in self.surface for number in (array.ctypes.data, len(array))]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "NavMesh":
        """Read a `.navmesh` file of version 1 (Gibson, MP3D) or 2 (HM3D)."""
        try:
            with Path(path).expanduser().open("rb") as file:
                data = file.read(min(os.fstat(file.fileno()).st_size, MAX_FILE_SIZE + 1))
        except OSError as error:
            raise ImageNavError(f"Cannot read the navmesh {path}: {error.strerror}.") from None
        return cls.from_bytes(data, name=str(path))

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "The data") -> "NavMesh":
        """Read a file's content. Error messages call it `name`."""
        return cls(read_tile(bytes(data), name))

    @classmethod
    def build(cls, scene: HasTriangles, radius: float = 0.1, height: float = 1.5) -> "NavMesh":
        """The navmesh that Habitat would compute for a scene and a cylindrical body."""
        from imagenav_gym.navigation.builder import build_tile  # most processes only load, and need not import it

        return cls.from_bytes(write_tile(build_tile(scene.triangles, radius, height)), name="The built navmesh")

    def to_bytes(self, version: int | None = None) -> bytes:
        """The content of a file of `version`: by default the one that was read, or 2 for a built mesh."""
        return write_tile(self.tile, version)

    def save(self, path: str | os.PathLike[str], version: int | None = None) -> None:
        """Write a file that Habitat can load. Version 1 does not record the body."""
        write_file(path, self.to_bytes(version))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<NavMesh: {len(self.tile.polygons)} polygons, {self.area:.1f} m²>"

    @functools.cached_property
    def area(self) -> float:
        """The walkable area of all islands, in square metres."""
        return float(self._triangle_areas.sum())

    @property
    def bounds(self) -> np.ndarray:
        """(2, 3): the lowest and highest corner of the box in which the mesh was built."""
        return self.tile.header["bounds"].copy()

    @property
    def body(self) -> tuple[float, float]:
        """The radius and height that the mesh was built for, each the shortest decimal with the stored value."""
        return float(str(self.tile.settings["agent_radius"])), float(str(self.tile.settings["agent_height"]))

    def snap(self, point: ArrayLike) -> np.ndarray:
        """The nearest point of the mesh; NaN if there is none within about 2 m across and 4 m up or down."""
        return np.array(snap(self.surface, as_point(point))[1], np.float32)

    def is_navigable(self, point: ArrayLike) -> bool:
        """Whether the mesh is within 1 cm across and 0.5 m up or down."""
        point = as_point(point)
        x, y, z = self.snap(point) - np.array(point).clip(-1e30, 1e30).astype(np.float32)
        return bool(abs(y) <= 0.5 and np.hypot(x, z) <= 0.01)

    def island(self, point: ArrayLike) -> int:
        """The number of the connected piece that a point snaps to, or -1."""
        return snap(self.surface, as_point(point))[0]

    def island_radius(self, point: ArrayLike) -> float:
        """How far the island that a point snaps to extends from its centre, or 0."""
        island = self.island(point)
        return float(self._island_radii[island]) if island >= 0 else 0.0

    def distance(self, start: ArrayLike, end: ArrayLike) -> float:
        """Habitat's geodesic distance, which is not always the shortest, nor symmetric; inf if there is no path."""
        return find_path(self.surface, per_thread.scratch, as_point(start), as_point(end))[0]

    def path(self, start: ArrayLike, end: ArrayLike) -> np.ndarray:
        """(N, 3): the corners of the path that `distance` measures, ends included; none if there is no path."""
        scratch = per_thread.scratch
        count = find_path(self.surface, scratch, as_point(start), as_point(end))[1]
        return scratch["corners"][0, :count].copy()

    def move(self, start: ArrayLike, end: ArrayLike, sliding: bool = False) -> np.ndarray:
        """Where a body going from `start` to `end` arrives: it stops at a wall or, with `sliding`, runs along it."""
        moved = try_move(self.surface, per_thread.scratch, as_point(start), as_point(end), bool(sliding))
        return np.array(moved, np.float32)

    def random_points(self, rng: np.random.RandomState | np.random.Generator, count: int) -> np.ndarray:
        """(count, 3) points on the mesh, uniform by area over all islands."""
        if self.area == 0:
            raise ImageNavError("The navmesh has no walkable area to draw points from. Rebuild it.")
        points = np.empty((count, 3), np.float32)
        _scatter(self.surface.triangles, self._area_totals, rng.random((count, 3)), points)
        return points

    @functools.cached_property
    def _area_totals(self) -> np.ndarray:
        return self._triangle_areas.cumsum()

    @functools.cached_property
    def _island_radii(self) -> np.ndarray:
        return island_radii(self.surface.polygons)


@entry
def _scatter(triangles: np.ndarray, totals: np.ndarray, draws: np.ndarray, points: np.ndarray) -> None:
    """A point for each three uniform draws: one picks a triangle by the running `totals` of area, two a place in it."""
    for index in range(len(draws)):
        area, u, v = (1 - draws[index, 0]) * totals[-1], draws[index, 1], draws[index, 2]
        low, high = 0, len(totals) - 1
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if totals[middle] < area else (low, middle)
        if u + v > 1:  # the far half of the parallelogram folds back onto the triangle
            u, v = 1 - u, 1 - v
        corners = triangles[low].corners
        for axis in range(3):
            a, b, c = np.float64(corners[0, axis]), np.float64(corners[1, axis]), np.float64(corners[2, axis])
            points[index, axis] = a + u * (b - a) + v * (c - a)
