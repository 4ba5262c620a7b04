"""Where a network runs, in which precision, and where its frames are drawn."""

import contextlib
import functools
import logging
from typing import Literal, get_args

import numpy as np
import torch

from imagenav_gym import Camera, make_renderer
from imagenav_gym.datasets.sources import HouseSeed
from imagenav_gym.errors import ImageNavError

Precision = Literal["auto", "float32", "bfloat16"]


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """The named device. `auto` is CUDA where there is one; a GPU that is absent is an error, never the CPU."""
    gpus = torch.cuda.device_count()
    if name == "auto":
        return torch.device("cuda" if gpus else "cpu")
    known = ["cpu", *(["cuda"] if gpus else []), *(f"cuda:{index}" for index in range(gpus))]
    if str(name) not in known:
        raise ImageNavError(f"There is no device {str(name)!r} here. Choose from: auto, {', '.join(known)}.")
    return torch.device(name)


@functools.cache
def choose_backend(device: torch.device) -> str:
    """The renderer for a network's device: `cuda` on a GPU, if it draws a house there as the CPU does.

    That GPU becomes PyTorch's current one, which renderers take.
    """
    if device.type != "cuda":
        return "cpu"
    if device.index is not None:
        torch.cuda.set_device(device)
    try:
        with contextlib.closing(make_renderer("cuda")) as renderer:
            scene, rotations = HouseSeed(0).scene(), np.random.default_rng(0).normal(size=(8, 4))
            renderer.render(scene, Camera(), np.tile(scene.bounds.mean(axis=0), (8, 1)), rotations)
    except ImageNavError as error:
        logging.getLogger("imagenav_gym").warning("The CPU will draw the frames. %s", error)
        return "cpu"
    return "cuda"


def choose_precision(name: Precision, device: torch.device) -> Precision:
    """Resolve `auto`: bfloat16 where the hardware has instructions for it, since emulating it is slow."""
    if name not in get_args(Precision):
        raise ImageNavError(f"There is no precision {name!r}. Choose from: {', '.join(get_args(Precision))}.")
    if name != "auto":
        return name
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = any(features.get(feature) for feature in ("avx512_bf16", "amx_bf16"))
    return "bfloat16" if native else "float32"


def autocast(precision: Precision, device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, choose_precision(precision, device) == "bfloat16")
