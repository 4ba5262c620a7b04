"""Texture images and their mip levels, decoded only as far as they are needed."""

import contextlib
import io
from collections.abc import Iterator

import numpy as np
import opengl_basisu
from PIL import Image

from imagenav_gym.errors import ImageNavError

MAX_TEXTURE_SIDE = 16384
FORMATS = ["JPEG", "PNG", "BMP", "TIFF", "WEBP", "TGA"]


class EncodedImage:
    """A Basis image, or one of `FORMATS`. `shape` comes from its header; its alpha channel is ignored."""

    def __init__(self, data: bytes) -> None:
        with _decoding():
            is_basis = opengl_basisu.container_of(data) is not None
            self._image = opengl_basisu.open(data) if is_basis else Image.open(io.BytesIO(data), formats=FORMATS)
        self._data = data
        self.shape = self._image.height, self._image.width, 3
        if max(self.shape) > MAX_TEXTURE_SIDE:
            raise ImageNavError(f"a texture is {max(self.shape)} texels across, and the limit is {MAX_TEXTURE_SIDE}")

    def levels(self, first: int) -> list[np.ndarray]:
        with _decoding():
            if isinstance(self._image, opengl_basisu.Texture):
                basis = self._image
                rows = slice(None, None, -1 if basis.container == "basis" else 1)  # .basis is stored bottom row first
                levels = range(min(first, basis.levels - 1), basis.levels)
                return [basis.transcode(opengl_basisu.Target.RGBA8, level).data[rows, :, :3] for level in levels]
            picture = Image.open(io.BytesIO(self._data), formats=FORMATS)
            if picture.mode == "I;16":  # converting would clip it to 8 bits, not scale it
                return _halvings(Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8)).convert("RGB"), first)
            return _halvings(picture.convert("RGB"), first)


def mip_levels(image: np.ndarray | EncodedImage, first: int = 0) -> list[np.ndarray]:
    """The (H, W, 3) uint8 levels from number `first` on, or the smallest alone if there are not so many."""
    return image.levels(first) if isinstance(image, EncodedImage) else _halvings(Image.fromarray(image), first)


def _halvings(picture: Image.Image, first: int) -> list[np.ndarray]:
    """Each level is half the size of the one before, rounded down, as in OpenGL."""
    pictures = [picture]
    while picture.size != (1, 1):
        if picture.width % 2 == picture.height % 2 == 0:
            picture = picture.reduce(2)
        else:
            picture = picture.resize((max(picture.width // 2, 1), max(picture.height // 2, 1)), Image.Resampling.BOX)
        pictures.append(picture)
    return [np.asarray(level) for level in pictures[first:] or pictures[-1:]]


@contextlib.contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ImageNavError(f"a texture is not a readable {', '.join(FORMATS)} or Basis image ({error})") from error
