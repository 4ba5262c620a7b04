"""Turns placed models into triangles, all at once, and groups those into one part per texture.

Vectors are (3, V) float32, and only exactly rounded elementwise arithmetic touches them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imagenav_gym.houses.model import Box, Model, Pose
from imagenav_gym.houses.shapes import COS, SIN, Shape
from imagenav_gym.scenes.parts import Part, Texture

GRID = 4096  # positions and texture coordinates are multiples of 1 / GRID
LOWEST_EYE = 0.7  # undersides below this height above the floor are never seen
WALL_GAP = 0.035  # nor are backs this close to a wall
_SIN, _COS = np.array(SIN, np.float32), np.array(COS, np.float32)


class Placed(NamedTuple):
    """A model's own solids in the world."""

    model: Model
    pose: Pose
    room: int
    instance: int


@dataclass(frozen=True)
class Mesh:
    """The vertices of a whole house, in the order of the models that they came from."""

    points: np.ndarray
    normals: np.ndarray
    colors: np.ndarray
    uv: np.ndarray  # (2, V)
    glows: np.ndarray  # (V,) bool
    owner: np.ndarray  # (V,) index of the placed model
    material: np.ndarray  # (V,) index into `textures`
    faces: np.ndarray  # (3, F)
    textures: list[Texture | None]


def _ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`range(start, start + count)` for each pair, joined."""
    return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def _copies(arrays: Sequence[np.ndarray], which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `arrays[i]` for each i in `which`, joined and transposed, and how many each gave."""
    sizes = np.array([len(array) for array in arrays])
    rows = _ranges((np.cumsum(sizes) - sizes)[which], sizes[which])
    return np.ascontiguousarray(np.concatenate(arrays).T).take(rows, axis=1), sizes[which]


def _rotate(vectors: Sequence[np.ndarray], degrees: np.ndarray, counts: np.ndarray, a: int, b: int) -> None:
    """Turn each solid's vectors in place, from axis a towards axis b."""
    degrees = degrees % 360
    turning = np.flatnonzero(degrees)
    rows = _ranges((np.cumsum(counts) - counts)[turning], counts[turning])
    sin, cos = (np.repeat(table[degrees[turning]], counts[turning]) for table in (_SIN, _COS))
    for vector in vectors:
        first, second = vector[a][rows], vector[b][rows]
        vector[a][rows], vector[b][rows] = cos * first - sin * second, sin * first + cos * second


def _texture_coordinates(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Project along the axis that each normal is nearest to."""
    x, y, z = np.abs(normals)
    flat = (y > x + z) & (z == 0)
    sideways = (x > z) & ~flat
    return np.stack([np.where(sideways, points[2], points[0]) + 0.5, 1 - np.where(flat, points[2], points[1])])


def _hidden(points: np.ndarray, normals: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Which vertices face the floor or a wall from close by. `room` is the (6, V) box around each."""
    hidden = (normals[1] < -0.99) & (points[1] < room[1] + LOWEST_EYE)
    for axis in (0, 2):
        hidden |= (normals[axis] < -0.99) & (points[axis] < room[axis] + WALL_GAP)
        hidden |= (normals[axis] > 0.99) & (points[axis] > room[axis + 3] - WALL_GAP)
    return hidden


def length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(vectors[0] * vectors[0] + vectors[1] * vectors[1] + vectors[2] * vectors[2])


def _quantised(values: np.ndarray) -> np.ndarray:
    return np.rint(values * GRID) / GRID + 0.0  # adding zero turns -0.0 into 0.0


def build_mesh(placed: Sequence[Placed], rooms: Sequence[Box]) -> Mesh:
    shapes: dict[Shape, int] = {}
    textures: dict[Texture | None, int] = {}
    reals: list[float] = []
    integers: list[int] = []
    for owner, (model, pose, _, _) in enumerate(placed):
        for shape, paint, at, size, turn, bevel in model.solids:
            reals += (*at, *size, *paint.color, bevel, paint.repeat)
            material = textures.setdefault(paint.texture, len(textures))
            integers += (shapes.setdefault(shape, len(shapes)), material, paint.glows, owner, pose.yaw, *turn)
    real = np.array(reals, np.float32).reshape(-1, 11).T
    which, materials, glows, owners, heading, yaw, pitch, roll = np.array(integers, np.int32).reshape(-1, 8).T
    _rotate([real], heading, np.ones_like(heading), 2, 0)
    real[:3] += np.array([item.pose[:3] for item in placed], np.float32)[owners].T

    vertices, counts = _copies([np.hstack([shape.points, shape.normals, shape.insets]) for shape in shapes], which)
    faces, face_counts = _copies([shape.faces for shape in shapes], which)
    faces = faces + np.repeat(np.cumsum(counts) - counts, face_counts)
    origin, scale, colors, (bevels, repeat) = np.split(np.repeat(real, counts, axis=1), [3, 6, 9])
    unit, normals, insets = np.split(vertices, 3)
    points = unit * scale + insets * bevels
    uv = _texture_coordinates(np.where(repeat > 0, points / np.maximum(repeat, 0.001), unit), normals)
    normals = normals / scale
    normals /= length(normals)
    for degrees, a, b in ((roll, 0, 1), (pitch, 1, 2), (yaw + heading, 2, 0)):
        _rotate([points, normals], degrees, counts, a, b)
    points = _quantised(points + origin)

    open_air = Box(-1e3, -1e3, -1e3, 1e3, 1e3, 1e3)  # the shell lies in and beyond the walls, so all of it is kept
    around = np.array([rooms[item.room] if item.instance else open_air for item in placed], np.float32)
    hidden = _hidden(points, normals, np.repeat(around[owners].T, counts, axis=1))[faces]
    faces = faces.compress(~(hidden[0] & hidden[1] & hidden[2]), axis=1)
    used = np.zeros(len(repeat), bool)
    used[faces] = True
    points, normals, colors, uv = (array.compress(used, axis=1) for array in (points, normals, colors, uv))
    glows, owners, materials = (np.repeat(array, counts)[used] for array in (glows, owners, materials))
    faces = (np.cumsum(used) - 1)[faces]
    return Mesh(points, normals, colors, _quantised(uv), glows > 0, owners, materials, faces, list(textures))


def split_parts(mesh: Mesh, colors: np.ndarray, instances: np.ndarray) -> list[Part]:
    """One part per texture, given each vertex's (3, V) uint8 colour and its instance id."""
    material = mesh.material.astype(np.int16)
    order = np.argsort(material, kind="stable")
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order))
    faces = mesh.faces.T[np.argsort(material[mesh.faces[0]], kind="stable")]
    points, colors, uv = (np.ascontiguousarray(array.take(order, axis=1).T) for array in (mesh.points, colors, mesh.uv))
    ids, indices = instances[faces[:, 0]], np.ascontiguousarray(rank[faces])
    edges = np.arange(len(mesh.textures) + 1)
    starts, face_starts = np.searchsorted(material[order], edges), np.searchsorted(material[faces[:, 0]], edges)
    parts = []
    for index, texture in enumerate(mesh.textures):
        own, own_faces = slice(*starts[index : index + 2]), slice(*face_starts[index : index + 2])
        if own.start < own.stop:
            parts.append(
                Part(
                    vertices=points[own],
                    faces=indices[own_faces] - int(own.start),
                    vertex_colors=colors[own],
                    texture=texture,
                    uv=uv[own] if texture else None,
                    instance=ids[own_faces],
                )
            )
    return parts
