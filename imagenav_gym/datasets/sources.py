"""Where a scene comes from: a file or a house seed. Nothing downstream needs to know which."""

import functools
import hashlib
import logging
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Literal

import numpy as np

from imagenav_gym import houses, navigation
from imagenav_gym.errors import ImageNavError
from imagenav_gym.geometry import Camera
from imagenav_gym.navigation import NavMesh
from imagenav_gym.rendering import make_renderer
from imagenav_gym.runtime import cache_root, source_hash
from imagenav_gym.scenes import Part, Scene, load_scene
from imagenav_gym.scenes.cache import cached
from imagenav_gym.scenes.loading import compile_once, scene_key
from imagenav_gym.scenes.orientation import ROTATIONS, check_up, file_to_world
from imagenav_gym.scenes.upright import is_better_up

log = logging.getLogger("imagenav_gym")

KEPT_NAVMESHES = 64
ONLY_TRIANGLES = 1e6  # a `finest_texel` at which no texture is decoded beyond its smallest level

# The file beside the scene, our builder, or Habitat's own Recast through the `navmesh` command.
NavMeshOrigin = Literal["file", "built", "habitat"]

_checked_upright: set[str] = set()


@dataclass(frozen=True)
class SceneFile:
    """A mesh file, and the .navmesh beside it if there is one."""

    path: Path
    up: str | None = None  # as for `load_scene`

    @property
    def name(self) -> str:
        return scene_name(self.path.name)

    @property
    def key(self) -> tuple[object, ...]:
        """What its triangles depend on."""
        return scene_key(self.path, self.up)

    def scene(self, finest_texel: float = 0.0) -> Scene:
        """The scene, unless it lies on its side."""
        scene = load_scene(self.path, finest_texel, up=self.up)
        if (name := repr((self, scene.key))) not in _checked_upright:
            self._check_upright(scene)
            _checked_upright.add(name)
        return scene

    def navmesh(self, radius: float, height: float) -> NavMesh:
        """The first that is for this body of: one that Habitat rebuilt, the file's own, and one built here."""
        if mesh := _rebuilt(self, radius, height) or self._beside((radius, height)):
            return mesh
        geometry, key = self.scene(ONLY_TRIANGLES), self.key
        try:
            return _build_once(key, lambda: geometry, radius, height)
        except ImageNavError as error:
            raise ImageNavError(f"Cannot build a navmesh for {self.path}: {error}") from error

    def navmesh_origin(self, radius: float, height: float) -> NavMeshOrigin:
        """Where `navmesh` takes its result from. This builds nothing."""
        return "habitat" if _rebuilt(self, radius, height) else "file" if self._beside((radius, height)) else "built"

    def _beside(self, body: tuple[float, float] | None = None) -> NavMesh | None:
        """The scene's own navmesh, if it has one, and that is for `body`."""
        path = self.path.with_suffix(".navmesh")
        mesh = NavMesh.load(path) if os.path.lexists(path) else None
        return mesh if mesh and (body is None or math.dist(mesh.body, body) < 1e-5) else None

    def _check_upright(self, scene: Scene) -> None:
        """A scene that encloses its own navmesh is upright. Any other is judged by its shape."""
        if (mesh := self._beside()) and mesh.area > 0:
            points, (lowest, highest) = mesh.random_points(np.random.RandomState(0), 100), scene.bounds
            if ((lowest - 0.5 <= points) & (points <= highest + 0.5)).all():
                return
        for axis, rotation in ROTATIONS.items():
            direction = file_to_world(self.path, self.up) @ rotation[1]
            if abs(direction[1]) < 0.5 and is_better_up(direction, scene.triangles, functools.partial(_cast, scene)):
                verdict = (
                    f"The scene {self.path} seems to lie on its side. If it is {axis.upper()}-up, pass up='{axis}'"
                )
                if self.up is None:
                    raise ImageNavError(
                        f"{verdict} (up:{axis} on a command line). Blender saves glTF Y-up, whereas Habitat takes a "
                        ".glb as Z-up and any other file as Y-up. Any value of `up` overrules this check."
                    )
                log.warning("%s in place of up='%s'.", verdict, self.up)
                return
        if mesh and mesh.area > 0:
            log.warning("The .navmesh beside %s reaches outside the scene. Check that they belong together.", self.path)


@dataclass(frozen=True)
class HouseSeed:
    """A generated house."""

    seed: int

    @property
    def name(self) -> str:
        return f"house_{self.seed}"

    @property
    def key(self) -> tuple[object, ...]:
        """What its triangles depend on."""
        return source_hash(Path(houses.__file__).parent), self.seed

    def scene(self, finest_texel: float = 0.0) -> Scene:
        """A house's textures are small, so it keeps every level whatever the camera."""
        return compile_once(self.key, self._parts)

    def navmesh(self, radius: float, height: float) -> NavMesh:
        return _rebuilt(self, radius, height) or _build_once(self.key, self.scene, radius, height)

    def navmesh_origin(self, radius: float, height: float) -> NavMeshOrigin:
        return "habitat" if _rebuilt(self, radius, height) else "built"

    def _parts(self) -> list[Part]:
        return houses.generate_house(self.seed).parts


Source = SceneFile | HouseSeed


def scene_name(file_name: str) -> str:
    """`TEEsavR23oF` for `TEEsavR23oF.basis.glb`."""
    return Path(file_name).stem.removesuffix(".basis")


def to_source(scene: int | str | os.PathLike[str], up: str | None = None) -> Source:
    """What an entry of the `scenes` option means. `up` applies to files."""
    up = check_up(up)
    if isinstance(scene, Integral) and not isinstance(scene, bool) and 0 <= int(scene) < 2**32:
        return HouseSeed(int(scene))
    if not isinstance(scene, str | os.PathLike):
        raise ImageNavError(f"`scenes` holds {scene!r}, which is neither a path nor a house seed from 0 to 2³² - 1.")
    path = Path(scene).expanduser().absolute()
    if not os.path.isfile(path):  # noqa: PTH113 - which takes any text, even a name that is too long
        raise ImageNavError(f"`scenes` names {path}, which is not a file. Give a mesh file's path, or a house seed.")
    return SceneFile(path, up)


def rebuilt_folder() -> Path:
    """Where the `navmesh` command writes. It is not the data folder, which may be read-only, and houses have none."""
    return Path(os.environ.get("IMAGENAV_NAVMESHES") or cache_root() / "navmeshes").expanduser()


def rebuilt_path(source: Source, radius: float, height: float) -> Path:
    """The file of a navmesh that Habitat rebuilt. Its name changes with the scene's content and orientation."""
    digest = hashlib.sha256(repr(source.key).encode()).hexdigest()[:16]
    return rebuilt_folder() / source.name / f"radius{radius:g}-height{height:g}-{digest}.navmesh"


def _rebuilt(source: Source, radius: float, height: float) -> NavMesh | None:
    # The folder is tried first, because the file's name takes a pass over the scene.
    if (rebuilt_folder() / source.name).is_dir() and (path := rebuilt_path(source, radius, height)).exists():
        return NavMesh.load(path)
    return None


def _build_once(key: tuple[object, ...], scene: Callable[[], Scene], radius: float, height: float) -> NavMesh:
    def build() -> np.ndarray:
        return np.frombuffer(NavMesh.build(scene(), radius, height).to_bytes(), np.uint8)

    code = source_hash(Path(navigation.__file__).parent)
    return _parse(cached(("navmesh", code, radius, height, key), build).tobytes())


def _cast(scene: Scene, points: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """How far each of `points` sees along `direction`: the depth of a camera with one pixel."""
    from scipy.spatial.transform import Rotation  # slow to import

    rotations = np.tile(Rotation.align_vectors([direction], [[0, 0, -1]])[0].as_quat(), (len(points), 1))
    return make_renderer("cpu").render(scene, Camera(1, 1, 1), points, rotations).depth.ravel()


_parse = functools.lru_cache(KEPT_NAVMESHES)(NavMesh.from_bytes)
