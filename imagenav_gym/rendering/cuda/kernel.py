"""`trace` and `shade`, bound to Triton's lane operations, and the kernel that runs them on a batch."""

import types
from typing import Any

import triton
import triton.language as tl

from imagenav_gym.rendering import shade as shade_source
from imagenav_gym.rendering import trace as trace_source
from imagenav_gym.rendering.cuda import lanes
from imagenav_gym.rendering.cuda.lanes import gather, words_at

OPTIONS = {
    "num_warps": 1,  # a packet's lanes then meet by shuffles
    "enable_fp_fusion": False,  # two triangles must round the edge between them alike, whatever the compiler does
}


def _for_triton(source: dict[str, Any]) -> dict[str, Any]:
    """The Numba kernels and constants of a namespace, as Triton's."""
    names = vars(lanes).copy()
    for name, value in source.items():
        if name.isupper():
            names[name] = tl.constexpr(value)
        elif name in ("Lanes", "Words", "Pair", "Vector", "View", "Hits"):
            names[name] = tl.constexpr(0)  # an annotation only has to resolve
        elif hasattr(value, "py_func"):
            names[name] = triton.jit(types.FunctionType(value.py_func.__code__, names))
    return names


_shared = _for_triton(vars(trace_source) | vars(shade_source))
view_from, trace, shade, identify = (_shared[name] for name in ("view_from", "trace", "shade", "identify"))
COLUMNS, ROWS = _shared["COLUMNS"], _shared["ROWS"]


@triton.jit(do_not_specialize=["width", "height", "with_depth", "with_instances"])  # so it is compiled once
def draw(
    addresses: tl.tensor,
    poses: tl.tensor,
    rgb: tl.tensor,
    depth: tl.tensor,
    instances: tl.tensor,
    focal_x: tl.tensor,
    focal_y: tl.tensor,
    width: tl.tensor,
    height: tl.tensor,
    with_depth: tl.tensor,
    with_instances: tl.tensor,
) -> None:
    """Draw one packet. They are numbered by frame, row and column. A frame whose scene is at address 0 is skipped."""
    across, down = tl.cdiv(width, COLUMNS), tl.cdiv(height, ROWS)
    packet = tl.program_id(0)
    frame = packet // (across * down)
    left, top = packet % across * COLUMNS, packet // across % down * ROWS
    address = tl.load(addresses + frame)
    if address != 0:
        scene = words_at(address)
        view = view_from(gather(poses, frame * 7, 7), (focal_x, focal_y))
        column, row = left + (COLUMNS - width) * 0.5, top + (ROWS - height) * 0.5
        hits = trace(scene, view, column, row)
        colors, depths = shade(scene, view, column, row, hits)

        lane = tl.arange(0, COLUMNS * ROWS)
        x, y = left + lane % COLUMNS, top + lane // COLUMNS
        inside = (x < width) & (y < height)
        pixel = (frame.to(tl.int64) * height + y) * width + x
        for channel in tl.static_range(3):
            tl.store(rgb + 3 * pixel + channel, (colors >> 8 * channel).to(tl.uint8), inside)
        if with_depth != 0:
            tl.store(depth + pixel, depths, inside)
        if with_instances != 0:
            tl.store(instances + pixel, identify(scene, hits), inside)
