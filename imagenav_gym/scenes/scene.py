"""A compiled scene: triangles, textures and instance ids, arranged for the ray caster."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from imagenav_gym.errors import ImageNavError
from imagenav_gym.scenes.bvh import build_bvh
from imagenav_gym.scenes.layout import LEAVES, LEVELS, MIP_LEVELS, NODES, SLOTS, WIDE
from imagenav_gym.scenes.parts import Part, Texture
from imagenav_gym.scenes.textures import mirror_factor, pack_colors, pack_textures

MAX_TRIANGLES = 30_000_000
MAX_COORDINATE = 1e7  # metres; float32 is a metre coarse here
WHITE = Texture(np.full((1, 1, 3), 255, np.uint8))  # texture 0, which the shader knows to skip


@dataclass(frozen=True, eq=False)
class Scene:
    """Make one with `load_scene` or `Scene.from_parts`. All but `words` serve back ends that load scenes themselves."""

    words: np.ndarray  # int32, as `layout` describes
    parts: Callable[[], Sequence[Part]]  # reads or generates it again
    key: tuple[object, ...] | None = None  # equal for equal parts, in any process
    stage: Path | None = None  # its file, if that is a self-contained Z-up .glb: what Habitat loads with no config

    @classmethod
    def from_parts(cls, parts: Sequence[Part], finest_texel: float = 0.0) -> "Scene":
        """Compile `parts`, leaving out mip levels that a pixel `finest_texel` metres wide would never use."""
        parts = [part for part in parts if len(part.faces)]
        _check(parts)
        corners = np.concatenate([np.asarray(part.vertices, np.float32)[part.faces] for part in parts])
        if not (np.abs(corners) < MAX_COORDINATE).all():
            raise ImageNavError(f"a vertex is not a number, or lies more than {MAX_COORDINATE:g} m from the origin")
        instances = np.concatenate([np.broadcast_to(part.instance, len(part.faces)) for part in parts])
        nodes, slots = build_bvh(corners)
        surfaces, levels, texels = _materials(parts, corners, finest_texel)

        def by_slot(values: np.ndarray) -> np.ndarray:
            table = np.zeros(((slots.max() // WIDE + 1) * WIDE, *values.shape[1:]), np.int32)
            table[slots] = values
            return table

        leaves = by_slot(corners.view(np.int32)).reshape(-1, WIDE, 9).swapaxes(1, 2)
        words = _join([[nodes], [leaves], [by_slot(surfaces)], [by_slot(instances)], [levels], texels, [slots]])
        return cls(words, functools.partial(list, parts))

    @property
    def bounds(self) -> np.ndarray:
        """(2, 3): the lowest and highest corner of the box around the triangles."""
        lower, upper = self._section(NODES)[: 6 * WIDE].view(np.float32).reshape(2, 3, WIDE)
        return np.array([lower.min(axis=1), upper.max(axis=1)])

    @property
    def triangles(self) -> np.ndarray:
        """(T, 3, 3) float32 corners in world coordinates, in the order that they were given."""
        leaf, lane = np.divmod(self._section(SLOTS), WIDE)
        return self._section(LEAVES).view(np.float32).reshape(-1, 9, WIDE)[leaf, :, lane].reshape(-1, 3, 3)

    def __repr__(self) -> str:
        textures = len(self._section(LEVELS)) // (MIP_LEVELS * 8) - 1
        return f"Scene({len(self._section(SLOTS))} triangles, {textures} textures, {self.words.nbytes / 1e6:.1f} MB)"

    def _section(self, section: int) -> np.ndarray:
        return self.words[self.words[section] : self.words[section + 1]]


def check_triangle_count(count: int) -> None:
    """Readers call this as soon as they know of so many triangles, before they decode any."""
    if count > MAX_TRIANGLES:
        raise ImageNavError(f"it has more than {MAX_TRIANGLES:,} triangles. Simplify it")


def _check(parts: Sequence[Part]) -> None:
    if not parts:
        raise ImageNavError("a scene needs triangles, and this one has 0")
    check_triangle_count(sum(len(part.faces) for part in parts))
    for part in parts:
        widths = [(part.vertices, 3), (part.faces, 3), (part.uv, 2), (part.vertex_colors, 3)]
        if any(values is not None and np.shape(values)[1:] != (width,) for values, width in widths):
            raise ImageNavError("a mesh needs three numbers for each vertex, face and colour, and two for each u v")
        if not np.isfinite(part.color).all():
            raise ImageNavError("a material's colour is not a number")
        if part.faces.min() < 0 or part.faces.max() >= len(part.vertices):
            raise ImageNavError("a triangle refers to a vertex that does not exist")
        if any(values is not None and len(values) != len(part.vertices) for values in (part.uv, part.vertex_colors)):
            raise ImageNavError("a mesh's texture coordinates or colours do not match its vertices in number")


def _materials(
    parts: Sequence[Part], corners: np.ndarray, finest_texel: float
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """A row of SURFACES for each triangle, then LEVELS, then the pieces of TEXELS."""
    surfaces = np.zeros((len(corners), 16), np.int32)
    uv = np.zeros((len(corners), 3, 2), np.float32)
    numbers = {WHITE: 0}
    start = 0
    for part in parts:
        rows = slice(start, start + len(part.faces))
        start = rows.stop
        shades = np.full((len(part.vertices), 3), 255) if part.vertex_colors is None else part.vertex_colors
        surfaces[rows, 12:15] = pack_colors(np.clip(shades * np.asarray(part.color) + 0.5, 0, 255))[part.faces]
        if part.texture is not None:
            surfaces[rows, 15] = numbers.setdefault(part.texture, len(numbers))
            if part.uv is not None:
                uv[rows] = (part.uv / mirror_factor(part.texture))[part.faces]

    # How many texels of the largest level a metre crosses. A pixel must span 2ᵏ of them to skip k levels.
    textures, number = list(numbers), surfaces[:, 15]
    sizes = np.array([texture.pixels.shape[1::-1] * mirror_factor(texture) for texture in textures], np.float32)
    gradients = _gradients(corners, uv)
    skipped = np.zeros(len(textures), int)
    if finest_texel > 0:
        density = np.linalg.norm(gradients * sizes[number, :, None], axis=2).max(axis=1)
        skipped = np.array([_unresolved(density[number == n] * finest_texel) for n in range(len(textures))])
    levels, texels = pack_textures(textures, skipped.tolist())

    floats = surfaces.view(np.float32)
    floats[:, 0:2] = uv[:, 0]
    floats[:, 2:6] = (uv[:, 1:] - uv[:, :1]).reshape(-1, 4)
    floats[:, 6:12] = (gradients * levels[number, 0, 1:3, None]).reshape(-1, 6)
    return surfaces, levels, texels


def _unresolved(texels_per_pixel: np.ndarray) -> int:
    """How many levels are too fine for all but the 1 % of a texture's triangles that it covers most thinly."""
    mapped = texels_per_pixel[texels_per_pixel > 0]
    return int(np.log2(max(np.quantile(mapped, 0.01), 1))) if len(mapped) else 0


def _gradients(corners: np.ndarray, uv: np.ndarray) -> np.ndarray:
    """(T, 2, 3): the change of u and of v per metre along x, y and z, within each triangle's plane."""
    edge1, edge2 = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    normal = np.cross(edge1, edge2)
    with np.errstate(all="ignore"):  # degenerate triangles are never hit
        normal /= np.einsum("ti,ti->t", normal, normal)[:, None]
        along1, along2 = np.cross(edge2, normal), np.cross(normal, edge1)
        gradients = (uv[:, 1] - uv[:, 0])[..., None] * along1[:, None]
        gradients += (uv[:, 2] - uv[:, 0])[..., None] * along2[:, None]
    return np.where(np.abs(gradients) < 1e12, gradients, 0)


def _join(sections: list[list[np.ndarray]]) -> np.ndarray:
    """Put the header before the sections, in an array that starts on a cache line."""
    header = np.zeros(WIDE, np.int64)
    header[: len(sections) + 1] = np.cumsum([WIDE] + [sum(piece.size for piece in pieces) for pieces in sections])
    size = header.max()
    if size >= 2**31:
        raise ImageNavError("the scene would take more than 8 GiB. Simplify it, or make its textures smaller")
    memory = np.empty(size + WIDE, np.int32)
    start = -memory.ctypes.data % 64 // 4
    words = memory[start : start + size]
    np.concatenate([header, *(piece.ravel() for pieces in sections for piece in pieces)], out=words)
    words.flags.writeable = False
    return words
