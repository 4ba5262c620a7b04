"""Relative poses, as in the CoViS-Net paper: entry [i, j] is camera j in camera i's frame.

p = Rᵢ⁻¹(pⱼ - pᵢ) and R = Rᵢ⁻¹Rⱼ. A camera's frame has x to the right, y up and z backwards, and tilts with the camera.
Quaternions are (x, y, z, w); q and -q are the same rotation, and labels take the one with w ≥ 0.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from imagenav_gym.runtime import kernel

VISIBLE_YAW = math.radians(110)

Quaternion = tuple[float, float, float, float]


def relative_poses(eyes: ArrayLike, rotations: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """(N, N, 3) positions and (N, N, 4) rotations in float32, from (N, 3) and unit (N, 4) poses in the world."""
    return _relative(np.array(eyes, np.float64), np.array(rotations, np.float64))


def visible_pairs(yaws: np.ndarray) -> np.ndarray:
    """(N, N): the paper's "visible" pairs, whose headings differ by less than 110°. Walls do not count."""
    return np.cos(yaws[:, None] - yaws) > math.cos(VISIBLE_YAW)


def rotation_angle(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """The radians, from 0 to π, between (..., 4) rotations of any length but 0."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    cosine = np.abs((a * b).sum(-1)) / np.sqrt((a * a).sum(-1) * (b * b).sum(-1))
    return 2 * np.arccos(np.minimum(cosine, 1))


@kernel
def _product(a: Quaternion, b: Quaternion) -> Quaternion:
    return (
        a[3] * b[0] + a[0] * b[3] + a[1] * b[2] - a[2] * b[1],
        a[3] * b[1] + a[1] * b[3] + a[2] * b[0] - a[0] * b[2],
        a[3] * b[2] + a[2] * b[3] + a[0] * b[1] - a[1] * b[0],
        a[3] * b[3] - a[0] * b[0] - a[1] * b[1] - a[2] * b[2],
    )


@kernel
def _relative(eyes: np.ndarray, rotations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A kernel, because on so few cameras SciPy's rotations take as long as drawing a frame."""
    count = len(eyes)
    positions, turns = np.empty((count, count, 3), np.float32), np.empty((count, count, 4), np.float32)
    for i in range(count):
        own = rotations[i, 0], rotations[i, 1], rotations[i, 2], rotations[i, 3]
        inverse = -own[0], -own[1], -own[2], own[3]
        for j in range(count):
            offset = eyes[j, 0] - eyes[i, 0], eyes[j, 1] - eyes[i, 1], eyes[j, 2] - eyes[i, 2], 0.0
            position = _product(_product(inverse, offset), own)
            turn = _product(inverse, (rotations[j, 0], rotations[j, 1], rotations[j, 2], rotations[j, 3]))
            for axis in range(3):
                positions[i, j, axis] = position[axis]
            for axis in range(4):
                turns[i, j, axis] = turn[axis] if turn[3] >= 0 else -turn[axis]
    return positions, turns
