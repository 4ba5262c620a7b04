"""What the simulator knows about a pair of views: relative pose, visibility, and geometry for each patch.

A camera's frame has x to the right, y up and z backwards. Its level frame is the same without the tilt.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from scipy.spatial.transform import Rotation

from imagenav_gym.geometry import Camera, yaw_to_quaternion
from imagenav_gym.navigation import NavMesh
from imagenav_gym.navigation.ranges import free_ranges
from imagenav_gym.rendering import Renderer
from imagenav_gym.runtime import kernel
from imagenav_gym.scenes import Scene

RESOLUTION = 112
GRID = 7  # patches along a side
VISIBLE = 0.2  # the paper's threshold: above this visibility, a pair's pose is supervised and scored
SAMPLES = 56  # labels look at this many pixels along a side
SAME_SURFACE = 0.02  # metres along the optical axis
RAYS = np.linspace(4 / 9, -4 / 9, 17)  # shares of the field of view, to the left: at 90°, one ray every 5°
REACH = 6.0  # metres: the longest free range that is told apart

Focals = tuple[float, float]  # in columns and in rows


@dataclass(frozen=True, eq=False)
class Shot:
    """One rendered frame. Angles are in radians; a positive tilt looks up."""

    rgb: np.ndarray
    depth: np.ndarray
    camera: Camera
    eye: np.ndarray
    rotation: np.ndarray  # (3, 3), from the camera's frame to the world
    yaw: float
    tilt: float
    height: float  # of the eye above the floor
    ranges: np.ndarray = field(default_factory=lambda: np.full(len(RAYS), -1.0))
    subject: Sequence[float] | None = None  # the centre of the object that it is a photograph of

    def level(self, point: ArrayLike) -> tuple[float, float]:
        """x and z of a point of the world, in the level frame."""
        x, _, z = np.subtract(point, self.eye).tolist()
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return cos * x - sin * z, sin * x + cos * z

    @functools.cached_property
    def image(self) -> np.ndarray:
        """Resized, as the extractor does."""
        if self.rgb.shape[:2] == (RESOLUTION, RESOLUTION):
            return self.rgb
        return np.asarray(Image.fromarray(self.rgb).resize((RESOLUTION, RESOLUTION), Image.Resampling.BILINEAR))

    @functools.cached_property
    def surfaces(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return _surfaces(self.depth, self.focals, self.tilt)

    @functools.cached_property
    def focals(self) -> Focals:
        return self.camera.focal, self.camera.focal_y

    @property
    def lens(self) -> tuple[float, float, float, float]:
        return self.camera.width / 2 / self.focals[0], self.camera.height / 2 / self.focals[1], self.tilt, self.height


class Pairs(NamedTuple):
    """Labelled pairs. Where the second axis has length 2, it holds the own view, then the goal."""

    images: np.ndarray  # (N, 2, 112, 112, 3) uint8
    translation: np.ndarray  # (N, 3): the goal's camera in the own camera's frame
    rotation: np.ndarray  # (N, 3, 3), likewise
    visibility: np.ndarray  # (N,): of the goal's pixels that show a surface, the share that the own view sees
    distance: np.ndarray  # (N,) geodesic metres
    level_pose: np.ndarray  # (N, 4): x, z, cos yaw and sin yaw of the goal's level frame in the own one
    lenses: np.ndarray  # (N, 2, 4): the tangents of half the two fields of view, tilt, and height above the floor
    depth: np.ndarray  # (N, 2, 49): each patch's harmonic mean, or 0 if it shows nothing
    normals: np.ndarray  # (N, 2, 49, 2): x and z of each patch's mean normal in the level frame; 0 on a floor
    walls: np.ndarray  # (N, 2, 2): the mean cosine and sine of 4 times the normals' yaw, which square walls share
    matches: np.ndarray  # (N, 2, 49, 50): each patch's share that is seen in each of the other view's, then in none
    ranges: np.ndarray  # (N, 2, 17): the metres that the body can walk along each of `RAYS`; -1 if unknown
    subject: np.ndarray  # (N, 2, 2): in each level frame, x and z of the photographed object, or else of the goal

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def shoot(
    renderer: Renderer,
    scene: Scene | Sequence[Scene],
    camera: Camera,
    feet: np.ndarray,
    yaws: np.ndarray,
    tilts: np.ndarray,
    height: float,
) -> list[Shot]:
    """Frames from `height` above (N, 3) points on the floor."""
    eyes = np.add(feet, (0, height, 0))
    turns = yaw_to_quaternion(yaws, tilts)
    frames = renderer.render(scene, camera, eyes, turns, instances=False)
    rows = zip(frames.rgb, frames.depth, eyes, Rotation.from_quat(turns).as_matrix(), yaws, tilts, strict=True)
    return [
        Shot(rgb.copy(), depth, camera, eye, turn, float(yaw), float(tilt), height)
        for rgb, depth, eye, turn, yaw, tilt in rows
    ]


def with_ranges(shots: Sequence[Shot], mesh: NavMesh) -> list[Shot]:
    """The same frames, with the free floor ahead of each."""
    feet = np.array([shot.eye - (0, shot.height, 0) for shot in shots])
    yaws = np.array([shot.yaw + RAYS * math.radians(shot.camera.hfov) for shot in shots])
    return [replace(shot, ranges=row) for shot, row in zip(shots, free_ranges(mesh, feet, yaws, REACH), strict=True)]


def overlap(shot: Shot, other: Shot, samples: int = SAMPLES) -> tuple[float, np.ndarray]:
    """The share of `shot` that `other` sees, and the `matches` of its patches."""
    views = ((view.depth, view.focals, view.eye, view.rotation) for view in (shot, other))
    return _overlap(*next(views), *next(views), samples)


def label_pair(own: Shot, goal: Shot, distance: float) -> Pairs:
    """A batch of one."""
    visibility, goal_matches = overlap(goal, own)
    turn, subject = goal.yaw - own.yaw, goal.subject or goal.eye
    labels = (
        (goal.eye - own.eye) @ own.rotation,
        own.rotation.T @ goal.rotation,
        visibility,
        distance,
        (*own.level(goal.eye), math.cos(turn), math.sin(turn)),
        (own.lens, goal.lens),
        *zip(own.surfaces, goal.surfaces, strict=True),
        (overlap(own, goal)[1], goal_matches),
        (own.ranges, goal.ranges),
        (own.level(subject), goal.level(subject)),
    )
    return Pairs(np.array([(own.image, goal.image)]), *(np.array([label], np.float32) for label in labels))


@kernel
def _sample(index: int, samples: int, pixels: int, focal: float) -> tuple[int, float]:
    """Along one side: a sample's pixel, and how far its centre lies from the optical axis at depth 1."""
    pixel = (2 * index + 1) * pixels // (2 * samples)
    return pixel, (pixel + 0.5 - pixels / 2) / focal


@kernel
def _overlap(
    depth: np.ndarray,
    focals: Focals,
    eye: np.ndarray,
    rotation: np.ndarray,
    other_depth: np.ndarray,
    other_focals: Focals,
    other_eye: np.ndarray,
    other_rotation: np.ndarray,
    samples: int,
) -> tuple[float, np.ndarray]:
    """Carry samples × samples pixels into the other view, and keep those that lie on the surface that it shows."""
    carry = np.zeros((3, 4))
    for axis in range(3):
        for world in range(3):
            for source in range(3):
                carry[axis, source] += other_rotation[world, axis] * rotation[world, source]
            carry[axis, 3] += other_rotation[world, axis] * (eye[world] - other_eye[world])
    height, width = other_depth.shape
    columns = [_sample(index, samples, depth.shape[1], focals[0]) for index in range(samples)]
    matches = np.zeros((GRID**2, GRID**2 + 1), np.float32)
    matches[:, -1] = 1
    share = (GRID / samples) ** 2
    surface = seen = 0
    for down in range(samples):
        row, below = _sample(down, samples, depth.shape[0], focals[1])
        for across, (column, right) in enumerate(columns):
            reach = depth[row, column]
            if reach == 0:
                continue
            surface += 1
            ahead = -(reach * (carry[2, 0] * right - carry[2, 1] * below - carry[2, 2]) + carry[2, 3])
            if ahead <= 0:
                continue
            x = reach * (carry[0, 0] * right - carry[0, 1] * below - carry[0, 2]) + carry[0, 3]
            y = reach * (carry[1, 0] * right - carry[1, 1] * below - carry[1, 2]) + carry[1, 3]
            u = width / 2 + x * other_focals[0] / ahead
            v = height / 2 - y * other_focals[1] / ahead
            if not (0 <= u < width and 0 <= v < height):
                continue
            # On a slanted surface the point's depth lies between those of the four pixels around it.
            left = min(max(int(u - 0.5), 0), width - 2)
            top = min(max(int(v - 0.5), 0), height - 2)
            a, b = other_depth[top, left], other_depth[top, left + 1]
            c, d = other_depth[top + 1, left], other_depth[top + 1, left + 1]
            if min(a, b, c, d) - SAME_SURFACE <= ahead <= max(a, b, c, d) + SAME_SURFACE:
                seen += 1
                patch = down * GRID // samples * GRID + across * GRID // samples
                matches[patch, int(v * GRID / height) * GRID + int(u * GRID / width)] += share
                matches[patch, -1] -= share
    return seen / max(surface, 1), matches


@kernel
def _slope(before: float, here: float, after: float) -> float:
    """The change of inverse depth over one pixel, on the side where it is smaller: the other may cross an edge."""
    back = 1 / here - 1 / before if before else np.inf
    forth = 1 / after - 1 / here if after else np.inf
    return back if abs(back) < abs(forth) else forth


@kernel
def _surfaces(depth: np.ndarray, focals: Focals, tilt: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `depth`, `normals` and `walls` of one view."""
    samples = SAMPLES // 2
    height, width = depth.shape
    cos, sin = math.cos(tilt), math.sin(tilt)
    nearness, counts, normals, walls = np.zeros(GRID**2), np.zeros(GRID**2), np.zeros((GRID**2, 2)), np.zeros(2)
    for down in range(samples):
        row, below = _sample(down, samples, height, focals[1])
        for across in range(samples):
            column, right = _sample(across, samples, width, focals[0])
            here = depth[row, column]
            if here == 0:
                continue
            patch = down * GRID // samples * GRID + across * GRID // samples
            nearness[patch] += 1 / here
            counts[patch] += 1
            # On a plane, inverse depth is linear in the image, and its three coefficients are the normal.
            x = -focals[0] * _slope(depth[row, max(column - 1, 0)], here, depth[row, min(column + 1, width - 1)])
            y = focals[1] * _slope(depth[max(row - 1, 0), column], here, depth[min(row + 1, height - 1), column])
            z = 1 / here + x * right - y * below
            length = math.sqrt(x * x + y * y + z * z)
            if not math.isfinite(length):
                continue
            level = complex(sin * y + cos * z, x) / length
            normals[patch, 0] += level.imag
            normals[patch, 1] += level.real
            fourfold = (level * level) * (level * level)
            walls[0] += fourfold.real
            walls[1] += fourfold.imag
    return counts / np.maximum(nearness, 1e-9), normals * (GRID / samples) ** 2, walls / samples**2
