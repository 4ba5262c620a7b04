"""Reading .obj and .ply files. trimesh parses them; their textures are found and decoded here, as glTF's are."""

import functools
import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from imagenav_gym.errors import ImageNavError
from imagenav_gym.scenes.files import read_side_file, refusing_damage, side_path
from imagenav_gym.scenes.images import EncodedImage
from imagenav_gym.scenes.parts import NO_MATERIAL, Part, Texture
from imagenav_gym.scenes.scene import check_triangle_count

MTLLIB = re.compile(r"^mtllib +(.*\S)", re.MULTILINE)
# Options, such as `-s 1 1 1` and `-clamp on`, come before the file's name.
MAP_KD = re.compile(r"^map_Kd +(?:-[a-z]+(?: +(?:[-.\d]+|on|off))+ +)*(.*\S)", re.MULTILINE | re.IGNORECASE)
INDENT = re.compile(r"\n +")
REMARK = re.compile(r"(\n[vf][tn]? [^#\n]*)#.*")  # only after numbers, since a name may be "Material #25"
UNMAPPED_FACE = re.compile(r"\nf(?: +-?\d+(?://-?\d+)?)+ *$", re.MULTILINE)
TEXTURE_FILE = re.compile(r"^comment TextureFile (.*\S)", re.MULTILINE | re.IGNORECASE)
FACE_COUNT = re.compile(r"^element face ([0-9]{1,20})", re.MULTILINE)
MAX_PLY_HEADER = 1 << 16  # bytes


def read_obj(path: Path) -> list[Part]:
    """A part for each material. Its colour is `Kd` × `map_Kd` × the vertex colours."""
    text = _text(path.read_bytes())
    check_triangle_count(text.count("\nf "))
    materials, images = _materials(_libraries(path, text))
    is_mapped = bool(images) and "\nvt " in text
    text = REMARK.sub(r"\1", text)
    if is_mapped:  # for one face without texture coordinates, trimesh drops those of its whole material
        text = UNMAPPED_FACE.sub(_map_to_first, text)
    texture = functools.cache(lambda number: _texture(images[number]))
    parts = []
    with refusing_damage():
        # trimesh reads only the first library that a file names, so it is given them all as one.
        for mesh in _load(io.StringIO(f"mtllib all\n{text}"), "obj", resolver={"all": materials}):
            fields = mesh.visual.material.kwargs if mesh.visual.kind == "texture" else {}
            image = texture(int(fields["texture_number"][0])) if "texture_number" in fields else None
            parts.append(_part(mesh, image, fields.get("kd")))
            if is_mapped and image and parts[-1].uv is None:
                raise ImageNavError("it is damaged: a face refers to texture coordinates that do not exist")
    return parts


def obj_side_files(path: Path) -> list[Path]:
    """Its material libraries and their textures."""
    libraries = _libraries(path, _text(path.read_bytes()))
    return libraries + _materials(libraries)[1]


def read_ply(path: Path) -> list[Part]:
    """One part, with the colours of its vertices or of its faces, or with one texture."""
    images, faces = ply_side_files(path), sum(map(int, FACE_COUNT.findall(_ply_header(path))))
    check_triangle_count(faces)
    if len(images) > 1:
        raise ImageNavError(f"it has {len(images)} textures, and a .ply may have one. Export it as .glb or .obj")
    with path.open("rb") as file, refusing_damage():
        parts = [
            _part(mesh, _texture(images[0]) if images else None) for mesh in _load(file, "ply", skip_materials=True)
        ]
    if sum(len(part.faces) for part in parts) < faces:
        raise ImageNavError("it is cut short, with fewer faces than its header says. Copy or export it again")
    return parts


def ply_side_files(path: Path) -> list[Path]:
    """The textures that its header names."""
    return [side_path(path, name) for name in TEXTURE_FILE.findall(_ply_header(path))]


def _ply_header(path: Path) -> str:
    with path.open("rb") as file:
        return _text(file.read(MAX_PLY_HEADER).partition(b"end_header")[0])


def _text(data: bytes) -> str:
    """With plain line ends and spaces, and no indentation: trimesh would skip any other line unseen."""
    text = data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n").replace("\r", "\n").replace("\t", " ")
    return INDENT.sub("\n", f"\n{text}")


def _map_to_first(face: re.Match[str]) -> str:
    """Give each corner the file's first texture coordinates, and so the face one colour of its texture."""
    corners = face[0].split()[1:]
    return "\nf " + " ".join(corner.replace("//", "/1/") if "//" in corner else f"{corner}/1" for corner in corners)


def _libraries(path: Path, text: str) -> list[Path]:
    return [side_path(path, name) for name in dict.fromkeys(MTLLIB.findall(text))]


def _materials(libraries: list[Path]) -> tuple[str, list[Path]]:
    """The libraries as one text, and their images. In the text, each `map_Kd` has become an index into those."""
    numbers: dict[Path, int] = {}

    def number(library: Path, match: re.Match[str]) -> str:
        return f"texture_number {numbers.setdefault(side_path(library, match[1]), len(numbers))}"

    texts = [MAP_KD.sub(functools.partial(number, path), _text(read_side_file(path))) for path in libraries]
    return "\n".join(texts), list(numbers)


def _texture(path: Path) -> Texture:
    data = read_side_file(path)
    try:
        return Texture(EncodedImage(data))
    except ImageNavError as error:
        raise ImageNavError(f"{path.name}: {error}") from error


def _load(file: Any, file_type: str, **options: Any) -> list[Any]:
    import trimesh  # slow to import, and Habitat's data sets do not need it

    # On a bad file, trimesh can stumble in any way at all.
    with refusing_damage((Exception,)):
        found = list(trimesh.load_scene(file, file_type, process=False, **options).geometry.values())
    if not all(isinstance(mesh, trimesh.Trimesh) for mesh in found):
        raise ImageNavError("it holds points but no faces. Make a mesh of it first")
    return found


def _part(mesh: Any, texture: Texture | None, diffuse: Any = None) -> Part:
    from trimesh.visual.color import to_rgba

    vertices, faces, visual = np.asarray(mesh.vertices), np.asarray(mesh.faces), mesh.visual
    if vertices.shape[1:] != (3,) or faces.shape[1:] != (3,):
        raise ImageNavError("it is damaged: a vertex lacks a coordinate, or a face a corner")
    # Beside a material or texture coordinates, trimesh keeps colours as attributes.
    colors = visual.vertex_colors if visual.kind == "vertex" else mesh.vertex_attributes.get("color")
    uv = None
    if visual.kind == "face":
        colors = np.repeat(visual.face_colors, 3, axis=0)
        vertices, faces = vertices[faces].reshape(-1, 3), np.arange(faces.size).reshape(-1, 3)
    elif visual.kind == "texture" and visual.uv is not None:
        uv = np.asarray(visual.uv)[:, :2] * [1, -1] + [0, 1]  # these formats count v from the bottom
    if colors is not None:
        colors = np.asarray(to_rgba(colors))[:, :3]
    if diffuse is None:
        diffuse = NO_MATERIAL if colors is None and texture is None else 1.0
    red, green, blue = np.resize(diffuse, 3).tolist()
    return Part(vertices, faces, (red, green, blue), colors, texture, uv)
