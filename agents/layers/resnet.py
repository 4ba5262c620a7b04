"""Habitat's visual encoder: a narrow ResNet with GroupNorm, between running input statistics and a linear layer."""

import math
from collections.abc import Callable
from typing import Any

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional

from agents.layers.images import IMAGENET_MEAN, IMAGENET_STD
from agents.layers.linear import Linear

HALVED_WHITE = 4 * 255


class ResNetShape(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults make a half-width ResNet-18."""

    resolution: int = 112
    """The side of the input, before it is pooled to half."""
    width: int = 32
    blocks: int = 2
    """In each of the four stages."""
    groups: int = 16
    compressed: int = 2048
    """About how many values reach the linear layer."""
    features: int = 512


def halve(images: Tensor) -> Tensor:
    """The 2× average pool of uint8 images, kept exact and small as the int16 sum of each four pixels."""
    rows = images[:, :, 0::2].short() + images[:, :, 1::2]
    return (rows[..., 0::2] + rows[..., 1::2]).contiguous()


class _Layout(torch.autograd.Function):
    """Puts channels last or first in memory. Unlike `contiguous`, it changes the gradient's layout back."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, channels_last: bool) -> Tensor:
        ctx.channels_last = channels_last
        return maps.clone(memory_format=torch.channels_last if channels_last else torch.contiguous_format)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return _Layout.apply(gradients[0], not ctx.channels_last), None


class RunningNormalisation(nn.Module):
    """Standardises each channel. Only `update` changes the statistics, so every pass over a rollout sees the same."""

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, images: int = 1) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN * images).view(1, -1, 1, 1))
        self.register_buffer("variance", torch.tensor(IMAGENET_STD * images).view(1, -1, 1, 1).square())
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) * self.variance.clamp(min=0.01).rsqrt()

    def update(self, images: Tensor) -> None:
        variance, mean = torch.var_mean(images, (0, 2, 3), correction=0, keepdim=True)
        self.count += len(images)
        share = (len(images) / self.count).float()
        self.variance.lerp_(variance + (1 - share) * (mean - self.mean).square(), share)
        self.mean.lerp_(mean, share)

    def pool(self, average: Callable[[list[Tensor]], None]) -> None:
        """Join the statistics of processes that have seen equally many images. `average` takes means over them."""
        squares = self.variance + self.mean.square()
        average([self.mean, squares])
        self.variance.copy_(squares - self.mean.square())


class NormedConvolution(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int, groups: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        self.norm = nn.GroupNorm(groups, outputs)

    def forward(self, maps: Tensor) -> Tensor:
        return self.norm(self.conv(maps))


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, groups: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = NormedConvolution(inputs, outputs, 3, stride, groups)
        self.second = NormedConvolution(outputs, outputs, 3, 1, groups)
        self.shortcut = NormedConvolution(inputs, outputs, 1, stride, groups) if stride > 1 else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        return (self.second(self.first(maps).relu_()) + self.shortcut(maps)).relu_()


class ResNetEncoder(nn.Module):
    """From the output of `halve` to (batch, features). Several images can be stacked as channels."""

    def __init__(self, shape: ResNetShape, images: int = 1) -> None:
        super().__init__()
        widths = [shape.width << stage for stage in range(4) for _ in range(shape.blocks)]
        cells = math.ceil(shape.resolution // 2 / 32) ** 2
        channels = round(shape.compressed / cells)
        self.normalisation = RunningNormalisation(images)
        self.stem = NormedConvolution(3 * images, shape.width, 7, 2, shape.groups)
        pairs = zip([shape.width, *widths], widths, strict=False)
        self.blocks = nn.Sequential(*(ResidualBlock(inputs, outputs, shape.groups) for inputs, outputs in pairs))
        self.compression = NormedConvolution(widths[-1], channels, 3, 1, 1)
        self.fc = Linear(channels * cells, shape.features)

    def forward(self, halved: Tensor) -> Tensor:
        maps = self.stem(self.normalisation(halved / HALVED_WHITE))
        # On a CPU, pooling is vectorised only with channels last, and GroupNorm's gradient only with channels first.
        maps = _Layout.apply(functional.max_pool2d(_Layout.apply(maps, True), 3, 2, 1), False)
        return self.fc(self.compression(self.blocks(maps.relu())).relu_().flatten(1)).relu()

    def update_statistics(self, halved: Tensor) -> None:
        self.normalisation.update(halved / HALVED_WHITE)
