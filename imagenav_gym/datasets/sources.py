"""Where a scene comes from: a file or a house seed. Nothing downstream needs to know which."""

import functools
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

import numpy as np

from imagenav_gym import houses, navigation
from imagenav_gym.errors import ImageNavError
from imagenav_gym.navigation import NavMesh
from imagenav_gym.runtime import source_hash
from imagenav_gym.scenes import Scene, load_scene
from imagenav_gym.scenes.cache import cached
from imagenav_gym.scenes.loading import compile_once, scene_key

KEPT_NAVMESHES = 64


@dataclass(frozen=True)
class SceneFile:
    """A .glb file, and the .navmesh beside it if there is one."""

    path: Path

    @property
    def name(self) -> str:
        return scene_name(self.path.name)

    def scene(self, finest_texel: float = 0.0) -> Scene:
        return load_scene(self.path, finest_texel)

    def navmesh(self, radius: float, height: float) -> NavMesh:
        """As in Habitat: the file's if it was made for this body, else one built from the mesh."""
        beside = self.path.with_suffix(".navmesh")
        if os.path.lexists(beside):
            mesh = NavMesh.load(beside)
            if math.dist(mesh.body, (radius, height)) < 1e-5:
                return mesh
        # Only the triangles matter, so no texture is decoded beyond its smallest level.
        geometry = self.scene(finest_texel=1e6)
        try:
            return _build_once(scene_key(self.path), lambda: geometry, radius, height)
        except ImageNavError as error:
            raise ImageNavError(f"Cannot build a navmesh for {self.path}: {error}") from error


@dataclass(frozen=True)
class HouseSeed:
    """A generated house."""

    seed: int

    @property
    def name(self) -> str:
        return f"house_{self.seed}"

    def scene(self, finest_texel: float = 0.0) -> Scene:
        """A house's textures are small, so it keeps every level whatever the camera."""
        return compile_once(self._key, lambda: houses.generate_house(self.seed).parts)

    def navmesh(self, radius: float, height: float) -> NavMesh:
        return _build_once(self._key, self.scene, radius, height)

    @property
    def _key(self) -> tuple[object, ...]:
        return source_hash(Path(houses.__file__).parent), self.seed


Source = SceneFile | HouseSeed


def scene_name(file_name: str) -> str:
    """`TEEsavR23oF` for `TEEsavR23oF.basis.glb`."""
    return Path(file_name).stem.removesuffix(".basis")


def to_source(scene: int | str | os.PathLike[str]) -> Source:
    """What an entry of the `scenes` option means."""
    if isinstance(scene, Integral) and 0 <= int(scene) < 2**32:
        return HouseSeed(int(scene))
    if not isinstance(scene, str | os.PathLike):
        raise ImageNavError(f"`scenes` holds {scene!r}, which is neither a path nor a house seed from 0 to 2³² - 1.")
    path = Path(scene).expanduser().absolute()
    if not path.is_file():
        raise ImageNavError(f"`scenes` names {path}, which is not a file. Give a .glb file's path, or a house seed.")
    return SceneFile(path)


def _build_once(key: tuple[object, ...], scene: Callable[[], Scene], radius: float, height: float) -> NavMesh:
    def build() -> np.ndarray:
        return np.frombuffer(NavMesh.build(scene(), radius, height).to_bytes(), np.uint8)

    code = source_hash(Path(navigation.__file__).parent)
    return _parse(cached(("navmesh", code, radius, height, key), build).tobytes())


_parse = functools.lru_cache(KEPT_NAVMESHES)(NavMesh.from_bytes)
