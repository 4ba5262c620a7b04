"""Tables of scores, as the commands print them."""

import math
import shutil
import sys
from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

from agents.evaluation.scoring import Metric
from agents.evaluation.statistics import Interval

GAP = 2  # spaces between columns


def printable(text: str) -> str:
    """Names come from other people's files: no line break or escape sequence of theirs takes effect."""
    return "".join(character if character.isprintable() else " " for character in text)


def with_interval(metric: Metric, value: float, interval: Interval | None, sign: str = "") -> str:
    bounds = " [{}, {}]".format(*(metric.format(bound, sign) for bound in interval)) if interval else ""
    return metric.format(value, sign) + bounds


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The first column holds names, and the others numbers. Columns that a terminal has no room for follow below."""
    names, *others = ([printable(cell) for cell in column] for column in zip(header, *rows, strict=True))
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else math.inf
    longest = max(map(cell_len, names))
    lines = names = [set_cell_size(name, longest) for name in names]
    for column in others:
        width = max(map(len, column)) + GAP
        if lines is not names and cell_len(lines[0]) + width > room:
            print(*lines, "", sep="\n")
            lines = names
        lines = [line + cell.rjust(width) for line, cell in zip(lines, column, strict=True)]
    print(*lines, sep="\n")
