"""Filming an episode from its actions: the view, the goal, the map, and where the agent believed the goal to be."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from imagenav_gym.datasets import Episode
from imagenav_gym.envs.attempt import Attempt
from imagenav_gym.envs.drawing import GOAL, HEIGHT, SHORTEST, SMOOTHING, TAKEN, FloorMap, draw_map, panel_width
from imagenav_gym.geometry import Camera, yaw_to_quaternion
from imagenav_gym.protocols import Protocol
from imagenav_gym.rendering import Renderer
from imagenav_gym.scenes import Scene
from imagenav_gym.videos.layout import PAPER, Panel, banner, boxed, lay_out

BELIEF = "#d957c8"
FIRST_FRAMES, LAST_FRAMES = 6, 15  # for which an episode's start and end stand still
MOST_FRAMES = 200  # a longer episode skips steps


@dataclass(frozen=True)
class Belief:
    """The goal as the agent estimates it: metres from itself, and from 0 to 1 how much of the goal's image it sees."""

    forward: float
    left: float
    visibility: float

    def point(self, position: Sequence[float], yaw: float) -> tuple[float, float, float]:
        """In the world, for an agent at this pose."""
        (x, y, z), cos, sin = position, math.cos(yaw), math.sin(yaw)
        return x - self.forward * sin - self.left * cos, y, z - self.forward * cos + self.left * sin


@dataclass(frozen=True)
class Recording:
    episode: Episode
    actions: Sequence[int]
    beliefs: Sequence[Belief | None]
    """What the agent believed as it chose each action."""


def film(
    recording: Recording, protocol: Protocol, renderer: Renderer, title: str, agent_view: bool = False
) -> Iterator[np.ndarray]:
    """Frames, all of one size under one protocol. Views are drawn sharp, or with the agent's pixels if `agent_view`."""
    episode, actions = recording.episode, recording.actions
    attempt = Attempt(episode, episode.source.navmesh(*protocol.body), protocol)
    scene, photo = episode.source.scene(protocol.finest_texel), episode.photo(protocol)
    camera, stride = protocol.camera, math.ceil(len(actions) / MOST_FRAMES)
    view_size = panel_width(protocol.width / protocol.height), HEIGHT
    goal = photograph(renderer, scene, photo.camera, _fitted(photo.camera), photo.position, photo.rotation, agent_view)
    goal = boxed(goal, (HEIGHT, HEIGHT))

    def frame(belief: Belief | None) -> np.ndarray:
        eye = np.add(attempt.position, (0, protocol.camera_height, 0))
        rotation = yaw_to_quaternion(attempt.yaw, attempt.tilt)
        view = photograph(renderer, scene, camera, view_size, eye, rotation, agent_view)
        floor = draw_map(attempt)
        legend = {"goal": GOAL, "shortest": SHORTEST, "taken": TAKEN}
        if belief:
            _mark_view(view, camera, belief)
            _mark_map(floor, attempt, belief)
            legend["predicted"] = BELIEF
        if attempt.ended:
            banner(view, _verdict(attempt), SHORTEST if attempt.success else GOAL)
        visibility = f"predicted visibility {belief.visibility:.0%}" if belief else ""
        panels = [
            Panel(view, "View", f"the agent sees {camera.width} x {camera.height}"),
            Panel(goal, f"Goal: {episode.instance.category}" if episode.instance else "Goal", visibility, BELIEF),
            Panel(floor.picture()),
        ]
        pace = f" ({stride} a frame)" if stride > 1 else ""
        return lay_out(panels, title, f"step {attempt.steps}{pace}, {attempt.distance:.1f} m to go", legend)

    for step, (action, belief) in enumerate(zip(actions, recording.beliefs, strict=True)):
        if step % stride == 0:
            yield from [frame(belief)] * (1 if step else FIRST_FRAMES)
        attempt.step(action)
    yield from [frame(recording.beliefs[-1] if attempt.stopped else None)] * LAST_FRAMES


def photograph(
    renderer: Renderer,
    scene: Scene,
    camera: Camera,
    size: tuple[int, int],
    position: ArrayLike,
    rotation: ArrayLike,
    own_pixels: bool = False,
) -> Image.Image:
    """What a camera sees, in a picture of this size: with smooth edges, or else enlarged from its own pixels."""
    drawn = camera if own_pixels else camera.resized(size[0] * SMOOTHING, size[1] * SMOOTHING)
    frames = renderer.render(scene, drawn, np.array([position]), np.array([rotation]), depth=False, instances=False)
    picture = Image.fromarray(frames.rgb[0])
    return picture.resize(size, Image.Resampling.NEAREST) if own_pixels else picture.reduce(SMOOTHING)


def _fitted(camera: Camera) -> tuple[int, int]:
    """The largest size within a square panel at which the camera's picture is not stretched."""
    aspect = (camera.width / camera.focal) / (camera.height / camera.focal_y)
    return max(round(HEIGHT * min(aspect, 1)), 1), max(round(HEIGHT / max(aspect, 1)), 1)


def _mark_view(view: Image.Image, camera: Camera, belief: Belief) -> None:
    """A pointer along the top at the goal's bearing. If that is out of view, it points sideways from the edge."""
    across = -belief.left / max(belief.forward, 1e-6) / math.tan(math.radians(camera.hfov) / 2)  # -1 to 1 in view
    if abs(across) <= 1:
        x, turn = view.width / 2 * (1 + across), 180
    else:
        x, turn = (16, 90) if across < 0 else (view.width - 16, 270)
    ImageDraw.Draw(view).regular_polygon((x, 16, 12), 3, turn, BELIEF, PAPER)


def _mark_map(floor: FloorMap, attempt: Attempt, belief: Belief) -> None:
    """A ring, which darkens as visibility grows, but never hides the true goal."""
    point = belief.point(attempt.position, attempt.yaw)
    floor.line([attempt.position, point], f"{BELIEF}a0", 3)
    opacity = round(110 * min(max(belief.visibility, 0), 1))
    floor.pen.circle(floor.pixels(point), 16, f"{BELIEF}{opacity:02x}", BELIEF, 4)


def _verdict(attempt: Attempt) -> str:
    if attempt.success:
        return f"Success, SPL {attempt.info()['spl']:.2f}"
    return f"Stopped {attempt.distance:.1f} m away" if attempt.stopped else "Out of steps"
