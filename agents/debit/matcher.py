"""Nano's binocular encoder: it finds the goal's patches in the own view, and solves for the pose in closed form.

Points and normals are in their view's level frame: x right, y up from the floor, z backwards. Normals are horizontal,
(x, z). A pose (x, z, cos yaw, sin yaw) is the goal's level frame in the own one, with yaw to the left.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from agents.debit.planar import XZ, carry, patch_points, rotate, solve_pose
from agents.debit.sizes import GRID, PATCH, MatcherShape
from agents.layers.linear import Linear
from agents.layers.transformer import EncoderBlock, layer_norm, sincos_positions
from imagenav_gym.datasets.pair_labels import RAYS

NEAREST = 0.2
"""Metres added to a free range before its logarithm is taken."""

CELL = 4
"""The side, in pixels, of what the stem's first layer sees."""


class View(NamedTuple):
    """What one image gives, for each of its 49 tokens. `lens` and `walls` are the same for all."""

    tokens: Tensor
    descriptors: Tensor
    log_depth: Tensor
    points: Tensor
    normals: Tensor
    lens: Tensor
    """The tangents of half the two fields of view, the tilt, and the height above the floor."""
    walls: Tensor
    """The cosine and sine of 4 times the walls' yaw; shorter where it is unsure."""
    colours: Tensor
    """The patch's mean, from 0 to 255."""


class Estimate(NamedTuple):
    """What one round makes of a pair, for each of the goal's tokens."""

    tokens: Tensor
    match_logits: Tensor
    """(batch, 49, 50): over the own tokens, then "no match"."""
    covisibility_logits: Tensor
    points: Tensor
    """Where the token lies in the own frame."""
    normals: Tensor
    pose: Tensor

    @property
    def visibility(self) -> Tensor:
        return self.covisibility_logits.sigmoid().mean(1)

    def landed(self) -> Tensor:
        """(batch, own token, goal token): the share of the one that is believed to be seen in the other."""
        return (self.match_logits[..., :-1].softmax(2) * self.covisibility_logits.sigmoid()[..., None]).mT


class Stem(nn.Module):
    """From uint8 images (batch, 3, 112, 112) to tokens."""

    def __init__(self, width: int) -> None:
        super().__init__()
        quarter, half = width // 4, width // 2
        self.cells = Linear(3 * CELL**2 + 3, quarter)
        self.first = nn.Conv2d(quarter, half, 3, 2, 1)
        self.residual = nn.Conv2d(half, half, 3, 1, 1)
        self.last = nn.Conv2d(half, width, 3, 2, 1)
        for layer in self.cells, self.first, self.residual, self.last:
            nn.init.kaiming_normal_(layer.weight)

    def forward(self, images: Tensor) -> Tensor:
        cells = images.unfold(2, CELL, CELL).unfold(3, CELL, CELL).permute(0, 2, 3, 1, 4, 5).flatten(4).float()
        colours = cells.mean(4, keepdim=True)
        detail = cells.sub_(colours).flatten(3)
        # Faint contrast is raised: a bare wall's grain and a white cornice give depth as well as a picture does.
        detail /= detail.norm(dim=3, keepdim=True) / math.sqrt(detail.shape[3]) + 4
        maps = self.cells(torch.cat([detail, colours[..., 0] / 32 - 4], 3)).relu().permute(0, 3, 1, 2)
        maps = self.first(maps).relu_()
        return self.last(maps + self.residual(maps).relu_()).flatten(2).mT


class Round(nn.Module):
    """A block that is told each goal token's match, corrects it, and weighs it for the pose."""

    def __init__(self, shape: MatcherShape) -> None:
        super().__init__()
        self.matched = Linear(shape.width + 18, shape.width)
        self.block = EncoderBlock(shape.width, shape.heads)
        self.norm = layer_norm(shape.width)
        self.head = Linear(shape.width, 9)
        nn.init.normal_(self.head.weight, std=0.01)

    def forward(self, tokens: Tensor, own: View, goal: View, match_logits: Tensor, last: Tensor | None) -> Estimate:
        """`last` is the pose of the round before, if there was one."""
        matches, unmatched = match_logits[..., :-1].softmax(2), match_logits.softmax(2)[..., -1:]
        # Geometry stays in float32: under autocast this small matrix product would round it to centimetres.
        with torch.autocast(tokens.device.type, enabled=False):
            points, normals = (matches @ torch.cat([own.points, own.normals], 2)).split([3, 2], 2)
        expected = (
            torch.cat([goal.points[..., XZ], goal.normals], 2)
            if last is None
            else carry(goal.points, goal.normals, last)
        )
        gaps = expected - torch.cat([points[..., XZ], normals], 2)
        sureness = (own.walls * own.walls).sum(2, keepdim=True) * (goal.walls * goal.walls).sum(2, keepdim=True)
        geometry = [points, normals, goal.points, goal.normals, gaps, unmatched, matches.amax(2, keepdim=True)]
        told = torch.cat([*geometry, gaps[..., :2].square().sum(2, keepdim=True).log1p(), sureness.detach()], 2)
        found = matches @ own.tokens
        tokens = self.block(tokens + self.matched(torch.cat([found, told.to(found.dtype)], 2)))

        outputs = self.head(self.norm(tokens)).float()
        covisibility, point_change, normal_change, weights, trust = outputs.split([1, 3, 2, 2, 1], 2)
        points, normals = points + point_change, normals + normal_change
        weights = covisibility.detach().sigmoid() * functional.softplus(2 * weights) + 1e-6
        walls = None if last is None else (own.walls[:, 0].detach(), goal.walls[:, 0].detach(), trust.mean((1, 2)))
        pose = solve_pose(points[..., XZ], normals, goal.points[..., XZ], goal.normals, weights, walls)
        return Estimate(tokens, match_logits, covisibility[..., 0], points, normals, pose)


class Subject(nn.Module):
    """Finds the object that a goal photograph is of: a weighted mean of its patches' points, each shifted."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.head = nn.Sequential(layer_norm(2 * width), Linear(2 * width, width), nn.GELU(), Linear(width, 3))

    def forward(self, goal: View, last: Estimate) -> Tensor:
        """(batch, 2, 2): its x and z in the own level frame, then in the goal's."""
        logits, shifts = self.head(torch.cat([goal.tokens, last.tokens], 2)).float().split([1, 2], 2)
        place = (logits.softmax(1) * (goal.points[..., XZ] + shifts)).sum(1, keepdim=True)
        return torch.cat([rotate(place, last.pose[:, 2:]) + last.pose[:, None, :2], place], 1)


class Senses(nn.Module):
    """The heads for a policy that reads no tokens. With a `subject`, trust is in that one's place, not in the pose."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.narrow = Linear(width, 24)
        self.floor = nn.Sequential(Linear(GRID**2 * 24, 256), nn.GELU(), Linear(256, len(RAYS)))
        self.judge = nn.Sequential(Linear(2 * width + 18, width), nn.GELU(), Linear(width, 2))
        self.subject: Subject | None = None

    def log_ranges(self, view: View) -> Tensor:
        """(batch, 17): the logarithm of `NEAREST` plus the metres that the body can walk along each ray."""
        return self.floor(self.narrow(view.tokens).flatten(1)).float()

    def trust_logits(self, own: View, goal: View, first: Estimate, last: Estimate) -> Tensor:
        """(batch, 2): that the pose is roughly right, and that it is closely right."""
        tokens = functional.layer_norm(last.tokens.float(), last.tokens.shape[2:])
        seen = last.covisibility_logits.detach().sigmoid()[..., None]
        pooled = [tokens.mean(1), (tokens * seen).sum(1) / (1 + seen.sum(1))]
        change = (last.pose - first.pose).view(-1, 2, 2).norm(dim=2).mul(8).log1p()
        peaks = last.match_logits.softmax(2)[..., :-1].amax(2, keepdim=True)
        shares = [seen.mean(1), seen.amax(1), (seen * peaks).mean(1)]
        facts = torch.cat([last.pose.asinh(), change, *shares, *(share.add(0.01).log() / 2 for share in shares)], 1)
        with torch.no_grad():
            # Look-alikes mostly differ in shade, by less than descriptors tell.
            gaps = (goal.colours[:, :, None] - own.colours[:, None]).abs().mean(3)
            matches = last.match_logits[..., :-1].softmax(2)
            each = torch.stack([(matches * gaps).sum(2), gaps.amin(2), gaps.diagonal(0, 1, 2)], 2).log1p() - 2
            colours = [2 * each.mean(1), 2 * (each * seen).sum(1) / (seen.sum(1) + 0.01)]
        return self.judge(torch.cat([*pooled, facts.detach(), *colours], 1)).float()


class BinocularMatcher(nn.Module):
    positions: Tensor
    usual_lens: Tensor

    def __init__(self, shape: MatcherShape) -> None:
        super().__init__()
        width = shape.width
        self.view_widths = [width, shape.descriptor, 1, 3, 2, 4, 2, 3]
        self.output_width = width + 9
        self.stem = Stem(width)
        self.register_buffer("positions", sincos_positions(GRID, width))
        self.register_buffer("usual_lens", torch.tensor([*[math.tan(math.radians(shape.hfov) / 2)] * 2, 0, 1.25]))
        self.column_norm = layer_norm(width)
        self.columns = nn.Sequential(Linear(3 * GRID * width, width), nn.GELU(), Linear(width, GRID * width))
        self.encoder = nn.Sequential(EncoderBlock(width, shape.heads), EncoderBlock(width, shape.heads))
        self.encoder_norm = layer_norm(width)
        self.descriptor = Linear(width, shape.descriptor)
        self.head = Linear(width, 9)
        nn.init.normal_(self.head.weight, std=0.01)
        self.no_match = nn.Parameter(torch.zeros(2))
        self.log_strictness = nn.Parameter(torch.zeros(2))
        self.rounds = nn.ModuleList([Round(shape), Round(shape)])
        self.query = nn.Sequential(layer_norm(width), Linear(width, shape.descriptor))
        self.decoder_norm = layer_norm(width)
        self.senses = Senses(width) if shape.senses else None

    def encode(self, images: Tensor) -> Tensor:
        """A `View` of uint8 images (batch, 3, 112, 112), joined into one tensor so that it can be cached."""
        return torch.cat(self.look(images), 2)

    def view(self, encoded: Tensor) -> View:
        return View(*encoded.split(self.view_widths, 2))

    def perceive(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """From what the stem takes: tokens, each one's log depth and normal, and their vote on the lens and walls."""
        tokens = self.stem(inputs)
        tokens = tokens + self.positions.to(tokens.dtype)
        tokens = self.encoder_norm(self.encoder(tokens + self._mix_columns(tokens)))
        surface, votes = self.head(tokens).float().split([3, 6], 2)
        lens, walls = votes.mean(1, keepdim=True).expand_as(votes).split([4, 2], 2)
        return tokens, surface, self.usual_lens + lens / 4, walls

    def look(self, images: Tensor) -> View:
        tokens, surface, lens, walls = self.perceive(images)
        log_depth, normals = surface.split([1, 2], 2)
        points = patch_points(log_depth[..., 0].clamp(max=4).exp(), lens[:, 0].detach())
        colours = functional.avg_pool2d(images[:, :, ::2, ::2].float(), PATCH // 2).flatten(2).mT
        return View(tokens, self.descriptor(tokens), log_depth, points, normals, lens, walls, colours)

    def match(self, view: View, other: View) -> Tensor:
        """Logits (batch, 49, 50) of where each token is in the other view, from looks and height alone."""
        return self._with_no_match(self._similarity(view.descriptors, view, other), 0)

    def estimate(self, own: View, goal: View) -> tuple[Estimate, Estimate]:
        """Both rounds. The second favours the matches that agree with the first one's pose."""
        first = self.rounds[0](goal.tokens, own, goal, self.match(goal, own), None)
        pose = first.pose.detach()
        with torch.no_grad():
            x, z = carry(goal.points, goal.normals, pose)[..., :2, None].unbind(2)
            gaps = ((x - own.points[:, None, :, 0]).square() + (z - own.points[:, None, :, 2]).square()).mul(4).log1p()
        similarity = self._similarity(goal.descriptors + self.query(first.tokens), goal, own)
        logits = self._with_no_match(similarity - self.log_strictness[1].exp() * gaps, 1)
        return first, self.rounds[1](first.tokens, own, goal, logits, pose)

    def decode(self, encoded: Tensor, goals: Tensor) -> Tensor:
        """(batch, 49, output_width): each own token, its depth, normal and share of the goal; pose and visibility."""
        own = self.view(encoded)
        _, last = self.estimate(own, self.view(goals))
        landed = last.landed()
        share = landed.sum(2, keepdim=True)
        tokens = self.decoder_norm(own.tokens + landed @ last.tokens / (1 + share))
        pair = torch.cat([last.pose, last.visibility[:, None]], 1)[:, None].expand(-1, GRID**2, -1)
        return torch.cat([tokens, own.log_depth, own.normals, share.log1p(), pair], 2)

    def _similarity(self, queries: Tensor, view: View, other: View) -> Tensor:
        likeness = (queries @ other.descriptors.mT).float() / math.sqrt(queries.shape[2])
        rise = (view.points[..., 1:2] - other.points[:, None, :, 1]).detach().abs()
        return likeness - 2 * self.log_strictness[0].exp() * rise

    def _with_no_match(self, similarity: Tensor, index: int) -> Tensor:
        return torch.cat([similarity, self.no_match[index].expand(*similarity.shape[:2], 1)], 2)

    def _mix_columns(self, tokens: Tensor) -> Tensor:
        """An MLP over each column of tokens and its two neighbours: where a wall meets the floor gives its depth."""
        columns = self.column_norm(tokens).unflatten(1, (GRID, GRID)).transpose(1, 2).flatten(2)
        padded = functional.pad(columns, (0, 0, 1, 1))
        mixed = self.columns(torch.cat([padded[:, :-2], columns, padded[:, 2:]], 2))
        return mixed.unflatten(2, (GRID, -1)).transpose(1, 2).flatten(1, 2)
