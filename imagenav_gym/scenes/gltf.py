"""Reading glTF 2 files as Habitat shows them: base colour only, with Basis textures."""

import base64
import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import numpy as np

from imagenav_gym.errors import ImageNavError
from imagenav_gym.scenes.files import read_side_file, refusing_damage, side_path
from imagenav_gym.scenes.images import EncodedImage
from imagenav_gym.scenes.parts import NO_MATERIAL, Part, Texture, Wrap
from imagenav_gym.scenes.scene import check_triangle_count

COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
WRAPS: dict[int, Wrap] = {10497: "repeat", 33071: "clamp", 33648: "mirror"}
NEAREST, LINEAR = 9728, 9729
TRIANGLES, STRIP, FAN = 4, 5, 6
ALL = slice(None)
BASIS_EXTENSIONS = ("GOOGLE_texture_basis", "KHR_texture_basisu")
COMPRESSION_EXTENSIONS = ("KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression")


def read_gltf(path: Path) -> list[Part]:
    """The triangles of the default scene of a .glb or .gltf file, in the file's coordinates."""
    with path.open("rb") as file, refusing_damage():
        return _Document(_read_tree(file, path), memoryview(file.read())[8:], path).parts()


def gltf_side_files(path: Path) -> list[Path]:
    """The other files that hold its buffers and images."""
    with path.open("rb") as file, refusing_damage():
        tree = _read_tree(file, path)
        uris = [entry["uri"] for kind in ("buffers", "images") for entry in tree.get(kind, ()) if "uri" in entry]
        return [side_path(path, unquote(uri)) for uri in uris if not uri.startswith("data:")]


def _read_tree(file: BinaryIO, path: Path) -> Any:
    """Read the JSON, which leaves a .glb at the header of its binary chunk."""
    if path.suffix.lower() == ".gltf":
        return json.load(file)
    header, length = file.read(20), path.stat().st_size
    if len(header) < 20 or header[:8] != b"glTF\2\0\0\0":
        raise ImageNavError("it is not a binary glTF 2 file. Export the scene as .glb")
    size, json_size = struct.unpack_from("<II", header, 8)
    if size > length:
        raise ImageNavError(f"it is cut short, at {length:,} of {size:,} bytes. Copy or download it again")
    return json.loads(file.read(min(json_size, length)))


class _Document:
    def __init__(self, tree: dict[str, Any], binary: memoryview, path: Path) -> None:
        self.tree, self.binary, self.path = tree, binary, path
        self.contents: dict[str, memoryview] = {}  # by URI
        self.textures: dict[int, Texture] = {}
        for name in set(COMPRESSION_EXTENSIONS) & set(tree.get("extensionsRequired", ())):
            raise ImageNavError(f"its meshes are compressed with {name}. Export it without compression")

    def entry(self, kind: str, index: int) -> Any:
        """An element of one of glTF's lists."""
        if not 0 <= index < len(self.tree.get(kind, ())):
            raise ImageNavError(f"it is damaged: it refers to {kind}[{index}], which does not exist")
        return self.tree[kind][index]

    def parts(self) -> list[Part]:
        placed, triangles = [], 0
        for primitive, transform in self.primitives():  # counted first, since a small file can repeat a large mesh
            count = self.entry("accessors", primitive.get("indices", primitive["attributes"]["POSITION"]))["count"]
            triangles += max(count // 3 if primitive.get("mode", TRIANGLES) == TRIANGLES else count - 2, 0)
            check_triangle_count(triangles)
            placed.append((primitive, transform))
        return [self.part(primitive, transform) for primitive, transform in placed]

    def primitives(self) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
        """Those of the default scene that have faces, each with its node's (4, 4) transform."""
        pending = [(index, np.eye(4)) for index in self.entry("scenes", self.tree.get("scene", 0))["nodes"][::-1]]
        seen = set()
        while pending:
            index, parent = pending.pop()
            if index in seen:
                raise ImageNavError(f"its node {index} has two parents, or is its own ancestor")
            seen.add(index)
            node = self.entry("nodes", index)
            transform = parent @ _local_transform(node)
            pending += [(child, transform) for child in node.get("children", [])[::-1]]
            for primitive in self.entry("meshes", node["mesh"])["primitives"] if "mesh" in node else ():
                if primitive.get("mode", TRIANGLES) >= TRIANGLES and "POSITION" in primitive["attributes"]:
                    yield primitive, transform

    def part(self, primitive: dict[str, Any], transform: np.ndarray) -> Part:
        attributes = primitive["attributes"]
        count = len(self.accessor(attributes["POSITION"]))
        indices = self.accessor(primitive["indices"])[:, 0] if "indices" in primitive else np.arange(count)
        if not ((indices >= 0) & (indices < count)).all():
            raise ImageNavError("a triangle refers to a vertex that does not exist")
        indices = indices.astype(np.int64)
        used: np.ndarray | slice = ALL
        if count > len(indices):  # many primitives may share one long list of vertices
            used, indices = np.unique(indices, return_inverse=True)
        vertices = self.accessor(attributes["POSITION"], used) @ transform[:3, :3].T + transform[:3, 3]
        faces = _faces(indices, primitive.get("mode", TRIANGLES))
        if np.linalg.det(transform) < 0:  # a mirror image would otherwise be inside out
            faces = faces[:, ::-1]

        fallback: Any = {} if "COLOR_0" in attributes else {"pbrMetallicRoughness": {"baseColorFactor": NO_MATERIAL}}
        material = self.entry("materials", primitive["material"]) if "material" in primitive else fallback
        base = material.get("pbrMetallicRoughness", {})
        red, green, blue = (float(value) for value in base.get("baseColorFactor", (1, 1, 1))[:3])
        colors = texture = uv = None
        if "COLOR_0" in attributes:
            colors = np.rint(self.accessor(attributes["COLOR_0"], used, normalized=True)[:, :3].clip(0, 1) * 255)
            colors = colors.astype(np.uint8)
        if (use := base.get("baseColorTexture")) is not None:
            if use["index"] not in self.textures:
                self.textures[use["index"]] = self.texture(use["index"])
            texture = self.textures[use["index"]]
            if (name := f"TEXCOORD_{use.get('texCoord', 0)}") in attributes:
                uv = _transform_uv(self.accessor(attributes[name], used), use.get("extensions", {}))
        return Part(vertices, faces, (red, green, blue), colors, texture, uv)

    def accessor(self, index: int, used: np.ndarray | slice = ALL, normalized: bool = False) -> np.ndarray:
        """The `used` rows of (count, width) values; normalised integers come as floats."""
        accessor = self.entry("accessors", index)
        values = self.array(accessor, accessor["componentType"], accessor["count"], WIDTHS[accessor["type"]])
        if sparse := accessor.get("sparse"):
            rows = self.array(sparse["indices"], sparse["indices"]["componentType"], sparse["count"], 1)[:, 0]
            values = values.copy()
            values[rows] = self.array(sparse["values"], accessor["componentType"], len(rows), values.shape[1])
        if accessor.get("normalized", normalized) and values.dtype.kind != "f":
            return np.maximum(values[used] / np.iinfo(values.dtype).max, -1)
        return values[used]

    def array(self, place: dict[str, Any], component: int, count: int, width: int) -> np.ndarray:
        dtype = np.dtype(COMPONENTS[component])
        size, start = width * dtype.itemsize, place.get("byteOffset", 0)
        stride = self.entry("bufferViews", place["bufferView"]).get("byteStride") or size
        data = self.view(place["bufferView"])
        # NumPy's own check lets any array lie over a buffer that is empty.
        if not (stride >= size and start >= 0 and count >= 0 and start + (count - 1) * stride + size <= len(data)):
            raise ImageNavError(f"it is damaged: an accessor does not fit in bufferViews[{place['bufferView']}]")
        return np.ndarray((count, width), dtype, data, start, (stride, dtype.itemsize))

    def view(self, index: int) -> memoryview:
        view = self.entry("bufferViews", index)
        buffer = self.entry("buffers", view["buffer"])
        data = self.uri(buffer["uri"]) if "uri" in buffer else self.binary
        start = view.get("byteOffset", 0)
        if not 0 <= start <= start + view["byteLength"] <= len(data):
            raise ImageNavError(f"it is damaged, or its buffer is cut short: bufferViews[{index}] lies outside it")
        return data[start : start + view["byteLength"]]

    def uri(self, uri: str) -> memoryview:
        if uri not in self.contents:
            if uri.startswith("data:"):
                self.contents[uri] = memoryview(base64.b64decode(uri.partition(",")[2]))
            else:
                self.contents[uri] = memoryview(read_side_file(side_path(self.path, unquote(uri))))
        return self.contents[uri]

    def texture(self, index: int) -> Texture:
        texture = self.entry("textures", index)
        extensions = texture.get("extensions", {})
        source = next((extensions[name] for name in BASIS_EXTENSIONS if name in extensions), texture)["source"]
        sampler = self.entry("samplers", texture["sampler"]) if "sampler" in texture else {}
        image = self.entry("images", source)
        return Texture(
            EncodedImage(bytes(self.uri(image["uri"]) if "uri" in image else self.view(image["bufferView"]))),
            wrap=(WRAPS[sampler.get("wrapS", 10497)], WRAPS[sampler.get("wrapT", 10497)]),
            mipmapped=sampler.get("minFilter") not in (NEAREST, LINEAR),
            nearest=sampler.get("magFilter") == NEAREST,
        )


def _local_transform(node: dict[str, Any]) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    transform = np.diag([*node.get("scale", (1.0, 1.0, 1.0)), 1.0])
    if "rotation" in node:
        from scipy.spatial.transform import Rotation  # slow to import, and most scans have no rotated node

        transform[:3, :3] = Rotation.from_quat(node["rotation"]).as_matrix() @ transform[:3, :3]
    transform[:3, 3] = node.get("translation", 0)
    return transform


def _faces(indices: np.ndarray, mode: int) -> np.ndarray:
    if mode == TRIANGLES:
        return indices[: len(indices) // 3 * 3].reshape(-1, 3)
    i = np.arange(len(indices) - 2)
    corners = [i, i + 1 + i % 2, i + 2 - i % 2] if mode == STRIP else [i + 1, i + 2, i * 0]
    return indices[np.stack(corners, axis=1)]


def _transform_uv(uv: np.ndarray, extensions: dict[str, Any]) -> np.ndarray:
    if (change := extensions.get("KHR_texture_transform")) is None:
        return uv
    cos, sin = np.cos(change.get("rotation", 0)), np.sin(change.get("rotation", 0))
    return (uv * change.get("scale", 1)) @ np.array([[cos, -sin], [sin, cos]]) + change.get("offset", 0)
