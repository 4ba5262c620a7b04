"""A second opinion on a sighting: the own frame, carried by its depth to the goal's pose, should look like the goal."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from imagenav_gym.geometry import Camera
from imagenav_gym.runtime import kernel

SIDE = 28  # pixels of the images that are compared: fine textures would trap the search
ROUNDS = 8
NUDGES = np.array([0.03, 0.03, 0.01])  # metres, metres and radians, for derivatives
WORST = 30.0  # of 255: a larger difference, as at an occlusion, counts as this


class Fit(NamedTuple):
    pose: np.ndarray
    """The goal's metres forward, metres to the left and radians to the left."""
    error: float
    """The mean difference of colours, up to `WORST`."""
    share: float
    """Of the own frame, that the goal's camera would see."""


def shrink(image: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(image).resize((SIDE, SIDE), Image.Resampling.BOX), np.float32)


def align(rgb: np.ndarray, depth: np.ndarray, goal: np.ndarray, camera: Camera, pose: np.ndarray) -> Fit:
    """Refine a pose by Gauss-Newton on robustly weighted differences of colour."""
    small = camera.resized(SIDE, SIDE)
    frames = shrink(rgb), shrink(depth), shrink(goal), (small.focal, small.focal_y)
    best = Fit(pose, WORST, 0.0)
    for _ in range(ROUNDS):
        differences = np.stack([_differences(*frames, pose + nudge) for nudge in (0, *np.diag(NUDGES))])
        here, *nudged = differences[:, np.isfinite(differences).all(0)]
        if len(here) < 3 * SIDE:
            break
        fit = Fit(pose, float(abs(here).clip(max=WORST).mean()), len(here) / differences.shape[1])
        if fit.error > best.error - 0.02:
            break
        best, slopes = fit, np.array(nudged) - here
        weighted = slopes / (abs(here) + 3)
        pose = pose - 1.5 * NUDGES * np.linalg.solve(weighted @ slopes.T + np.eye(3), weighted @ here).clip(-5, 5)
    return best


@kernel
def _differences(
    rgb: np.ndarray, depth: np.ndarray, goal: np.ndarray, focals: tuple[float, float], pose: np.ndarray
) -> np.ndarray:
    """For each own pixel and channel, the goal's colour there less its own; NaN outside the goal."""
    differences = np.full((SIDE, SIDE, 3), np.nan, np.float32)
    cos, sin, middle = math.cos(pose[2]), math.sin(pose[2]), (SIDE - 1) / 2
    for row in range(SIDE):
        for column in range(SIDE):
            reach = depth[row, column]
            forward, left = reach - pose[0], reach * (middle - column) / focals[0] - pose[1]
            ahead = cos * forward + sin * left
            u = middle - focals[0] * (cos * left - sin * forward) / ahead
            v = middle - (middle - row) * reach / ahead
            if not (reach > 0 and ahead > 0.05 and 0 <= u < SIDE - 1 and 0 <= v < SIDE - 1):
                continue
            x, y = int(u), int(v)
            for channel in range(3):
                upper = goal[y, x, channel] + (u - x) * (goal[y, x + 1, channel] - goal[y, x, channel])
                lower = goal[y + 1, x, channel] + (u - x) * (goal[y + 1, x + 1, channel] - goal[y + 1, x, channel])
                differences[row, column, channel] = upper + (v - y) * (lower - upper) - rgb[row, column, channel]
    return differences.ravel()
