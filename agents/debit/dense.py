"""Losses on the geometry that a simulator labels for free. Each gives one value for each pair."""

from torch import Tensor
from torch.nn import functional

from agents.debit.pairs import own_then_goal
from agents.layers.objective import Batch

NO_MATCH_WEIGHT = 0.5


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Over a view's patches. Less than one patch's worth of weight counts for less."""
    return (values * weights).sum(1) / weights.sum(1).clamp(min=1)


def both_views(values: Tensor) -> Tensor:
    """The mean of each pair's two values, which are ordered as `own_then_goal` orders them."""
    return values.view(2, -1).mean(0)


def surface_terms(log_depth: Tensor, normals: Tensor, batch: Batch) -> dict[str, Tensor]:
    """L1 on both views' log depths (2 N, 49, 1) and normals (2 N, 49, 2), wherever a patch shows something."""
    depth = own_then_goal(batch["depth"])
    errors = {
        "depth": (log_depth[..., 0] - depth.clamp(min=1e-3).log()).abs(),
        "normals": (normals - own_then_goal(batch["normals"])).abs().sum(2),
    }
    return {name: both_views(weighted_mean(error, (depth > 0).float())) for name, error in errors.items()}


def match_loss(logits: Tensor, matches: Tensor) -> Tensor:
    """Cross-entropy against true overlaps (N, 49, 50)."""
    entropies = -matches * logits.log_softmax(2)
    return (entropies[..., :-1].sum(2) + NO_MATCH_WEIGHT * entropies[..., -1]).mean(1)


def covisibility(matches: Tensor) -> Tensor:
    """The share of each patch that the other view sees."""
    return (1 - matches[..., -1]).clamp(0, 1)


def covisibility_loss(logits: Tensor, matches: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, covisibility(matches), reduction="none").mean(1)
