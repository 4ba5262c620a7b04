"""Pre-norm transformer blocks, with optional adapters. Tokens are (batch, count, width)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from agents.layers.linear import Linear

ADAPTER_SCALE = 0.1
NARROW_HEAD = 16


def layer_norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-6)


def sincos_positions(side: int, width: int) -> Tensor:
    """Fixed positions of a square grid in row-major order: sines and cosines of the column, then of the row."""
    frequencies = 10_000 ** -(torch.arange(width // 4, dtype=torch.float64) / (width // 4))
    angles = torch.arange(side)[:, None] * frequencies
    waves = torch.cat([angles.sin(), angles.cos()], 1)
    return torch.cat([waves.repeat(side, 1), waves.repeat_interleave(side, 0)], 1).float()


def _by_head(tokens: Tensor, heads: int) -> Tensor:
    return tokens.unflatten(2, (heads, -1)).transpose(1, 2)


def _weights(queries: Tensor, keys: Tensor) -> Tensor:
    return (queries / math.sqrt(queries.shape[-1]) @ keys.mT).softmax(-1)


def attend(queries: Tensor, keys: Tensor, values: Tensor, heads: int, many_tokens: bool = False) -> Tensor:
    """Multi-head attention. With `many_tokens`, hundreds, only the fused kernel keeps the weights in a CPU's cache."""
    queries, keys, values = (_by_head(x, heads) for x in (queries, keys, values))
    trains = queries.requires_grad or keys.requires_grad
    few_and_wide = not many_tokens and keys.shape[-1] > NARROW_HEAD
    if queries.is_cpu and queries.dtype == torch.bfloat16 and (trains or few_and_wide):
        # On so few tokens the fused kernel's backward pass is six times slower than this. Without one, the fused
        # kernel is twice as fast on narrow heads, and a little slower on wide ones.
        mixed = _weights(queries, keys) @ values
    else:
        mixed = functional.scaled_dot_product_attention(queries, keys, values)
    return mixed.transpose(1, 2).flatten(2)


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = Linear(width, 3 * width)
        self.proj = Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        queries, keys, values = self.qkv(tokens).chunk(3, -1)
        return self.proj(attend(queries, keys, values, self.heads))


class CrossAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = Linear(width, width)
        self.key = Linear(width, width)
        self.value = Linear(width, width)
        self.proj = Linear(width, width)

    def forward(self, tokens: Tensor, other: Tensor) -> Tensor:
        return self.proj(attend(self.query(tokens), self.key(other), self.value(other), self.heads))

    def weights(self, tokens: Tensor, other: Tensor) -> Tensor:
        """(batch, heads, count, other's count)."""
        return _weights(_by_head(self.query(tokens), self.heads), _by_head(self.key(other), self.heads))


class Adapter(nn.Module):
    """AdaptFormer's bottleneck (Chen et al., 2022). It starts at zero, so a fresh one changes nothing."""

    def __init__(self, width: int, bottleneck: int) -> None:
        super().__init__()
        self.down = Linear(width, bottleneck)
        self.up = Linear(bottleneck, width)
        for parameter in (self.down.bias, self.up.weight, self.up.bias):
            nn.init.zeros_(parameter)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.up(self.down(tokens).relu())


class FeedForward(nn.Module):
    """The last step of a block: tokens + MLP(norm(tokens)), and beside the MLP an adapter, if one was added."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = layer_norm(width)
        self.fc1 = Linear(width, 4 * width)
        self.fc2 = Linear(4 * width, width)
        self.adapter: Adapter | None = None

    def forward(self, tokens: Tensor) -> Tensor:
        change = self.fc2(self.fc1(self.norm(tokens), gelu=True))
        if self.adapter is not None:
            change = change.add(self.adapter(tokens), alpha=ADAPTER_SCALE)
        return tokens + change


class EncoderBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm = layer_norm(width)
        self.attention = SelfAttention(width, heads)
        self.mlp = FeedForward(width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.mlp(tokens + self.attention(self.norm(tokens)))


class DecoderBlock(nn.Module):
    """Self-attention, cross-attention to another view's tokens, and an MLP."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm = layer_norm(width)
        self.attention = SelfAttention(width, heads)
        self.cross_norm = layer_norm(width)
        self.other_norm = layer_norm(width)
        self.cross_attention = CrossAttention(width, heads)
        self.mlp = FeedForward(width)

    def forward(self, tokens: Tensor, other: Tensor) -> Tensor:
        tokens = tokens + self.attention(self.norm(tokens))
        return self.mlp(tokens + self.cross_attention(self.cross_norm(tokens), self.other_norm(other)))


def add_adapters(network: nn.Module, bottleneck: int) -> None:
    """Give every block of the network a fresh, trainable adapter."""
    for module in list(network.modules()):
        if isinstance(module, FeedForward):
            module.adapter = Adapter(module.fc1.in_features, bottleneck)


def initialise_linear_layers(network: nn.Module) -> None:
    """Xavier's uniform weights and zero biases, as in MAE and CroCo."""
    for module in network.modules():
        if isinstance(module, nn.Linear):
            nn.init.xavier_uniform_(module.weight)
            nn.init.zeros_(module.bias)
