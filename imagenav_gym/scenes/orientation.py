"""Which way up a scene file is. As in Habitat, a .glb is Z-up and any other Y-up, unless a config says otherwise."""

import os
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from imagenav_gym.errors import ImageNavError
from imagenav_gym.jsonfile import read_json

Z_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])  # file coordinates to world coordinates
ROTATIONS = {"y": np.eye(3), "z": Z_UP}  # by the value of the option `up`
DATASET_LEVELS = 4  # how many folders above a scene its dataset's config may lie


def check_up(up: str | None) -> str | None:
    """The option `up`, in lower case."""
    if up not in (None, "y", "z", "Y", "Z"):
        raise ImageNavError(f"`up` must be 'y' or 'z', whichever axis points up in the scene's file, not {up!r}.")
    return up and up.lower()


def file_to_world(scene: Path, up: str | None = None) -> np.ndarray:
    """The rotation that turns a scene file's `up` to +Y and its `front` to -Z. The option `up` overrides configs."""
    if axis := check_up(up):
        return ROTATIONS[axis]
    usual = ROTATIONS["z" if scene.suffix.lower() == ".glb" else "y"]
    scene = Path(os.path.abspath(scene))  # noqa: PTH100 - configs lie beside a link, not beside its target
    stage = scene.with_suffix(".stage_config.json")
    own = read_json(stage) if stage.exists() else {}
    configs = [path for folder in scene.parents[:DATASET_LEVELS] for path in folder.glob("*.scene_dataset_config.json")]
    try:
        found = [_dataset_defaults(config, [scene, stage] if own else [scene]) for config in configs]
        listed = [defaults for defaults in found if defaults is not None]
        rotations = [_rotation({**defaults, **own}, usual) for defaults in listed or [{}]]
        if not np.allclose(rotations, rotations[0]):
            raise ValueError("they disagree")
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        names = ", ".join(str(path) for path in [stage, *configs] if path.exists())
        raise ImageNavError(f"its orientation cannot be taken from {names}: {error}") from error
    return rotations[0]


def _dataset_defaults(config: Path, files: list[Path]) -> dict[str, Any] | None:
    """A scene dataset's default stage attributes, or None if it lists none of `files`."""
    stages = read_json(config).get("stages", {})
    for suffix, patterns in stages.get("paths", {}).items():
        names = [
            name.relative_to(config.parent).as_posix()
            for file in files
            if file.name.endswith(suffix)
            for name in (file, file.parent)
        ]
        if any(fnmatchcase(name, Path(pattern).as_posix()) for pattern in patterns for name in names):
            return dict(stages.get("default_attributes", {}))
    return None


def _rotation(attributes: dict[str, Any], usual: np.ndarray) -> np.ndarray:
    up, front = np.array(attributes.get("up", usual[1]), float), np.array(attributes.get("front", -usual[2]), float)
    if up.shape != (3,) or front.shape != (3,) or not all(0 < np.linalg.norm(v) < np.inf for v in (up, front)):
        raise ValueError('"up" and "front" must each be three numbers, not all zero')
    up, front = up / np.linalg.norm(up), front / np.linalg.norm(front)
    if not abs(up @ front) < 1e-5:
        return np.eye(3)  # Habitat leaves such a scene unrotated, which is right for a lone "up": [0, 1, 0]
    return np.array([np.cross(front, up), up, -front]) + 0.0  # no -0.0, which would make another cache key
