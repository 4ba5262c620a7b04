"""Which triangle each ray of a packet hits.

A packet is a tile of pixels, whose rays share an origin. Lanes are used twice over: first 16 boxes or 16 triangles
are tested at once against the whole packet, then each surviving triangle against all of its rays.

This file and `shade` keep to what Triton compiles as well as Numba: the operations of `lanes`, tuples, `if`, and
`while` without `break` or `continue`. Parameters are annotated with plain names.
"""

import functools
from typing import Any

from imagenav_gym.rendering.lanes import (
    absolute,
    advance,
    any_lane,
    arange,
    as_float,
    as_int,
    bits,
    count,
    floor,
    hold,
    least,
    load,
    load_floats,
    lowest_bit,
    maximum,
    minimum,
    narrow,
    new_stack,
    pick,
    prefetch,
    put,
    where,
)
from imagenav_gym.runtime import kernel
from imagenav_gym.scenes import layout
from imagenav_gym.scenes.layout import LEAF_WORDS, LEAVES, LINK_ROW, MAX_DEPTH, NODE_WORDS, NODES, SURFACES, WIDE

inlined = functools.partial(kernel, constants=layout, forceinline=True, no_cpython_wrapper=True)

Lanes = Any  # see `lanes`; a scalar can often stand in
Words = Any  # a pointer into a scene, or a stack
Pair = tuple[Lanes, Lanes]
Vector = tuple[Lanes, Lanes, Lanes]
View = tuple[Vector, Vector, Vector, Vector, Pair]  # origin; right, down and forward axes; focal lengths in pixels
# For each ray: 1 / depth; the triangle's slot, or -1; its three barycentric weights, not normalised;
# and the change of 1 / depth per pixel to the right and down.
Hits = tuple[Lanes, Lanes, Lanes, Lanes, Lanes, Lanes, Lanes]

COLUMNS = 8  # of a packet, whose sides are powers of two. 4×4 and 16×8 were slower
ROWS = 8
PIXELS = COLUMNS * ROWS
COLUMN_BITS = COLUMNS.bit_length() - 1
REACH_X = (COLUMNS - 1) / 2 + 0.01  # pixels from a packet's centre to just past its outermost rays
REACH_Y = (ROWS - 1) / 2 + 0.01
NEAR = 0.01  # Habitat's clipping planes, in metres
FAR = 1000.0
STACK = WIDE * MAX_DEPTH  # each level of the tree leaves fewer than WIDE boxes waiting
CROWDED = 6  # leaves, after which a packet tests boxes against each ray too. Sooner costs more than it saves
PADDING = 1e-5  # of a box in that test, as a share of its distance: more than a triangle's test can round by


@inlined
def dot(a: Vector, b: Vector) -> Lanes:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def combine(a: Vector, s: float, b: Vector, t: float) -> Vector:
    """s a + t b."""
    return a[0] * s + b[0] * t, a[1] * s + b[1] * t, a[2] * s + b[2] * t


@inlined
def _single(vector: Vector) -> Vector:
    return narrow(vector[0]), narrow(vector[1]), narrow(vector[2])


@inlined
def view_from(pose: Lanes, focal: Pair) -> View:
    """The `view` that `trace` takes, from seven float64: a position, and a quaternion of any length."""
    x, y, z, w = pose[3], pose[4], pose[5], pose[6]
    s = 2 / (x * x + y * y + z * z + w * w)
    right = 1 - s * (y * y + z * z), s * (x * y + z * w), s * (x * z - y * w)
    down = s * (z * w - x * y), s * (x * x + z * z) - 1, -s * (y * z + x * w)
    forward = -s * (x * z + y * w), s * (x * w - y * z), s * (x * x + y * y) - 1
    return _single(pose), _single(right), _single(down), _single(forward), focal


@inlined
def ray_offsets() -> Pair:
    """Each ray's place in its packet, in pixels right of and below the centre."""
    lane = arange(PIXELS)
    return (lane & (COLUMNS - 1)) - (COLUMNS - 1) / 2, (lane >> COLUMN_BITS) - (ROWS - 1) / 2


@inlined
def _target(scene: Words, link: int) -> int:
    """Where the node or the leaf that a link names begins."""
    if link < 0:  # noqa: SIM108
        offset = load(scene, LEAVES) + (-1 - link) * LEAF_WORDS
    else:
        offset = load(scene, NODES) + link * NODE_WORDS
    return offset


@inlined
def _load_points(words: Words, row: int, origin: Vector) -> Vector:
    """`WIDE` points from three rows of x, y and z, relative to the origin."""
    x = load_floats(words, row * WIDE, WIDE)
    y = load_floats(words, (row + 1) * WIDE, WIDE)
    z = load_floats(words, (row + 2) * WIDE, WIDE)
    return minus((x, y, z), origin)


@inlined
def _slab(centre: float, right: float, down: float, focal: Pair) -> Pair:
    """Along one world axis: the reciprocals of the smallest and largest ray direction in a packet."""
    spread = absolute(right) * (REACH_X / focal[0]) + absolute(down) * (REACH_Y / focal[1])
    return 1.0 / (centre - spread), 1.0 / (centre + spread)


@inlined
def _clip(enter: Lanes, leave: Lanes, lower: Lanes, upper: Lanes, slab: Pair) -> Pair:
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
def _children(node: Words, origin: Vector, slabs: Vector, horizon: float) -> Lanes:
    """A sort key for each child: the depth at which the packet enters it, or -1 if it does not before `horizon`.

    Positive floats sort as their bits do. The child's number replaces the lowest bits, so that no two keys are equal.
    """
    lower = _load_points(node, 0, origin)
    upper = _load_points(node, 3, origin)
    enter, leave = _clip(NEAR, horizon, lower[0], upper[0], slabs[0])
    enter, leave = _clip(enter, leave, lower[1], upper[1], slabs[1])
    enter, leave = _clip(enter, leave, lower[2], upper[2], slabs[2])
    return where(enter <= leave, (as_int(enter) & -WIDE) | arange(WIDE), -1)


@inlined
def _pierce(span: Pair, lower: float, upper: float, reciprocal: Lanes) -> Pair:
    """Narrow each ray's span of depths to where it is within [lower, upper] along one axis."""
    one, other = reciprocal * lower, reciprocal * upper
    return maximum(minimum(one, other), span[0]), minimum(maximum(one, other), span[1])


@inlined
def _seen_by_rays(node: Words, keys: Lanes, view: View, column: float, row: float, nearness: Lanes) -> Lanes:
    """`keys`, without the children that lie between the rays, or behind the hits of those that cross them."""
    origin, right, down, forward, focal = view
    x, y = ray_offsets()
    aside = combine(right, (x + column) * (1.0 / focal[0]), down, (y + row) * (1.0 / focal[1]))
    reciprocal = 1.0 / (aside[0] + forward[0]), 1.0 / (aside[1] + forward[1]), 1.0 / (aside[2] + forward[2])
    low = _load_points(node, 0, origin)
    high = _load_points(node, 3, origin)
    farthest = maximum(high[0], 0.0 - low[0]) + maximum(high[1], 0.0 - low[1]) + maximum(high[2], 0.0 - low[2])
    padding = farthest * PADDING
    lower = hold(low[0] - padding), hold(low[1] - padding), hold(low[2] - padding)
    upper = hold(high[0] + padding), hold(high[1] + padding), hold(high[2] + padding)
    remaining = bits(keys >= 0)
    seen = remaining * 0
    while remaining != 0:
        child = lowest_bit(remaining)
        remaining = remaining & (remaining - 1)
        span = _pierce((NEAR, FAR), pick(lower[0], child), pick(upper[0], child), reciprocal[0])
        span = _pierce(span, pick(lower[1], child), pick(upper[1], child), reciprocal[1])
        enter, leave = _pierce(span, pick(lower[2], child), pick(upper[2], child), reciprocal[2])
        seen = seen | ((any_lane((enter <= leave) & (enter * nearness <= 1.0)) * 1) << child)
    return where(((seen >> arange(WIDE)) & 1) > 0, keys, -1)


@inlined
def _push(scene: Words, node: Words, keys: Lanes, links: Words, entries: Words, top: int) -> tuple[Words, Words, int]:
    """Put the children that the packet enters on the stack. Each lands above those that are farther: no sort."""
    held = hold(keys)
    remaining = bits(keys >= 0)
    while remaining != 0:
        child = lowest_bit(remaining)
        remaining = remaining & (remaining - 1)
        link = load(node, LINK_ROW * WIDE + child)
        prefetch(scene, _target(scene, link), LEAF_WORDS)
        place = top + count(keys > pick(held, child))
        links = put(links, place, link)
        entries = put(entries, place, pick(held, child))
    return links, entries, top + count(keys >= 0)


@inlined
def _project(leaf: Words, row: int, origin: Vector, axes: Vector) -> Vector:
    """One corner of each triangle, in the packet's frame, where the ray at offset (x, y) runs along (x, y, 1)."""
    point = _load_points(leaf, row, origin)
    return dot(point, axes[0]), dot(point, axes[1]), dot(point, axes[2])


@inlined
def _edge(a: Vector, b: Vector) -> Vector:
    """The plane through the origin and an edge, positive on the triangle's side.

    Written so that swapping a and b changes exactly the sign: no ray slips between two neighbours.
    """
    return cross(minus(b, a), (a[0] + b[0], a[1] + b[1], a[2] + b[2]))


@inlined
def _touches(edge: Vector) -> Lanes:
    """Whether any corner of the packet lies on an edge's inner side."""
    return absolute(edge[0]) * REACH_X + absolute(edge[1]) * REACH_Y + edge[2] >= 0.0


@inlined
def _spans_a_ray(a: Lanes, b: Lanes, c: Lanes, reach: float) -> Lanes:
    """Whether a column of rays lies between three corners' x, or a row between their y.

    Rays pass at n + ½ pixels, and are given 0.01 to spare.
    """
    first = maximum(minimum(minimum(a, b), c), -reach)
    last = minimum(maximum(maximum(a, b), c), reach)
    return floor(last + 0.51) - 0.49 >= first


@inlined
def _in_reach(a: Vector, b: Vector, c: Vector, horizon: float) -> Lanes:
    """False for triangles that lie behind every hit, behind the camera, or beside or between the rays."""
    nearest = minimum(minimum(a[2], b[2]), c[2])
    farthest = maximum(maximum(a[2], b[2]), c[2])
    # A triangle that reaches behind the near plane has no projection, and is kept.
    scales = 1.0 / a[2], 1.0 / b[2], 1.0 / c[2]
    across = _spans_a_ray(a[0] * scales[0], b[0] * scales[1], c[0] * scales[2], REACH_X)
    down = _spans_a_ray(a[1] * scales[0], b[1] * scales[1], c[1] * scales[2], REACH_Y)
    return (nearest <= horizon) & (farthest >= NEAR) & ((across & down) | (nearest < NEAR))


@inlined
def _evaluate(plane: Vector, lane: int, x: Lanes, y: Lanes) -> Lanes:
    """One triangle's plane, at every ray."""
    return x * pick(plane[0], lane) + (y * pick(plane[1], lane) + pick(plane[2], lane))


@inlined
def _intersect(scene: Words, link: int, origin: Vector, axes: Vector, horizon: float, hits: Hits) -> Hits:
    """Update `hits` with the triangles of one leaf."""
    nearness, slot, weight0, weight1, weight2, slope_x, slope_y = hits
    leaf = advance(scene, _target(scene, link))
    first_slot = (-1 - link) * WIDE
    a = _project(leaf, 0, origin, axes)
    b = _project(leaf, 3, origin, axes)
    c = _project(leaf, 6, origin, axes)
    edge0 = _edge(b, c)
    edge1 = _edge(c, a)
    edge2 = _edge(a, b)
    normal = cross(minus(c, a), minus(b, a))  # points away from the origin if the front faces it
    offset = dot(normal, a)
    candidate = (offset > 0.0) & _touches(edge0) & _touches(edge1) & _touches(edge2)
    candidate = candidate & _in_reach(a, b, c, horizon)

    # The reciprocal of depth is linear across the image, so no ray needs a division.
    scale = 1.0 / offset
    plane = hold(normal[0] * scale), hold(normal[1] * scale), hold(normal[2] * scale)
    held0 = hold(edge0[0]), hold(edge0[1]), hold(edge0[2])
    held1 = hold(edge1[0]), hold(edge1[1]), hold(edge1[2])
    held2 = hold(edge2[0]), hold(edge2[1]), hold(edge2[2])
    x, y = ray_offsets()
    remaining = bits(candidate)
    while remaining != 0:
        lane = lowest_bit(remaining)
        remaining = remaining & (remaining - 1)
        prefetch(scene, load(scene, SURFACES) + (first_slot + lane) * 16, 16)  # for `shade`
        side0 = _evaluate(held0, lane, x, y)
        side1 = _evaluate(held1, lane, x, y)
        side2 = _evaluate(held2, lane, x, y)
        nearer = _evaluate(plane, lane, x, y)
        hit = (minimum(minimum(side0, side1), side2) >= 0.0) & (nearer > nearness) & (nearer <= 1 / NEAR)
        nearness = where(hit, nearer, nearness)
        slot = where(hit, first_slot + lane, slot)
        weight0 = where(hit, side0, weight0)
        weight1 = where(hit, side1, weight1)
        weight2 = where(hit, side2, weight2)
        slope_x = where(hit, pick(plane[0], lane), slope_x)
        slope_y = where(hit, pick(plane[1], lane), slope_y)
    return nearness, slot, weight0, weight1, weight2, slope_x, slope_y


@inlined
def trace(scene: Words, view: View, column: float, row: float) -> Hits:
    """Trace the packet whose centre is `column` pixels right of the optical axis and `row` pixels below it."""
    origin, right, down, forward, focal = view
    axes = combine(right, focal[0], forward, -column), combine(down, focal[1], forward, -row), forward
    centre = combine(combine(right, column / focal[0], down, row / focal[1]), 1.0, forward, 1.0)
    slabs = (
        _slab(centre[0], right[0], down[0], focal),
        _slab(centre[1], right[1], down[1], focal),
        _slab(centre[2], right[2], down[2], focal),
    )
    zero = arange(PIXELS) * 0
    hits = zero + 1 / FAR, zero - 1, zero + 1.0, zero + 0.0, zero + 0.0, zero + 0.0, zero + 0.0
    horizon = FAR  # the depth of the farthest hit

    # Boxes wait on a stack, the nearest on top: a link, and the depth at which the packet enters the box.
    links = put(new_stack(STACK), 0, 0)
    entries = put(new_stack(STACK), 0, 0)
    top = 1
    leaves = 0
    while top > 0:
        top -= 1
        link = pick(links, top)
        if as_float(pick(entries, top)) <= horizon:
            if link < 0:
                leaves += 1
                hits = _intersect(scene, link, origin, axes, horizon, hits)
                horizon = 1.0 / as_float(least(as_int(hits[0])))
            else:
                node = advance(scene, _target(scene, link))
                keys = _children(node, origin, slabs, horizon)
                if leaves >= CROWDED:
                    keys = _seen_by_rays(node, keys, view, column, row, hits[0])
                links, entries, top = _push(scene, node, keys, links, entries, top)
    return hits
