"""The authors' files, `CroCo.pth` and the released DEBiT agents, under our names for their tensors."""

import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from agents.debit.sizes import GRID, Architecture, Stack, ViTShape
from agents.layers.pth import read_pth
from agents.layers.resnet import ResNetShape
from imagenav_gym.errors import ImageNavError

BINOCULAR = "extractor.binocular."
CROCO_HEADS = ("mask_token", "prediction_head.weight", "prediction_head.bias")
ENCODER_HEAD_WIDTH, DECODER_HEAD_WIDTH = 64, 32
"""Tensors do not show the number of attention heads. These widths hold for every released size."""

RENAMES: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"^(actor_critic\.)?(net\.)?": "",
    r"^state_encoder\.rnn": "gru",
    r"^action_distribution\.linear": "actor",
    r"^critic\.fc": "critic",
    r"^prev_action_embedding": "extractor.action_embedding",
    r"^binocular_encoder\.head\.proj": "extractor.projection",
    r"^(monocular|binocular)_encoder(\.resnet)?(\.backbone)?": r"extractor.\1",
    # The ResNet.
    r"running_mean_and_var\._": "normalisation.",
    r"\.var$": ".variance",
    r"layer(\d)\.(\d)": lambda match: f"blocks.{2 * int(match[1]) - 2 + int(match[2])}",
    r"convs\.([01])": r"first.\1",
    r"convs\.([34])": lambda match: f"second.{int(match[1]) - 3}",
    r"conv1": "stem",
    r"downsample": "shortcut",
    r"(stem|first|second|shortcut|compression)\.0": r"\1.conv",
    r"(stem|first|second|shortcut|compression)\.1": r"\1.norm",
    # The transformer.
    r"patch_embed\.proj": "patch_embedding",
    r"decoder_embed": "decoder_embedding",
    r"(enc|dec)_pos_embed": r"\1oder_positions",
    r"(enc|dec)_norm": r"\1oder_norm",
    r"(enc|dec)_blocks": r"\1oder",
    r"(encoder\.\d+)\.norm2": r"\1.mlp.norm",
    r"norm1": "norm",
    r"norm2": "cross_norm",
    r"norm3": "mlp.norm",
    r"norm_y": "other_norm",
    r"attn": "attention",
    r"projq": "query",
    r"projk": "key",
    r"projv": "value",
}


class Official(NamedTuple):
    architecture: Architecture
    weights: dict[str, Tensor]
    """A whole policy's or, from a file that holds no agent, only the binocular encoder's."""
    heads: dict[str, dict[str, Tensor]]
    """CroCo's mask token and prediction head, if the file has them."""
    stages: tuple[str, ...]
    """The stages that they have been through."""
    steps: int


def read_official(path: Path) -> Official:
    """A released agent, `CroCo.pth`, or an encoder that the authors' script has extracted from an agent."""
    content = read_pth(path)
    try:
        if "state_dict" in content:
            weights, stages = _converted(content["state_dict"]), ["croco", "rpev", "ppo"]
            if weights["actor.weight"].ndim != 2:
                raise ValueError("its actor is not a linear layer")
        else:
            weights = _converted({f"binocular_encoder.{name}": value for name, value in content["model"].items()})
            stages = ["croco", "rpev"] if "extractor.projection.weight" in weights else ["croco"]
            weights = {name: value for name, value in weights.items() if name.startswith(BINOCULAR)}
        croco = {name: weights.pop(BINOCULAR + name) for name in CROCO_HEADS if BINOCULAR + name in weights}
        shape = ViTShape(_stack(weights, "encoder", ENCODER_HEAD_WIDTH), _stack(weights, "decoder", DECODER_HEAD_WIDTH))
    except (AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ImageNavError(
            f"{path} is neither a released DEBiT agent nor CroCo.pth ({type(error).__name__}: {error}). CroCo v2, with"
            " its rotary positions, is another network."
        ) from None
    if not all(value.isfinite().all() for value in weights.values()):
        raise ImageNavError(f"{path} is damaged: its weights are not finite. Download it again.")
    extra = content.get("extra_state")
    steps = extra.get("step") if isinstance(extra, dict) else None
    architecture = Architecture(shape, ResNetShape(resolution=224))
    return Official(
        architecture, weights, {"croco": croco} if croco else {}, tuple(stages), steps if isinstance(steps, int) else 0
    )


def _converted(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The embedding of the previous action needs no change: their policy looks up action + 1, our `prev_action`."""
    weights = {}
    for name, value in theirs.items():
        for old, new in RENAMES.items():
            name = re.sub(old, new, name)
        value = value.double() if name.endswith(".count") else value.float()
        if name.endswith("patch_embedding.weight"):
            value = value.flatten(1)
        weights[name] = resize_positions(value) if name.endswith("_positions") else value
    return weights


def resize_positions(table: Tensor) -> Tensor:
    """A square grid's (tokens, width) table on our grid, so that each place in the image keeps its code."""
    side = math.isqrt(len(table))
    if side == GRID:
        return table
    grid = functional.interpolate(table.T.reshape(1, -1, side, side), (GRID, GRID), mode="bicubic")
    return grid.reshape(-1, GRID**2).T.contiguous()


def _stack(weights: Mapping[str, Tensor], part: str, head_width: int) -> Stack:
    width = weights[f"{BINOCULAR}{part}_positions"].shape[-1]
    depth = sum(name.startswith(f"{BINOCULAR}{part}.") and name.endswith("qkv.weight") for name in weights)
    if not width or width % head_width:
        raise ValueError(f"the {part} is {width} wide")
    return Stack(width, depth, width // head_width)
