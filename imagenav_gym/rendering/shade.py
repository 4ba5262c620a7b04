"""The colour of each hit: vertex colour × trilinearly filtered texture, unlit, as Habitat draws scans.

Written in the same subset as `trace`. A colour is one integer, with red in the lowest byte.
"""

from imagenav_gym.rendering.lanes import (
    advance,
    any_lane,
    as_float,
    as_int,
    floor,
    gather,
    load,
    maximum,
    minimum,
    truncate,
    where,
)
from imagenav_gym.rendering.trace import Hits, Lanes, Pair, Vector, View, Words, dot, inlined, ray_offsets
from imagenav_gym.scenes.layout import (
    BAND,
    BAND_BITS,
    CLAMP_U,
    CLAMP_V,
    INSTANCES,
    LEVELS,
    MIP_LEVELS,
    NEAREST,
    SURFACES,
    TEXELS,
)

RED_BLUE = 0xFF00FF
GREEN = 0x00FF00
WHITE = 0xFFFFFF


@inlined
def _blend(a: Lanes, b: Lanes, share: Lanes) -> Lanes:
    """Mix `share` / 256 of colour b into a. Red and blue lie far enough apart to share a multiplication."""
    red_blue = (a & RED_BLUE) + ((((b & RED_BLUE) - (a & RED_BLUE)) * share + 0x800080) >> 8)
    green = (a & GREEN) + ((((b & GREEN) - (a & GREEN)) * share + 0x8000) >> 8)
    return (red_blue & RED_BLUE) | (green & GREEN)


@inlined
def _bilinear(texels: Words, first: Lanes, width: Lanes, height: Lanes, u: Lanes, v: Lanes, nearest: Lanes) -> Lanes:
    """Sample one mip level at u, v in [0, 1]."""
    # In 256ths of a texel. The half is the border's one texel, less the half from a texel's corner to its centre.
    x = truncate(u * (width << 8) + 128.0)
    y = truncate(v * (height << 8) + 128.0)
    across = where(nearest, (x & 128) << 1, x & 255)
    downward = where(nearest, (y & 128) << 1, y & 255)
    line = (x >> (8 + BAND_BITS)) * (height + 2) + (y >> 8)
    corner = first + line * (BAND + 1) + ((x >> 8) & (BAND - 1))
    above = gather(texels, corner, 2)
    below = gather(texels, corner + (BAND + 1), 2)
    return _blend(_blend(above[0], above[1], across), _blend(below[0], below[1], across), downward)


@inlined
def _wrap(coordinate: Lanes, clamped: Lanes) -> Lanes:
    """Bring u or v into [0, 1], even if it is not a number."""
    return minimum(maximum(where(clamped, coordinate, coordinate - floor(coordinate)), 0.0), 1.0)


@inlined
def _footprint(gradient: Vector, view: View, x: Lanes, y: Lanes, depth: Lanes, hits: Hits) -> Pair:
    """How many texels along u or v lie between a ray's hit and those of its neighbours to the right and below."""
    _, right, down, forward, focal = view
    texels = as_float(gradient[0]), as_float(gradient[1]), as_float(gradient[2])
    per_column = dot(texels, right) * (1.0 / focal[0])
    per_row = dot(texels, down) * (1.0 / focal[1])
    along_ray = (per_column * x + per_row * y + dot(texels, forward)) * depth
    return (per_column - along_ray * hits[5]) * depth, (per_row - along_ray * hits[6]) * depth


@inlined
def _texture(scene: Words, number: Lanes, u: Lanes, v: Lanes, footprint: Lanes) -> Lanes:
    """Sample between the two mip levels whose texels are nearest in size to a pixel, of `footprint` texels squared."""
    # A float's bits are a piecewise linear log₂. This is ½ log₂(footprint), in 256ths of a level.
    detail = minimum((as_int(maximum(footprint, 1.0)) - 0x3F800000) >> 16, (MIP_LEVELS - 1) * 256)
    level = gather(advance(scene, load(scene, LEVELS)), (number * MIP_LEVELS + (detail >> 8)) * 8, 8)
    texels = advance(scene, load(scene, TEXELS))
    u = _wrap(u, (level[6] & CLAMP_U) > 0)
    v = _wrap(v, (level[6] & CLAMP_V) > 0)
    nearest = ((level[6] & NEAREST) > 0) & (detail <= 0)
    color = _bilinear(texels, level[0], level[1], level[2], u, v, nearest)
    if any_lane(detail > 0):
        coarser = _bilinear(texels, level[3], level[4], level[5], u, v, nearest)
        color = _blend(color, coarser, detail & 255)
    return color


@inlined
def _channel(colors: Vector, weights: Vector, texture: Lanes, shift: int) -> Lanes:
    """One byte of the result, in its place."""
    corners = (colors[0] >> shift) & 255, (colors[1] >> shift) & 255, (colors[2] >> shift) & 255
    return truncate(dot(corners, weights) * (1 / 255) * ((texture >> shift) & 255) + 0.5) << shift


@inlined
def shade(scene: Words, view: View, column: float, row: float, hits: Hits) -> Pair:
    """The colours and depths of a packet that `trace` has traced. Both are 0 where it hit nothing."""
    nearness, slot, weight0, weight1, weight2, _, _ = hits
    surface = gather(advance(scene, load(scene, SURFACES)), maximum(slot, 0) * 16, 16)
    depth = 1.0 / nearness
    scale = 1.0 / maximum(weight0 + weight1 + weight2, 1e-30)
    weights = weight0 * scale, weight1 * scale, weight2 * scale

    texture = slot * 0 + WHITE
    if any_lane(surface[15] > 0):
        u = as_float(surface[0]) + as_float(surface[2]) * weights[1] + as_float(surface[4]) * weights[2]
        v = as_float(surface[1]) + as_float(surface[3]) * weights[1] + as_float(surface[5]) * weights[2]
        x, y = ray_offsets()
        u_right, u_down = _footprint((surface[6], surface[7], surface[8]), view, x + column, y + row, depth, hits)
        v_right, v_down = _footprint((surface[9], surface[10], surface[11]), view, x + column, y + row, depth, hits)
        footprint = maximum(u_right * u_right + v_right * v_right, u_down * u_down + v_down * v_down)
        texture = _texture(scene, surface[15], u, v, footprint)

    colors = surface[12], surface[13], surface[14]
    color = _channel(colors, weights, texture, 0) | _channel(colors, weights, texture, 8)
    color = color | _channel(colors, weights, texture, 16)
    return where(slot >= 0, color, 0), where(slot >= 0, depth, 0.0)


@inlined
def identify(scene: Words, hits: Hits) -> Lanes:
    """The instance id of each hit, or 0."""
    slot = hits[1]
    return where(slot >= 0, gather(advance(scene, load(scene, INSTANCES)), maximum(slot, 0), 1)[0], 0)
