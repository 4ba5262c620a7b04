"""A frame of a multi-robot episode: the cameras, the predicted maps, and estimated poses over the true ones."""

import math

import numpy as np
from PIL import Image, ImageColor, ImageDraw
from scipy.ndimage import binary_erosion
from scipy.spatial.transform import Rotation

from imagenav_gym.envs.drawing import BACKGROUND, FLOOR, SMOOTHING
from imagenav_gym.envs.team.attempt import TeamAttempt
from imagenav_gym.envs.team.drawing import TopView, draw_cameras, draw_top_view, robot_colour
from imagenav_gym.envs.team.formation import FormationAttempt
from imagenav_gym.envs.team.localization import LocalizationAttempt
from imagenav_gym.envs.team.pose_measures import (
    MAX_VARIANCE,
    MIN_VARIANCE,
    POSITION,
    ROTATION,
    VARIANCES,
    map_overlap,
)
from imagenav_gym.videos.layout import PAPER, Panel, lay_out

MAP_ZOOM = 3
OUTLINE = "#d957c8"
CORNERS = 48  # of an ellipse
POINTER = 34  # pixels of the top view, along an estimated heading


def team_frame(
    attempt: TeamAttempt, frames: np.ndarray, title: str, estimates: np.ndarray | None, maps: np.ndarray | None
) -> np.ndarray:
    """From one team's frames and, if its agent has them, (N, N, 11) estimates and (N, 60, 60) maps.

    It shows robot 0's estimates of its peers, or in Formation the followers' estimates of the leader.
    """
    panels, view = [Panel(draw_cameras(frames), "Cameras")], draw_top_view(attempt)
    if maps is not None and isinstance(attempt, LocalizationAttempt):
        truth = attempt.true_maps()
        dice = f"Dice {map_overlap(maps, truth)[:, 0].mean():.0%}"
        tiles = np.array([_map_tile(*pair, robot) for robot, pair in enumerate(zip(maps, truth, strict=True))])
        panels.append(Panel(draw_cameras(tiles), "Predicted maps, heading up, with the true floor outlined", dice))
    status, caption = f"{attempt.steps / attempt.protocol.rate:.1f} s", "True poses"
    follows = isinstance(attempt, FormationAttempt)
    if follows:
        status += f", followers {attempt.info()['errors'][1:].mean():.2f} m from their rings"
    if estimates is not None:
        caption = "Followers' estimates of the leader, ± 1 sd" if follows else "Robot 0's estimates, ± 1 sd"
        for robot, peer in np.argwhere(attempt.heard()).tolist():
            if (peer if follows else robot) == 0:
                _mark(view, attempt, robot, peer, estimates[robot, peer].astype(float))
    return lay_out([*panels, Panel(view.image.reduce(SMOOTHING), caption)], title, status)


def in_world(estimate: np.ndarray, eye: np.ndarray, rotation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An estimate from a camera of this pose, in x and z: its position, and the points of its ellipse of 1 sd."""
    planar = Rotation.from_quat(rotation).as_matrix()[::2]
    centre, variances = eye[::2] + planar @ estimate[POSITION], estimate[VARIANCES][:3].clip(MIN_VARIANCE, MAX_VARIANCE)
    angles = np.linspace(0, math.tau, CORNERS + 1)
    spread = np.linalg.cholesky(planar * variances @ planar.T)
    return centre, centre + np.column_stack([np.cos(angles), np.sin(angles)]) @ spread.T


def _mark(view: TopView, attempt: TeamAttempt, robot: int, peer: int, estimate: np.ndarray) -> None:
    """In the colour of the one that is not robot 0. A thin line leads to the truth. A failed estimate is not drawn."""
    if not (np.isfinite(estimate).all() and estimate[ROTATION].any()):
        return
    pen, colour = ImageDraw.Draw(view.image, "RGBA"), robot_colour(max(robot, peer))
    centre, ellipse = in_world(estimate.clip(-1e3, 1e3), attempt.eyes[robot], attempt.rotations[robot])
    ahead = (Rotation.from_quat(attempt.rotations[robot]) * Rotation.from_quat(estimate[ROTATION])).apply((0, 0, -1))
    pen.polygon(view.pixels(ellipse), colour + "28")
    pen.line(view.pixels(ellipse), colour, 3, "curve")
    pen.line(view.pixels([centre, attempt.eyes[peer, ::2]]), colour, 2)
    pen.line(view.pixels([centre, centre + ahead[::2] * POINTER / view.scale]), colour, 6)
    pen.regular_polygon((*view.pixels(centre), 12), 4, 45, colour, PAPER, 2)


def _map_tile(predicted: np.ndarray, true: np.ndarray, robot: int) -> np.ndarray:
    dark, light = (np.array(ImageColor.getrgb(colour)) for colour in (BACKGROUND, FLOOR))
    share, floor = (cells.repeat(MAP_ZOOM, 0).repeat(MAP_ZOOM, 1) for cells in (predicted.clip(0, 1), true))
    pixels = (dark + share[..., None] * (light - dark)).astype(np.uint8)
    pixels[floor & ~binary_erosion(floor, border_value=1)] = ImageColor.getrgb(OUTLINE)
    tile, middle = Image.fromarray(pixels), len(pixels) / 2
    ImageDraw.Draw(tile).regular_polygon((middle, middle, 7), 3, 0, robot_colour(robot))
    return np.asarray(tile)
