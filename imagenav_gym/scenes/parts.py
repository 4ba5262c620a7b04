"""A scene before it is compiled: meshes with materials, as a file or a generator gives them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from imagenav_gym.errors import ImageNavError
from imagenav_gym.scenes.images import EncodedImage

Wrap = Literal["repeat", "clamp", "mirror"]

MAX_TEXTURE_SIDE = 16384

# Habitat's dark grey. It dims bare vertex colours by as much, which would only hide them, so we do not.
NO_MATERIAL = (0.1, 0.1, 0.1)


@dataclass(frozen=True, eq=False)
class Texture:
    """An image and how it is sampled. Parts that share one `Texture` object share its memory."""

    pixels: np.ndarray | EncodedImage  # (H, W, 3) uint8 of any size, top row first
    wrap: tuple[Wrap, Wrap] = ("repeat", "repeat")  # along u and along v
    mipmapped: bool = True
    nearest: bool = False  # whether magnified texels are squares, not blended

    def __post_init__(self) -> None:
        shape = self.pixels.shape
        if isinstance(self.pixels, np.ndarray) and (shape[2:] != (3,) or self.pixels.dtype != np.uint8):
            raise ImageNavError(f"a texture must be (H, W, 3) uint8, not {shape} {self.pixels.dtype}")
        if not 0 < min(shape) <= max(shape) <= MAX_TEXTURE_SIDE:
            raise ImageNavError(f"a texture is {shape[1]} × {shape[0]}, and the limit is {MAX_TEXTURE_SIDE} a side")


@dataclass(frozen=True, eq=False)
class Part:
    """Triangles of one material. A surface's colour is `color` × `vertex_colors` × `texture`, with no lighting."""

    vertices: np.ndarray  # (V, 3) metres, in world coordinates
    faces: np.ndarray  # (F, 3) vertex indices, counter-clockwise seen from the front; backs are not drawn
    color: tuple[float, float, float] = (1.0, 1.0, 1.0)
    vertex_colors: np.ndarray | None = None  # (V, 3) uint8
    texture: Texture | None = None
    uv: np.ndarray | None = None  # (V, 2); (0, 0) is the texture's top left corner
    instance: int | np.ndarray = 0  # the object that this belongs to, or (F,) one for each face; 0 is none
