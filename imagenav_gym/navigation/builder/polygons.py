"""Rings to convex polygons that share their vertices."""

from dataclasses import dataclass

from imagenav_gym.navigation.builder.lattice import Corner, meets_ring, points_inwards, squared_gap, turn
from imagenav_gym.navigation.tile import MAX_CORNERS

WELD = 2  # layers within which corners on one spot are the same vertex


@dataclass(frozen=True)
class Mesh:
    vertices: list[Corner]
    polygons: list[list[int]]  # indices of vertices
    regions: list[int]  # of each polygon


def make_polygons(contours: list[tuple[int, list[Corner]]]) -> Mesh:
    """Cut each (region, ring) into triangles, and merge those into convex polygons."""
    mesh = Mesh([], [], [])
    on_spot: dict[tuple[int, ...], list[int]] = {}

    def weld(corner: Corner) -> int:
        stack = on_spot.setdefault(corner[:2], [])
        for index in reversed(stack):
            if abs(mesh.vertices[index][2] - corner[2]) <= WELD:
                return index
        stack.append(len(mesh.vertices))
        mesh.vertices.append(corner)
        return stack[-1]

    for region, ring in contours:
        polygons = _triangulate(ring, [weld(corner) for corner in ring])
        while _merge_best_pair(polygons, mesh.vertices):
            pass
        mesh.polygons.extend(polygons)
        mesh.regions.extend([region] * len(polygons))
    return mesh


def edges_of(polygon: list[int]) -> list[tuple[int, int]]:
    return list(zip(polygon, polygon[1:] + polygon[:1], strict=True))


def find_neighbours(polygons: list[list[int]]) -> list[list[int]]:
    """For each edge of each polygon, the polygon across it, or -1."""
    neighbours = [[-1] * len(polygon) for polygon in polygons]
    edges = [
        (a, b, owner, slot) for owner, polygon in enumerate(polygons) for slot, (a, b) in enumerate(edges_of(polygon))
    ]
    rising: dict[tuple[int, int], list[tuple[int, int]]] = {}
    for a, b, owner, slot in edges:
        if a < b:
            rising.setdefault((a, b), []).append((owner, slot))
    for a, b, owner, slot in edges:
        if rising.get((b, a)):
            other, other_slot = rising[b, a].pop()
            if other != owner:
                neighbours[owner][slot] = other
                neighbours[other][other_slot] = owner
    return neighbours


def _ear_width(ring: list[Corner], tip: int, loose: bool = False) -> float | None:
    """The squared length of the cut that takes off the triangle at `tip`, or None if it would leave the ring."""
    before, after = tip - 1, (tip + 1) % len(ring)
    if not points_inwards(ring, before, ring[after], loose) or meets_ring(ring[before], ring[after], ring, loose):
        return None
    return squared_gap(ring[before], ring[(after + loose) % len(ring)])  # Recast's loose pass measures one corner on


def _triangulate(ring: list[Corner], names: list[int]) -> list[list[int]]:
    """Clip ears, the narrowest first. A ring that simplification has tangled gives as many triangles as it can."""
    ring = ring.copy()
    widths = [_ear_width(ring, tip) for tip in range(len(ring))]
    triangles: list[list[int]] = []
    while len(ring) > 3:
        choices = widths
        if widths.count(None) == len(ring):
            choices = [_ear_width(ring, tip, loose=True) for tip in range(len(ring))]
        ears = [(width, before) for before, width in enumerate(choices[1:] + choices[:1]) if width is not None]
        if not ears:
            return triangles
        tip = (min(ears)[1] + 1) % len(ring)
        triangles.append([names[tip - 1], names[tip], names[(tip + 1) % len(ring)]])
        del ring[tip], names[tip], widths[tip]
        for changed in ((tip - 1) % len(ring), tip % len(ring)):
            widths[changed] = _ear_width(ring, changed)
    return [*triangles, names]


def _merge_best_pair(polygons: list[list[int]], vertices: list[Corner]) -> bool:
    """Merge the two polygons with the longest common edge whose union is convex and small enough, if there are any."""
    seen: dict[tuple[int, int], tuple[int, int]] = {}
    best: tuple[float, int, int] = (0, 0, 0)
    union: list[int] = []
    for second, polygon in enumerate(polygons):
        for slot, (a, b) in enumerate(edges_of(polygon) if len(polygon) < MAX_CORNERS else ()):
            seen[a, b] = second, slot
            first, other_slot = seen.get((b, a), (second, 0))
            other = polygons[first]
            if first == second or len(other) + len(polygon) - 2 > MAX_CORNERS:
                continue
            rank = -squared_gap(vertices[a], vertices[b]), first, second
            if rank >= best:
                continue
            head = other[other_slot + 1 :] + other[:other_slot]
            tail = polygon[slot + 1 :] + polygon[:slot]
            joints = (tail[-1], head[0], head[1]), (head[-1], tail[0], tail[1])
            if all(turn(vertices[p], vertices[q], vertices[r]) > 0 for p, q, r in joints):
                best, union = rank, head + tail
    if union:
        _, first, second = best
        polygons[first] = union
        polygons[second] = polygons[-1]
        polygons.pop()
    return bool(union)
