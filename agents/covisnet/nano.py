"""Nano's network: DEBiT-nano's matcher on DINOv2's tokens, and a map that is drawn by geometry.

It takes the cameras to be level and on one floor. A planar pose is (x, z, cos yaw, sin yaw), as in `debit.planar`.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from agents.covisnet.network import CoViSNet
from agents.covisnet.poses import Poses, rotation_matrix
from agents.covisnet.sizes import GEOMETRY, CoViSShape
from agents.debit.matcher import BinocularMatcher, Estimate, View
from agents.debit.planar import XZ, patch_points, rotate
from agents.debit.sizes import GRID, MatcherShape
from agents.layers.linear import Linear
from agents.layers.transformer import layer_norm
from imagenav_gym.teams.maps import CELL, CELLS

POOLED = 32
HIDDEN = 128
RAYS, RINGS, CHANNELS = 3, 16, 6
"""A view's fan: rays for each column of tokens, steps of depth, and values at each place."""
REACH = 5.0
"""The depth of a fan, in metres."""
SIDE = CELLS // 2
"""Of the grid on which fans are laid."""


class Matched(NamedTuple):
    """Everything about pairs taken both ways: the first robots' rows, then the second ones'."""

    rounds: tuple[Estimate, Estimate]
    planar: Tensor
    poses: Poses
    summary: Tensor


def planar_pose(position: Tensor, rotation: Tensor) -> Tensor:
    return torch.cat([position[:, XZ], rotation_matrix(rotation)[:, 0, XZ]], 1)


def invert(pose: Tensor) -> Tensor:
    turn = torch.stack([pose[:, 2], -pose[:, 3]], 1)
    return torch.cat([-rotate(pose[:, None, :2], turn)[:, 0], turn], 1)


def _other_way(rows: Tensor) -> Tensor:
    return torch.cat(rows.chunk(2)[::-1])


def _mlp(inputs: int, outputs: int) -> nn.Module:
    last = Linear(HIDDEN, outputs)
    nn.init.normal_(last.weight, std=0.01)
    return nn.Sequential(Linear(inputs, HIDDEN), nn.GELU(), Linear(HIDDEN, HIDDEN), nn.GELU(), last)


class PoseHead(nn.Module):
    """Blends the fit from each side with a free guess, which serves views that share nothing, and gives variances."""

    width = 4 * POOLED + 20

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pool = nn.Sequential(layer_norm(width), Linear(width, POOLED))
        self.blend = _mlp(self.width, 10)
        self.spread = _mlp(self.width + 10, 4)

    def forward(self, first: Estimate, last: Estimate) -> Matched:
        tokens, seen = self.pool(last.tokens).float(), last.covisibility_logits.detach().sigmoid()[..., None]
        pooled = torch.cat([tokens.mean(1), (tokens * seen).sum(1) / (1 + seen.sum(1))], 1)
        fits = torch.stack([last.pose, invert(_other_way(last.pose))], 1)
        # Two fits that agree are seldom wrong.
        gaps = torch.cat([last.pose - first.pose, fits[:, 0] - fits[:, 1]], 1).unflatten(1, (4, 2)).norm(dim=2)
        signs = torch.cat([gaps, seen.mean(1), seen.amax(1)], 1).detach().add(0.02).log() / 2
        side = torch.cat([pooled, signs, last.pose.detach()], 1)
        summary = torch.cat([side, _other_way(side)], 1)

        guess, gates = self.blend(summary).float().split([4, 6], 1)
        gates = (3 * gates).unflatten(1, (3, 2, 1)).softmax(1)
        shift, turn = (gates * torch.cat([fits, guess[:, None]], 1).unflatten(2, (2, 2))).sum(1).unbind(1)
        planar = torch.cat([shift, functional.normalize(turn, dim=1, eps=1e-3)], 1)

        log_variances = self.spread(torch.cat([summary, gates.flatten(1), shift, turn], 1).detach()).float()
        half, zero = torch.atan2(planar[:, 3], planar[:, 2]) / 2, torch.zeros_like(planar[:, 0])
        position = torch.stack([planar[:, 0], zero, planar[:, 1]], 1)
        rotation = torch.stack([zero, half.sin(), zero, half.cos()], 1)
        return Matched((first, last), planar, Poses.from_log_variances(position, rotation, 3 * log_variances), summary)


class Mapper(nn.Module):
    """Reads a fan of floor from each message, lays it on the map at the sender's pose, and completes the picture."""

    cells: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.fan = nn.Sequential(Linear(GRID * features, 192), nn.GELU(), Linear(192, RAYS * RINGS * CHANNELS))
        self.columns = nn.Parameter(torch.zeros(GRID, GRID * features))
        offsets = (torch.arange(SIDE) - (SIDE - 1) / 2) * CELL * CELLS / SIDE
        self.register_buffer("cells", torch.stack([offsets.repeat(SIDE), offsets.repeat_interleave(SIDE)], 1))
        self.fine = nn.Conv2d(2 * CHANNELS + 4, 32, 4, 2, 1)
        self.down = nn.Conv2d(32, 48, 3, 2, 1)
        self.coarse = nn.ModuleList(nn.Conv2d(48, 48, 3, padding=1) for _ in range(2))
        self.prior = nn.Parameter(torch.zeros(48, 8, 8))
        self.up = nn.ConvTranspose2d(48, 32, 3, 2, 1)
        self.last = nn.Conv2d(32, 16, 3, padding=1)
        self.direct = nn.Conv2d(2 * CHANNELS + 4, 4, 1)

    def lay(self, messages: Tensor, poses: Tensor) -> Tensor:
        """(rows, CHANNELS + 1, SIDE, SIDE): the fans at planar poses, and in the last channel where they reach."""
        columns = messages.unflatten(1, (GRID, GRID)).transpose(1, 2).flatten(2)
        fans = self.fan(columns + self.columns).float().unflatten(2, (RAYS, RINGS, CHANNELS)).flatten(1, 2)
        fans = functional.pad(fans, (0, 1), value=1).permute(0, 3, 2, 1)
        back = invert(poses)
        x, z = (rotate(self.cells.expand(len(poses), -1, -1), back[:, 2:]) + back[:, None, :2]).unbind(2)
        depth, half_width = (-z).clamp(min=1e-3), messages[:, :1, 3].detach().clamp(min=0.1)
        places = torch.stack([x / (depth * half_width), 2 * (depth / REACH).sqrt() - 1], 2).clamp(-2, 2)
        return functional.grid_sample(fans, places.unflatten(1, (SIDE, SIDE)), align_corners=False)

    def forward(self, own: Tensor, evidence: Tensor) -> Tensor:
        here = functional.pad(own.new_ones(len(own), 1), (2, 1))
        cells = self.cells.T.unflatten(1, (SIDE, SIDE)).expand(len(own), -1, -1, -1) / 3
        layers = torch.cat([self.lay(own, here), evidence / (1 + evidence[:, -1:]), cells], 1)
        fine = self.fine(layers).relu()
        coarse = self.down(fine).relu() + self.prior
        for layer in self.coarse:
            coarse = coarse + layer(coarse).relu()
        logits = functional.pixel_shuffle(self.last(fine + self.up(coarse).relu()), 4)
        return 4 * (logits + functional.pixel_shuffle(self.direct(layers), 2))[:, 0].float()


class NanoCoViSNet(CoViSNet):
    """A token of a message holds its log depth, normal, the view's lens and walls, then what is left for its looks."""

    summary_width = PoseHead.width

    def __init__(self, shape: CoViSShape, layers: MatcherShape) -> None:
        super().__init__(shape)
        self.matcher = BinocularMatcher(layers)
        self.matcher.stem = Linear(shape.backbone.features, layers.width)  # type: ignore[assignment]
        self.pack = Linear(layers.width, shape.features - GEOMETRY)
        self.unpack = nn.Sequential(Linear(shape.features, layers.width), layer_norm(layers.width))
        self.head = PoseHead(layers.width)
        self.mapper = Mapper(shape.features)

    def reduce(self, features: Tensor) -> Tensor:
        tokens, surface, lens, walls = self.matcher.perceive(features)
        return torch.cat([surface, lens, walls, self.pack(tokens).float()], 2)

    def view(self, messages: Tensor) -> View:
        log_depth, normals, lens, walls = messages[..., :GEOMETRY].split([1, 2, 4, 2], 2)
        points = patch_points(log_depth[..., 0].clamp(max=4).exp(), lens[:, 0].detach())
        tokens, no_colours = self.unpack(messages), messages[..., :0]
        return View(tokens, self.matcher.descriptor(tokens), log_depth, points, normals, lens, walls, no_colours)

    def match(self, views: View) -> Matched:
        """Pairs each view in the first half with that in the second, both ways."""
        return self.head(*self.matcher.estimate(views, View(*map(_other_way, views))))

    def relate(self, own: Tensor, peers: Tensor) -> tuple[Poses, Tensor]:
        matched = self.match(self.view(torch.cat([own, peers])))
        return matched.poses.rows(slice(len(own))), matched.summary[: len(own)]

    def relate_both_ways(self, first: Tensor, second: Tensor) -> Poses:
        return self.match(self.view(torch.cat([first, second]))).poses

    def evidence(self, own: Tensor, peers: Tensor, poses: Poses) -> Tensor:
        """A fan counts as far as its pose is sure. With no poses it cannot be placed, and does not count."""
        weights = poses.sureness().prod(1) * (4 * (self.shape.map_poses != "none"))
        return self.mapper.lay(peers, planar_pose(poses.position, poses.rotation)) * weights[:, None, None, None]

    def decode_map(self, own: Tensor, evidence: Tensor) -> Tensor:
        return self.mapper(own, evidence)
