"""Score an agent: play each episode of a split exactly once. Or check a result file, by replaying its actions."""

import argparse
import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rich.progress import MofNCompleteColumn

from agents.evaluation.contestants import AGENT_HELP
from agents.evaluation.evaluator import evaluate
from agents.evaluation.results import Result
from agents.evaluation.scoring import Metric
from agents.evaluation.statistics import Scores
from agents.evaluation.verification import verify
from imagenav_gym.cli import parse_pairs, run
from imagenav_gym.commands.options import progress_bar
from zoo.tables import print_table, printable, with_interval

REPORT_EVERY = 10.0  # seconds between lines of progress, where there is no terminal


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m zoo.evaluate", description=__doc__)
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument(
        "agent",
        nargs="?",
        help=AGENT_HELP,
    )
    subject.add_argument("--verify", type=Path, metavar="RESULT.json", help="confirm or reject a result's scores")
    parser.add_argument("--env", metavar="ID", help="default: the agent's own, else ImageNav-Houses-v0")
    parser.add_argument("--env-kwargs", nargs="+", action="extend", default=[], metavar="KEY:VALUE")
    parser.add_argument("--agent-kwargs", nargs="+", action="extend", default=[], metavar="KEY:VALUE")
    parser.add_argument("--split", help="default: val, or the only split on disk")
    parser.add_argument("--episodes", type=int, metavar="N", help="a fixed subset, over all scenes and difficulties")
    parser.add_argument(
        "--n-envs", type=int, default=16, metavar="N", help="played at once in navigation (default: 16)"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the sampled actions (default: 0)")
    parser.add_argument("--deterministic", action="store_true", help="take the likeliest action, not a sampled one")
    parser.add_argument("--other-protocol", action="store_true", help="allow rules that are not the agent's own")
    parser.add_argument("--name", help="on a leaderboard (default: the recipe's or the class's)")
    parser.add_argument("--by-scene", action="store_true", help="print each scene's scores too")
    parser.add_argument("--device", default="auto")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="RESULT.json", help="where to write the result; with it, a rerun resumes"
    )
    arguments = parser.parse_args()
    if arguments.verify and (arguments.env or arguments.split or arguments.episodes or arguments.output):
        parser.error("--verify takes the environment and the episodes from the file, and writes nothing")
    return arguments


@contextlib.contextmanager
def progress(verb: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal. Elsewhere a line after the first episode, the last, and every few seconds."""
    start, reported = time.monotonic(), -REPORT_EVERY

    def update(done: int, total: int) -> None:
        nonlocal reported
        bar.update(task, completed=done, total=total)
        seconds = time.monotonic() - start
        if bar.disable and done and (seconds >= reported + REPORT_EVERY or done == total):
            reported = seconds
            print(f"{verb}: {done}/{total} episodes after {seconds:.0f} s", file=sys.stderr, flush=True)

    with progress_bar(MofNCompleteColumn()) as bar:
        task = bar.add_task(verb, total=None)
        yield update


def cell(metric: Metric, scores: Scores) -> str:
    return with_interval(metric, scores.metrics.get(metric.key, math.nan), scores.intervals.get(metric.key))


def show_details(metrics: Sequence[Metric], scores: Scores) -> None:
    """A row for each subset of the samples, then a line for each other metric."""
    subsets: dict[str, dict[str, str]] = {}
    for metric in metrics:
        subsets.setdefault(metric.subset, {})[metric.title] = cell(metric, scores)
    others = subsets.pop("", {})
    if subsets:
        print()
        print_table(["", *next(iter(subsets.values()))], [[name, *row.values()] for name, row in subsets.items()])
        print()
    for title, value in others.items():
        print(f"{title}: {value}")


def show(result: Result, by_scene: bool) -> None:
    env, scoring = result.env, result.scoring
    place = ", ".join(env["scenes"]) if env["scenes"] else env["split"] or "the episodes' scenes"
    stand_in = " (the only split on disk)" if env.get("only_split_on_disk") else ""
    lines = [
        f"{result.agent}{' (privileged)' if result.privileged else ''} on {result.env_id}: {place}{stand_in}",
        f"Episodes: {env['episodes']}{', a subset' if result.subset else ''}",
        "Protocol: " + " ".join(f"{name}:{value}" for name, value in env["protocol"].items()),
    ]
    if result.agent_kwargs:
        lines.append("Agent: " + " ".join(f"{key}:{value}" for key, value in result.agent_kwargs.items()))
    if result.own_protocol:
        lines.append("The agent's own has: " + " ".join(f"{key}:{own}" for key, own in result.own_protocol.items()))
    if result.trained_on_split:
        lines.append("Not held out: the agent was trained on these scenes.")
    print(*map(printable, lines), sep="\n")

    columns, overall = (
        scoring.metrics[: scoring.columns],
        Scores(len(result.episodes), result.metrics, result.intervals),
    )

    def cells(name: str, scores: Scores) -> list[str]:
        return [name, str(scores.episodes), *(cell(metric, scores) for metric in columns)]

    shown = [groups for field, groups in result.groups.items() if by_scene or field != "scene"]
    rows = [cells(name, scores) for groups in shown for name, scores in groups.items()]
    rows.append(cells("all", overall))
    print_table(["", "Episodes", *(metric.title for metric in columns)], rows)
    show_details(scoring.metrics[len(columns) :], overall)
    scenes = len(result.groups["scene"])
    print(
        f"In brackets: 95 % intervals, from a bootstrap over {'scenes' if scenes > 1 else 'the episodes of one scene'}."
    )
    failures = [
        f"{count} {scoring.outcomes[key]}" for key, count in result.outcomes.items() if count and key != "success"
    ]
    if failures:
        print(f"Failures: {', '.join(failures)}.")


def main() -> None:
    arguments = parse_arguments()
    env_kwargs = parse_pairs(arguments.env_kwargs) | ({"split": arguments.split} if arguments.split else {})
    if arguments.verify:
        with progress("Replaying") as update:
            result = verify(arguments.verify, env_kwargs, update)
        show(result, arguments.by_scene)
        print(f"Verified: the actions of all {len(result.episodes)} episodes give these scores, whoever chose them.")
        return
    with progress("Playing") as update:
        result = evaluate(
            arguments.agent,
            arguments.env,
            env_kwargs,
            agent_kwargs=parse_pairs(arguments.agent_kwargs),
            episodes=arguments.episodes,
            n_envs=arguments.n_envs,
            seed=arguments.seed,
            deterministic=arguments.deterministic,
            device=arguments.device,
            name=arguments.name,
            other_protocol=arguments.other_protocol,
            output=arguments.output,
            on_progress=update,
        )
    show(result, arguments.by_scene)


if __name__ == "__main__":
    run(main)
