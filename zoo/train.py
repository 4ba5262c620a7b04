"""Train an agent from a recipe: `python -m zoo.train debit-nano --time 10m`."""

import argparse
import itertools
import math
import re
import secrets
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
import psutil
import torch
import yaml

from agents.layers.devices import choose_device
from agents.training.plan import make_plan
from agents.training.run import Run
from imagenav_gym.cli import parse_pairs, run
from imagenav_gym.errors import ImageNavError
from imagenav_gym.runtime import thread_count
from zoo.recipes import find_recipe, load_recipe, recipe_names
from zoo.train_display import counted, describe_plan, duration, progress_display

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


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m zoo.train", description="Train an agent from a recipe.")
    add = parser.add_argument
    add("recipe", metavar="RECIPE", help=f"a YAML file, or one of: {', '.join(recipe_names())}")
    add("--env", metavar="ID", help="the environment (default: the recipe's, ImageNav-Houses-v0)")
    add("--env-kwargs", nargs="+", action="extend", default=[], metavar="KEY:VALUE", help="such as max_steps:500")
    add("--time", type=parse_time, help="a wall-clock budget for the whole command, such as 10m or 1h30m")
    add("-n", "--n-timesteps", type=parse_steps, metavar="STEPS", help="environment steps (default: the recipe's)")
    add("-f", "--log-folder", type=Path, default=Path("logs"), metavar="FOLDER", help="where runs go (default: logs)")
    add("--seed", type=int, default=secrets.randbelow(2**31), metavar="N", help="(default: random, and recorded)")
    add("--device", default="auto", help="cpu, cuda or cuda:N (default: cuda if there is one)")
    arguments = parser.parse_args(argv)
    if not 0 <= arguments.seed < 2**32:
        parser.error(f"--seed must be from 0 to {2**32 - 1}")
    return arguments


def new_run_folder(parent: Path, name: str, files: dict[str, str]) -> Path:
    """`parent/name_N`, numbered after every earlier run. Runs that start together get different numbers."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        earlier = [re.fullmatch(rf"{re.escape(name)}_(\d+)", path.name) for path in parent.iterdir()]
        for number in itertools.count(max((int(match[1]) for match in earlier if match), default=0) + 1):
            folder = parent / f"{name}_{number}"
            try:
                folder.mkdir()
                break
            except FileExistsError:
                continue
        for file, text in files.items():
            (folder / file).write_text(text, "utf-8")
    except OSError as error:
        raise ImageNavError(f"Cannot make a run folder in {parent}: {error.strerror}. Name another with -f.") from None
    return folder


def main(argv: Sequence[str] | None = None, started: float | None = None) -> Path:
    """Train, and give the run folder. `--time` counts from `started`, a `time.monotonic`, or else from now."""
    started = started or time.monotonic()
    argv = sys.argv[1:] if argv is None else argv
    arguments = parse_arguments(argv)
    name, recipe = find_recipe(arguments.recipe).stem, load_recipe(arguments.recipe)
    env_kwargs = recipe.env_kwargs | parse_pairs(arguments.env_kwargs)
    recipe = msgspec.structs.replace(recipe, env=arguments.env or recipe.env, env_kwargs=env_kwargs)
    recipe = recipe.with_ppo(n_timesteps=arguments.n_timesteps or recipe.stages.ppo.n_timesteps)
    device = choose_device(arguments.device)
    torch.set_num_threads(min(torch.get_num_threads(), thread_count()))

    print(f"Opening {recipe.env} and timing a few steps of {name}...", flush=True)
    plan = make_plan(recipe, device, arguments.seed, started + (arguments.time or math.inf))
    summary = describe_plan(name, plan)
    files = {
        "config.yaml": yaml.safe_dump(msgspec.to_builtins(plan.recipe), sort_keys=False),
        "command.txt": f"python -m zoo.train {shlex.join(argv)}\n",
        "plan.txt": f"{summary}\n",
    }
    folder = new_run_folder(arguments.log_folder.expanduser(), name, files)
    print(f"{summary}\n{'Folder':<12} {folder}\n", flush=True)

    with progress_display() as report:
        status = Run(plan, name, folder, report).train()
    print(
        f"{'Stopped' if status.signal else 'Finished'} after {duration(time.monotonic() - started)}:"
        f" {status.trained_steps:,} steps, {counted(status.updates, 'update')}. Saved to {folder}\n"
        f"Score it with: python -m zoo.evaluate {shlex.quote(str(folder))}"
    )
    if status.signal:
        sys.exit(128 + status.signal)
    return folder


if __name__ == "__main__":
    age = time.time() - psutil.Process().create_time()  # Imports have taken seconds by now.
    run(lambda: main(started=time.monotonic() - age))
