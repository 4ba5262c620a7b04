"""Whole environment steps: beside OpenGL on Mesa, and through each interface, size of picture and size of batch."""

import functools
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np

from benchmarks.measure import Effort, Target, Work, medians, rate, table, timed
from benchmarks.scan import make_scan
from benchmarks.walking import HOUSES, NUM_ENVS, random_actions, single, vector
from imagenav_gym.envs.registration import parallel_env
from imagenav_gym.geometry import yaw_to_quaternion
from imagenav_gym.houses import generate_house
from imagenav_gym.rendering.crew import Crew
from imagenav_gym.scenes import Part, write_glb

CHUNKS = [256, 1024, 4096, 16384, 10**9]  # OpenGL gets whichever of these is fastest
GOALS = {(112, 112): (5, 25), (640, 480): (2, 6)}  # by size of picture: × OpenGL in a house, and in a scan


def beside_opengl(effort: Effort) -> list[Target]:
    import moderngl

    os.environ |= {"LIBGL_ALWAYS_SOFTWARE": "1", "LP_NUM_THREADS": "0"}  # Mesa draws in the calling thread
    context = moderngl.create_standalone_context(backend="egl")
    header = "picture", "scene", "triangles", "environment steps/s", "OpenGL frames/s", "ratio", "colour difference"
    scenes: dict[str, tuple[int | Path, Sequence[Part]]]
    scenes, targets = {f"house {seed}": (seed, generate_house(seed).parts) for seed in HOUSES}, []
    with tempfile.TemporaryDirectory() as folder, table(f"Beside {context.info['GL_RENDERER']}", *header) as row:
        scenes["scan-like"] = path, scan = Path(folder) / "scan.glb", make_scan(HOUSES[0], int(400_000 * effort.scale))
        write_glb(scan, path)
        for (width, height), (house_goal, scan_goal) in GOALS.items():
            size, ratios = f"{width} × {height}", []
            for name, (scene, parts) in scenes.items():
                steps, draws, difference = _race(context, scene, parts, effort, width=width, height=height)
                ratios.append(steps / draws)
                row(size, name, sum(len(part.faces) for part in parts), steps, draws, ratios[-1], difference)
            targets.append(Target(f"{size}, the worst house: × OpenGL", min(ratios[:-1]), house_goal))
            targets.append(Target(f"{size}, scan-like: × OpenGL", ratios[-1], scan_goal))
    return targets


def _race(context: Any, scene: int | Path, parts: Sequence[Part], effort: Effort, **size: int) -> list[float]:
    """Our steps a second, OpenGL's frames a second, and the mean difference between their pictures, of 255."""
    from benchmarks.opengl import OpenGLRenderer

    # OpenGL draws views that these agents really had. They walk there without drawing.
    envs, step = vector(scenes=[scene], **size)
    core, actions, frames, poses = envs.core, random_actions(NUM_ENVS), [], []
    for number in range(max(50, int(200 * effort.scale))):
        core.reset(np.logical_or(*core.step(next(actions))[1:]))
        if number % 50 == 49:
            frames += list(core.observe()["rgb"])
            poses += [(*attempt.position, attempt.yaw) for attempt in core.attempts.values()]
    eyes, yaws = np.array(poses)[:, :3] + [0, envs.protocol.camera_height, 0], np.array(poses)[:, 3]
    peers = [OpenGLRenderer(context, parts, envs.protocol.camera, chunk) for chunk in CHUNKS]
    views = peers[0].transforms(eyes, yaw_to_quaternion(yaws))

    def draw(peer: OpenGLRenderer, stride: int = 1) -> Work:
        return lambda: len([peer.draw(view) for view in views[::stride]])

    peers[0].draw(views[0])  # compiles its shaders
    peer = max(peers, key=lambda peer: rate(draw(peer, 4), effort.seconds / 4))
    difference = np.mean(
        [np.abs(peer.draw(views[i]) - frames[i].astype(float)).mean() for i in range(0, len(views), 4)]
    )
    return [*medians([step, draw(peer)], effort), float(difference)]


def single_and_two_cores(effort: Effort) -> list[Target]:
    def alone(seed: int) -> Work:
        return single(threads=1, scenes=[seed])[1]

    together = [vector(threads=threads, count=count)[1] for count in (NUM_ENVS, 64) for threads in (1, 2)]
    together += [vector(threads=threads, width=640, height=480)[1] for threads in (1, 2)]
    one, two, wide_one, wide_two, large_one, large_two, *singles = medians([*together, *map(alone, HOUSES)], effort)
    lone = float(1 / np.mean(1 / np.array(singles)))
    with table("One environment, and two cores", "interface", "steps/s on one core", "on two") as row:
        row("`gym.make`", lone, "")
        row(f"`gym.make_vec`, {NUM_ENVS} environments", one, two)
        row("`gym.make_vec`, 64 environments", wide_one, wide_two)
        row(f"`gym.make_vec`, {NUM_ENVS} at 640 × 480: nearly all drawing", large_one, large_two)
    return [
        Target("`gym.make`: × `gym.make_vec`", lone / one, 0.5),
        Target(f"two cores, {NUM_ENVS} environments: × one", two / one, 1.7),
        Target("two cores, 64 environments: × one", wide_two / wide_one, 1.7),
    ]


def interfaces(effort: Effort) -> None:
    from agents import make_vec_env

    stable, actions = make_vec_env("ImageNav-v0", NUM_ENVS, 0, scenes=HOUSES), random_actions(NUM_ENVS)
    stable.reset()
    contenders = {
        "ImageNav, `gym.make`": single()[1],
        "ImageNav, `gym.make_vec`": vector()[1],
        "ImageNav, Stable-Baselines3's VecEnv": lambda: len(stable.step(next(actions))[1]),
        "Instance-ImageNav at `input_size=112`": vector("InstanceImageNav-Houses-v0", input_size=112)[1],
        "Instance-ImageNav at 480 × 640": vector("InstanceImageNav-Houses-v0")[1],
    }
    for task in "RelativeLocalization", "Formation":
        contenders[f"{task}, `gym.make_vec`, robots' frames"] = _teams(f"{task}-Houses-v0")
        contenders[f"{task}, PettingZoo, robots' frames"] = _petting_zoo(f"{task}-Houses-v0")
    with table("Interfaces, on one core", "task and interface", "steps/s") as row:
        for cells in zip(contenders, medians(list(contenders.values()), effort), strict=True):
            row(*cells)

    with table("Resets of one environment", "reset", "ms") as row:
        env, _ = single(scenes=HOUSES[:1])
        row("in the same house", 1e3 / rate(lambda: len([env.reset()]), effort.seconds))
        env, _ = single(scenes=list(range(100, 112)), episodes_per_scene=1)
        for name in "in a house that is generated now", "in another house, from the cache":
            row(name, 1e3 * timed(lambda: [env.reset() for _ in range(11)])[1] / 11)


def host(effort: Effort) -> None:
    """What is left when a GPU draws: the VecEnv on frames of one packet, which are not drawn."""
    from agents import make_vec_env

    def costs(count: int, episodes: int) -> list[float]:
        options = {"scenes": HOUSES, "episodes_per_scene": episodes, "width": 8, "height": 8}
        envs, actions = make_vec_env("ImageNav-v0", count, 0, **options), random_actions(count)
        envs.reset()
        rates = medians([lambda: len(envs.step(next(actions))[1]), lambda: len(envs.reset()["rgb"])], effort)
        return [1e6 / value for value in rates]

    header = "environments", "episodes", "µs a step, with its share of resets", "µs a reset"
    with mock.patch.object(Crew, "start"), table("Without drawing, on one core", *header) as row:
        for count in NUM_ENVS, 1024:
            row(count, "met before", *costs(count, 20))
            row(count, "generated when first met", *costs(count, 3000))


def _teams(env_id: str) -> Work:
    envs = gym.make_vec(env_id, num_envs=4, scenes=HOUSES)
    envs.reset(seed=0)
    actions = np.clip(envs.action_space.sample(), -1, 1)
    return lambda: len(envs.step(actions)[1]) * envs.protocol.robots


def _petting_zoo(env_id: str) -> Work:
    env = parallel_env(env_id, scenes=HOUSES)
    actions = {agent: np.clip(env.action_space(agent).sample(), -1, 1) for agent in env.possible_agents}

    def step() -> int:
        env.step(actions) if env.agents else env.reset(seed=0)
        return env.core.protocol.robots

    step()
    return step


def pictures(effort: Effort) -> None:
    with table("Pictures, on one core", "picture", "steps/s", "with depth", "million pixels/s") as row:
        for width, height in (112, 112), (150, 150), (256, 256), (640, 480):
            sized = functools.partial(vector, width=width, height=height)
            plain, deep = medians([sized()[1], sized(sensors=["depth"])[1]], effort)
            row(f"{width} × {height}", plain, deep, plain * width * height / 1e6)


def batches(effort: Effort) -> None:
    header = "environments", "steps/s on one core", "on two", "ratio"
    with table("Batches, each environment in a house of its own", *header) as row:
        for count in 1, 4, 16, 64, 256:
            seeds = list(range(1000, 1000 + max(1, int(count * effort.scale))))
            one, two = medians([vector(count=count, threads=threads, scenes=seeds)[1] for threads in (1, 2)], effort)
            row(count, one, two, two / one)
