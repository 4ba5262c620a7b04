"""The motion rule: what one action does to a body. Environments and the shortest-path follower share it."""

import math

import numpy as np
from numpy.typing import ArrayLike

from imagenav_gym.errors import ImageNavError
from imagenav_gym.navigation.compiling import entry, f32, inner, per_thread
from imagenav_gym.navigation.motion import filter_move
from imagenav_gym.navigation.navmesh import NavMesh
from imagenav_gym.navigation.surface import Surface
from imagenav_gym.navigation.vectors import Point, as_point, narrow, squared
from imagenav_gym.protocols import Action, Protocol

STOP, FORWARD, LEFT, RIGHT = (int(action) for action in (Action.STOP, Action.FORWARD, Action.LEFT, Action.RIGHT))

Gait = tuple[float, float, bool]  # the step in metres, the turn in radians, and whether the body slides


def gait_of(protocol: Protocol) -> Gait:
    return float(protocol.forward_step), protocol.turn, bool(protocol.sliding)


def step_body(
    mesh: NavMesh, position: ArrayLike, yaw: float, action: int, protocol: Protocol
) -> tuple[np.ndarray, float, bool]:
    """The float32 position and the yaw (radians, not wrapped) after one action, and whether the body collided."""
    if not STOP <= action <= RIGHT:
        raise ImageNavError(f"A body has no action {action}. Choose 0 (stop), 1 (forward), 2 (left) or 3 (right).")
    state = as_point(position), float(yaw)
    moved, yaw, collided = _step(mesh.surface, per_thread.scratch, *state, int(action), gait_of(protocol))
    return np.array(moved, f32), yaw, collided


@inner
def act(
    surface: Surface, work: np.record, position: Point, yaw: float, action: int, gait: Gait
) -> tuple[Point, float, bool]:
    """The position and yaw after one action, and whether the body moved less far than it tried to."""
    step, turn, sliding = gait
    if action == STOP:
        return position, yaw, False
    # As in Habitat, a turn passes through the step filter too, as a move of no length.
    target = position
    if action == FORWARD:
        target = position[0] - f32(step * math.sin(yaw)), position[1], position[2] - f32(step * math.cos(yaw))
    else:
        yaw += turn if action == LEFT else -turn
    moved = filter_move(surface, work, position, target, sliding)
    return moved, yaw, squared(position, moved) + 1e-5 < squared(position, target)


@entry
def _step(
    surface: Surface, scratch: np.ndarray, position: Point, yaw: float, action: int, gait: Gait
) -> tuple[Point, float, bool]:
    return act(surface, scratch[0], narrow(position), yaw, action, gait)
