"""What every back end offers: a batch of camera poses in, frames out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from imagenav_gym.errors import ImageNavError
from imagenav_gym.geometry import Camera
from imagenav_gym.scenes import Scene


@dataclass(frozen=True)
class Frames:
    """Where a ray hits nothing, all three are 0.

    An image that was not asked for has no frames: its N is 0. So it is with `instances` from the habitat back end.
    """

    rgb: np.ndarray  # (N, H, W, 3) uint8
    depth: np.ndarray  # (N, H, W) float32, metres along the optical axis
    instances: np.ndarray  # (N, H, W) int32


class Renderer(Protocol):
    def render(
        self,
        scene: Scene | Sequence[Scene],
        camera: Camera,
        positions: ArrayLike,
        rotations: ArrayLike,
        *,
        depth: bool = True,
        instances: bool = True,
    ) -> Frames:
        """Draw one scene, or one for each pose, from (N, 3) positions and (N, 4) xyzw rotations."""
        ...

    def close(self) -> None:
        """Give up any processes and devices. It may be called twice, and a later `render` takes them again."""
        ...


def check_batch(
    scene: Scene | Sequence[Scene], positions: ArrayLike, rotations: ArrayLike
) -> tuple[Sequence[Scene], np.ndarray]:
    """The arguments of `render` as a scene and a (7,) float64 pose for each frame."""
    positions, rotations = np.asarray(positions, np.float64), np.asarray(rotations, np.float64)
    if positions.shape[1:] != (3,) or rotations.shape != (len(positions), 4):
        raise ImageNavError(
            f"render needs (N, 3) positions and (N, 4) rotations, not {positions.shape} and {rotations.shape}."
        )
    scenes = [scene] * len(positions) if isinstance(scene, Scene) else scene
    if len(scenes) != len(positions):
        raise ImageNavError(
            f"render needs one scene, or one for each of the {len(positions)} poses: got {len(scenes)}."
        )
    poses = np.concatenate([positions, rotations], axis=1)
    if not (np.isfinite(poses).all() and rotations.any(axis=1).all()):
        raise ImageNavError("render needs finite positions and rotations, and no rotation may be all zeros.")
    return scenes, poses
