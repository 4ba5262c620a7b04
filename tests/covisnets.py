"""Tiny CoViS-Nets on a tiny random DINOv2."""

import functools
import os
from pathlib import Path

import msgspec
import torch

from agents.covisnet.extractor import build_network
from agents.covisnet.sizes import Backbone, CoViSShape, TransformerShape
from agents.debit.sizes import MatcherShape

DINOV2 = Path(os.environ["IMAGENAV_CACHE"]) / "tiny-dinov2-1"
KINDS = ["transformer", "matcher"]


@functools.cache
def dinov2_folder():
    """Written by transformers once, and kept with the tests' other caches."""
    if not (DINOV2 / "model.safetensors").exists():
        from transformers import Dinov2Config, Dinov2Model

        torch.manual_seed(0)
        model = Dinov2Model(Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=70))
        for parameter in model.parameters():
            parameter.data += 0.05 * torch.randn_like(parameter)
        model.save_pretrained(DINOV2)
    return str(DINOV2)


def tiny_shape(kind, **changes):
    if kind == "matcher":
        shape = CoViSShape(49, 24, "predicted", Backbone(dinov2_folder(), 32, 98, (1, 2)), MatcherShape(32, 2, 16, 120))
    else:
        layers = TransformerShape((48,), (48, 96), 48, 1)
        shape = CoViSShape(4, 8, "predicted", Backbone(dinov2_folder(), 32, 42, (2,)), layers)
    return msgspec.structs.replace(shape, **changes)


def tiny_network(kind, seed=0, **changes):
    shape = tiny_shape(kind, **changes)
    torch.manual_seed(seed)
    return build_network(shape).eval().requires_grad_(False)


def images(count, side=56):
    """Blocks of colour, which stay distinct when they are resized."""
    blocks = torch.randint(256, (count, 7, 7, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(count))
    return blocks.repeat_interleave(side // 7, 1).repeat_interleave(side // 7, 2)
