"""The few meshes that everything is made of. A unit shape spans -0.5 to 0.5 in X and Z, and 0 to 1 in Y."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# By whole degrees. Rounding removes the last bits, in which maths libraries differ.
SIN = tuple(round(math.sin(math.radians(degrees)), 6) + 0.0 for degrees in range(360))
COS = SIN[90:] + SIN[:90]

Profile = tuple[tuple[float, float], ...]  # (radius, height) from 0 to 1; a repeated point makes a sharp edge
CYLINDER: Profile = ((1, 0), (1, 1), (1, 1), (0, 1))
TUBE: Profile = ((1, 0), (1, 1))
DRUM: Profile = ((0, 0), (1, 0), (1, 0), *CYLINDER[1:])
BALL: Profile = ((0, 0), (0.72, 0.15), (1, 0.5), (0.72, 0.85), (0, 1))
TAPER: Profile = ((0.55, 0), (1, 1))
BOWL: Profile = ((0.45, 0), (0.85, 0.45), (1, 1), (1, 1), (0.85, 1), (0.85, 1), (0, 0.45))


@dataclass(frozen=True, eq=False)
class Shape:
    points: np.ndarray  # (V, 3)
    normals: np.ndarray  # (V, 3), of any length
    faces: np.ndarray  # (F, 3), counter-clockwise from outside
    insets: np.ndarray  # (V, 3), how each point moves per metre of bevel


def _shape(points: object, normals: object, faces: object, insets: object = None) -> Shape:
    at = np.array(points, np.float32)
    moves = np.zeros_like(at) if insets is None else np.array(insets, np.float32)
    return Shape(at, np.array(normals, np.float32), np.array(faces, np.int32), moves)


def _fan(corners: Sequence[int]) -> list[tuple[int, int, int]]:
    return [(corners[0], b, c) for b, c in itertools.pairwise(corners[1:])]


@functools.cache
def cuboid(bevelled: bool) -> Shape:
    """A box. Each corner has three vertices, one per face; a bevel pulls them apart and fills the gaps."""
    keys = [(corner, axis) for corner in itertools.product((-1, 1), repeat=3) for axis in range(3)]
    corners = np.array([corner for corner, _ in keys])
    normals = corners * np.eye(3, dtype=int)[[axis for _, axis in keys]]
    insets = normals - corners

    def vertex(axis: int, signs: tuple[int, int, int], face: int) -> int:
        return keys.index((tuple(signs[(i - axis) % 3] for i in range(3)), (axis + face) % 3))

    ring = ((-1, -1), (1, -1), (1, 1), (-1, 1))
    polygons = [[vertex(axis, (side, *at), 0) for at in ring] for axis in range(3) for side in (-1, 1)]
    if bevelled:
        strip = ((-1, 1), (1, 1), (1, 2), (-1, 2))
        polygons += [[vertex(axis, (end, *at), face) for end, face in strip] for axis in range(3) for at in ring]
        polygons += [[first, first + 1, first + 2] for first in range(0, 24, 3)]
    faces = np.array([face for polygon in polygons for face in _fan(polygon)])
    a, b, c = (4 * corners + insets)[faces.T]
    inward = (np.cross(b - a, c - a) * a).sum(axis=1) < 0
    faces[inward] = faces[inward, ::-1]
    return _shape(corners / 2 + (0, 0.5, 0), normals, faces, insets)


@functools.cache
def lathe(profile: Profile, sides: int) -> Shape:
    """A profile turned about Y. It runs up the outside; `sides` divides 360."""
    points, normals, faces = [], [], []
    for ring, (radius, height) in enumerate(profile):
        before, after = profile[max(ring - 1, 0)], profile[min(ring + 1, len(profile) - 1)]
        outward, upward = after[1] - before[1], (before[0] - after[0]) / 2
        for side in range(sides):
            angle = (360 * side + 180) // sides
            points.append((radius * SIN[angle] / 2, height, radius * COS[angle] / 2))
            normals.append((outward * SIN[angle], upward, outward * COS[angle]))
            a, b = ring * sides + side, ring * sides + (side + 1) % sides
            if after != (radius, height):
                faces += [(a, b, b + sides)] * (radius > 0) + [(a, b + sides, a + sides)] * (after[0] > 0)
    return _shape(points, normals, faces)


def sheet(xs: Sequence[float], ys: Sequence[float], holes: Sequence[tuple[float, float, float, float]] = ()) -> Shape:
    """A grid in the XY plane that faces +Z, without the cells inside `holes` (left, right, bottom, top)."""
    points = np.zeros((len(ys), len(xs), 3), np.float32)
    points[..., 0] = xs
    points[..., 1] = np.array(ys)[:, None]
    middles = (points[1:, 1:] + points[:-1, :-1]) / 2
    x, y = middles[..., 0], middles[..., 1]
    kept = np.ones(x.shape, bool)
    for left, right, bottom, top in holes:
        kept &= (x < left) | (x > right) | (y < bottom) | (y > top)
    rows, columns = np.nonzero(kept)
    faces = (rows * len(xs) + columns)[:, None] + (0, 1, len(xs) + 1, 0, len(xs) + 1, len(xs))
    normals = np.zeros_like(points)
    normals[..., 2] = 1
    return _shape(points.reshape(-1, 3), normals.reshape(-1, 3), faces.reshape(-1, 3))


@functools.cache
def panel(cells: int = 1) -> Shape:
    """A unit square that faces +Z. More cells let it show more of the shading."""
    steps = [i / cells for i in range(cells + 1)]
    return sheet([step - 0.5 for step in steps], steps)


@functools.cache
def strip(cells: int) -> Shape:
    """A panel that is divided along X only."""
    return sheet([i / cells - 0.5 for i in range(cells + 1)], (0, 1))


@functools.cache
def disc(sides: int) -> Shape:
    """A unit circle that faces +Z."""
    rim = [(COS[angle] / 2, 0.5 + SIN[angle] / 2, 0) for angle in range(0, 360, 360 // sides)]
    return _shape(rim, [(0, 0, 1)] * sides, _fan(range(sides)))


def _two_sided(points: list[tuple[float, float, float]], normals: object, faces: list[tuple[int, int, int]]) -> Shape:
    """Both sides share vertices and so their shading, as thin cloth and leaves do."""
    return _shape(points, normals, faces + [face[::-1] for face in faces])


@functools.cache
def leaf() -> Shape:
    """A pointed leaf that rises along Y and curls towards +Z."""
    points = [(0, 0, 0), (0.5, 0.4, -0.25), (-0.5, 0.4, -0.25), (0.4, 0.75, -0.05), (-0.4, 0.75, -0.05), (0, 1, 0.5)]
    normals = [(0, -0.2, -1), (0.1, 0, -1), (-0.1, 0, -1), (0.1, 1, -1), (-0.1, 1, -1), (0, 2, -1)]
    return _two_sided(list(points), normals, [(0, 1, 2), (1, 3, 4), (1, 4, 2), (3, 5, 4)])


@functools.cache
def drape(folds: int) -> Shape:
    """Pleated cloth that faces +Z."""
    count = 2 * folds + 1
    points = [(i / (count - 1) - 0.5, float(y), i % 2 - 0.5) for i in range(count) for y in (0, 1)]
    normals = [(0, 0, 1) if i % 2 else (0, -12, 1) for i in range(count) for _ in (0, 1)]
    faces = [face for i in range(0, 2 * count - 2, 2) for face in _fan([i, i + 2, i + 3, i + 1])]
    return _two_sided(points, normals, faces)
