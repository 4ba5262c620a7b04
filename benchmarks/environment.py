"""Whole environment steps against OpenGL on Mesa, on one core; and the time to make a house.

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


def compare(name: str, scene: int | Path, parts: Sequence[Part], context: moderngl.Context, seconds: float) -> None:
    envs = gym.make_vec("ImageNav-v0", num_envs=NUM_ENVS, scenes=[scene], threads=1)
    envs.reset(seed=0)
    rng = np.random.default_rng(0)

    def step() -> dict[str, np.ndarray]:
        return envs.step(rng.choice(4, NUM_ENVS, p=ACTION_SHARES))[0]

    # OpenGL draws views that these agents really had.
    frames, poses = [], []
    for number in range(200):
        observations = step()
        if number % 25 == 24:
            frames += list(observations["rgb"])
            poses += [(*attempt.position, attempt.yaw) for attempt in envs.core.attempts.values()]
    eyes, yaws = np.array(poses)[:, :3] + [0, envs.protocol.camera_height, 0], np.array(poses)[:, 3]
    peers = [OpenGLRenderer(context, parts, envs.protocol.camera, chunk) for chunk in CHUNKS]
    transforms = peers[0].transforms(eyes, yaw_to_quaternion(yaws))
    difference = np.abs(np.array([peers[0].draw(transform) for transform in transforms], float) - frames).mean()
    peer = max(peers, key=lambda peer: rate(lambda: len([peer.draw(view) for view in transforms[::4]]), seconds / 2))

    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(rate(lambda: len(step()["rgb"]), seconds))
        theirs.append(rate(lambda: len([peer.draw(transform) for transform in transforms]), seconds))
    steps, draws = statistics.median(ours), statistics.median(theirs)
    triangles = sum(len(part.faces) for part in parts)
    print(f"| {name} | {triangles:,} | {steps:,.0f} | {draws:,.0f} | {steps / draws:.1f}× | {difference:.2f} |")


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
    time_houses(range(100, 150))


if __name__ == "__main__":
    main()
