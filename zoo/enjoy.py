"""Film an agent: its view, its goal, a map, and where it believes the goal to be."""

import argparse
import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from agents.evaluation.contestants import Contestant, open_contestant
from agents.evaluation.evaluator import open_core
from agents.evaluation.selection import select_episodes
from agents.evaluation.watching import watch
from imagenav_gym import make_renderer
from imagenav_gym.cli import parse_pairs, run
from imagenav_gym.envs.core import ImageNavCore
from imagenav_gym.errors import ImageNavError
from imagenav_gym.videos import write_video
from imagenav_gym.videos.episodes import film
from zoo.tables import printable


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m zoo.enjoy", description=__doc__)
    add, which = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("agent", help="a shipped name, a run folder, a checkpoint, package.module:Class, `random`, or `oracle`")
    add("-o", "--output", type=Path, metavar="VIDEO", help="a .mp4 or .gif (default: logs/AGENT.mp4)")
    add("--env", metavar="ID", help="default: the agent's own, else ImageNav-Houses-v0")
    add("--env-kwargs", nargs="+", action="extend", default=[], metavar="KEY:VALUE")
    add("--split", help="default: val, or the only split on disk")
    which("--episodes", type=int, metavar="N", help="those that zoo.evaluate --episodes N plays (default: 3)")
    which("--index", type=int, nargs="+", metavar="I", help="these episodes, by their `index` in a result file")
    add("--seed", type=int, default=0, metavar="N", help="of the sampled actions (default: 0)")
    add("--deterministic", action="store_true", help="take the likeliest action, not a sampled one")
    add("--agent-view", action="store_true", help="show the agent's own pixels, in place of sharp pictures")
    add("--fps", type=float, default=10, help="frames a second (default: 10)")
    add("--device", default="auto")
    arguments = parser.parse_args(argv)
    if arguments.seed < 0 or (arguments.episodes is not None and arguments.episodes < 1):
        parser.error("--episodes must be at least 1, and --seed at least 0")
    return arguments


def navigation_frames(
    contestant: Contestant, core: ImageNavCore, arguments: argparse.Namespace
) -> Iterator[np.ndarray]:
    policy, indices = contestant.policy(core), arguments.index
    if min(indices or [0]) < 0:
        raise ImageNavError("--index counts episodes from 0.")
    count = arguments.episodes or 3
    chosen = {index: core.episodes[index] for index in indices} if indices else select_episodes(core.episodes, count)
    name = contestant.name + " (privileged)" * contestant.privileged
    name += " (not under its own protocol)" * bool(contestant.own_rules(core.protocol))
    with contextlib.closing(make_renderer(core.backend)) as renderer:
        for row, recording in watch(policy, core, chosen, arguments.seed, arguments.deterministic):
            episode = ", ".join(filter(None, [f"episode {row.index}", row.scene, row.difficulty]))
            ending = f"success, SPL {row.spl:.2f}" if row.success else f"failure, {row.distance_to_goal:.1f} m away"
            print(printable(f"{episode}: {ending}, at step {row.steps}"), flush=True)
            yield from film(recording, core.protocol, renderer, f"{name}: {episode}", arguments.agent_view)


def main(argv: Sequence[str] | None = None) -> Path:
    """Write the video, and give its path."""
    arguments = parse_arguments(argv)
    contestant = open_contestant(arguments.agent, arguments.device)
    env_id = arguments.env or contestant.env_id
    options = contestant.options(env_id) | parse_pairs(arguments.env_kwargs)
    options |= {"split": arguments.split} if arguments.split else {}
    output = arguments.output or Path("logs", re.sub(r"[^\w-]+", "_", Path(contestant.name).name) + ".mp4")
    with contextlib.closing(open_core(env_id, 1, options)) as core:
        write_video(output, navigation_frames(contestant, core, arguments), arguments.fps)
    print(f"Wrote {output}")
    return output


if __name__ == "__main__":
    run(main)
