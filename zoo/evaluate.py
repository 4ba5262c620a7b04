"""Score an agent: play each episode of a split exactly once."""

import argparse
import os
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn
from rich.table import Table

from agents.evaluation.evaluator import evaluate
from agents.evaluation.results import Result, mean_metrics, write_result
from imagenav_gym.cli import parse_pairs, run
from imagenav_gym.commands.options import progress_bar
from imagenav_gym.datasets.episodes import DIFFICULTIES
from imagenav_gym.errors import ImageNavError

COLUMNS = {
    "success": ("success", ".1%"),
    "spl": ("SPL", ".3f"),
    "soft_spl": ("SoftSPL", ".3f"),
    "distance_to_goal": ("metres left", ".2f"),
    "steps": ("steps", ".1f"),
    "collisions": ("collisions", ".1f"),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m zoo.evaluate", description=__doc__)
    parser.add_argument("agent", help="a run folder, a checkpoint, `random`, or `oracle` (the shortest path)")
    parser.add_argument("--env", metavar="ID", help="default: the agent's own, else ImageNav-Houses-v0")
    parser.add_argument("--env-kwargs", nargs="+", action="extend", default=[], metavar="KEY:VALUE")
    parser.add_argument("--split", help="default: val, or the only split on disk")
    parser.add_argument("--episodes", type=int, metavar="N", help="a fixed subset, over all scenes and difficulties")
    parser.add_argument("--n-envs", type=int, default=16, metavar="N", help="episodes played at once (default: 16)")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the sampled actions (default: 0)")
    parser.add_argument("--deterministic", action="store_true", help="take the likeliest action, not a sampled one")
    parser.add_argument("--device", default="auto")
    parser.add_argument("-o", "--output", type=Path, metavar="RESULT.json", help="where to write the result")
    return parser.parse_args()


def prepare_output(path: Path) -> None:
    """Fail now, rather than after the last episode."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ImageNavError(f"Cannot make the folder of {path}: {error.strerror}.") from error
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise ImageNavError(f"Cannot write {path}. Give -o the name of a file in a folder that you can write to.")


def show(result: Result, console: Console) -> None:
    env = result.env
    place = ", ".join(env["scenes"]) if env["scenes"] else env["split"] or "the episodes' scenes"
    stand_in = " (the only split on disk)" if env["only_split_on_disk"] else ""
    console.print(f"{result.agent}{' (privileged)' if result.privileged else ''} on {result.env_id}: {place}{stand_in}")
    console.print(f"Episodes: {env['episodes']}{', a subset' if result.subset else ''}")
    if result.trained_on_split:
        console.print("Not held out: the agent was trained on these scenes.")
    console.print("Protocol: " + " ".join(f"{name}:{value}" for name, value in env["protocol"].items()))
    table = Table("", "episodes", *(title for title, _ in COLUMNS.values()), box=None)
    for column in table.columns[1:]:
        column.justify = "right"
    groups = {name: [row for row in result.episodes if row.difficulty == name] for name in DIFFICULTIES}
    for name, rows in (groups | {"all": result.episodes}).items():
        if rows:
            means = mean_metrics(rows)
            table.add_row(name, str(len(rows)), *(format(means[key], style) for key, (_, style) in COLUMNS.items()))
    console.print(table, soft_wrap=False)


def main() -> None:
    arguments = parse_arguments()
    env_kwargs = parse_pairs(arguments.env_kwargs) | ({"split": arguments.split} if arguments.split else {})
    if arguments.output:
        prepare_output(arguments.output)
    with progress_bar(MofNCompleteColumn()) as progress:
        task = progress.add_task("Playing", total=None)
        result = evaluate(
            arguments.agent,
            arguments.env,
            env_kwargs,
            episodes=arguments.episodes,
            n_envs=arguments.n_envs,
            seed=arguments.seed,
            deterministic=arguments.deterministic,
            device=arguments.device,
            on_progress=lambda done, total: progress.update(task, completed=done, total=total),
        )
    show(result, Console(markup=False, emoji=False, highlight=False, soft_wrap=True))
    if arguments.output:
        write_result(result, arguments.output)


if __name__ == "__main__":
    run(main)
