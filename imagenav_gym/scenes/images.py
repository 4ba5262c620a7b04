"""Texture images and their mip levels, decoded only as far as they are needed."""

import binascii
import contextlib
import io
import struct
import threading
from collections.abc import Iterator

import numpy as np
import opengl_basisu
from PIL import Image, UnidentifiedImageError

from imagenav_gym.errors import ImageNavError
from imagenav_gym.scenes.files import PARSER_ERRORS

FORMATS = ["JPEG", "PNG", "BMP", "TIFF", "WEBP", "TGA"]
BASIS_HEADER = struct.Struct("<4xHHIH")  # its own size and checksum, then those of the data

_pillow_limit = threading.Lock()


class EncodedImage:
    """A Basis image, or one of `FORMATS`. `shape` comes from its header; its alpha channel is ignored."""

    def __init__(self, data: bytes) -> None:
        with _decoding():
            container = opengl_basisu.container_of(data)
            if container == "basis":
                _check_basis(data)
            self._image = opengl_basisu.open(data) if container else _open(data)
        self._data = data
        self.shape = self._image.height, self._image.width, 3

    def levels(self, first: int) -> list[np.ndarray]:
        with _decoding():
            if isinstance(self._image, opengl_basisu.Texture):
                basis = self._image
                rows = slice(None, None, -1 if basis.container == "basis" else 1)  # .basis is stored bottom row first
                levels = range(min(first, basis.levels - 1), basis.levels)
                return [basis.transcode(opengl_basisu.Target.RGBA8, level).data[rows, :, :3] for level in levels]
            picture = _open(self._data)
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


def _open(data: bytes) -> Image.Image:
    """Read the header. Pillow's own limit on size is lifted meanwhile: it is below that of a `Texture`."""
    with _pillow_limit:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(io.BytesIO(data), formats=FORMATS)
        except UnidentifiedImageError:
            raise ValueError("its header is of none of them") from None
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _check_basis(data: bytes) -> None:
    """The transcoder is compiled code that trusts its input, and does not look at the file's checksums."""
    start, header_sum, size, data_sum = BASIS_HEADER.unpack_from(data)
    for covered, expected in (data[8:start], header_sum), (data[start : start + size], data_sum):
        if binascii.crc_hqx(covered, 0xFFFF) ^ 0xFFFF != expected:
            raise ValueError("its checksum is wrong")


@contextlib.contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (*PARSER_ERRORS, OSError, SyntaxError, struct.error, Image.DecompressionBombError) as error:
        raise ImageNavError(f"a texture is not a readable {', '.join(FORMATS)} or Basis image ({error})") from error
