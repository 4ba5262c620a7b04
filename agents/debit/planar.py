"""Geometry between level frames, which differ by a turn about the vertical and a shift.

A pose (x, z, cos yaw, sin yaw) is the goal's level frame in the own one. A lens is the tangents of half a camera's two
fields of view, its tilt, and its height above the floor.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from agents.debit.sizes import GRID
from agents.layers.replay import constant

XZ = slice(0, 3, 2)
"""The horizontal coordinates of a point."""


def token_rays(hfov: float) -> Tensor:
    """(49, 3): the point at depth 1 behind each token's centre."""
    offsets = ((torch.arange(GRID) + 0.5) * 2 / GRID - 1) * math.tan(math.radians(hfov) / 2)
    return torch.stack([offsets.repeat(GRID), -offsets.repeat_interleave(GRID), -torch.ones(GRID**2)], 1)


_RIGHT_ANGLE_RAYS = tuple(token_rays(90).flatten().tolist())


def patch_points(depth: Tensor, lenses: Tensor) -> Tensor:
    """(batch, 49, 3) in the level frame, with y from the floor, from depths (batch, 49) and lenses (batch, 4)."""
    across, upward, tilt, height = lenses[:, None].unbind(2)
    x, y, _ = constant(_RIGHT_ANGLE_RAYS, depth.device).view(-1, 3).unbind(1)
    cos, sin = tilt.cos(), tilt.sin()
    rays = torch.stack([x * across, cos * y * upward + sin, sin * y * upward - cos], 2)
    return rays * depth[..., None] + functional.pad(height[..., None], (1, 1))


def rotate(vectors: Tensor, turn: Tensor) -> Tensor:
    """Turn horizontal vectors (batch, count, 2) by (cos yaw, sin yaw)."""
    x, z = vectors.unbind(2)
    cos, sin = turn[:, None].unbind(2)
    return torch.stack([cos * x + sin * z, cos * z - sin * x], 2)


def carry(points: Tensor, normals: Tensor, pose: Tensor) -> Tensor:
    """(batch, count, 4): x and z of the goal's points, then of its normals, in the own frame."""
    return torch.cat([rotate(points[..., XZ], pose[:, 2:]) + pose[:, None, :2], rotate(normals, pose[:, 2:])], 2)


def solve_pose(
    points: Tensor,
    normals: Tensor,
    goal_points: Tensor,
    goal_normals: Tensor,
    weights: Tensor,
    walls: tuple[Tensor, Tensor, Tensor] | None = None,
) -> Tensor:
    """The pose that best carries the goal's horizontal points and normals, (batch, count, 2), onto the own ones.

    Weighted least squares; `weights` (batch, count, 2) holds each point's weight, then each normal's.
    `walls` holds the own view's and the goal's (batch, 2), and the logit of the trust in them.
    """
    point_weights, normal_weights = weights.split(1, 2)
    shares = point_weights / point_weights.sum(1, keepdim=True)
    centre, goal_centre = ((shares * x).sum(1, keepdim=True) for x in (points, goal_points))
    own = torch.cat([point_weights * (points - centre), normal_weights * normals], 1)
    goal = torch.cat([goal_points - goal_centre, goal_normals], 1)
    cos = (own * goal).sum((1, 2))
    sin = (own[..., 0] * goal[..., 1] - own[..., 1] * goal[..., 0]).sum(1)
    turn = functional.normalize(torch.stack([cos, sin], 1), dim=1, eps=1e-6)
    if walls is not None:
        turn = _align_walls(turn, *walls)
    return torch.cat([(centre - rotate(goal_centre, turn))[:, 0], turn], 1)


def _align_walls(turn: Tensor, walls: Tensor, goal_walls: Tensor, trust: Tensor) -> Tensor:
    """Move a turn towards the nearest of the four that make both views' walls parallel, as far as a logit says."""
    yaw, own, goal = (torch.atan2(vector[:, 1], vector[:, 0] + 1e-9) for vector in (turn, walls, goal_walls))
    gap = (own - goal - 4 * yaw + math.pi) % math.tau - math.pi
    yaw = yaw + trust.sigmoid() * gap / 4
    return torch.stack([yaw.cos(), yaw.sin()], 1)


def camera_pose(pose: Tensor, lenses: Tensor, goal_lenses: Tensor) -> tuple[Tensor, Tensor]:
    """The goal's camera in the own camera's frame, as translation (batch, 3) and rotation (batch, 3, 3)."""
    x, z, cos, sin = pose.unbind(1)
    zero, one = torch.zeros_like(x), torch.ones_like(x)
    yaw = torch.stack([cos, zero, sin, zero, one, zero, -sin, zero, cos], 1).view(-1, 3, 3)
    own, goal = (
        torch.stack([one, zero, zero, zero, tilt.cos(), -tilt.sin(), zero, tilt.sin(), tilt.cos()], 1).view(-1, 3, 3)
        for tilt in (lenses[:, 2], goal_lenses[:, 2])
    )
    shift = torch.stack([x, goal_lenses[:, 3] - lenses[:, 3], z], 1)
    with torch.autocast(pose.device.type, enabled=False):
        return (own.mT @ shift[..., None])[..., 0], own.mT @ yaw @ goal
