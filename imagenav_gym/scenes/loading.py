"""From a scene file, or from generated parts, to a compiled scene, through the cache."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from imagenav_gym.errors import ImageNavError
from imagenav_gym.runtime import source_hash
from imagenav_gym.scenes.cache import cached, file_digest
from imagenav_gym.scenes.gltf import read_glb
from imagenav_gym.scenes.orientation import file_to_world
from imagenav_gym.scenes.parts import Part
from imagenav_gym.scenes.scene import Scene


def load_scene(path: str | os.PathLike[str], finest_texel: float = 0.0) -> Scene:
    """Load a .glb file as Habitat does.

    `finest_texel` is the width, in metres, of the smallest piece of surface that one pixel will cover.
    Mip levels that are finer than that are not decoded.
    """
    path = Path(path)
    try:
        rotation = file_to_world(path)
        return compile_once(scene_key(path), lambda: read_glb(path, rotation), finest_texel)
    except OSError as error:
        raise ImageNavError(f"Cannot load the scene {path}: {error.strerror}.") from error
    except ImageNavError as error:
        raise ImageNavError(f"Cannot load the scene {path}: {str(error).rstrip('.')}.") from error


def scene_key(path: Path) -> tuple[object, ...]:
    """What a file's triangles depend on: its content and its orientation, not its name."""
    return file_digest(path), file_to_world(path).tolist()


def compile_once(key: tuple[object, ...], parts: Callable[[], Sequence[Part]], finest_texel: float = 0.0) -> Scene:
    """The scene of `parts`, which is called only if the cache has nothing under `key`."""
    key = ("scene", source_hash(Path(__file__).parent), finest_texel, key)
    return Scene(cached(key, lambda: Scene.from_parts(parts(), finest_texel).words))
