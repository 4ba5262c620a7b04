"""Whole environment steps against OpenGL on Mesa, on one core; Instance-ImageNav; and the time to make a house.

    python -m benchmarks.environment

Needs the `benchmarks` extra and Mesa's EGL (on Debian: libegl-dev, libgl-dev and libgl1-mesa-dri).
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import moderngl
import numpy as np

from benchmarks.opengl import OpenGLRenderer
from benchmarks.scan import make_scan
from imagenav_gym import NavMesh, Scene
from imagenav_gym.geometry import yaw_to_quaternion
from imagenav_gym.houses import generate_house
from imagenav_gym.scenes import Part, write_glb

NUM_ENVS = 16
ACTION_SHARES = [0.01, 0.59, 0.2, 0.2]  # stop, forward, left, right: episodes of 100 steps on average
CHUNKS = [256, 1024, 4096, 16384, 10**9]  # OpenGL gets whichever of these is fastest
ROUNDS = 5


def rate(work: Callable[[], int], seconds: float) -> float:
    """Items per second of wall-clock time. `work` returns how many it did."""
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        count += work()
    return count / elapsed


def medians(contenders: Sequence[Callable[[], int]], seconds: float) -> list[float]:
    """Each contender's rate. They take turns, so that a change in the machine's load falls on all."""
    return np.median([[rate(work, seconds) for work in contenders] for _ in range(ROUNDS)], axis=0).tolist()


def walkers(env_id: str, **options: Any) -> tuple[Any, Callable[[], np.ndarray]]:
    """Vector environments, and a function that takes a random step in each and gives their views."""
    envs = gym.make_vec(env_id, num_envs=NUM_ENVS, threads=1, **options)
    envs.reset(seed=0)
    rng = np.random.default_rng(0)
    return envs, lambda: envs.step(rng.choice(4, NUM_ENVS, p=ACTION_SHARES))[0]["rgb"]


def compare(name: str, scene: int | Path, parts: Sequence[Part], context: moderngl.Context, seconds: float) -> None:
    envs, step = walkers("ImageNav-v0", scenes=[scene])

    # OpenGL draws views that these agents really had.
    frames, poses = [], []
    for number in range(200):
        views = step()
        if number % 25 == 24:
            frames += list(views)
            poses += [(*attempt.position, attempt.yaw) for attempt in envs.core.attempts.values()]
    eyes, yaws = np.array(poses)[:, :3] + [0, envs.protocol.camera_height, 0], np.array(poses)[:, 3]
    peers = [OpenGLRenderer(context, parts, envs.protocol.camera, chunk) for chunk in CHUNKS]
    transforms = peers[0].transforms(eyes, yaw_to_quaternion(yaws))
    difference = np.abs(np.array([peers[0].draw(transform) for transform in transforms], float) - frames).mean()
    peer = max(peers, key=lambda peer: rate(lambda: len([peer.draw(view) for view in transforms[::4]]), seconds / 2))

    steps, draws = medians([lambda: len(step()), lambda: len([peer.draw(view) for view in transforms])], seconds)
    triangles = sum(len(part.faces) for part in parts)
    print(f"| {name} | {triangles:,} | {steps:,.0f} | {draws:,.0f} | {steps / draws:.1f}× | {difference:.2f} |")


def compare_tasks(seeds: list[int], seconds: float) -> None:
    _, image = walkers("ImageNav-Houses-v0", scenes=seeds)
    _, instance = walkers("InstanceImageNav-Houses-v0", scenes=seeds, input_size=112)
    plain, finding = medians([lambda: len(image()), lambda: len(instance())], seconds)
    print(
        f"\nAt 112²: ImageNav {plain:,.0f} steps/s, Instance-ImageNav {finding:,.0f}: {plain / finding:.2f}× the cost"
    )


def time_houses(seeds: range) -> None:
    """Nothing comes from the scene cache. The first house, which loads the compiled kernels, is left out."""
    seconds = []
    for seed in [seeds.stop, *seeds]:
        start = time.perf_counter()
        NavMesh.build(Scene.from_parts(generate_house(seed).parts))
        seconds.append(time.perf_counter() - start)
    median, slowest = statistics.median(seconds[1:]), max(seconds[1:])
    print(f"\nA new house with its navmesh: median {median:.2f} s, slowest of {len(seeds)} {slowest:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[7, 8, 9], help="the houses")
    parser.add_argument("--seconds", type=float, default=1.0, help="of each round")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    os.environ |= {"LIBGL_ALWAYS_SOFTWARE": "1", "LP_NUM_THREADS": "0"}  # Mesa draws in the calling thread
    context = moderngl.create_standalone_context(backend="egl")
    print(f"{context.info['GL_RENDERER']}, {context.info['GL_VERSION']}\n")
    print("| scene | triangles | environment steps/s | OpenGL frames/s | ratio | colour difference, of 255 |")
    print("| --- | --- | --- | --- | --- | --- |")
    for seed in arguments.seeds:
        compare(f"house {seed}", seed, generate_house(seed).parts, context, arguments.seconds)
    with tempfile.TemporaryDirectory() as folder:
        scan, path = make_scan(arguments.seeds[0], 400_000), Path(folder) / "scan.glb"
        write_glb(scan, path)
        compare("scan-like", path, scan, context, arguments.seconds)
    compare_tasks(arguments.seeds, arguments.seconds)
    time_houses(range(100, 150))


if __name__ == "__main__":
    main()
