"""SuperPoint and LightGlue, through transformers, as the matcher of a `MatchingAgent`."""

import os
from typing import Any

import numpy as np
import torch
from transformers import LightGlueForKeypointMatching, LightGlueImageProcessorPil

from agents.layers.devices import choose_device
from imagenav_gym.errors import ImageNavError

WEIGHTS = "ETH-CVG/lightglue_superpoint"


class LightGlueMatcher:
    """`source` is a name on Hugging Face's hub, or a folder. The model takes pairs of images, so a message is one."""

    def __init__(self, source: str | os.PathLike[str] = WEIGHTS, device: str = "auto") -> None:
        try:
            self._processor = LightGlueImageProcessorPil.from_pretrained(source)
            loaded: Any = LightGlueForKeypointMatching.from_pretrained(source, output_loading_info=True)
        except (OSError, ValueError) as error:
            raise ImageNavError(
                f"Cannot load LightGlue from {source}. Connect to huggingface.co, or name a folder with {WEIGHTS}."
            ) from error
        model, report = loaded
        if report["missing_keys"]:
            raise ImageNavError(f"{source} does not hold LightGlue's weights. Name a folder with {WEIGHTS}.")
        self._device = choose_device(device)
        self._model = model.to(self._device).eval()

    def describe(self, image: np.ndarray) -> np.ndarray:
        return image.copy()

    @torch.inference_mode()
    def match(self, own: np.ndarray, peer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pixels = self._processor([own, peer], return_tensors="pt")["pixel_values"]
        output = self._model(pixel_values=pixels.to(self._device))
        # The processor's own post-processing would round the keypoints to whole pixels.
        keypoints, present, partners = (x[0].cpu().numpy() for x in (output.keypoints, output.mask, output.matches))
        matched = np.flatnonzero((present[0] > 0) & (partners[0] >= 0) & (partners[0] < present[1].sum()))
        keypoints = keypoints + 0.5 / np.array([pixels.shape[-1], pixels.shape[-2]])
        return keypoints[0, matched], keypoints[1, partners[0, matched].astype(int)]
