"""Nano's binocular encoder: it matches patches explicitly, and solves for the goal's pose in closed form.

Points and normals are in their view's camera frame: x right, y up, z backwards. Normals are horizontal, (x, z).
A pose (x, z, cos yaw, sin yaw) is the goal's camera in the own camera's frame, with yaw to the left.
"""

import itertools
import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from agents.debit.sizes import GRID, MatcherShape
from agents.layers.images import standardise
from agents.layers.linear import Linear
from agents.layers.transformer import DecoderBlock, EncoderBlock, layer_norm, sincos_positions

XZ = slice(0, 3, 2)
"""The horizontal coordinates of a point."""


class View(NamedTuple):
    """What one image gives, for each of its 49 tokens."""

    tokens: Tensor
    descriptors: Tensor
    log_depth: Tensor
    points: Tensor
    normals: Tensor


class Estimate(NamedTuple):
    """What one round makes of a pair."""

    tokens: Tensor
    match_logits: Tensor
    """(batch, 49, 50): over the goal's tokens, then "no match"."""
    covisibility_logits: Tensor
    points: Tensor
    """Where each own token lies in the goal's frame."""
    normals: Tensor
    pose: Tensor

    @property
    def visibility(self) -> Tensor:
        return self.covisibility_logits.sigmoid().mean(1)


def token_rays(hfov: float) -> Tensor:
    """(49, 3): the point at depth 1 behind each token's centre."""
    offsets = ((torch.arange(GRID) + 0.5) * 2 / GRID - 1) * math.tan(math.radians(hfov) / 2)
    return torch.stack([offsets.repeat(GRID), -offsets.repeat_interleave(GRID), -torch.ones(GRID**2)], 1)


def rotate(vectors: Tensor, turn: Tensor) -> Tensor:
    """Turn horizontal vectors (batch, count, 2) by (cos yaw, sin yaw)."""
    x, z = vectors.unbind(2)
    cos, sin = turn[:, None].unbind(2)
    return torch.stack([cos * x + sin * z, cos * z - sin * x], 2)


def solve_pose(points: Tensor, normals: Tensor, goal_points: Tensor, goal_normals: Tensor, weights: Tensor) -> Tensor:
    """The pose that best carries the goal's horizontal points and normals, (batch, count, 2), onto the own ones.

    Weighted least squares; `weights` (batch, count, 2) holds each point's weight, then each normal's.
    """
    point_weights, normal_weights = weights.split(1, 2)
    shares = point_weights / point_weights.sum(1, keepdim=True)
    centre, goal_centre = ((shares * x).sum(1, keepdim=True) for x in (points, goal_points))
    own = torch.cat([point_weights * (points - centre), normal_weights * normals], 1)
    goal = torch.cat([goal_points - goal_centre, goal_normals], 1)
    cos = (own * goal).sum((1, 2))
    sin = (own[..., 0] * goal[..., 1] - own[..., 1] * goal[..., 0]).sum(1)
    turn = functional.normalize(torch.stack([cos, sin], 1), dim=1, eps=1e-6)
    return torch.cat([(centre - rotate(goal_centre, turn))[:, 0], turn], 1)


class Round(nn.Module):
    """A decoder block that is told each token's match, corrects it, and weighs it for the pose."""

    def __init__(self, shape: MatcherShape) -> None:
        super().__init__()
        self.matched = Linear(shape.width + 11, shape.width)
        self.block = DecoderBlock(shape.width, shape.heads)
        self.norm = layer_norm(shape.width)
        self.head = Linear(shape.width, 8)

    def forward(self, tokens: Tensor, own: View, goal: View, match_logits: Tensor) -> Estimate:
        matches, unmatched = match_logits[..., :-1].softmax(2), match_logits.softmax(2)[..., -1:]
        # Geometry stays in float32: under autocast these small matrix products would round it to centimetres.
        with torch.autocast(tokens.device.type, enabled=False):
            points, normals = matches @ goal.points, matches @ goal.normals
        told = torch.cat([matches @ goal.tokens, points, normals, own.points, own.normals, unmatched], 2)
        tokens = self.block(tokens + self.matched(told), goal.tokens)
        covisibility, point_change, normal_change, weights = self.head(self.norm(tokens)).float().split([1, 3, 2, 2], 2)
        points = points + point_change
        normals = functional.normalize(normals + normal_change, dim=2, eps=1e-3)
        weights = covisibility.sigmoid() * functional.softplus(weights) + 1e-6
        pose = solve_pose(own.points[..., XZ], own.normals, points[..., XZ], normals, weights)
        return Estimate(tokens, match_logits, covisibility[..., 0], points, normals, pose)


class BinocularMatcher(nn.Module):
    positions: Tensor
    rays: Tensor

    def __init__(self, shape: MatcherShape) -> None:
        super().__init__()
        width = shape.width
        self.view_widths = [width, shape.descriptor, 1, 3, 2]
        self.output_width = width + 9
        self.stem = nn.Sequential()
        for inputs, outputs in itertools.pairwise([3, width * 3 // 16, width * 3 // 8, width * 3 // 4, width]):
            self.stem.extend([nn.Conv2d(inputs, outputs, 3, 2, 1), nn.GroupNorm(1, outputs), nn.GELU()])
        self.register_buffer("positions", sincos_positions(GRID, width))
        self.register_buffer("rays", token_rays(shape.hfov))
        self.column_norm = layer_norm(width)
        self.columns = nn.Sequential(Linear(3 * GRID * width, width), nn.GELU(), Linear(width, GRID * width))
        self.encoder = EncoderBlock(width, shape.heads)
        self.encoder_norm = layer_norm(width)
        self.head = Linear(width, shape.descriptor + 3)
        self.no_match = nn.Parameter(torch.zeros(()))
        self.log_strictness = nn.Parameter(torch.zeros(()))
        self.rounds = nn.ModuleList([Round(shape), Round(shape)])
        self.decoder_norm = layer_norm(width)

    def encode(self, images: Tensor) -> Tensor:
        """A `View` of uint8 images (batch, 3, 112, 112), joined into one tensor so that it can be cached."""
        tokens = self.stem(standardise(images)).flatten(2).mT + self.positions
        tokens = self.encoder_norm(self.encoder(tokens + self._mix_columns(tokens)))
        descriptors, log_depth, normals = self.head(tokens).float().split([self.view_widths[1], 1, 2], 2)
        points = self.rays * log_depth.clamp(max=4).exp()
        return torch.cat([tokens, descriptors, log_depth, points, functional.normalize(normals, dim=2, eps=1e-3)], 2)

    def view(self, encoded: Tensor) -> View:
        return View(*encoded.split(self.view_widths, 2))

    def estimate(self, own: View, goal: View) -> tuple[Estimate, Estimate]:
        """Both rounds. The second favours the matches that agree with the first one's pose."""
        similarity = (own.descriptors @ goal.descriptors.mT).float() / math.sqrt(self.view_widths[1])
        no_match = self.no_match.expand(*similarity.shape[:2], 1)
        first = self.rounds[0](own.tokens, own, goal, torch.cat([similarity, no_match], 2))
        pose = first.pose.detach()
        carried = rotate(goal.points[..., XZ], pose[:, 2:]) + pose[:, None, :2]
        gaps = (own.points[..., XZ][:, :, None] - carried[:, None]).square().sum(3)
        similarity = similarity - self.log_strictness.exp() * gaps.log1p()
        return first, self.rounds[1](first.tokens, own, goal, torch.cat([similarity, no_match], 2))

    def decode(self, encoded: Tensor, goals: Tensor) -> Tensor:
        """(batch, 49, output_width): each token, its depth, normal and co-visibility, then pose and visibility."""
        own = self.view(encoded)
        _, last = self.estimate(own, self.view(goals))
        pair = torch.cat([last.pose, last.visibility[:, None]], 1)[:, None].expand(-1, GRID**2, -1)
        covisibility = last.covisibility_logits.sigmoid()[..., None]
        return torch.cat([self.decoder_norm(last.tokens), own.log_depth, own.normals, covisibility, pair], 2)

    def _mix_columns(self, tokens: Tensor) -> Tensor:
        """An MLP over each column of tokens and its two neighbours: where a wall meets the floor gives its depth."""
        columns = self.column_norm(tokens).unflatten(1, (GRID, GRID)).transpose(1, 2).flatten(2)
        padded = functional.pad(columns, (0, 0, 1, 1))
        mixed = self.columns(torch.cat([padded[:, :-2], columns, padded[:, 2:]], 2))
        return mixed.unflatten(2, (GRID, -1)).transpose(1, 2).flatten(1, 2)
