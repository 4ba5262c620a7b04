"""Frozen DINOv2, run on this project's transformer blocks, which are faster on a CPU than those of transformers.

It belongs to no other module, so no checkpoint holds its weights and no initialiser can reach them.
"""

import functools
import itertools
import json
from pathlib import Path

import huggingface_hub
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from agents.covisnet.sizes import PATCH, Backbone
from agents.layers.images import square_images, standardise
from agents.layers.linear import Linear
from agents.layers.transformer import EncoderBlock
from imagenav_gym.errors import ImageNavError

FILES = ("config.json", "model.safetensors")
LAYERS = {
    "norm": (["norm1"], None),
    "attention.qkv": ([f"attention.attention.{name}" for name in ("query", "key", "value")], None),
    "attention.proj": (["attention.output.dense"], "layer_scale1"),
    "mlp.norm": (["norm2"], None),
    "mlp.fc1": (["mlp.fc1"], None),
    "mlp.fc2": (["mlp.fc2"], "layer_scale2"),
}
"""For each layer of our block: the file's layers that it joins, and the scale that follows them."""
CHUNK = 2048
"""Tokens in one pass on a CPU. More would leave its cache."""


class DINOv2(nn.Module):
    """The blocks up to the last that `shape` reads, from the tensors of a `Dinov2Model` file."""

    starts: Tensor

    def __init__(self, shape: Backbone, heads: int, weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.shape = shape
        with torch.device("meta"):
            self.patches = Linear(3 * PATCH**2, shape.width)
            self.blocks = nn.ModuleList(EncoderBlock(shape.width, heads) for _ in range(max(shape.layers)))
            self.norm = nn.LayerNorm(shape.width, eps=1e-6)
        self.load_state_dict(_renamed(weights, len(self.blocks)), assign=True)
        self.requires_grad_(False)

        first, grid = weights["embeddings.position_embeddings"][0].tensor_split([1])
        grid = grid.T.unflatten(1, (round(len(grid) ** 0.5), -1))[None]
        grid = functional.interpolate(grid, (shape.grid, shape.grid), mode="bicubic")[0].flatten(1).T
        self.register_buffer("starts", torch.cat([first + weights["embeddings.cls_token"][0], grid]))

    def forward(self, images: Tensor) -> Tensor:
        """(batch, patches, `shape.features`), from uint8 images (batch, 3, side, side) at the shape's resolution."""
        grid = self.shape.grid
        patches = standardise(images).unflatten(2, (grid, PATCH)).unflatten(4, (grid, PATCH))
        tokens = functional.pad(self.patches(patches.permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)), (0, 0, 1, 0))
        tokens, read = tokens + self.starts, []
        for depth, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            if depth in self.shape.layers:
                read.append(self.norm(tokens[:, 1:]))
        return torch.cat(read, 2)


def _renamed(weights: dict[str, Tensor], depth: int) -> dict[str, Tensor]:
    """Under our names, with each layer scale folded into the layer before it."""
    ours = {}
    for kind in ("weight", "bias"):
        patches = weights[f"embeddings.patch_embeddings.projection.{kind}"]
        ours[f"patches.{kind}"] = patches.flatten(1) if kind == "weight" else patches
        ours[f"norm.{kind}"] = weights[f"layernorm.{kind}"]
        for index, (name, (parts, scale)) in itertools.product(range(depth), LAYERS.items()):
            tensor = torch.cat([weights[f"encoder.layer.{index}.{part}.{kind}"] for part in parts])
            if scale:
                tensor = (tensor.t() * weights[f"encoder.layer.{index}.{scale}.lambda1"]).t().contiguous()
            ours[f"blocks.{index}.{name}.{kind}"] = tensor
    return ours


def _find(name: str, file: str) -> Path:
    if (folder := Path(name).expanduser()).is_dir():
        return folder / file
    cached = huggingface_hub.try_to_load_from_cache(name, file)
    return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(name, file))


@functools.cache
def load_dinov2(shape: Backbone, device: torch.device) -> DINOv2:
    """One copy for each process. The first call on a machine downloads it."""
    try:
        config, weights = (_find(shape.name, file) for file in FILES)
        with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
            heads = json.loads(config.read_bytes())["num_attention_heads"]
            return DINOv2(shape, heads, safetensors.torch.load_file(weights)).to(device)
    except Exception as error:  # The hub's errors have no base class in common with those of a damaged file.
        reason = " ".join(str(error).split())[:200]
        raise ImageNavError(
            f"Cannot load {shape.name} as a DINOv2 of width {shape.width} with {max(shape.layers)} blocks"
            f" ({type(error).__name__}: {reason}). It is downloaded once from huggingface.co; without a network, copy"
            " ~/.cache/huggingface from a machine that has it."
        ) from None


@torch.no_grad()
def dinov2_features(shape: Backbone, images: Tensor) -> Tensor:
    """(batch, patches, `shape.features`), from a batch of RGB images of any resolution."""
    network, images = load_dinov2(shape, images.device), square_images(images, shape.resolution)
    chunks = images.split(max(1, CHUNK // shape.grid**2)) if images.is_cpu else [images]
    return torch.cat([network(chunk) for chunk in chunks])
