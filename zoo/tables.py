"""Tables of scores, as the commands print them."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table

from agents.evaluation.scoring import Metric
from agents.evaluation.statistics import Interval

UNLIMITED = 10_000  # columns: a pipe or a file gets each row on one line


def printable(text: str) -> str:
    """Names come from other people's files: no line break or escape sequence of theirs takes effect."""
    return "".join(character if character.isprintable() else " " for character in text)


def with_interval(metric: Metric, value: float, interval: Interval | None, sign: str = "") -> str:
    bounds = " [{}, {}]".format(*(metric.format(bound, sign) for bound in interval)) if interval else ""
    return metric.format(value, sign) + bounds


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The first column holds names, and the others numbers. On a narrow terminal cells wrap, and lose nothing."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = UNLIMITED
    table = Table(box=None, pad_edge=False)
    for position, title in enumerate(header):
        table.add_column(title, justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    console.print(table)
