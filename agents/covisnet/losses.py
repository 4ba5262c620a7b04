"""The paper's losses. Each gives one value for each pair or map."""

import torch
from torch import Tensor
from torch.nn import functional

DICE_SHARE = 0.75
MAP_WEIGHT = 1.5


def gaussian_nll(squared_error: Tensor, variance: Tensor) -> Tensor:
    """Without its constant."""
    return (variance.log() + squared_error / variance) / 2


def position_loss(position: Tensor, variance: Tensor, truth: Tensor) -> Tensor:
    """The mean over the three axes."""
    return gaussian_nll((position - truth).square(), variance).mean(1)


def squared_chord(rotation: Tensor, truth: Tensor) -> Tensor:
    """2 d² (4 - d²), for the distance d between two unit quaternions. Negating either changes d² to 4 - d²."""
    squared = (rotation - truth).square().sum(1)
    return 2 * squared * (4 - squared)


def rotation_loss(rotation: Tensor, variance: Tensor, truth: Tensor) -> Tensor:
    return gaussian_nll(squared_chord(rotation, truth), variance)


def map_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Soft Dice, smoothed by one cell so that an empty map is defined, and binary cross-entropy."""
    logits, truth = logits.flatten(1), truth.flatten(1).to(logits.dtype)
    shares = torch.sigmoid(logits)
    dice = (2 * (shares * truth).sum(1) + 1) / ((shares + truth).sum(1) + 1)
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(1)
    return DICE_SHARE * (1 - dice) + (1 - DICE_SHARE) * entropy
