"""Train an agent from a recipe: `python -m zoo.train debit-nano --time 10m`."""

import argparse
import contextlib
import logging
import math
import re
import secrets
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil
import torch

from agents.checkpoints import CHECKPOINT, Checkpoint, read_checkpoint
from agents.layers.devices import choose_device
from agents.training.plan import make_plan
from agents.training.ranks import Ranks, join_ranks
from agents.training.recipe import STAGES, Recipe
from agents.training.run import Run
from imagenav_gym.cli import parse_pairs, run
from imagenav_gym.runtime import thread_count
from zoo.recipes import find_recipe, load_recipe, parse_change, recipe_names
from zoo.train_display import Once, describe_end, describe_plan, describe_recipes, progress_display
from zoo.train_folder import CONFIG, last_run_folder, new_run_folder, occupy, record, require_same_run

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def parse_time(text: str) -> float:
    part = r"(\d+\.?\d*|\.\d+)([smhd])"
    seconds = sum(float(number) * UNITS[unit] for number, unit in re.findall(part, text))
    if not re.fullmatch(f"({part})+", text) or seconds <= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a length of time such as 90s, 10m, 1h30m or 2d")
    return seconds


def parse_steps(text: str) -> int:
    try:
        steps = float(text)
    except ValueError:
        steps = math.nan
    if not (steps >= 1 and steps.is_integer()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of steps such as 50000 or 2e6")
    return int(steps)


class ListRecipes(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        print(describe_recipes({name: load_recipe(name) for name in recipe_names()}))
        parser.exit()


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m zoo.train", description="Train an agent from a recipe.")
    add = parser.add_argument
    add("recipe", metavar="RECIPE", help="a shipped recipe, such as debit-nano, or a YAML file")
    add("--list", action=ListRecipes, nargs=0, help="show the shipped recipes, and exit")
    add("--env", metavar="ID", help="the environment (default: the recipe's, ImageNav-Houses-v0)")
    add("--env-kwargs", nargs="+", action="extend", default=[], metavar="KEY:VALUE", help="such as max_steps:500")
    add("--time", type=parse_time, help="a wall-clock budget for the whole command, such as 10m or 1h30m")
    add("-n", "--n-timesteps", type=parse_steps, metavar="STEPS", help="PPO's; the other stages shorten in proportion")
    add("-f", "--log-folder", type=Path, default=Path("logs"), metavar="FOLDER", help="where runs go (default: logs)")
    add("--seed", type=int, metavar="N", help="(default: random, and recorded)")
    add("--device", default="auto", help="cpu, cuda or cuda:N (default: cuda if there is one)")
    add("--skip", nargs="+", action="extend", choices=STAGES, help="stages to leave out")
    add("--only", nargs="+", action="extend", choices=STAGES, help="the only stages to run")
    add("--teacher", metavar="AGENT", help="imitate `oracle` or a trained agent before PPO")
    add("--pretrained", metavar="PATH", help="start from CroCo.pth, a released DEBiT checkpoint or an earlier run")
    add("--encoder-only", action="store_true", default=None, help="take only the binocular encoder of --pretrained")
    add("--set", nargs="+", action="extend", default=[], metavar="KEY:VALUE", help="such as stages.ppo.n_envs:8")
    add("--save-every", type=parse_time, metavar="TIME", help="between checkpoints (default: 5m)")
    add(
        "--resume", action="store_true", help="go on with the recipe's latest run, or with RECIPE if it is a run folder"
    )
    arguments = parser.parse_args(argv)
    if not 0 <= (arguments.seed or 0) < 2**32:
        parser.error(f"--seed must be from 0 to {2**32 - 1}")
    return arguments


def recipe_changes(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options as changes to the recipe, so that a run's config.yaml says all there is to say."""

    def located(name: str | None) -> str | None:
        """A run may be resumed from another directory."""
        return name and (str(Path(name).absolute()) if Path(name).exists() else name)

    options = {
        "env": arguments.env,
        "env_kwargs": parse_pairs(arguments.env_kwargs) or None,
        "seed": arguments.seed,
        "time": arguments.time,
        "steps": arguments.n_timesteps,
        "skip": arguments.skip,
        "only": arguments.only,
        "stages.dagger.teacher": located(arguments.teacher),
        "pretrained": located(arguments.pretrained),
        "encoder_only": arguments.encoder_only,
        "save_every": arguments.save_every,
    }
    return dict(map(parse_change, arguments.set)) | {key: value for key, value in options.items() if value is not None}


def reopen(folder: Path, changes: dict[str, Any]) -> tuple[Recipe, Checkpoint | None, float | None]:
    """An earlier run's recipe, its checkpoint unless it was killed before the first, and the seconds that it has."""
    before, recipe = load_recipe(str(folder / CONFIG)), load_recipe(str(folder / CONFIG), changes)
    require_same_run(folder, before, recipe)
    last = read_checkpoint(folder / CHECKPOINT) if (folder / CHECKPOINT).exists() else None
    if last and last.header.time_left is not None and last.header.recipe["time"] == recipe.time:
        return recipe, last, last.header.time_left
    return recipe, last, recipe.time


def train(arguments: argparse.Namespace, command: str, started: float, ranks: Ranks) -> Path:
    def say(text: str) -> None:
        if ranks.leads:
            print(text, flush=True)

    changes, logs = recipe_changes(arguments), arguments.log_folder.expanduser()
    with contextlib.ExitStack() as stack:
        if arguments.resume:
            folder = last_run_folder(logs, arguments.recipe)
            stack.enter_context(occupy(folder, ranks))
            name, (recipe, last, seconds) = folder.name.rpartition("_")[0] or folder.name, reopen(folder, changes)
            if last and all(stage.progress == 1 for stage in last.header.stages.values()):
                say(f"{folder} is finished. To train its agent further, start a run with --pretrained {folder}")
                return folder
        else:
            name, recipe = find_recipe(arguments.recipe).stem, load_recipe(arguments.recipe, changes)
            recipe = recipe.but(seed=ranks.leaders(secrets.randbelow(2**31)) if recipe.seed is None else recipe.seed)
            last, seconds = None, recipe.time

        say(f"Opening {recipe.env} and timing each stage of {name}...")
        deadline = time.monotonic() + ranks.leaders(
            started + (math.inf if seconds is None else seconds) - time.monotonic()
        )
        plan = make_plan(name, recipe, ranks, deadline, last)
        summary = describe_plan(plan)
        if not arguments.resume:
            folder = ranks.leaders(new_run_folder(logs, name) if ranks.leads else logs)
            stack.enter_context(occupy(folder, ranks))
        if ranks.leads:
            record(folder, recipe, command, summary)
        say(f"{summary}\n{'Folder':<12} {folder}\n")

        with progress_display(plan) if ranks.leads else contextlib.nullcontext(lambda _: None) as report:
            training = Run(plan, folder, report)
            training.train()
    say(describe_end(training, time.monotonic() - started))
    if training.signal:
        sys.exit(128 + training.signal)
    return folder


def main(argv: Sequence[str] | None = None, started: float | None = None) -> Path:
    """Train, and give the run folder. `--time` counts from `started`, a `time.monotonic`, or else from now."""
    started = started or time.monotonic()
    argv = sys.argv[1:] if argv is None else argv
    arguments = parse_arguments(argv)
    torch.set_num_threads(min(torch.get_num_threads(), thread_count()))
    with join_ranks(choose_device(arguments.device)) as ranks:
        return train(arguments, f"python -m zoo.train {shlex.join(argv)}", started, ranks)


if __name__ == "__main__":
    logging.getLogger("imagenav_gym").addFilter(Once())
    age = time.time() - psutil.Process().create_time()  # Imports have taken seconds by now.
    run(lambda: main(started=time.monotonic() - age))
