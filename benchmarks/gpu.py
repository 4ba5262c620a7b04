"""Check the cuda back end against the CPU's, then time drawing and training on a GPU, in under 8 minutes.

`--rehearse` runs the same steps without a GPU: tiny pictures in Triton's interpreter, and nano networks on the CPU.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from agents.checkpoints import CHECKPOINT, StageRecord, save_checkpoint
from agents.training.plan import Plan, make_plan
from agents.training.ranks import Ranks
from benchmarks.measure import EFFORTS, Effort, Failed, Target, Work, fresh, medians, print_targets, table
from benchmarks.scan import make_scan
from benchmarks.training import STAGE_HEADER, load_offline, time_stage, time_stages
from benchmarks.walking import ACTION_SHARES, vector
from imagenav_gym import Camera, ImageNavError, NavMesh, Scene, make_renderer
from imagenav_gym.datasets.sources import HouseSeed
from imagenav_gym.geometry import yaw_to_quaternion
from imagenav_gym.rendering.cuda.parity import agreeing, wrong_share

LIMITS = {"drawing": 150, "debit": 170, "covisnet": 140}  # seconds, after which a part is stopped
FRAME_GOALS = {"houses": 100_000, "scan-like": 30_000}  # a second, on an H100
PPO_GOAL = 5_000
HOUSES = range(7, 23)
BODY = 0.1, 1.5  # radius and height


def views(places: list[tuple[Scene, NavMesh]], count: int) -> tuple[list[Scene], np.ndarray, np.ndarray]:
    """Level views from random points of the floor, dealt over the scenes."""
    rng, dealt = np.random.RandomState(0), [places[index % len(places)] for index in range(count)]
    eyes = np.array([mesh.random_points(rng, 1)[0] for _, mesh in dealt]) + np.array([0, 1.25, 0])
    return [scene for scene, _ in dealt], eyes, yaw_to_quaternion(rng.uniform(0, 2 * np.pi, count))


def drawing(effort: Effort) -> list[Target]:
    if rehearsal := effort.scale < 1:
        os.environ["TRITON_INTERPRET"] = "1"
    gpu: Any = make_renderer("cuda")
    cpu, houses = make_renderer("cpu"), [HouseSeed(seed) for seed in HOUSES[: 1 if rehearsal else None]]
    scan = Scene.from_parts(make_scan(7, 1000 if rehearsal else 400_000))
    places = {
        "houses": [(house.scene(), house.navmesh(*BODY)) for house in houses],
        "scan-like": [(scan, houses[0].navmesh(*BODY))],
    }
    cameras = [Camera(8, 8, 1)] if rehearsal else [Camera(), Camera(640, 480, 79), Camera(101, 67, 120, 70)]

    targets = []
    with table("Parity with the CPU", "scenes", "picture", "frames", "pixels that agree, %", "frames refused") as row:
        for name, chosen in places.items():
            refused = 0
            for camera in cameras:
                scenes, eyes, rotations = views(chosen, 1 if rehearsal else 32)
                frames, poses = gpu.render_tensors(scenes, camera, eyes, rotations), np.hstack([eyes, rotations])
                share = agreeing(frames.numpy(), cpu.render(scenes, camera, eyes, rotations)).mean()
                wrong = sum(
                    wrong_share(frames.numpy(slice(index, index + 1)), cpu, scene, camera, poses[index]) > 0
                    for index, scene in enumerate(scenes)
                )
                row(name, f"{camera.width} × {camera.height}", len(scenes), f"{100 * share:.3f}", wrong)
                refused += wrong
            targets.append(Target(f"{name}: frames unlike the CPU's", refused, 0, at_most=True))

    def draw(render: Any, scenes: list[Scene], eyes: np.ndarray, rotations: np.ndarray) -> Work:
        def work() -> int:
            rgb = render(scenes, cameras[0], eyes, rotations, depth=False, instances=False).rgb
            rgb[-1, 0, 0, 0].item()  # waits for the GPU
            return len(rgb)

        return work

    with table("Frames a second", "scenes", "batch", "kept on the GPU", "as NumPy arrays", "on the CPU's cores") as row:
        for name, chosen in places.items():
            for count in [1] if rehearsal else [16, 128, 1024]:
                batch = views(chosen, count)
                rates = medians([draw(each, *batch) for each in (gpu.render_tensors, gpu.render, cpu.render)], effort)
                row(name, count, *rates)
            targets.append(Target(f"{name}, {count:,} at once: frames/s", rates[0], FRAME_GOALS[name]))

    with table("Whole steps a second, through `gym.make_vec`", "environments", "cuda", "cpu") as row:
        lens = {"width": cameras[0].width, "height": cameras[0].height, "hfov": cameras[0].hfov}
        for count in [1] if rehearsal else [16, 256]:
            row(count, *medians([vector(count=count, backend=name, **lens)[1] for name in ("cuda", "cpu")], effort))
    return targets


def _stages(effort: Effort, name: str, changes: dict[str, Any], row: Callable[..., None]) -> Plan:
    """Time each stage of a recipe, under its changes."""
    device, most = (torch.device("cpu"), 4) if effort.scale < 1 else (torch.device("cuda"), np.inf)
    plan = make_plan(name, load_offline(name, changes | {"env_kwargs.scenes": list(HOUSES)}), Ranks(device=device))
    for cells in time_stages(name, plan, 10 * effort.seconds, most):
        row(*cells)
    return plan


def debit(effort: Effort) -> list[Target]:
    """The paper's recipe with an untrained policy, which stops after about four steps. Then longer episodes."""
    name, changes = "debit-nano" if effort.scale < 1 else "debit-l", {"agent.reads": "tokens"}
    with table("Training", *STAGE_HEADER) as row:
        plan = _stages(effort, name, changes | {"stages.dagger": None, "stages.practice": None}, row)
    learner, targets = plan.learner, []
    with table("Frozen PPO, in episodes of about 100 steps", "environments", "steps each", "steps/s") as row:
        for envs, steps in [(2, 2)] if effort.scale < 1 else [(16, 128), (128, 32), (512, 16)]:
            learner.parts["actor"].weight.data.zero_()
            learner.parts["actor"].bias.data.copy_(torch.tensor(ACTION_SHARES).log())
            settings = plan.stages["ppo"].settings.but(n_envs=envs, n_steps=steps, micro_batch_size=envs * steps)
            row(envs, steps, speed := time_stage(learner, "ppo", settings, 10 * effort.seconds))
            targets.append(Target(f"{name}, PPO on {envs} environments: steps/s", speed, PPO_GOAL))
    return targets


def covisnet(effort: Effort) -> list[Target]:
    """The supervised stage, then PPO for the followers of a formation on the frozen network."""
    name, formation = "covisnet-nano" if effort.scale < 1 else "covisnet", load_offline("covisnet-formation")
    with table("Training", *STAGE_HEADER) as row:
        plan = _stages(effort, name, {}, row)
        with tempfile.TemporaryDirectory() as folder:
            header = msgspec.structs.replace(plan.header, stages={"pose": StageRecord(progress=1.0)})
            save_checkpoint(Path(folder) / CHECKPOINT, header, plan.learner.parts.state_dict())
            ppo = msgspec.to_builtins(formation.stages.ppo) | {"n_envs": 128, "n_steps": 16}
            following = {"env": formation.env, "env_kwargs": formation.env_kwargs, "stages.ppo": ppo}
            _stages(effort, name, following | {"pretrained": folder, "stages.pose": None}, row)
    return []


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=LIMITS, default=LIMITS)
    parser.add_argument("--rehearse", action="store_true")
    arguments = parser.parse_args()
    if not arguments.rehearse:
        try:
            make_renderer("cuda")
        except ImageNavError as error:
            sys.exit(f"{error} To try this script without a GPU, add --rehearse.")
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {len(os.sched_getaffinity(0))} cores")

    targets, failures = [], []
    for part in arguments.only:
        effort, limit = (EFFORTS["rehearsal"], None) if arguments.rehearse else (EFFORTS["normal"], LIMITS[part])
        try:
            targets += fresh(f"gpu.{part}", effort, cores=None, limit=limit)
        except Failed as error:
            failures.append(str(error))
    if not arguments.rehearse:
        print_targets(targets)
    if failures:
        sys.exit("; ".join(failures))


if __name__ == "__main__":
    main()
