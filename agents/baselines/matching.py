"""Relative pose from matched keypoints and the essential matrix: the classical baselines of the CoViS-Net paper."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from agents.baselines.estimators import guesses, neighbours, team_ages, with_guessed_maps
from imagenav_gym.envs.team.pose_measures import POSITION, ROTATION
from imagenav_gym.envs.team.radio import Inbox
from imagenav_gym.errors import ImageNavError
from imagenav_gym.geometry import Camera
from imagenav_gym.protocols import TeamProtocol

MIN_MATCHES = 6  # five always fit some pose
RANSAC_PIXELS = 1.0
DISTANCE = 1.0  # metres: two views give a direction and no scale
FLIP = np.array([1, -1, -1])  # between OpenCV's camera axes and ours

ORB_SIDE = 448  # pixels: frames are enlarged to this, since ORB finds nothing within 31 of the border
ORB_FEATURES = 1000
ORB_CONTRAST = 7  # of 255; OpenCV's 20 finds few corners in plain rooms


class Matcher(Protocol):
    def describe(self, image: np.ndarray) -> Any:
        """A robot's message, from its (H, W, 3) frame."""

    def match(self, own: Any, peer: Any) -> tuple[np.ndarray, np.ndarray]:
        """(M, 2) matched places in each view: x and y, from 0 at the top left corner to 1."""


class MatchingAgent:
    """An estimator that gives a rotation, and a direction at 1 m. Its variances are those of a guess.

    Where it finds no pose it gives zeros, which count as 180° wrong. Its messages are not held to `message_bytes`, and
    it takes every camera to have the protocol's `hfov`.
    """

    def __init__(self, protocol: TeamProtocol, matcher: Matcher | None = None) -> None:
        import_opencv()
        self.protocol, self.matcher, self._inbox = protocol, matcher or OrbMatcher(), Inbox(protocol)

    def act(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> Any:
        ages, inbox = team_ages(observations, episode_starts, self.protocol), self._inbox
        inbox.post([[self.matcher.describe(frame) for frame in team] for team in np.asarray(observations["rgb"])])
        estimates = guesses(self.protocol, len(ages))
        for team, robot, peer in neighbours(ages):
            matches = self.matcher.match(inbox.read(team, robot, 0), inbox.read(team, peer, ages[team, robot, peer]))
            estimate = estimates[team, robot, peer]
            estimate[POSITION], estimate[ROTATION] = pose_from_matches(*matches, self.protocol.camera)
        return with_guessed_maps(estimates, self.protocol)

    def keep(self, rows: ArrayLike) -> None:
        self._inbox.keep(rows)


class OrbMatcher:
    """ORB features, matched by brute force where each is the other's nearest."""

    def __init__(self) -> None:
        self._cv = cv = import_opencv()
        self._orb = cv.ORB_create(ORB_FEATURES, fastThreshold=ORB_CONTRAST)
        self._matcher = cv.BFMatcher(cv.NORM_HAMMING, crossCheck=True)

    def describe(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        zoom = max(ORB_SIDE / max(image.shape[:2]), 1)
        grey = self._cv.resize(self._cv.cvtColor(image, self._cv.COLOR_RGB2GRAY), None, fx=zoom, fy=zoom)
        keypoints, descriptors = self._orb.detectAndCompute(grey, None)
        return (np.reshape([keypoint.pt for keypoint in keypoints], (-1, 2)) + 0.5) / grey.shape[::-1], descriptors

    def match(self, own: Any, peer: Any) -> tuple[np.ndarray, np.ndarray]:
        matches = self._matcher.match(own[1], peer[1]) if len(own[0]) and len(peer[0]) else ()
        return own[0][[match.queryIdx for match in matches]], peer[0][[match.trainIdx for match in matches]]


def pose_from_matches(own: np.ndarray, peer: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """The peer's position, at `DISTANCE`, and rotation in the own camera's frame; zeros if there is no solution."""
    cv, identity, nothing = import_opencv(), np.eye(3), (np.zeros(3), np.zeros(4))
    if len(own) < MIN_MATCHES:
        return nothing
    own, peer = (
        (points - 0.5) * (camera.width / camera.focal, camera.height / camera.focal_y) for points in (own, peer)
    )
    essential, inliers = cv.findEssentialMat(peer, own, identity, cv.USAC_MAGSAC, 0.999, RANSAC_PIXELS / camera.focal)
    if essential is None or not np.isfinite(essential).all():
        return nothing
    _, rotation, direction, _ = cv.recoverPose(essential[:3], peer, own, identity, mask=inliers)
    return DISTANCE * FLIP * direction.ravel(), Rotation.from_matrix(FLIP[:, None] * rotation * FLIP).as_quat()


def import_opencv() -> ModuleType:
    try:
        import cv2
    except ImportError as error:
        raise ImageNavError('Feature matching needs OpenCV, from an extra: pip install ".[matching]"') from error
    return cv2
