"""Observations as networks take them, whichever way they arrive."""

import torch
from torch import Tensor
from torch.nn import functional

from agents.layers.replay import constant
from imagenav_gym.errors import ImageNavError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def square_images(images: Tensor, side: int) -> Tensor:
    """Uint8 (batch, 3, side, side), from an environment's uint8 images or Stable-Baselines3's floats in 0 to 1."""
    if images.is_floating_point():
        if images.max() > 1:
            raise ImageNavError("Images must be uint8, or floats from 0 to 1. Leave `normalize_images` at True.")
        images = (images * 255).round().to(torch.uint8)
    if images.ndim != 4 or 3 not in (images.shape[1], images.shape[3]):
        raise ImageNavError(f"Expected a batch of RGB images, but got the shape {tuple(images.shape)}.")
    if images.shape[1] != 3:
        images = images.permute(0, 3, 1, 2)
    if images.shape[2:] == (side, side):
        return images
    # Rounded, because the released agents were trained on torchvision's resizing of uint8 images.
    return functional.interpolate(images.float(), (side, side), mode="bilinear", antialias=True).round().to(torch.uint8)


def standardise(images: Tensor) -> Tensor:
    """ImageNet's normalisation of uint8 images (batch, 3, height, width)."""
    mean, std = _statistics(images.device)
    return images.to(torch.float32, memory_format=torch.contiguous_format).sub_(mean).div_(std)


def unstandardise(images: Tensor) -> Tensor:
    mean, std = _statistics(images.device)
    return (images * std + mean).round().clamp(0, 255).to(torch.uint8)


def _statistics(device: torch.device) -> Tensor:
    return 255 * constant((IMAGENET_MEAN, IMAGENET_STD), device).view(2, 3, 1, 1)


def action_indices(actions: Tensor) -> Tensor:
    """Indices (batch,), from integers or from Stable-Baselines3's one-hot rows, (batch, n) or (batch, 1, n)."""
    return (actions.argmax(-1) if actions.is_floating_point() else actions.long()).flatten()
