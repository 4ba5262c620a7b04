"""The ray caster's own source under Triton: `python -m tests.triton_kernel`.

It compiles for an H100 or, with TRITON_INTERPRET=1, draws a frame and compares it with the CPU's. Neither needs a GPU.
"""

import os
import types

import numpy as np
import torch
import triton
import triton.language as tl
from scipy.spatial.transform import Rotation
from triton.backends.compiler import GPUTarget

from imagenav_gym import Camera, load_scene, make_renderer
from imagenav_gym.rendering import shade as shade_module
from imagenav_gym.rendering import trace as trace_module
from tests.conftest import DATA


# The lane operations.
@triton.jit
def advance(w, o):
    return w + o


@triton.jit
def load(w, o):
    return tl.load(w + o)


@triton.jit
def load_floats(w, o, n: tl.constexpr):
    return tl.load(w + o + tl.arange(0, n)).to(tl.float32, bitcast=True)


@triton.jit
def arange(n: tl.constexpr):
    return tl.arange(0, n)


@triton.jit
def as_int(x):
    return x.to(tl.int32, bitcast=True)


@triton.jit
def as_float(x):
    return x.to(tl.float32, bitcast=True)


@triton.jit
def truncate(x):
    return x.to(tl.int32)


@triton.jit
def absolute(x):
    return tl.abs(x)


@triton.jit
def floor(x):
    return tl.floor(x)


@triton.jit
def where(c, a, b):
    return tl.where(c, a, b)


@triton.jit
def minimum(a, b):
    return tl.where(a < b, a, b)


@triton.jit
def maximum(a, b):
    return tl.where(a > b, a, b)


@triton.jit
def hold(x):
    return x


@triton.jit
def pick(x, i):
    return tl.sum(tl.where(tl.arange(0, x.shape[0]) == i, x, 0))


@triton.jit
def put(x, i, v):
    return tl.where(tl.arange(0, x.shape[0]) == i, v, x)


@triton.jit
def new_stack(n: tl.constexpr):
    return tl.zeros([n], tl.int32)


@triton.jit
def count(m):
    return tl.sum(m.to(tl.int32))


@triton.jit
def bits(m):
    return tl.sum(m.to(tl.int32) << tl.arange(0, 16))


@triton.jit
def lowest_bit(v):
    return (as_int((v & -v).to(tl.float32)) >> 23) - 127


@triton.jit
def least(x):
    return tl.min(x)


@triton.jit
def any_lane(m):
    return tl.max(m.to(tl.int32)) > 0


@triton.jit
def prefetch(w, o, n):
    pass


@triton.jit
def gather(w, o, n: tl.constexpr):
    r = ()
    for i in tl.static_range(n):
        r = r + (tl.load(w + o + i),)  # noqa: RUF005
    return r


# The kernels and their constants, bound to the operations above. Type names only have to resolve.
for name, value in (vars(trace_module) | vars(shade_module)).items():
    if name.isupper() or name in ("Lanes", "Words", "Pair", "Vector", "View", "Hits"):
        globals()[name] = tl.constexpr(value if name.isupper() else 0)
    elif hasattr(value, "py_func"):
        globals()[name] = triton.jit(types.FunctionType(value.py_func.__code__, globals()))


@triton.jit
def vector(values):
    return tl.load(values), tl.load(values + 1), tl.load(values + 2)


@triton.jit
def draw(scene, camera, colors, depths, side: tl.constexpr):
    focal = tl.load(camera + 12)
    view = vector(camera), vector(camera + 3), vector(camera + 6), vector(camera + 9), (focal, focal)
    left, top = tl.program_id(0) * 8, tl.program_id(1) * 8
    column, row = left + 4.0 - side / 2, top + 4.0 - side / 2
    color, depth = shade(scene, view, column, row, trace(scene, view, column, row))  # noqa: F821
    pixels = (top + tl.arange(0, 64) // 8) * side + left + tl.arange(0, 64) % 8
    tl.store(colors + pixels, color)
    tl.store(depths + pixels, depth)


if os.environ.get("TRITON_INTERPRET"):
    scene, position, rotation = load_scene(DATA / "house_a/house_a.glb"), [3.6, 1.4, -5.9], [0.1, 0.9, 0.1, 0.4]
    axes = Rotation.from_quat(rotation).as_matrix().T * [[1], [-1], [-1]]
    camera = torch.tensor([*position, *axes.ravel(), 12], dtype=torch.float32)
    colors, depths = torch.zeros(24, 24, dtype=torch.int32), torch.zeros(24, 24)
    draw[3, 3](torch.tensor(scene.words), camera, colors, depths, 24)
    expected = make_renderer("cpu").render(scene, Camera(24, 24, 90), [position], [rotation])
    np.testing.assert_allclose(depths, expected.depth[0], atol=1e-4)
    np.testing.assert_allclose(colors.numpy().view(np.uint8).reshape(24, 24, 4)[..., :3], expected.rgb[0], atol=1)
    print("matches")
else:
    signature = {"scene": "*i32", "camera": "*fp32", "colors": "*i32", "depths": "*fp32", "side": "constexpr"}
    source = triton.compiler.ASTSource(draw, signature, {"side": 112})
    print("cubin" in triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": 1}).asm and "compiles")
