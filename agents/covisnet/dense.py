"""What nano is taught beside the paper's losses: DEBiT-nano's dense geometry, and a forgiving loss on its pose."""

import torch
from torch import Tensor
from torch.nn import functional

from agents.covisnet.nano import Matched, planar_pose
from agents.debit.dense import both_views, surface_terms
from agents.debit.matcher import View
from agents.debit.pose_heads import _round_terms as round_terms
from agents.layers.objective import Batch

WEIGHTS = {
    "depth": 2.0,
    "normals": 2.0,
    "walls": 1.0,
    "lens": 4.0,
    "matches": 2.0,
    "covisibility": 2.0,
    "points": 0.3,
    "level_pose": 0.3,
    "blended_pose": 0.4,
    "position": 0.05,
    "rotation": 0.05,
}


def dense_terms(matched: Matched, views: View, batch: Batch, edges: tuple[Tensor, Tensor, Tensor]) -> dict[str, Tensor]:
    """One value for each pair. `edges` holds the group, the own robot and the peer of each of `matched`'s rows."""
    group, own, peer = edges
    both = group[:, None], torch.stack([own, peer], 1)
    labels = {name: batch[name][both] for name in ("depth", "normals", "lenses")} | {
        "matches": batch["matches"][group, peer, own].float()[:, None].expand(-1, 2, -1, -1),
        "level_pose": planar_pose(batch["positions"][edges], batch["rotations"][edges]),
        "visibility": batch["overlaps"][group, peer, own],
    }
    early, late = (round_terms(estimate, labels) for estimate in matched.rounds)
    shift, turn = (matched.planar - labels["level_pose"]).unflatten(1, (2, 2)).norm(dim=2).unbind(1)
    terms = {name: early[name] / 2 + late[name] for name in late} | {
        "blended_pose": (2 * shift).log1p() + (8 * turn).log1p(),
        "walls": (views.walls[:, 0] - functional.normalize(batch["walls"][group, own], dim=1, eps=0.1)).norm(dim=1),
        "lens": (views.lens[:, 0] - batch["lenses"][group, own]).square().sum(1),
    }
    one_way = {name: labels[name][: len(group) // 2] for name in ("depth", "normals")}
    return {name: both_views(term) for name, term in terms.items()} | surface_terms(
        views.log_depth, views.normals, one_way
    )
