"""Run folders: making one, finding the last, and keeping two commands out of the same."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import filelock
import msgspec
import yaml

from agents.training.ranks import Ranks
from agents.training.recipe import Recipe
from imagenav_gym.errors import ImageNavError
from imagenav_gym.files import write_file

CONFIG = "config.yaml"
MAY_CHANGE = ("time", "steps", "save_every", "precision")
"""The keys in which a resumed run may differ from how it began."""


def _numbered(parent: Path, name: str) -> dict[int, Path]:
    matches = {path: re.fullmatch(rf"{re.escape(name)}_(\d+)", path.name) for path in parent.glob("*")}
    return {int(match[1]): path for path, match in matches.items() if match}


def new_run_folder(parent: Path, name: str) -> Path:
    """`parent/name_N`, numbered after every earlier run. Runs that start together get different numbers."""
    numbers = itertools.count(max(_numbered(parent, name), default=0) + 1)
    try:
        parent.mkdir(parents=True, exist_ok=True)
        while True:
            with contextlib.suppress(FileExistsError):
                (folder := parent / f"{name}_{next(numbers)}").mkdir()
                return folder
    except OSError as error:
        raise ImageNavError(f"Cannot make a run folder in {parent}: {error.strerror}. Name another with -f.") from None


def last_run_folder(parent: Path, recipe: str) -> Path:
    """`recipe` itself if it is a run folder, else its latest run in `parent`."""
    named = Path(recipe).expanduser()
    runs = _numbered(parent, named.stem)
    for folder in named, *(runs[number] for number in sorted(runs, reverse=True)):
        if (folder / CONFIG).is_file():
            return folder
    raise ImageNavError(f"There is no run of {recipe} in {parent} to resume. Leave out --resume, or check -f.")


def require_same_run(folder: Path, before: Recipe, now: Recipe) -> None:
    for key in Recipe.__struct_fields__:
        if key not in MAY_CHANGE and getattr(before, key) != getattr(now, key):
            raise ImageNavError(
                f"{folder} began with another `{key}`: see its {CONFIG}. Leave that option out, or start a new run with"
                f" --pretrained {folder}."
            )


@contextlib.contextmanager
def occupy(folder: Path, ranks: Ranks) -> Iterator[None]:
    """Hold the folder's lock, which the system releases however the process ends."""
    with contextlib.ExitStack() as stack:
        try:
            if ranks.leads:
                stack.enter_context(filelock.FileLock(folder / ".lock", timeout=0))
        except filelock.Timeout:
            raise ImageNavError(f"Another process is training in {folder}. Stop it before you resume.") from None
        except OSError as error:
            raise ImageNavError(f"Cannot write in {folder}: {error.strerror}. Copy the run elsewhere.") from None
        yield


def record(folder: Path, recipe: Recipe, command: str, plan: str) -> None:
    """Write the recipe in one step, and add the command and its plan to those before."""
    write_file(folder / CONFIG, yaml.safe_dump(msgspec.to_builtins(recipe), sort_keys=False))
    try:
        for name, text in ("command.txt", f"{command}\n"), ("plan.txt", f"{plan}\n\n"):
            with (folder / name).open("a", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        raise ImageNavError(f"Cannot write in {folder}: {error.strerror}. Is the disk full?") from None
