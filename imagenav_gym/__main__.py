"""Get, check, write and look at the data of the environments."""

import argparse
import signal
import sys
from collections.abc import Sequence

from imagenav_gym.cli import run
from imagenav_gym.commands import doctor, download, episodes, export, navmesh, play

COMMANDS = doctor, download, episodes, export, navmesh, play


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m imagenav_gym", description=__doc__)
    choices = parser.add_subparsers(metavar="COMMAND", required=True)
    for command in COMMANDS:
        own = choices.add_parser(command.__name__.rpartition(".")[2], help=command.__doc__, description=command.__doc__)
        own.set_defaults(command=command.main)
        command.add_arguments(own)
    arguments = parser.parse_args(argv)
    arguments.command(arguments)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that unfinished files are removed
    run(main)
