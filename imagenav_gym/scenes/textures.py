"""Mip chains, packed for the shader."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from imagenav_gym.errors import ImageNavError
from imagenav_gym.scenes.images import mip_levels
from imagenav_gym.scenes.layout import BAND, CLAMP_U, CLAMP_V, MIP_LEVELS, NEAREST
from imagenav_gym.scenes.parts import Texture

MAX_TEXELS = 1_500_000_000  # in a whole scene; the shader addresses them with 32 bits


def mirror_factor(texture: Texture) -> np.ndarray:
    """2 for u or v where it is mirrored, else 1: a mirrored texture is stored beside its reflection, and repeats."""
    return np.array([2 if wrap == "mirror" else 1 for wrap in texture.wrap])


def pack_textures(textures: Sequence[Texture], skipped: Sequence[int]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The LEVELS section and the pieces of the TEXELS section, without each texture's `skipped` largest levels."""
    _check_size(sum(map(_largest_level, textures, skipped)))  # before anything is decoded
    table = np.zeros((len(textures), MIP_LEVELS, 8), np.int32)
    pieces = []
    total = 0
    for rows, texture, skip in zip(table, textures, skipped, strict=True):
        levels = []
        for pixels in mip_levels(texture.pixels, skip) if texture.mipmapped else mip_levels(texture.pixels)[:1]:
            texels = _with_border(pixels, texture)
            levels.append((total, texels.shape[1] - 2, texels.shape[0] - 2))
            pieces.append(_in_bands(texels))
            total += pieces[-1].size
            _check_size(total)
        padded = np.array(levels)[np.minimum(np.arange(MIP_LEVELS + 1), len(levels) - 1)]
        rows[:, :3], rows[:, 3:6] = padded[:-1], padded[1:]
        clamp_u, clamp_v = (wrap == "clamp" for wrap in texture.wrap)
        rows[:, 6] = CLAMP_U * clamp_u + CLAMP_V * clamp_v + NEAREST * texture.nearest
    return table, pieces


def pack_colors(rgb: np.ndarray) -> np.ndarray:
    """(..., 3) bytes to (...) int32 words, red lowest."""
    words = np.zeros((*rgb.shape[:-1], 4), np.uint8)
    for channel in range(3):
        words[..., channel] = rgb[..., channel]
    return words.view(np.int32)[..., 0]


def _largest_level(texture: Texture, skipped: int) -> int:
    """The number of texels in the largest level that is kept."""
    height, width, _ = texture.pixels.shape
    return height * width * int(mirror_factor(texture).prod()) >> 2 * skipped * texture.mipmapped


def _check_size(texels: int) -> None:
    if texels > MAX_TEXELS:
        raise ImageNavError(f"the textures hold more than {MAX_TEXELS:,} texels. Make them smaller")


def _with_border(pixels: np.ndarray, texture: Texture) -> np.ndarray:
    """Surround a level with the texels that wrap to there, so that blending needs no remainders."""
    texels = pack_colors(pixels)
    for axis, wrap in zip((1, 0), texture.wrap, strict=True):
        if wrap == "mirror":
            texels = np.concatenate([texels, np.flip(texels, axis)], axis)
        mode: Literal["clip", "wrap"] = "clip" if wrap == "clamp" else "wrap"
        texels = texels.take(np.arange(-1, texels.shape[axis] + 1), axis, mode=mode)
    return texels


def _in_bands(texels: np.ndarray) -> np.ndarray:
    """A level with its border, as flat (bands, rows, `BAND` + 1). The last band is filled up with zeros."""
    padded = np.pad(texels, ((0, 0), (0, (1 - texels.shape[1]) % BAND)))
    return np.lib.stride_tricks.sliding_window_view(padded, BAND + 1, axis=1)[:, ::BAND].swapaxes(0, 1).ravel()
