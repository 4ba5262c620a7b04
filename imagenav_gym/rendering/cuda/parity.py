"""Whether another renderer's frame is the one that the CPU draws."""

import numpy as np

from imagenav_gym.geometry import Camera
from imagenav_gym.rendering.renderer import Frames, Renderer
from imagenav_gym.scenes import Scene

COLOR_TOLERANCE = 4  # of 255
DEPTH_TOLERANCE = 1e-3  # as a share of the depth
WRONG_SHARE = 0.01  # of a frame's pixels, and never fewer than
WRONG_PIXELS = 4
NUDGES = 32
NUDGE = 1e-5  # metres, and about as many radians


def agreeing(first: Frames, second: Frames) -> np.ndarray:
    """(N, H, W): where all the images that `first` has agree."""
    same = np.abs(first.rgb.astype(np.int16) - second.rgb).max(axis=-1) <= COLOR_TOLERANCE
    if len(first.depth):
        same &= np.abs(first.depth - second.depth) <= DEPTH_TOLERANCE * second.depth
    if len(first.instances):
        same &= first.instances == second.instances
    return same


def wrong_share(frame: Frames, reference: Renderer, scene: Scene, camera: Camera, pose: np.ndarray) -> float:
    """0 if this batch of one frame is what `reference` draws from the (7,) pose. Else the share of pixels that differ.

    Rounding decides between two surfaces in one plane, and on an outline. So a pixel also counts as right if the
    reference draws it from a pose that is a hair's breadth away.
    """
    right, nudged, rng = np.zeros((camera.height, camera.width), bool), pose, np.random.default_rng(0)
    for _ in range(NUDGES):
        right |= agreeing(frame, reference.render(scene, camera, nudged[None, :3], nudged[None, 3:]))[0]
        if (~right).sum() <= max(WRONG_SHARE * right.size, WRONG_PIXELS):
            return 0.0
        nudged = pose + rng.normal(0, NUDGE, 7) * np.repeat([1, np.linalg.norm(pose[3:])], [3, 4])
    return float(1 - right.mean())
