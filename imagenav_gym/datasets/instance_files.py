"""The `goals` table of habitat-lab's Instance-ImageNav files."""

from typing import Annotated

import msgspec
import numpy as np

from imagenav_gym.datasets.episodes import Instance, Photo, Point, Quaternion, check_pose
from imagenav_gym.geometry import Camera
from imagenav_gym.navigation.tile import MAX_COORDINATE


class _State(msgspec.Struct, gc=False):
    position: Point
    rotation: Quaternion = (0.0, 0.0, 0.0, 1.0)


class _Viewpoint(msgspec.Struct, gc=False):
    agent_state: _State
    iou: float | None = None  # unused, but habitat-lab needs the key


class _Image(msgspec.Struct, gc=False):
    position: Point
    rotation: Quaternion
    hfov: float
    image_dimensions: tuple[int, int]  # height, width
    frame_coverage: float | None = None


class GoalRecord(msgspec.Struct, gc=False):
    position: Point
    object_id: int | str
    view_points: Annotated[list[_Viewpoint], msgspec.Meta(min_length=1)]
    image_goals: list[_Image]
    object_category: str | None = None


def decode_instance(goal: GoalRecord) -> Instance:
    """Raises ValueError, naming the cause, for a goal that cannot be used."""
    check_pose(goal.position)
    for image in goal.image_goals:
        check_pose(image.position, image.rotation)
    poses = np.array([view.agent_state.position + view.agent_state.rotation for view in goal.view_points])
    if not (np.abs(poses) <= MAX_COORDINATE).all():
        raise ValueError("a viewpoint is not finite, or lies outside any scene")
    viewpoints = poses.astype(np.float32)
    photos = [
        Photo(image.position, image.rotation, Camera(*image.image_dimensions[::-1], image.hfov), image.frame_coverage)
        for image in goal.image_goals
    ]
    return Instance(goal.object_id, goal.object_category, goal.position, viewpoints, tuple(photos))


def encode_instance(instance: Instance) -> GoalRecord:
    viewpoints = [_Viewpoint(_State(tuple(pose[:3]), tuple(pose[3:]))) for pose in instance.viewpoints.tolist()]
    images = [
        _Image(photo.position, photo.rotation, camera.hfov, (camera.height, camera.width), photo.frame_coverage)
        for photo in instance.photos
        for camera in [photo.camera]
    ]
    return GoalRecord(instance.position, instance.object_id, viewpoints, images, instance.category)
