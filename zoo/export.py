"""Write an agent as ONNX: a goal encoder and a policy step, or a robot's `encode` and `estimate` for CoViS-Net."""

import argparse
import contextlib
import importlib.util
from collections.abc import Sequence
from pathlib import Path

from agents import load_agent
from agents.covisnet.agent import CoViSAgent
from agents.covisnet.sizes import CoViSShape
from agents.debit.sizes import RESOLUTION
from agents.evaluation.contestants import SCRIPTED
from agents.loading import Agent
from imagenav_gym import make_core
from imagenav_gym.cli import run
from imagenav_gym.datasets.groups import GroupSampler
from imagenav_gym.datasets.sources import HouseSeed
from imagenav_gym.envs.registration import DEFAULT_ENV, ENVS
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import make_team_protocol

STEPS, TOLERANCE = 100, 1e-4
TOLERANCE_IF_RESIZED = 1e-2  # the two libraries round a few resized pixels in a frame to neighbouring values
ROBOT_TOLERANCE = 5e-3  # a value of a message may round to the next float16
HOUSE = 7


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m zoo.export", description=__doc__)
    add = parser.add_argument
    add("agent", help="a shipped name, a run folder or a checkpoint")
    add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="for the two graphs")
    add("--batch-size", type=int, default=1, metavar="N", help="episodes that the graphs play at once (default: 1)")
    add("--neighbours", type=int, default=4, metavar="N", help="the most that a CoViS-Net robot hears (default: 4)")
    arguments = parser.parse_args(argv)
    if min(arguments.batch_size, arguments.neighbours) < 1:
        parser.error("--batch-size and --neighbours must be at least 1")
    if arguments.output.suffix == ".onnx":
        parser.error("-o names a folder, because there are two graphs")
    return arguments


def houses_for(env_id: str) -> str:
    """The same task in generated houses, which need no data."""
    task = ENVS.get(env_id, ENVS[DEFAULT_ENV])[0]
    return next(other for other, setting in ENVS.items() if setting == (task, "houses"))


def export_policy(agent: Agent, folder: Path, batch_size: int) -> tuple[float, float]:
    """Gives the largest difference, and the one that is allowed."""
    from agents.export.comparing import largest_difference
    from agents.export.graphs import export_onnx
    from agents.export.runtime import GOAL_ENCODER, POLICY, OnnxAgent

    core = make_core(houses_for(agent.env_id), batch_size, scenes=[HOUSE], protocol=agent.protocol)
    with contextlib.closing(core):
        core.reset()
        export_onnx(agent, folder, observations := core.observe())
        announce(folder / GOAL_ENCODER, folder / POLICY)
        resized = any(observations[key].shape[1:3] != (RESOLUTION, RESOLUTION) for key in ("rgb", "imagegoal"))
        return largest_difference(agent, OnnxAgent(folder), core, STEPS), TOLERANCE_IF_RESIZED if resized else TOLERANCE


def export_covisnet(agent: CoViSAgent, folder: Path, neighbours: int) -> float:
    from agents.export.robot import ENCODE, ESTIMATE, export_robot, largest_difference

    export_robot(agent.robot, folder, neighbours)
    announce(folder / ENCODE, folder / ESTIMATE)
    side = agent.robot.network.shape.backbone.resolution
    cameras = GroupSampler([HouseSeed(HOUSE)], make_team_protocol(agent.protocol, robots=3, width=side, height=side))
    return largest_difference(agent.robot, folder, cameras.draw(1).images[0])


def announce(*paths: Path) -> None:
    for path in paths:
        print(f"Wrote {path}, {path.stat().st_size / 1e6:.1f} MB", flush=True)


def main(argv: Sequence[str] | None = None) -> float:
    """Export and check. Gives the largest difference between ONNX Runtime's results and PyTorch's."""
    arguments = parse_arguments(argv)
    if missing := [name for name in ("onnx", "onnxruntime", "onnxscript") if not importlib.util.find_spec(name)]:
        raise ImageNavError(f'zoo.export needs {", ".join(missing)}, from the extra `onnx`: pip install ".[onnx]"')
    agent = None if arguments.agent in SCRIPTED else load_agent(arguments.agent, device="cpu")
    navigates = isinstance(agent, Agent) and not isinstance(agent.header.network.extractor, CoViSShape)
    if not (navigates or isinstance(agent, CoViSAgent)):
        raise ImageNavError(
            f"{arguments.agent} is not a policy network that can be exported. Name a trained DEBiT or baseline for"
            " navigation, or a CoViS-Net without a policy."
        )
    folder = arguments.output.expanduser()
    print(f"Exporting {arguments.agent}...", flush=True)
    if isinstance(agent, Agent):
        difference, tolerance = export_policy(agent, folder, arguments.batch_size)
        compared = f"Over {STEPS} steps, ONNX Runtime's probabilities"
    else:
        assert agent is not None
        difference, tolerance = export_covisnet(agent, folder, arguments.neighbours), ROBOT_TOLERANCE
        compared = "For three robots, ONNX Runtime's messages, poses and map"
    verdict = f"{compared} differ from PyTorch's by up to {difference:.1e}"
    if not difference <= tolerance:
        raise ImageNavError(f"{verdict}, which is more than {tolerance:.0e}. Do not rely on the files in {folder}.")
    print(f"{verdict}.")
    return difference


if __name__ == "__main__":
    run(main)
