"""Which triangle each ray of a packet hits.

A packet is a tile of pixels, whose rays share an origin. Lanes are used twice over: first 16 boxes or 16 triangles
are tested at once against the whole packet, then each surviving triangle against all of its rays.

This file and `shade` keep to what Triton compiles as well as Numba: the operations of `lanes`, tuples, `if`, and
`while` without `break` or `continue`. Vectors are (x, y, z) tuples.
"""

import functools
from typing import Any

from imagenav_gym.rendering.lanes import (
    absolute,
    advance,
    arange,
    as_int,
    bits,
    least,
    load,
    load_floats,
    lowest_bit,
    maximum,
    minimum,
    pick,
    where,
)
from imagenav_gym.runtime import kernel
from imagenav_gym.scenes.layout import LEAF_WORDS, LEAVES, LINK_ROW, NODE_WORDS, NODES, PARENT_ROW, WIDE

inlined = functools.partial(kernel, forceinline=True, no_cpython_wrapper=True)

COLUMNS = 8  # of a packet; a power of two
ROWS = 4
PIXELS = COLUMNS * ROWS
COLUMN_BITS = COLUMNS.bit_length() - 1
REACH_X = (COLUMNS - 1) / 2 + 0.01  # pixels from a packet's centre to just past its outermost rays
REACH_Y = (ROWS - 1) / 2 + 0.01
NEAR = 0.01  # Habitat's clipping planes, in metres
FAR = 1000.0
MISSED = 0x7FFFFFFF


@inlined
def dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Any, b: Any) -> Any:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def minus(a: Any, b: Any) -> Any:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def combine(a: Any, s: Any, b: Any, t: Any) -> Any:
    """s a + t b."""
    return a[0] * s + b[0] * t, a[1] * s + b[1] * t, a[2] * s + b[2] * t


@inlined
def ray_offsets() -> Any:
    """Each ray's place in its packet, in pixels right of and below the centre."""
    lane = arange(PIXELS)
    return (lane & (COLUMNS - 1)) - (COLUMNS - 1) / 2, (lane >> COLUMN_BITS) - (ROWS - 1) / 2


@inlined
def _load_points(words: Any, row: Any, origin: Any) -> Any:
    """`WIDE` points from three rows of x, y and z, relative to the origin."""
    x = load_floats(words, row * WIDE, WIDE)
    y = load_floats(words, (row + 1) * WIDE, WIDE)
    z = load_floats(words, (row + 2) * WIDE, WIDE)
    return minus((x, y, z), origin)


@inlined
def _slab(centre: Any, right: Any, down: Any, focal: Any) -> Any:
    """Along one world axis: the reciprocals of the smallest and largest ray direction in a packet."""
    spread = (abs(right) * REACH_X + abs(down) * REACH_Y) / focal
    return 1.0 / (centre - spread), 1.0 / (centre + spread)


@inlined
def _clip(enter: Any, leave: Any, lower: Any, upper: Any, slab: Any) -> Any:
    """Narrow the depths [enter, leave] to those at which a packet overlaps [lower, upper] along one axis.

    Its largest direction must have reached `lower`, and its smallest must not have passed `upper`.
    Each of the two bounds the depth from below or from above, according to that direction's sign.
    """
    reach = lower * slab[1]
    stay = upper * slab[0]
    enter = maximum(maximum(where(slab[1] > 0, reach, 0.0), where(slab[0] > 0, 0.0, stay)), enter)
    leave = minimum(minimum(where(slab[1] > 0, FAR, reach), where(slab[0] > 0, stay, FAR)), leave)
    return enter, leave


@inlined
def _children(node: Any, origin: Any, slabs: Any) -> Any:
    """A sort key for each child: the depth at which the packet enters it, with the child's number in the lowest bits.

    Positive floats sort as their bits do, so one integer minimum finds both the nearest child and its depth.
    """
    lower = _load_points(node, 0, origin)
    upper = _load_points(node, 3, origin)
    enter, leave = _clip(NEAR, FAR, lower[0], upper[0], slabs[0])
    enter, leave = _clip(enter, leave, lower[1], upper[1], slabs[1])
    enter, leave = _clip(enter, leave, lower[2], upper[2], slabs[2])
    return where(enter <= leave, (as_int(enter) & -WIDE) | arange(WIDE), MISSED)


@inlined
def _project(leaf: Any, row: Any, origin: Any, axes: Any) -> Any:
    """One corner of each triangle, in the packet's frame, where the ray at offset (x, y) runs along (x, y, 1)."""
    point = _load_points(leaf, row, origin)
    return dot(point, axes[0]), dot(point, axes[1]), dot(point, axes[2])


@inlined
def _edge(a: Any, b: Any) -> Any:
    """The plane through the origin and an edge, positive on the triangle's side.

    Written so that swapping a and b changes exactly the sign: no ray slips between two neighbours.
    """
    return cross(minus(b, a), (a[0] + b[0], a[1] + b[1], a[2] + b[2]))


@inlined
def _touches(edge: Any) -> Any:
    """Whether any corner of the packet lies on an edge's inner side."""
    return absolute(edge[0]) * REACH_X + absolute(edge[1]) * REACH_Y + edge[2] >= 0.0


@inlined
def _straddles(a: Any, b: Any, c: Any, axis: Any, reach: Any) -> Any:
    """False where all three corners lie past the same side of the packet. `axis` holds their x or their y."""
    low = minimum(minimum(axis[0] - a[2] * reach, axis[1] - b[2] * reach), axis[2] - c[2] * reach)
    high = maximum(maximum(axis[0] + a[2] * reach, axis[1] + b[2] * reach), axis[2] + c[2] * reach)
    return (low <= 0.0) & (high >= 0.0)


@inlined
def _evaluate(plane: Any, lane: Any, x: Any, y: Any) -> Any:
    """One triangle's plane, at every ray."""
    return x * pick(plane[0], lane) + (y * pick(plane[1], lane) + pick(plane[2], lane))


@inlined
def _intersect(leaves: Any, index: Any, origin: Any, axes: Any, hits: Any) -> Any:
    """Update `hits` (see `trace`) with the triangles of one leaf."""
    nearness, slot, weight0, weight1, weight2, slope_x, slope_y = hits
    leaf = advance(leaves, index * LEAF_WORDS)
    a = _project(leaf, 0, origin, axes)
    b = _project(leaf, 3, origin, axes)
    c = _project(leaf, 6, origin, axes)
    edge0 = _edge(b, c)
    edge1 = _edge(c, a)
    edge2 = _edge(a, b)
    normal = cross(minus(c, a), minus(b, a))  # points away from the origin if the front faces it
    offset = dot(normal, a)
    candidate = (offset > 0.0) & _touches(edge0) & _touches(edge1) & _touches(edge2)
    candidate = candidate & _straddles(a, b, c, (a[0], b[0], c[0]), REACH_X)
    candidate = candidate & _straddles(a, b, c, (a[1], b[1], c[1]), REACH_Y)

    # The reciprocal of depth is linear across the image, so no ray needs a division.
    scale = 1.0 / offset
    plane = normal[0] * scale, normal[1] * scale, normal[2] * scale
    x, y = ray_offsets()
    remaining = bits(candidate)
    while remaining != 0:
        lane = lowest_bit(remaining)
        remaining = remaining & (remaining - 1)
        side0 = _evaluate(edge0, lane, x, y)
        side1 = _evaluate(edge1, lane, x, y)
        side2 = _evaluate(edge2, lane, x, y)
        nearer = _evaluate(plane, lane, x, y)
        hit = (minimum(minimum(side0, side1), side2) >= 0.0) & (nearer > nearness) & (nearer <= 1 / NEAR)
        nearness = where(hit, nearer, nearness)
        slot = where(hit, index * WIDE + lane, slot)
        weight0 = where(hit, side0, weight0)
        weight1 = where(hit, side1, weight1)
        weight2 = where(hit, side2, weight2)
        slope_x = where(hit, pick(plane[0], lane), slope_x)
        slope_y = where(hit, pick(plane[1], lane), slope_y)
    return nearness, slot, weight0, weight1, weight2, slope_x, slope_y


@inlined
def trace(scene: Any, view: Any, column: Any, row: Any) -> Any:
    """Trace the packet whose centre is `column` pixels right of the optical axis and `row` pixels below it.

    `view` is the camera's origin, its right, down and forward axes, and its focal length in pixels.
    Returns lanes of: 1 / depth; the triangle's slot, or -1; its three barycentric weights, not normalised;
    and the change of 1 / depth per pixel to the right and down.
    """
    origin, right, down, forward, focal = view
    nodes = advance(scene, load(scene, NODES))
    leaves = advance(scene, load(scene, LEAVES))
    axes = combine(right, focal, forward, -column), combine(down, focal, forward, -row), forward
    centre = combine(combine(right, column, down, row), 1.0 / focal, forward, 1.0)
    slabs = (
        _slab(centre[0], right[0], down[0], focal),
        _slab(centre[1], right[1], down[1], focal),
        _slab(centre[2], right[2], down[2], focal),
    )
    zero = arange(PIXELS) * 0
    hits = zero + 1 / FAR, zero - 1, zero + 1.0, zero + 0.0, zero + 0.0, zero + 0.0, zero + 0.0
    horizon = least(as_int(1.0 / hits[0]))

    # Children are visited nearest first, until the next one lies behind every hit. There is no stack:
    # on coming back to a node its keys are computed again, and those up to the finished child's are dropped.
    index = 0
    finished = -1
    while index >= 0:
        node = advance(nodes, index * NODE_WORDS)
        keys = _children(node, origin, slabs)
        key = -1
        if finished >= 0:
            key = pick(keys, finished & (WIDE - 1))
        link = -1
        while (link < 0) & (key < horizon):
            key = least(where(keys > key, keys, MISSED))
            if key < horizon:
                link = load(node, LINK_ROW * WIDE + (key & (WIDE - 1)))
                if link < 0:
                    hits = _intersect(leaves, -1 - link, origin, axes, hits)
                    horizon = -least(0 - as_int(1.0 / hits[0]))
        if link >= 0:
            index = link
            finished = -1
        else:
            finished = load(node, PARENT_ROW * WIDE)
            index = finished >> 4
    return hits
