"""Poses and cameras, in Habitat's conventions.

Metres; right-handed with +Y up. At the identity rotation a body or camera looks along -Z, with +X to its right.
Quaternions are (x, y, z, w) and rotate local vectors into the world. A yaw is in radians about +Y: positive is left.
"""

import math
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from imagenav_gym.errors import ImageNavError

MAX_RESOLUTION = 8192


@dataclass(frozen=True)
class Camera:
    """A pinhole camera with square pixels. `hfov` is the horizontal field of view in degrees, also in portrait."""

    width: int = 112
    height: int = 112
    hfov: float = 90.0

    def __post_init__(self) -> None:
        if not all(isinstance(side, Integral) and 1 <= side <= MAX_RESOLUTION for side in (self.width, self.height)):
            raise ImageNavError(f"{self}: width and height must be whole numbers from 1 to {MAX_RESOLUTION}.")
        if not 0 < self.hfov < 180:
            raise ImageNavError(f"{self}: hfov must be between 0 and 180 degrees.")

    @property
    def focal(self) -> float:
        """The focal length, in pixels."""
        return self.width / 2 / math.tan(math.radians(self.hfov) / 2)


def yaw_to_quaternion(yaw: ArrayLike) -> np.ndarray:
    """(...) yaws to (..., 4) rotations about +Y."""
    half = np.asarray(yaw) / 2
    rotation = np.zeros((*half.shape, 4))
    rotation[..., 1] = np.sin(half)
    rotation[..., 3] = np.cos(half)
    return rotation


def quaternion_to_yaw(rotation: ArrayLike) -> np.ndarray:
    """The heading, in [-π, π], of (..., 4) rotations of any length."""
    x, y, z, w = np.moveaxis(np.asarray(rotation, dtype=np.float64), -1, 0)
    return np.arctan2(2 * (x * z + w * y), w * w + z * z - x * x - y * y)
