"""The picture that `render` gives: the view, the goal, and a map of the floor that the agent is on."""

import math

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from imagenav_gym.envs.attempt import Attempt

HEIGHT = 320  # of every panel, in pixels; like the widths a multiple of 16, as video encoders prefer
SMOOTHING = 2  # the map is drawn this much larger, and scaled down
MARGIN = 0.5  # metres around the map
STOREY = 1.2  # metres above or below the agent that count as its floor

BACKGROUND, OTHER_FLOOR, FLOOR = "#23272e", "#3a404a", "#d9dde3"
SHORTEST, TAKEN, GOAL, AGENT = "#009e73", "#0072b2", "#d55e00", "#e69f00"


def draw_frame(attempt: Attempt, view: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """(HEIGHT, W, 3) uint8. A view that was squeezed to the agent's input size gets its shape back."""
    panels = [
        _panel(view, attempt.protocol.width / attempt.protocol.height),
        _panel(goal, goal.shape[1] / goal.shape[0]),
        draw_map(attempt).reduce(SMOOTHING),
    ]
    return np.hstack([np.asarray(panel) for panel in panels])


def _panel(pixels: np.ndarray, aspect: float) -> Image.Image:
    return Image.fromarray(pixels).resize((max(round(HEIGHT * aspect / 16), 1) * 16, HEIGHT), Image.Resampling.BILINEAR)


def draw_map(attempt: Attempt) -> Image.Image:
    """From above, with +X to the right: the shortest path in green, the path taken in blue, and the goal in red."""
    mesh, episode, side = attempt.navmesh, attempt.episode, HEIGHT * SMOOTHING
    polygons = mesh.surface.polygons
    corners = polygons["corners"][polygons["island"] == mesh.island(episode.start_position)]
    low, high = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    scale = side / (max((high - low)[::2]) + 2 * MARGIN)

    def pixels(points: ArrayLike) -> list[float]:
        return ((np.reshape(points, (-1, 3)) - (low + high) / 2)[:, ::2] * scale + side / 2).ravel().tolist()

    image = Image.new("RGB", (side, side), BACKGROUND)
    pen = ImageDraw.Draw(image)
    on_floor = (np.abs(corners[..., 1] - attempt.position[1]) < STOREY).any(axis=1)
    for chosen, colour in (~on_floor, OTHER_FLOOR), (on_floor, FLOOR):
        for polygon in corners[chosen]:
            pen.polygon(pixels(polygon), colour)

    for point in episode.targets:
        pen.circle(pixels(point), 9 if len(episode.targets) == 1 else max(0.05 * scale, 2), GOAL)
    pen.line(pixels(mesh.path(episode.start_position, attempt.first_target)), SHORTEST, 5, "curve")
    pen.line(pixels(attempt.trail), TAKEN, 5, "curve")
    pen.circle(pixels(episode.start_position), 7, TAKEN)

    x, y = pixels(attempt.position)
    arrow = [(0.0, 20), (2.5, 15), (math.pi, 5), (-2.5, 15)]  # angles from the heading, and lengths in pixels
    tips = [(x - length * math.sin(attempt.yaw + a), y - length * math.cos(attempt.yaw + a)) for a, length in arrow]
    pen.polygon(tips, AGENT, BACKGROUND, 2)
    return image
