"""A second opinion on a sighting: the own frame, carried by its depth to the sighted pose, should look like the goal."""

import math

import numpy as np

from imagenav_gym.runtime import kernel

SAMPLES = 28  # along a side


@kernel
def colour_error(
    rgb: np.ndarray, depth: np.ndarray, goal: np.ndarray, focals: tuple[float, float], pose: tuple[float, float, float]
) -> tuple[float, float]:
    """The mean capped difference of colours, and the share of samples that a camera at `pose` would see."""
    rows, columns = depth.shape
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    total, count = 0.0, 0
    for down in range(SAMPLES):
        row = (2 * down + 1) * rows // (2 * SAMPLES)
        for across in range(SAMPLES):
            column = (2 * across + 1) * columns // (2 * SAMPLES)
            reach = depth[row, column]
            forward, left = reach - pose[0], reach * (columns / 2 - column - 0.5) / focals[0] - pose[1]
            ahead = cos * forward + sin * left
            if reach == 0 or ahead < 0.05:
                continue
            u = columns / 2 - focals[0] * (cos * left - sin * forward) / ahead
            v = rows / 2 - (rows / 2 - row - 0.5) * reach / ahead
            if 0 <= u < columns and 0 <= v < rows:
                error = 0.0
                for channel in range(3):
                    error += abs(float(rgb[row, column, channel]) - float(goal[int(v), int(u), channel]))
                total += min(error / 3, 30.0)
                count += 1
    return total / max(count, 1), count / SAMPLES**2
