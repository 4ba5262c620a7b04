"""Writing scenes as .glb files that Habitat loads with no config: Z-up and unlit."""

import io
import json
import os
import struct
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from imagenav_gym.files import write_file
from imagenav_gym.scenes.gltf import COMPONENTS, LINEAR, NEAREST, WIDTHS, WRAPS
from imagenav_gym.scenes.images import mip_levels
from imagenav_gym.scenes.orientation import Z_UP
from imagenav_gym.scenes.parts import Part, Texture

TRILINEAR = 9987


def write_glb(parts: Sequence[Part], path: str | os.PathLike[str]) -> None:
    """Write `parts` without loss, but for their instance ids, for which glTF has no place."""
    write_file(path, encode_glb(parts))


def encode_glb(parts: Sequence[Part]) -> bytes:
    """The content of the file that `write_glb` writes."""
    writer = _Writer()
    for part in parts:
        if len(part.faces):
            writer.part(part)
    tree = {
        "asset": {"version": "2.0", "generator": "imagenav-gym"},
        "extensionsUsed": ["KHR_materials_unlit"],
        "scene": 0,
        "scenes": [{"nodes": list(range(len(writer.lists["nodes"])))}],
        "buffers": [{"byteLength": len(writer.binary)}],
        **writer.lists,
    }
    text = json.dumps(tree, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(writer.binary), b"BIN")
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks) + len(writer.binary)) + chunks + writer.binary


def _code(table: dict[Any, Any], value: object) -> Any:
    return next(code for code, meaning in table.items() if meaning == value)


class _Writer:
    """Each method appends to glTF's lists, and returns the index of what it added."""

    def __init__(self) -> None:
        self.lists: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.binary = bytearray()
        self.textures: dict[Texture, int] = {}

    def add(self, kind: str, **entry: Any) -> int:
        self.lists[kind].append(entry)
        return len(self.lists[kind]) - 1

    def part(self, part: Part) -> int:
        vertices = (part.vertices @ Z_UP).astype("<f4")
        bounds = {"min": vertices.min(axis=0).tolist(), "max": vertices.max(axis=0).tolist()}
        attributes = {"POSITION": self.accessor(vertices, "<f4", **bounds)}
        base: dict[str, Any] = {"baseColorFactor": [*map(float, part.color), 1], "metallicFactor": 0}
        if part.vertex_colors is not None:
            opaque = np.pad(part.vertex_colors, [(0, 0), (0, 1)], constant_values=255)
            attributes["COLOR_0"] = self.accessor(opaque, "u1", normalized=True)
        if part.uv is not None:
            attributes["TEXCOORD_0"] = self.accessor(part.uv, "<f4")
        if part.texture is not None:
            base["baseColorTexture"] = {"index": self.texture(part.texture)}
        material = self.add("materials", pbrMetallicRoughness=base, extensions={"KHR_materials_unlit": {}})
        indices = self.accessor(part.faces.reshape(-1, 1), "<u4")
        mesh = self.add("meshes", primitives=[{"attributes": attributes, "indices": indices, "material": material}])
        return self.add("nodes", mesh=mesh)

    def texture(self, texture: Texture) -> int:
        if texture not in self.textures:
            png = io.BytesIO()
            Image.fromarray(mip_levels(texture.pixels)[0]).save(png, "PNG", compress_level=1)
            image = self.add("images", bufferView=self.view(png.getvalue()), mimeType="image/png")
            sampler = self.add(
                "samplers",
                wrapS=_code(WRAPS, texture.wrap[0]),
                wrapT=_code(WRAPS, texture.wrap[1]),
                magFilter=NEAREST if texture.nearest else LINEAR,
                minFilter=TRILINEAR if texture.mipmapped else LINEAR,
            )
            self.textures[texture] = self.add("textures", source=image, sampler=sampler)
        return self.textures[texture]

    def accessor(self, values: np.ndarray, dtype: str, **extra: Any) -> int:
        view = self.view(values.astype(dtype).tobytes())
        kind, component = _code(WIDTHS, values.shape[1]), _code(COMPONENTS, dtype)
        return self.add("accessors", bufferView=view, componentType=component, count=len(values), type=kind, **extra)

    def view(self, data: bytes) -> int:
        start = len(self.binary)
        self.binary += data + bytes(-len(data) % 4)
        return self.add("bufferViews", buffer=0, byteOffset=start, byteLength=len(data))
