"""The paper's network: transformers reduce DINOv2's tokens, relate two messages, and aggregate the neighbours."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from agents.covisnet.network import CoViSNet
from agents.covisnet.poses import Poses, principal_quaternion
from agents.covisnet.sizes import CoViSShape, TransformerShape
from agents.layers.linear import Linear
from agents.layers.transformer import EncoderBlock, attend, layer_norm
from imagenav_gym.teams.maps import CELLS

HEADS = 12
POSE_EMBEDDING = 24


class Block(EncoderBlock):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__(width, min(HEADS, width // 16))
        self.dropout = nn.Dropout(dropout)

    def forward(self, tokens: Tensor, kept: slice = slice(None)) -> Tensor:
        """Only the `kept` tokens are computed, though they attend to all."""
        queries, keys, values = self.attention.qkv(self.norm(tokens)).chunk(3, -1)
        mixed = attend(queries[:, kept], keys, values, self.attention.heads, many_tokens=True)
        tokens = tokens[:, kept] + self.dropout(self.attention.proj(mixed))
        return tokens + self.dropout(self.mlp.fc2(self.mlp.fc1(self.mlp.norm(tokens), gelu=True)))


class Stack(nn.Module):
    """Blocks of the given widths, with a linear layer wherever the width changes. It gives the `kept` tokens."""

    def __init__(self, inputs: int, widths: Sequence[int], kept: slice = slice(None), dropout: float = 0.0) -> None:
        super().__init__()
        self.kept = kept
        self.changes = nn.ModuleList(
            nn.Identity() if before == after else Linear(before, after)
            for before, after in itertools.pairwise([inputs, *widths])
        )
        self.blocks = nn.ModuleList(Block(width, dropout) for width in widths)
        self.norm = layer_norm(widths[-1])

    def forward(self, tokens: Tensor) -> Tensor:
        for change, block in zip(self.changes, self.blocks, strict=True):
            tokens = block(change(tokens), self.kept if block is self.blocks[-1] else slice(None))
        return self.norm(tokens)


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(Linear(inputs, hidden), nn.GELU(), Linear(hidden, outputs))


def _map_head(width: int) -> nn.Module:
    """Seven convolutions. Six double the side, from one cell to 64, and the last trims it to the map's."""
    layers: list[nn.Module] = []
    for before, after in itertools.pairwise(width // divisor for divisor in (1, 1, 2, 2, 4, 6, 12)):
        layers += [nn.ConvTranspose2d(before, after, 4, 2, 1), nn.GroupNorm(1, after), nn.GELU()]
    return nn.Sequential(*layers, nn.Conv2d(width // 12, 1, 64 - CELLS + 1))


class TransformerCoViSNet(CoViSNet):
    def __init__(self, shape: CoViSShape, layers: TransformerShape) -> None:
        super().__init__(shape)
        tokens, features, width = shape.tokens, shape.features, layers.aggregation_width
        stride = shape.backbone.grid**2 // tokens
        self.reducer = Stack(shape.backbone.features, layers.reducer, slice(0, tokens * stride, stride))
        self.message = Linear(layers.reducer[-1], features)

        self.summary_width = layers.pose[-1]
        self.pose_positions = nn.Parameter(0.2 * torch.randn(2 * tokens, features))
        self.pose_encoder = Stack(features, layers.pose, slice(1), layers.dropout)
        self.pose_heads = nn.ModuleList(_mlp(layers.pose[-1], layers.pose[-1], outputs) for outputs in (3, 3, 10, 1))

        self.edge_positions = nn.Parameter(0.2 * torch.randn(2 * tokens, features))
        self.pose_embedding = _mlp(16, width, POSE_EMBEDDING)
        self.edge_encoder = Stack(features + POSE_EMBEDDING, [width] * layers.aggregation_depth)
        self.node_encoder = Stack(width, [width], slice(1))
        self.map_head = _map_head(width)

    def reduce(self, features: Tensor) -> Tensor:
        return self.message(self.reducer(features))

    def relate(self, own: Tensor, peers: Tensor) -> tuple[Poses, Tensor]:
        summary = self.pose_encoder(torch.cat([own, peers], 1) + self.pose_positions)[:, 0]
        position, spread, rotation, turn_spread = (head(summary).float() for head in self.pose_heads)
        log_variances = torch.cat([spread, turn_spread], 1)
        return Poses.from_log_variances(position, principal_quaternion(rotation), log_variances), summary

    def evidence(self, own: Tensor, peers: Tensor, poses: Poses) -> Tensor:
        return self._edges(own, peers, poses.as_input() * (self.shape.map_poses != "none"))

    def decode_map(self, own: Tensor, evidence: Tensor) -> Tensor:
        """A robot is its own neighbour, at a pose of zeros, so it has a map when it is alone."""
        node = self.node_encoder(evidence + self._edges(own, own, own.new_zeros(len(own), 16)))
        return self.map_head(node.mT[..., None])[:, 0].float()

    def _edges(self, own: Tensor, peers: Tensor, poses: Tensor) -> Tensor:
        tokens = torch.cat([own, peers], 1) + self.edge_positions
        embedded = self.pose_embedding(poses).float()[:, None].expand(-1, tokens.shape[1], -1)
        return self.edge_encoder(torch.cat([tokens, embedded], 2))
