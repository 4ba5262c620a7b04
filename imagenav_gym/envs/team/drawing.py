"""The picture that a team's `render` gives: every camera, and the robots from above."""

import colorsys
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from imagenav_gym.envs.drawing import BACKGROUND, FLOOR, SMOOTHING
from imagenav_gym.envs.team.attempt import TeamAttempt
from imagenav_gym.envs.team.formation import FormationAttempt
from imagenav_gym.teams.maps import STOREY, Floor

SIDE = 384  # of the map, and the height of the picture, in pixels
MARGIN = 0.8  # metres around where the robots go
TRAIL_SECONDS = 3
TRACK = "#8a929e"
COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


@dataclass(frozen=True, eq=False)
class TopView:
    """A picture from above, with +X to the right and +Z down, that more can be drawn on."""

    image: Image.Image  # `SMOOTHING` times larger than it is shown
    centre: np.ndarray  # x and z
    scale: float  # pixels to the metre

    def pixels(self, points: ArrayLike) -> list[float]:
        """Pillow's flat coordinates of (..., 2) points in x and z."""
        return ((np.reshape(points, (-1, 2)) - self.centre) * self.scale + self.image.width / 2).ravel().tolist()


def robot_colour(robot: int) -> str:
    if robot < len(COLOURS):
        return COLOURS[robot]
    return "#" + bytes(round(255 * value) for value in colorsys.hsv_to_rgb(robot * 0.382 % 1, 0.7, 0.6)).hex()


def draw_team(attempt: TeamAttempt, frames: np.ndarray) -> np.ndarray:
    """(SIDE, W, 3) uint8."""
    return np.hstack([np.asarray(draw_cameras(frames)), np.asarray(draw_top_view(attempt).image.reduce(SMOOTHING))])


def draw_cameras(frames: np.ndarray) -> Image.Image:
    """A grid of the robots' views, each framed in its robot's colour."""
    rows = round(math.sqrt(len(frames)))
    columns, height = -(-len(frames) // rows), SIDE // rows
    width = max(round(height * frames.shape[2] / frames.shape[1] / 16), 1) * 16
    image = Image.new("RGB", (columns * width, SIDE), BACKGROUND)
    for robot, frame in enumerate(frames):
        left, top = robot % columns * width, robot // columns * height
        image.paste(Image.fromarray(frame).resize((width, height), Image.Resampling.BILINEAR), (left, top))
        ImageDraw.Draw(image).rectangle((left, top, left + width - 1, top + height - 1), None, robot_colour(robot), 3)
    return image


def draw_top_view(attempt: TeamAttempt) -> TopView:
    """The floor, and each robot with its field of view and its trail. A ring is where a follower should be."""
    protocol, start, side = attempt.protocol, attempt.trail[0][0], SIDE * SMOOTHING
    low, high = start[::2] - protocol.spread, start[::2] + protocol.spread
    if isinstance(attempt, FormationAttempt):
        low, high = attempt.places.min((0, 1)), attempt.places.max((0, 1))
    scale = side / float(max(high - low) + 2 * MARGIN)
    view = TopView(Image.new("RGB", (side, side), BACKGROUND), (low + high) / 2, scale)
    pen = ImageDraw.Draw(view.image, "RGBA")
    triangles = Floor(attempt.navmesh, start).triangles
    for triangle in triangles[np.abs(triangles[..., 1].mean(1) - attempt.positions[0, 1]) <= STOREY]:
        pen.polygon(view.pixels(triangle[:, ::2]), FLOOR)

    radius = max(protocol.body_radius * scale, 8)
    if isinstance(attempt, FormationAttempt):
        pen.line(view.pixels(attempt.track.points), TRACK, 3, "curve")
        for robot, place in enumerate(attempt.places[attempt.steps][1:], 1):
            pen.circle(view.pixels(place), radius + 4, None, robot_colour(robot), 3)
    trails = np.array(attempt.trail[-math.ceil(TRAIL_SECONDS * protocol.rate) :])[..., ::2]
    for robot, (yaw, hfov) in enumerate(zip(attempt.yaws, attempt.mounts.hfovs, strict=True)):
        (x, y), colour, ahead = view.pixels(trails[-1, robot]), robot_colour(robot), -90 - math.degrees(yaw)
        box = x - 4 * radius, y - 4 * radius, x + 4 * radius, y + 4 * radius
        pen.pieslice(box, ahead - hfov / 2, ahead + hfov / 2, colour + "50")
        pen.line(view.pixels(trails[:, robot]), colour, 4, "curve")
        pen.circle((x, y), radius, colour, BACKGROUND, 2)
    return view
