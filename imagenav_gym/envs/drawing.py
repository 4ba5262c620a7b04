"""The picture that `render` gives: the view, the goal, and a map of the floor that the agent is on."""

import math

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from imagenav_gym.envs.attempt import Attempt
from imagenav_gym.navigation import NavMesh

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
        draw_map(attempt).picture(),
    ]
    return np.hstack([np.asarray(panel) for panel in panels])


def panel_width(aspect: float) -> int:
    return max(round(HEIGHT * aspect / 16), 1) * 16


def _panel(pixels: np.ndarray, aspect: float) -> Image.Image:
    return Image.fromarray(pixels).resize((panel_width(aspect), HEIGHT), Image.Resampling.BILINEAR)


class FloorMap:
    """From above, with +X to the right: all that can be reached from `start`, with the floor at `height` in white.

    Marks take world points, and sizes in pixels of the large image. Colours may have an alpha.
    """

    def __init__(self, mesh: NavMesh, start: ArrayLike, height: float) -> None:
        polygons, side = mesh.surface.polygons, HEIGHT * SMOOTHING
        corners = polygons["corners"][polygons["island"] == mesh.island(start)]
        low, high = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
        self._centre = (low + high) / 2
        self.scale = side / (max((high - low)[::2]) + 2 * MARGIN)
        """Pixels in a metre."""
        self.image = Image.new("RGB", (side, side), BACKGROUND)
        self.pen = ImageDraw.Draw(self.image, "RGBA")
        on_floor = (np.abs(corners[..., 1] - height) < STOREY).any(axis=1)
        outlines, opaque = np.reshape(self.pixels(corners), (len(corners), -1)), ImageDraw.Draw(self.image)
        for chosen, colour in (~on_floor, OTHER_FLOOR), (on_floor, FLOOR):
            for outline in outlines[chosen].tolist():
                opaque.polygon(outline, colour)

    def pixels(self, points: ArrayLike) -> list[float]:
        """x, y, x, y, ... as Pillow takes them."""
        offsets = (np.reshape(points, (-1, 3)) - self._centre)[:, ::2]
        return (offsets * self.scale + self.image.width / 2).ravel().tolist()

    def dot(self, point: ArrayLike, radius: float, colour: str) -> None:
        self.pen.circle(self.pixels(point), radius, colour)

    def line(self, points: ArrayLike, colour: str, width: int = 5) -> None:
        self.pen.line(self.pixels(points), colour, width, "curve")

    def arrow(self, position: ArrayLike, yaw: float, colour: str) -> None:
        x, y = self.pixels(position)
        shape = [(0.0, 20), (2.5, 15), (math.pi, 5), (-2.5, 15)]  # angles from the heading, and lengths
        tips = [(x - length * math.sin(yaw + angle), y - length * math.cos(yaw + angle)) for angle, length in shape]
        self.pen.polygon(tips, colour, BACKGROUND, 2)

    def picture(self) -> Image.Image:
        return self.image.reduce(SMOOTHING)


def draw_map(attempt: Attempt) -> FloorMap:
    """The shortest path in green, the path taken in blue, and the goal in red."""
    mesh, episode = attempt.navmesh, attempt.episode
    floor = FloorMap(mesh, episode.start_position, attempt.position[1])
    for point in episode.targets:
        floor.dot(point, 9 if len(episode.targets) == 1 else max(0.05 * floor.scale, 2), GOAL)
    floor.line(mesh.path(episode.start_position, attempt.first_target), SHORTEST)
    floor.line(attempt.trail, TAKEN)
    floor.dot(episode.start_position, 7, TAKEN)
    floor.arrow(attempt.position, attempt.yaw, AGENT)
    return floor
