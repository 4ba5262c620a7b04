"""How each robot carries its camera, and drawing through such cameras."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from imagenav_gym.geometry import Camera
from imagenav_gym.protocols import TeamProtocol
from imagenav_gym.rendering import Frames, Renderer
from imagenav_gym.scenes import Scene

HEIGHTS = (0.1, 1.9)  # metres
TILT = math.radians(45)
HFOVS = (60.0, 120.0)  # degrees


@dataclass(frozen=True, eq=False)
class Mounts:
    """One camera for each robot. It turns with the robot, then pitches, then rolls about its optical axis."""

    heights: np.ndarray  # (N,) metres above the floor
    tilts: np.ndarray  # (N, 4): the camera's rotation on a robot whose yaw is 0
    hfovs: np.ndarray  # (N,) degrees

    def cameras(self, feet: np.ndarray, yaws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (N, 3) positions and (N, 4) rotations of the cameras in the world."""
        eyes = feet.astype(np.float64)
        eyes[:, 1] += self.heights
        half = yaws[:, None] / 2
        return eyes, np.cos(half) * self.tilts + np.sin(half) * (self.tilts[:, [2, 3, 0, 1]] * (1, 1, -1, -1))


def draw_mounts(protocol: TeamProtocol, count: int, rng: np.random.RandomState) -> Mounts:
    """Random mounts of the protocol's kind.

    | kind     | height             | pitch and roll              | field of view  |
    | -------- | ------------------ | --------------------------- | -------------- |
    | `level`  | `camera_height`    | 0                           | `hfov`         |
    | `varied` | 0.1 to 1.9 m       | up to ±45° each             | `hfov`         |
    | `6d`     | 0.1 to 1.9 m       | uniform over all rotations  | 60° to 120°    |
    """
    heights, hfovs = np.full(count, protocol.camera_height), np.full(count, protocol.hfov)
    pitch = roll = np.zeros(count)
    if protocol.mount != "level":
        heights = rng.uniform(*HEIGHTS, count)
        pitch, roll = rng.uniform(-TILT, TILT, (2, count))
    if protocol.mount == "6d":
        pitch, roll = np.arcsin(pitch / TILT), roll / TILT * math.pi
        hfovs = rng.uniform(*HFOVS, count)
    sin_p, cos_p, sin_r, cos_r = np.sin(pitch / 2), np.cos(pitch / 2), np.sin(roll / 2), np.cos(roll / 2)
    return Mounts(heights, np.stack([sin_p * cos_r, -sin_p * sin_r, cos_p * sin_r, cos_p * cos_r], axis=1), hfovs)


def photograph(
    renderer: Renderer,
    scenes: Sequence[Scene],
    protocol: TeamProtocol,
    eyes: np.ndarray,
    rotations: np.ndarray,
    hfovs: np.ndarray,
    depth: bool = False,
) -> Frames:
    """A frame for each camera: in one batch, unless each has a field of view of its own."""
    if protocol.mount != "6d" or not len(scenes):
        return renderer.render(scenes, protocol.camera, eyes, rotations, depth=depth, instances=False)
    cameras = (Camera(protocol.width, protocol.height, hfov) for hfov in hfovs.tolist())
    shots = [
        renderer.render(scene, camera, [eye], [rotation], depth=depth, instances=False)
        for scene, camera, eye, rotation in zip(scenes, cameras, eyes, rotations, strict=True)
    ]
    return Frames(*map(np.concatenate, zip(*(vars(shot).values() for shot in shots), strict=True)))
