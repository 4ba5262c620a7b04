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
    """A pinhole camera. `hfov` is the horizontal field of view in degrees, also in portrait.

    Pixels are square, unless `vfov` gives a vertical field of view of its own.
    """

    width: int = 112
    height: int = 112
    hfov: float = 90.0
    vfov: float | None = None

    def __post_init__(self) -> None:
        if not all(isinstance(side, Integral) and 1 <= side <= MAX_RESOLUTION for side in (self.width, self.height)):
            raise ImageNavError(f"{self}: width and height must be whole numbers from 1 to {MAX_RESOLUTION}.")
        if not (0 < self.hfov < 180 and (self.vfov is None or 0 < self.vfov < 180)):
            raise ImageNavError(f"{self}: a field of view must be between 0 and 180 degrees.")

    @property
    def focal(self) -> float:
        """The focal length, in pixels."""
        return self.width / 2 / math.tan(math.radians(self.hfov) / 2)

    @property
    def focal_y(self) -> float:
        """The focal length in rows, which is `focal` for square pixels."""
        return self.focal if self.vfov is None else self.height / 2 / math.tan(math.radians(self.vfov) / 2)

    def resized(self, width: int, height: int) -> "Camera":
        """The same fields of view on another number of pixels: the picture, stretched."""
        if self.vfov is None and width * self.height == height * self.width:
            return Camera(width, height, self.hfov)
        return Camera(width, height, self.hfov, math.degrees(2 * math.atan(self.height / 2 / self.focal_y)))


def yaw_to_quaternion(yaw: ArrayLike, tilt: ArrayLike = 0.0) -> np.ndarray:
    """(...) yaws to (..., 4) rotations about +Y. `tilt`, in radians, then looks up about the camera's own +X."""
    half_yaw, half_tilt = np.asarray(yaw) / 2, np.asarray(tilt) / 2
    sin_yaw, cos_yaw, sin_tilt, cos_tilt = np.sin(half_yaw), np.cos(half_yaw), np.sin(half_tilt), np.cos(half_tilt)
    return np.stack([cos_yaw * sin_tilt, sin_yaw * cos_tilt, -sin_yaw * sin_tilt, cos_yaw * cos_tilt], axis=-1)


def quaternion_to_yaw(rotation: ArrayLike) -> np.ndarray:
    """The heading, in [-π, π], of (..., 4) rotations of any length."""
    x, y, z, w = np.moveaxis(np.asarray(rotation, dtype=np.float64), -1, 0)
    return np.arctan2(2 * (x * z + w * y), w * w + z * z - x * x - y * y)
