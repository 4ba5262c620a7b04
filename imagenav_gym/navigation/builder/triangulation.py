"""Triangulations of a convex polygon with extra points on its edges and inside it, seen from above."""

import numpy as np

from imagenav_gym.navigation.builder.lattice import Flat, squared_gap, turn

Triangle = tuple[int, int, int]


def triangulate_hull(points: np.ndarray, hull: list[int], corner_count: int) -> list[Triangle]:
    """Start at the polygon's corner with the smallest ear, and zip along both sides by the shorter way."""
    offsets = points[hull, None] - points[hull]
    gaps = np.sqrt(offsets[..., 0] ** 2 + offsets[..., 2] ** 2)
    count = len(hull)

    def perimeter(tip: int) -> float:
        return gaps[tip - 1, tip] + gaps[tip, (tip + 1) % count] + gaps[(tip + 1) % count, tip - 1]

    tip = min((index for index in range(count) if hull[index] < corner_count), key=perimeter)
    left, right = (tip + 1) % count, (tip - 1) % count
    triangles = [(hull[tip], hull[left], hull[right])]
    for _ in range(count - 3):
        next_left, next_right = (left + 1) % count, (right - 1) % count
        if gaps[left, next_left] + gaps[next_left, right] < gaps[right, next_right] + gaps[left, next_right]:
            triangles.append((hull[left], hull[next_left], hull[right]))
            left = next_left
        else:
            triangles.append((hull[left], hull[next_right], hull[right]))
            right = next_right
    return triangles


def insert_point(points: list[Flat], triangles: list[Triangle]) -> list[Triangle]:
    """The Delaunay triangulation of (X, Z) points, given any triangulation of all but the last, which is inside."""
    new = len(points) - 1
    apex: dict[tuple[int, int], int] = {}  # the third corner of the triangle on each directed edge

    def add(a: int, b: int, c: int) -> None:
        apex[a, b], apex[b, c], apex[c, a] = c, a, b

    def depth(triangle: Triangle) -> float:
        return min(turn(points[triangle[k - 1]], points[triangle[k]], points[new]) for k in range(3))

    for triangle in triangles:
        add(*triangle)
    a, b, c = max(triangles, key=depth)
    for edge in ((a, b), (b, c), (c, a)):
        add(*edge, new)
    pending = [edge for edge in apex if edge[0] < edge[1]]
    # Lawson's flips. Each lowers the mesh's lift onto a paraboloid, so they end.
    while pending:
        a, b = pending.pop()
        if (a, b) in apex and (b, a) in apex:
            c, d = apex[a, b], apex[b, a]
            if _in_circle(points[a], points[b], points[c], points[d]) and (c, d) not in apex and (d, c) not in apex:
                del apex[a, b], apex[b, a]
                add(a, d, c)
                add(d, b, c)
                pending += [(a, d), (d, b), (b, c), (c, a)]
    return [(a, b, c) for (a, b), c in apex.items() if a < b and a < c]


def _in_circle(a: Flat, b: Flat, c: Flat, d: Flat) -> bool:
    """Whether `d` is inside the circle through a triangle, by more than rounding."""
    terms = [squared_gap(p, d) * turn(q, r, d) for p, q, r in ((a, b, c), (b, c, a), (c, a, b))]
    return terms[0] + terms[1] + terms[2] > 1e-6 * max(map(abs, terms))
