"""Report the scenes, episodes, back ends and GPUs that are found, and how to get what is missing."""

import argparse
import contextlib
import importlib.util
import itertools
import os
import platform
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.text import Text

import imagenav_gym
from imagenav_gym.commands.options import add_data_root
from imagenav_gym.datasets.episode_files import episode_files, json_stem
from imagenav_gym.datasets.folders import INSTANCE_LAYOUTS, LAYOUTS, SPLIT_NAMES, Layout
from imagenav_gym.datasets.sources import rebuilt_folder
from imagenav_gym.errors import ImageNavError
from imagenav_gym.geometry import Camera
from imagenav_gym.rendering import BACKENDS, make_renderer
from imagenav_gym.rendering.habitat.renderer import HabitatRenderer
from imagenav_gym.runtime import cache_root, thread_count
from imagenav_gym.scenes import Part, Scene

Finding = tuple[str, bool, str]  # the subject, whether it is there, and what was found or what to do


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_root(parser)


def main(arguments: argparse.Namespace) -> None:
    print(f"imagenav-gym {imagenav_gym.__version__}, Python {platform.python_version()}, {thread_count()} thread(s)")
    # Not a table, which would break the paths and addresses that are there to be copied.
    console = Console(highlight=False, soft_wrap=True)
    for subject, found, details in itertools.chain(_data(arguments.data_root), _software()):
        verdict = Text(f"{'ok' if found else 'missing':<9}", "green" if found else "yellow")
        console.print(Text.assemble(verdict, f"{subject:<22}{details}"))


def _data(root: Path) -> Iterator[Finding]:
    yield "data folder", root.is_dir(), f"{root} (--data-root or $IMAGENAV_DATA names another)"
    yield "Houses", True, "generated as needed"
    for layout in LAYOUTS.values():
        yield _scenes(layout, root)
        folder = root / "datasets" / layout.episode_folders[0]
        yield _episodes(f"{layout.title} episodes", layout, root, f"none in {folder}, so they are generated")
    for version, layout in INSTANCE_LAYOUTS.items():
        remedy = f"unpack {layout.episodes_url} as {root / 'datasets' / layout.episode_folders[0]}"
        yield _episodes(f"Instance-ImageNav v{version}", layout, root, remedy)
    if count := len(list(rebuilt_folder().glob("*/*.navmesh"))):
        yield "Habitat's navmeshes", True, f"{count} in {rebuilt_folder()}, used in place of any other"


def _scenes(layout: Layout, root: Path) -> Finding:
    splits = []
    for split in SPLIT_NAMES:
        if scenes := layout.scenes(root, split):
            bare = sum(not scene.path.with_suffix(".navmesh").exists() for scene in scenes)
            splits.append(f"{split}: {len(scenes)}" + (f" ({bare} without a .navmesh)" if bare else ""))
    remedy = f"none in {root / 'scene_datasets' / layout.scene_folders[0]}. {layout.how_to_get}."
    return f"{layout.title} scenes", bool(splits), ", ".join(splits) or remedy


def _episodes(subject: str, layout: Layout, root: Path, remedy: str) -> Finding:
    """Files are counted, not read: a training split takes minutes to read."""
    splits, on_disk = [], {scene.name for scene in layout.scenes(root)}
    for split in SPLIT_NAMES:
        try:
            groups = [episode_files(folder) for folder in layout.episodes(root, split)]
        except ImageNavError as error:
            return subject, False, str(error)
        if names := {json_stem(file) for _, per_scene in groups for file in per_scene}:
            absent = len(names - on_disk)
            splits.append(f"{split}: for {len(names)} scene(s)" + (f" ({absent} not on disk)" if absent else ""))
        elif groups:
            splits.append(split)
    return subject, bool(splits), ", ".join(splits) or remedy


def _software() -> Iterator[Finding]:
    nearest = next(folder for folder in (cache_root().absolute(), *cache_root().absolute().parents) if folder.exists())
    usable = nearest.is_dir() and os.access(nearest, os.W_OK)
    yield "cache", usable, f"{cache_root()}{'' if usable else ' cannot be written. Set $IMAGENAV_CACHE'}"
    yield from map(_backend, BACKENDS)
    yield _gpu()
    has_pygame = importlib.util.find_spec("pygame") is not None
    yield "pygame", has_pygame, "for `play`" if has_pygame else "for `play`: pip install pygame-ce"


def _backend(name: str) -> Finding:
    """A back end works if it draws a triangle where it should be."""
    corners = np.array([[-9.0, -9, -2], [9, -9, -2], [0, 9, -2]])
    scene = Scene.from_parts([Part(corners, np.array([[0, 1, 2]]))])
    try:
        with contextlib.closing(make_renderer(name)) as renderer:
            frames = renderer.render(scene, Camera(16, 16), [[0, 0, 0]], [[0, 0, 0, 1]])
    except ImageNavError as error:
        return f"{name} back end", False, str(error)
    works = bool(np.allclose(frames.depth, 2, atol=0.01) and frames.rgb.min() > 250)
    details = "drew a test frame" if works else "drew a test frame wrongly. Check its graphics driver"
    if isinstance(renderer, HabitatRenderer):
        details = f"habitat-sim {renderer.simulators.version} on device {renderer.simulators.devices[0]} {details}"
    return f"{name} back end", works, details


def _gpu() -> Finding:
    query = ["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader"]
    try:
        names = subprocess.run(query, capture_output=True, text=True, check=True, timeout=30).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        names = []
    found = "; ".join(f"{count} × {name}" for name, count in Counter(names).items())
    return "GPU", bool(found), found or "nvidia-smi finds none. Everything also runs on the CPU"
