"""How each kind of binocular encoder gives a pose and a visibility, and what else it is taught on the way."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from agents.debit import dense
from agents.debit.matcher import NEAREST, BinocularMatcher, Estimate, Senses, View
from agents.debit.pairs import own_then_goal
from agents.debit.planar import XZ, camera_pose, carry, patch_points
from agents.debit.sizes import GRID
from agents.debit.vit import BinocularViT
from agents.layers.linear import Linear
from agents.layers.objective import Batch
from agents.layers.replay import constant
from imagenav_gym.datasets.pair_labels import VISIBLE

PROJECTION = 64
HIDDEN = 512
DESCRIPTOR = 64
TRUSTED_METRES, TRUSTED_DEGREES = (1.2, 0.5), (30.0, 10.0)
"""The errors of a pose that is roughly right, and of one that is closely right."""
GLIMPSED = 0.05
"""The overlap from which a photographed object's place is supervised."""

Terms = dict[str, Tensor]


class Prediction(NamedTuple):
    """The goal's camera in the own camera's frame (x right, y up, z backwards), and the share of it in view."""

    translation: Tensor
    rotation: Tensor
    visibility: Tensor


def _mlp(outputs: int) -> nn.Module:
    return nn.Sequential(Linear(GRID**2 * PROJECTION, HIDDEN), nn.ReLU(), Linear(HIDDEN, outputs))


class ViTHeads(nn.Module):
    """The paper's: a projection of each token, then three MLPs. Dense supervision adds linear layers on the tokens."""

    def __init__(self, width: int, dense: bool) -> None:
        super().__init__()
        self.projection = Linear(width, PROJECTION)
        self.translation, self.rotation, self.visibility = _mlp(3), _mlp(9), _mlp(1)
        if dense:
            self.encoded = Linear(width, DESCRIPTOR + 3)
            self.decoded = Linear(width, DESCRIPTOR + 2)

    def forward(self, network: BinocularViT, images: Tensor, labels: Batch | None) -> tuple[Prediction, Terms]:
        """From images (N, 2, 3, 112, 112). With `labels`, also the dense losses."""
        encoded = network.encode(own_then_goal(images))
        decoded = network.decode(*encoded.chunk(2))
        features = self.projection(decoded).flatten(1)
        prediction = Prediction(
            self.translation(features).float(),
            self.rotation(features).float().view(-1, 3, 3),
            self.visibility(features).float()[:, 0],
        )
        if labels is None:
            return prediction, {}
        keys, log_depth, normals = self.encoded(encoded).float().split([DESCRIPTOR, 1, 2], 2)
        queries, no_match, covisibility = self.decoded(decoded).float().split([DESCRIPTOR, 1, 1], 2)
        logits = torch.cat([queries @ keys[len(images) :].mT / math.sqrt(DESCRIPTOR), no_match], 2)
        matches = labels["matches"][:, 0]
        return prediction, dense.surface_terms(log_depth, normals, labels) | {
            "matches": dense.match_loss(logits, matches),
            "covisibility": dense.covisibility_loss(covisibility[..., 0], matches),
        }

    def correspondences(self, network: BinocularViT, images: Tensor) -> Tensor:
        """(N, own patch, goal patch): how strongly the network ties each two."""
        return network.last_attention(*network.encode(own_then_goal(images)).chunk(2))


class MatcherHeads(nn.Module):
    """As `ViTHeads`, but with no weights: the matcher solves for the pose itself."""

    def forward(self, network: BinocularMatcher, images: Tensor, labels: Batch | None) -> tuple[Prediction, Terms]:
        views, own, goal = _look(network, images)
        first, last = network.estimate(own, goal)
        prediction = Prediction(*camera_pose(last.pose, own.lens[:, 0], goal.lens[:, 0]), last.visibility)
        if labels is None:
            return prediction, {}
        walls = nn.functional.normalize(own_then_goal(labels["walls"]), dim=1, eps=0.1)
        terms = dense.surface_terms(views.log_depth, views.normals, labels) | {
            "walls": dense.both_views((views.walls[:, 0] - walls).norm(dim=1)),
            "lens": dense.both_views((views.lens[:, 0] - own_then_goal(labels["lenses"])).square().sum(1)),
        }
        early, late = (_round_terms(estimate, labels) for estimate in (first, last))
        terms |= {name: early[name] / 2 + late[name] for name in late}
        backwards = dense.match_loss(network.match(own, goal), labels["matches"][:, 0])
        terms["matches"] = (terms["matches"] + backwards / 2) / 2
        if network.senses:
            terms |= _sense_terms(network.senses, views, own, goal, first, last, labels)
        return prediction, terms

    def correspondences(self, network: BinocularMatcher, images: Tensor) -> Tensor:
        _, last = network.estimate(*_look(network, images)[1:])
        return last.landed()

    def subject_scores(self, network: BinocularMatcher, batch: Batch) -> Terms:
        """How well a photographed object is placed, if the network has that head."""
        if not (network.senses and network.senses.subject):
            return {}
        _, own, goal = _look(network, batch["images"])
        found = network.senses.subject(goal, network.estimate(own, goal)[1])
        metres = (found - batch["subject"])[:, 0].norm(dim=1)[_overlap(batch) > VISIBLE]
        return {"object_within_1m": metres <= 1, "median_object_metres": metres}


def _look(network: BinocularMatcher, images: Tensor) -> tuple[View, View, View]:
    """Both views together, the own one, and the goal."""
    views = network.look(own_then_goal(images))
    own, goal = (View(*half) for half in zip(*(field.chunk(2) for field in views), strict=True))
    return views, own, goal


def _round_terms(estimate: Estimate, labels: Batch) -> Terms:
    matches, pose = labels["matches"][:, 1], labels["level_pose"]
    points = patch_points(labels["depth"][:, 1], labels["lenses"][:, 1])
    found = torch.cat([estimate.points[..., XZ], estimate.normals], 2)
    errors = (found - carry(points, labels["normals"][:, 1], pose)).abs().sum(2)
    # Logarithms, so that pairs which cannot be solved do not outweigh those that nearly are.
    shift, turn = ((estimate.pose - pose).view(-1, 2, 2).norm(dim=2) * constant((2, 8), pose.device)).log1p().unbind(1)
    return {
        "matches": dense.match_loss(estimate.match_logits, matches),
        "covisibility": dense.covisibility_loss(estimate.covisibility_logits, matches),
        "points": dense.weighted_mean(errors, dense.covisibility(matches)),
        "level_pose": (shift + turn) * (_overlap(labels) > VISIBLE),
    }


def _overlap(labels: Batch) -> Tensor:
    """The larger of the shares that each view sees of the other. A narrow view can lie wholly within a wide one."""
    return dense.covisibility(labels["matches"]).mean(2).amax(1)


def _sense_terms(
    senses: Senses, views: View, own: View, goal: View, first: Estimate, last: Estimate, labels: Batch
) -> Terms:
    ranges = own_then_goal(labels["ranges"])
    errors = (senses.log_ranges(views) - (ranges.clamp(min=0) + NEAREST).log()).abs() * (ranges >= 0)
    terms, metres = {"ranges": dense.both_views(errors.mean(1))}, constant(TRUSTED_METRES, errors.device)
    if senses.subject:
        in_own, in_goal = (senses.subject(goal, last) - labels["subject"]).norm(dim=2).unbind(1)
        overlaps = _overlap(labels) > GLIMPSED
        terms["subject"] = (3 * in_goal).log1p() / 2 + (3 * in_own).log1p() * overlaps
        # Most views of these pairs are aimed at some object, so a blind guess is often near one.
        right = (in_own[:, None] < metres) & overlaps[:, None]
    else:
        pose, truth = last.pose, labels["level_pose"]
        aligned = (pose * truth)[:, 2:].sum(1, keepdim=True) > constant(TRUSTED_DEGREES, pose.device).deg2rad().cos()
        right = ((pose - truth)[:, :2].norm(dim=1, keepdim=True) < metres) & aligned
    logits = senses.trust_logits(own, goal, first, last)
    trust = nn.functional.binary_cross_entropy_with_logits(logits, right.float(), reduction="none")
    return terms | {"trust": trust.mean(1)}
