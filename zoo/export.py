"""Write an agent as ONNX: a goal encoder, and a policy step with explicit recurrent state."""

import argparse
import contextlib
import importlib.util
from collections.abc import Sequence
from pathlib import Path

from agents import load_agent
from agents.debit.sizes import RESOLUTION
from agents.evaluation.contestants import SCRIPTED
from agents.loading import Agent
from imagenav_gym import make_core
from imagenav_gym.cli import run
from imagenav_gym.envs.registration import DEFAULT_ENV, ENVS
from imagenav_gym.errors import ImageNavError

STEPS, TOLERANCE = 100, 1e-4
TOLERANCE_IF_RESIZED = 1e-2  # the two libraries round a few resized pixels in a frame to neighbouring values
HOUSE = 7


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m zoo.export", description=__doc__)
    add = parser.add_argument
    add("agent", help="a shipped name, a run folder or a checkpoint")
    add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="for goal_encoder.onnx and policy.onnx")
    add("--batch-size", type=int, default=1, metavar="N", help="episodes that the graphs play at once (default: 1)")
    arguments = parser.parse_args(argv)
    if arguments.batch_size < 1:
        parser.error("--batch-size must be at least 1")
    if arguments.output.suffix == ".onnx":
        parser.error("-o names a folder, because there are two graphs")
    return arguments


def houses_for(env_id: str) -> str:
    """The same task in generated houses, which need no data."""
    task = ENVS.get(env_id, ENVS[DEFAULT_ENV])[0]
    return next(other for other, setting in ENVS.items() if setting == (task, "houses"))


def main(argv: Sequence[str] | None = None) -> float:
    """Export and check. Gives the largest difference between ONNX Runtime's probabilities and PyTorch's."""
    arguments = parse_arguments(argv)
    if missing := [name for name in ("onnx", "onnxruntime", "onnxscript") if not importlib.util.find_spec(name)]:
        raise ImageNavError(f'zoo.export needs {", ".join(missing)}, from the extra `onnx`: pip install ".[onnx]"')
    from agents.export.comparing import largest_difference
    from agents.export.graphs import export_onnx
    from agents.export.runtime import GOAL_ENCODER, POLICY, OnnxAgent

    agent = None if arguments.agent in SCRIPTED else load_agent(arguments.agent, device="cpu")
    if not isinstance(agent, Agent):
        raise ImageNavError(
            f"{arguments.agent} is not a policy network, so it cannot be exported. Name a trained agent."
        )
    folder = arguments.output.expanduser()
    core = make_core(houses_for(agent.env_id), arguments.batch_size, scenes=[HOUSE], protocol=agent.protocol)
    with contextlib.closing(core):
        core.reset()
        print(f"Exporting {arguments.agent}...", flush=True)
        export_onnx(agent, folder, observations := core.observe())
        for path in folder / GOAL_ENCODER, folder / POLICY:
            print(f"Wrote {path}, {path.stat().st_size / 1e6:.1f} MB", flush=True)
        difference = largest_difference(agent, OnnxAgent(folder), core, STEPS)
    verdict = f"Over {STEPS} steps, ONNX Runtime's probabilities differ from PyTorch's by up to {difference:.1e}"
    resized = any(observations[key].shape[1:3] != (RESOLUTION, RESOLUTION) for key in ("rgb", "imagegoal"))
    tolerance = TOLERANCE_IF_RESIZED if resized else TOLERANCE
    if not difference <= tolerance:
        raise ImageNavError(f"{verdict}, which is more than {tolerance:.0e}. Do not rely on the files in {folder}.")
    print(f"{verdict}.")
    return difference


if __name__ == "__main__":
    run(main)
