"""From a scene file, or from generated parts, to a compiled scene, through the cache."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from imagenav_gym.errors import ImageNavError
from imagenav_gym.files import LFS_POINTER, one_line
from imagenav_gym.runtime import source_hash
from imagenav_gym.scenes.cache import cached, file_digest
from imagenav_gym.scenes.gltf import gltf_side_files, read_gltf
from imagenav_gym.scenes.meshes import obj_side_files, ply_side_files, read_obj, read_ply
from imagenav_gym.scenes.orientation import Z_UP, file_to_world
from imagenav_gym.scenes.parts import Part
from imagenav_gym.scenes.scene import Scene

# By suffix: how to read a file, and how to list the other files that it names.
FORMATS = {
    ".glb": (read_gltf, gltf_side_files),
    ".gltf": (read_gltf, gltf_side_files),
    ".obj": (read_obj, obj_side_files),
    ".ply": (read_ply, ply_side_files),
}

# By scene file: its `_digests` when it was last seen, and its side files.
_side_files: dict[Path, tuple[list[str | None], list[Path]]] = {}


def load_scene(path: str | os.PathLike[str], finest_texel: float = 0.0, *, up: str | None = None) -> Scene:
    """Load a .glb, .gltf, .obj or .ply file as Habitat does.

    `finest_texel` is the width, in metres, of the smallest piece of surface that one pixel will cover.
    Mip levels that are finer than that are not decoded.

    `up` is the axis that points up in the file, "y" or "z". Habitat takes a .glb as Z-up and the others as Y-up,
    so a .glb that Blender saved needs `up="y"`.
    """
    path = Path(path).expanduser()
    rotation, *digests = key = scene_key(path, up)
    with _naming(path):
        scene = compile_once(key, functools.partial(_read_parts, path.absolute(), np.array(rotation)), finest_texel)
    is_stage = path.suffix.lower() == ".glb" and len(digests) == 1 and np.array_equal(rotation, Z_UP)
    return dataclasses.replace(scene, stage=path.absolute() if is_stage else None)


def scene_key(path: Path, up: str | None = None) -> tuple[Any, ...]:
    """What a file's parts depend on: its orientation, its content and that of its side files; not its name."""
    with _naming(path):
        return file_to_world(path, up).tolist(), *_digests(path)


def compile_once(key: tuple[object, ...], parts: Callable[[], Sequence[Part]], finest_texel: float = 0.0) -> Scene:
    """The scene of `parts`, which is called only if the cache has nothing under `key`."""
    key = source_hash(Path(__file__).parent), key
    return Scene(
        cached(("scene", finest_texel, key), lambda: Scene.from_parts(parts(), finest_texel).words), parts, key
    )


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):  # numbers that overflow are refused, and need no warning first
            yield
    except MemoryError as error:
        raise ImageNavError(f"Cannot load the scene {path}: it does not fit in memory (MemoryError).") from error
    except OSError as error:
        raise ImageNavError(f"Cannot load the scene {path}: {error.strerror}.") from error
    except ImageNavError as error:
        raise ImageNavError(f"Cannot load the scene {path}: {one_line(error)}.") from error


def _read_parts(path: Path, to_world: np.ndarray) -> list[Part]:
    read, _ = FORMATS[path.suffix.lower()]
    return [dataclasses.replace(part, vertices=part.vertices @ to_world.T) for part in read(path)]


def _digests(path: Path) -> list[str | None]:
    """Of a file and of each side file. One that is missing matters only if it is read, and is reported then."""

    def digests(sides: list[Path]) -> list[str | None]:
        return [file_digest(path), *(file_digest(side) if side.is_file() else None for side in sides)]

    if path.suffix.lower() not in FORMATS:
        raise ImageNavError(f"its name must end in one of {', '.join(FORMATS)}. Export it in one of those formats")
    if path.exists() and not path.is_file():
        raise ImageNavError("it is a folder or a device, not a file")
    path = path.absolute()
    known, sides = _side_files.get(path, ([], []))
    if digests(sides) != known:  # listing them takes a pass over the whole of an .obj
        with path.open("rb") as file:
            if file.read(len(LFS_POINTER)) == LFS_POINTER:
                raise ImageNavError("it is a Git LFS pointer, not a scene. Run `git lfs pull`")
        _, list_sides = FORMATS[path.suffix.lower()]
        sides = list_sides(path)
        _side_files[path] = digests(sides), sides
    return _side_files[path][0]
