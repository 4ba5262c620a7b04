"""Options that several commands take, and their progress bar."""

import argparse
from typing import Any

from rich.console import Console
from rich.progress import Progress, ProgressColumn

from imagenav_gym.cli import parse_pairs
from imagenav_gym.datasets.folders import resolve_root
from imagenav_gym.envs.registration import DEFAULT_ENV


def add_data_root(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data-root",
        type=resolve_root,
        default="",
        metavar="FOLDER",
        help="default: $IMAGENAV_DATA, else ./data",
    )


def add_env_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--env", default=DEFAULT_ENV, metavar="ID", help=f"default: {DEFAULT_ENV}")
    parser.add_argument("--env-kwargs", nargs="+", action="extend", default=[], metavar="KEY:VALUE")
    parser.add_argument("--split", help="default: val, or the only split on disk")
    add_data_root(parser)


def env_options(arguments: argparse.Namespace, **flags: Any) -> dict[str, Any]:
    """The environment's options. `flags` are those that the command has flags for, and None where not given."""
    given = {name: value for name, value in {"split": arguments.split, **flags}.items() if value is not None}
    return {"default_split": "val", "data_root": arguments.data_root} | parse_pairs(arguments.env_kwargs) | given


def progress_bar(*columns: ProgressColumn) -> Progress:
    """It shows only on a terminal."""
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), *columns
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
