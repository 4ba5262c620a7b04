"""Film an agent: what it sees, a map, and where it believes its goal or its peers to be."""

import argparse
import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agents.evaluation.contestants import AGENT_HELP, Contestant, open_contestant
from agents.evaluation.evaluator import open_core
from agents.evaluation.results import SCORINGS
from agents.evaluation.selection import select_episodes
from agents.evaluation.watching import film_team, watch
from imagenav_gym import make_renderer
from imagenav_gym.cli import parse_pairs, run
from imagenav_gym.envs.core import ImageNavCore
from imagenav_gym.envs.team.core import TeamCore
from imagenav_gym.errors import ImageNavError
from imagenav_gym.videos import write_video
from imagenav_gym.videos.episodes import film
from imagenav_gym.videos.writing import MOST_FPS
from zoo.tables import printable


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m zoo.enjoy", description=__doc__)
    add, which = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("agent", help=AGENT_HELP)
    add("-o", "--output", type=Path, metavar="VIDEO", help="a .mp4 or .gif (default: logs/AGENT.mp4)")
    add("--env", metavar="ID", help="default: the agent's own, else ImageNav-Houses-v0")
    add("--env-kwargs", nargs="+", action="extend", default=[], metavar="KEY:VALUE")
    add("--agent-kwargs", nargs="+", action="extend", default=[], metavar="KEY:VALUE")
    add("--split", help="default: val, or the only split on disk")
    which("--episodes", type=int, metavar="N", help="as in zoo.evaluate (default: 3, or 1 of a team)")
    which("--index", type=int, nargs="+", metavar="I", help="these episodes, by their `index` in a result file")
    add("--seed", type=int, default=0, metavar="N", help="of the sampled actions (default: 0)")
    add("--deterministic", action="store_true", help="take the likeliest action, not a sampled one")
    add("--agent-view", action="store_true", help="show the agent's own pixels, in place of sharp pictures")
    add("--fps", type=float, help="frames a second (default: 10, or a team's rate)")
    add("--device", default="auto")
    arguments = parser.parse_args(argv)
    if arguments.seed < 0 or (arguments.episodes is not None and arguments.episodes < 1):
        parser.error("--episodes must be at least 1, and --seed at least 0")
    return arguments


def chosen_episodes(core: ImageNavCore | TeamCore, arguments: argparse.Namespace, default: int) -> dict[int, Any]:
    if not arguments.index:
        return select_episodes(core.episodes, arguments.episodes or default)
    if min(arguments.index) < 0:
        raise ImageNavError("--index counts episodes from 0.")
    return {index: core.episodes[index] for index in arguments.index}


def heading(contestant: Contestant, core: ImageNavCore | TeamCore) -> str:
    name = contestant.name + " (privileged)" * contestant.privileged
    return name + " (not under its own protocol)" * bool(contestant.own_rules(core.protocol))


def team_frames(contestant: Contestant, core: TeamCore, arguments: argparse.Namespace) -> Iterator[np.ndarray]:
    player, scoring = contestant.policy(core), SCORINGS[core.task.name]

    def describe(index: int) -> str:
        return ", ".join(filter(None, [f"episode {index}", chosen[index].source.name, chosen[index].trajectory]))

    def report(row: Any) -> None:
        measured = (one for one in scoring.metrics[: scoring.headlines] if getattr(row, one.key) is not None)
        scores = "; ".join(f"{one.title}: {one.format(getattr(row, one.key))}" for one in measured)
        print(printable(f"{describe(row.index)}. {scores}"), flush=True)

    chosen = chosen_episodes(core, arguments, 1)
    for index, episode in chosen.items():
        title = f"{heading(contestant, core)}: {describe(index)}"
        yield from film_team(player, core, index, episode, title, arguments.seed, report)


def navigation_frames(
    contestant: Contestant, core: ImageNavCore, arguments: argparse.Namespace
) -> Iterator[np.ndarray]:
    policy, chosen, name = contestant.policy(core), chosen_episodes(core, arguments, 3), heading(contestant, core)
    with contextlib.closing(make_renderer(core.backend)) as renderer:
        for row, recording in watch(policy, core, chosen, arguments.seed, arguments.deterministic):
            episode = ", ".join(filter(None, [f"episode {row.index}", row.scene, row.difficulty]))
            ending = f"success, SPL {row.spl:.2f}" if row.success else f"failure, {row.distance_to_goal:.1f} m away"
            print(printable(f"{episode}: {ending}, at step {row.steps}"), flush=True)
            yield from film(recording, core.protocol, renderer, f"{name}: {episode}", arguments.agent_view)


def main(argv: Sequence[str] | None = None) -> Path:
    """Write the video, and give its path."""
    arguments = parse_arguments(argv)
    contestant = open_contestant(arguments.agent, arguments.device, parse_pairs(arguments.agent_kwargs))
    env_id = arguments.env or contestant.env_id
    options = contestant.options(env_id) | parse_pairs(arguments.env_kwargs)
    options |= {"split": arguments.split} if arguments.split else {}
    output = arguments.output or Path("logs", re.sub(r"[^\w-]+", "_", Path(contestant.name).name) + ".mp4")
    with contextlib.closing(open_core(env_id, 1, options)) as core:
        if isinstance(core, TeamCore):
            frames, fps = team_frames(contestant, core, arguments), min(core.protocol.rate, MOST_FPS)
        else:
            frames, fps = navigation_frames(contestant, core, arguments), 10
        write_video(output, frames, fps if arguments.fps is None else arguments.fps)
    print(f"Wrote {output}")
    return output


if __name__ == "__main__":
    run(main)
