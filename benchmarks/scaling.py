"""How time and memory grow with triangles, episodes and environments. Each size has a fresh process."""

import functools
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measure import Effort, Target, fresh, medians, peak_bytes, table, timed
from benchmarks.scan import write_scan
from benchmarks.walking import NUM_ENVS, vector
from imagenav_gym import NavMesh, Protocol, Scene, load_scene, make_core
from imagenav_gym.datasets import EpisodeSet, write_episode_set
from imagenav_gym.houses import generate_house


class Cost(NamedTuple):
    opening: float  # seconds from `make_vec` to the first observations, with no scene cached
    step: float  # milliseconds for the whole batch
    memory: float  # megabytes at the process's peak


def cost(effort: Effort, options: dict[str, Any]) -> Cost:
    vector(count=1, scenes=[0])  # loads the compiled kernels
    (envs, step), opening = timed(lambda: vector(**options))
    return Cost(opening, 1e3 * envs.num_envs / medians([step], effort)[0], peak_bytes() / 1e6)


def tenfold(effort: Effort) -> list[Target]:
    targets = []
    header = "of", "number", "opening, s", "a step of all, ms", "peak memory, MB"
    with tempfile.TemporaryDirectory() as folder, table("Ten times the input", *header) as row:
        for name, least, options in _inputs(Path(folder)):
            costs, least = [], max(1, int(least * effort.scale))
            for number in least, 10 * least:
                costs.append(fresh("scaling.cost", effort, options(number)))
                row(name, number, *costs[-1])
            opening, step, memory = (large / small for small, large in zip(*costs, strict=True))
            targets.append(Target(f"ten times the {name}: × the time to open", opening, 10, at_most=True))
            targets.append(Target(f"ten times the {name}: × the time of a step", step, 10, at_most=True))
            targets.append(Target(f"ten times the {name}: × the memory", memory, 10, at_most=True))
    return targets


def _inputs(folder: Path) -> Iterator[tuple[str, int, Any]]:
    """What grows, from which number, and the environment's options for a number."""
    yield "triangles", 60_000, lambda number: {"scenes": [write_scan(folder, number)]}
    yield "episodes", 10_000, lambda number: {"scenes": [7], "episodes": _write_episodes(folder, number)}
    yield "environments", NUM_ENVS, lambda number: {"count": number}


def _write_episodes(folder: Path, number: int) -> Path:
    """One file, in which a hundred episodes repeat."""
    some = list(make_core("ImageNav-v0", scenes=[7], episodes_per_scene=100).episodes)
    episodes = EpisodeSet([(some[0].source, functools.partial(tuple, some * (number // 100)))], "repeated")
    return write_episode_set(folder / str(number), "train", episodes)


def scene_costs(effort: Effort, path: Path) -> list[float]:
    vector(count=1, scenes=[0])
    scene, compiling = timed(lambda: load_scene(path, Protocol().finest_texel))
    _, building = timed(lambda: NavMesh.build(scene))
    _, step = vector(scenes=[path])
    return [compiling, building, medians([step], effort)[0], scene.words.nbytes / 1e6, peak_bytes() / 1e6]


def scenes(effort: Effort) -> None:
    header = "triangles", "first load, s", "navmesh, s", "steps/s", "compiled, MB", "peak memory, MB"
    with tempfile.TemporaryDirectory() as folder, table("Scan-like scenes, on one core", *header) as row:
        for triangles in 10_000, 100_000, 1_000_000, 4_000_000:
            number = max(10_000, int(triangles * effort.scale**2))
            row(number, *fresh("scaling.scene_costs", effort, write_scan(Path(folder), number)))


def houses(effort: Effort) -> None:
    """The first house, which loads the compiled kernels, is left out."""

    def build(seed: int) -> NavMesh:
        return NavMesh.build(Scene.from_parts(generate_house(seed).parts))

    seconds = [timed(functools.partial(build, seed))[1] for seed in range(99, 100 + int(50 * effort.scale))][1:]
    with table("A new house with its navmesh", "houses", "median, s", "slowest, s") as row:
        row(len(seconds), statistics.median(seconds), max(seconds))
