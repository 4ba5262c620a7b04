"""Play mutated navmesh, scene and episode files. Each must work or be refused in one line, within the caps.

python -m benchmarks.fuzz [--navmeshes 100000] [--scenes 2000] [--episodes 2000] [--seed 0] [--keep FOLDER]
"""

import argparse
import functools
import gzip
import importlib
import logging
import math
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
import trimesh
from PIL import Image

from benchmarks.mutants import Mutation, mutate_bytes, mutate_glb_json, mutate_json, mutate_text, pick
from imagenav_gym import ImageNavError, NavMesh, Protocol
from imagenav_gym.files import write_file
from imagenav_gym.navigation import Targets, can_reach
from imagenav_gym.scenes import Part, Texture, write_glb

DATA = Path(__file__).parents[1] / "tests" / "data"
MAX_SECONDS = 10  # of CPU time, for one file
MAX_BYTES = 2 << 30  # of address space, beyond what the process has before the first file
WORKED, REFUSED, FAILED = 1, 2, 3
SMALL = {"width": 16, "height": 16, "sensors": ["depth", "gps", "compass"], "threads": 1}
BRIEF = Protocol(turn_angle=30, max_steps=5)


@dataclass(frozen=True)
class Sample:
    """A sound file, which is overwritten with its mutants."""

    path: Path
    content: bytes
    mutations: list[Mutation]
    use: Callable[[np.random.Generator], None]


def sample(path: Path, mutations: list[Mutation], use: Callable[..., None], opened: Path | None = None) -> Sample:
    """`opened` is what the user names, where `path` is only one of its side files."""
    return Sample(path, path.read_bytes(), mutations, functools.partial(use, opened or path))


def query(path: Path, rng: np.random.Generator) -> None:
    """Every kind of query, between points of the mesh itself."""
    mesh = NavMesh.load(path)
    points = mesh.random_points(rng, 4)
    start, end = points[:2]
    assert math.isfinite(mesh.area) and mesh.distance(start, end) >= 0 and mesh.island_radius(start) >= 0
    assert np.isfinite([mesh.move(start, end), mesh.move(start, end, sliding=True), *mesh.path(start, end)]).all()
    assert np.isfinite(mesh.snap(end)).all() == (mesh.island(end) >= 0)
    assert Targets(mesh, points[1:]).nearest(start)[0] >= 0
    assert not can_reach(mesh, start, 0, end, BRIEF) or mesh.island(end) >= 0


def play(env_id: str, **options: Any) -> None:
    """A few steps of every episode. No number that comes out may be NaN or infinite."""
    with gym.make(env_id, disable_env_checker=True, **SMALL, **options) as env:
        for index, episode in enumerate(env.unwrapped.episodes):  # type: ignore[attr-defined]
            assert math.isfinite(episode.geodesic_distance or 0)
            env.reset(options={"episode": index})
            for action in 1, 2, 1, 0:
                observation, reward, _, _, info = env.step(action)
                assert all(np.isfinite(value).all() for value in [reward, *observation.values(), *info.values()])


def navmesh_samples(folder: Path) -> list[Sample]:
    sources = DATA / "house_a/house_a.navmesh", DATA / "house_a/stretch/house_a.navmesh", DATA / "house_a_v1.navmesh"
    copies = [Path(shutil.copy(source, folder / f"{number}.navmesh")) for number, source in enumerate(sources)]
    return [sample(path, [mutate_bytes], query) for path in copies]


def scene_samples(folder: Path) -> list[Sample]:
    """house_a with JPEG and with Basis textures, and in every format a hall whose navmesh has to be built."""

    def use(path: Path, _: object) -> None:
        play("ImageNav-v0", scenes=[path], episodes_per_scene=1)

    for name in "house_a.glb", "house_a.basis.glb":
        shutil.copy(DATA / "house_a" / name, folder)
        shutil.copy(DATA / "house_a/house_a.navmesh", (folder / name).with_suffix(".navmesh"))
    hall = trimesh.creation.box(bounds=[[0, 0, 0], [8, 2.6, 3]]).subdivide()
    hall.invert()
    rng = np.random.default_rng(0)
    pixels, colours = rng.integers(0, 256, (8, 8, 3), np.uint8), rng.integers(0, 256, (len(hall.vertices), 3), np.uint8)
    uv = hall.vertices[:, ::2]
    write_glb([Part(hall.vertices, hall.faces, (1, 1, 1), colours, Texture(pixels), uv)], folder / "hall.glb")
    hall.visual.vertex_colors = colours
    hall.export(folder / "binary.ply")
    hall.export(folder / "text.ply", encoding="ascii")
    hall.visual = trimesh.visual.TextureVisuals(uv, image=Image.fromarray(pixels))
    hall.export(folder / "hall.obj")
    hall.export(folder / "hall.gltf")
    glb, text = [mutate_bytes, mutate_glb_json], [mutate_bytes, mutate_text]
    return [
        *(sample(folder / name, glb, use) for name in ("house_a.glb", "house_a.basis.glb", "hall.glb", "hall.glb")),
        sample(folder / "hall.gltf", [mutate_json], use),
        sample(folder / "binary.ply", [mutate_bytes], use),
        *(sample(folder / name, text, use) for name in ("text.ply", "hall.obj")),
        *(sample(folder / name, text, use, folder / "hall.obj") for name in ("material.mtl", "material_0.png")),
    ]


def episode_samples(folder: Path) -> list[Sample]:
    """Both tasks' files, plain and packed."""
    samples = []
    for env_id, name in ("ImageNav-v0", "imagenav.json"), ("InstanceImageNav-v0", "instance.json"):

        def use(path: Path, _: object, env_id: str = env_id) -> None:
            play(env_id, scenes=[DATA / "house_a/house_a.glb"], episodes=path, input_size=16)

        plain, packed = Path(shutil.copy(DATA / "episodes_v1" / name, folder)), folder / f"{name}.gz"
        packed.write_bytes(gzip.compress(plain.read_bytes(), mtime=0))
        samples += [sample(plain, [mutate_json, mutate_json, mutate_text], use)] * 3
        samples += [sample(plain, [mutate_bytes], use), sample(packed, [mutate_bytes], use)]
    return samples


KINDS = {"navmeshes": navmesh_samples, "scenes": scene_samples, "episodes": episode_samples}


def mutant(samples: Sequence[Sample], seed: int, number: int) -> tuple[Sample, bytes, np.random.Generator]:
    rng = np.random.default_rng([seed, number])
    chosen = samples[number % len(samples)]
    while (content := pick(chosen.mutations, rng)(chosen.content, rng)) == chosen.content:
        pass
    return chosen, content, rng


def try_mutant(samples: Sequence[Sample], seed: int, number: int) -> int:
    """WORKED or REFUSED. Anything else raises, a warning of NumPy's included."""
    chosen, content, rng = mutant(samples, seed, number)
    _overwrite(chosen.path, content)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            chosen.use(rng)
    except ImageNavError as error:
        assert str(error).isprintable() and "MemoryError" not in str(error), ascii(error)
        return REFUSED
    finally:
        _overwrite(chosen.path, chosen.content)
    return WORKED


def _overwrite(path: Path, content: bytes) -> None:
    """Emptying a file first, as `write_bytes` does, makes some file systems wait for the disk."""
    with path.open("rb+") as file:
        file.write(content)
        file.truncate()


def _work(samples: Sequence[Sample], seed: int, outcomes: np.ndarray, seconds: np.ndarray) -> None:
    """Try the files that have no outcome yet. Past the cap on time the system ends the process, wherever it is."""
    limit = psutil.Process().memory_info().vms + MAX_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    for number in np.flatnonzero(outcomes == 0).tolist():
        outcomes[number], start = FAILED, time.thread_time()
        signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
        try:
            outcomes[number] = try_mutant(samples, seed, number)
        except Exception:
            print(f"Mutant {number}: {traceback.format_exc(limit=-3)}", flush=True)
        seconds[number] = time.thread_time() - start


def fuzz(kind: str, count: int, seed: int, folder: Path, keep: Path | None) -> int:
    """Print one line of figures, and return the number of failures."""
    samples = KINDS[kind](folder)
    for one in samples:  # the sound files work, and the kernels are compiled before any cap applies
        one.use(np.random.default_rng(0))
    outcomes, seconds = (np.frombuffer(multiprocessing.RawArray("d", count)) for _ in range(2))
    while not outcomes.all():
        worker = multiprocessing.get_context("fork").Process(target=_work, args=(samples, seed, outcomes, seconds))
        worker.start()
        worker.join()
        if worker.exitcode:
            print(f"Mutant {np.flatnonzero(outcomes)[-1]} ended its process with code {worker.exitcode}", flush=True)
            for one in samples:
                _overwrite(one.path, one.content)
    for number in np.flatnonzero(outcomes == FAILED).tolist() if keep else ():
        chosen, content, _ = mutant(samples, seed, number)
        write_file(keep / f"{number}-{chosen.path.name}", content)
    worked, refused, failed = ((outcomes == outcome).sum() for outcome in (WORKED, REFUSED, FAILED))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(
        f"{kind}: {count:,} files, {worked:,} worked, {refused:,} refused, {failed} failed; {seconds.sum():.0f} CPU s, "
        f"slowest {seconds.max():.2f} s (mutant {seconds.argmax()}), peak memory so far {peak:.0f} MB",
        flush=True,
    )
    return int(failed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for kind, count in zip(KINDS, (100_000, 2000, 2000), strict=True):
        parser.add_argument(f"--{kind}", type=int, default=count, metavar="N", help=f"default: {count}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to write the files that fail")
    arguments = parser.parse_args()
    importlib.import_module("imagenav_gym.navigation.builder")  # so that its kernels stay in the user's cache
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"IMAGENAV_CACHE": f"{folder}/cache", "IMAGENAV_CACHE_GB": "0.1"}
        counts = {kind: count for kind in KINDS if (count := getattr(arguments, kind))}
        failed = sum(fuzz(kind, count, arguments.seed, Path(folder), arguments.keep) for kind, count in counts.items())
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
