"""Boards as text: printed, in Markdown and in CSV."""

import csv
import html
import io
import math
import re
from collections.abc import Sequence

from agents.evaluation.boards import Board
from zoo.leaderboard.published import WARNING, published_for
from zoo.tables import print_table, printable, with_interval

FEATURED = 8  # a board's best so many are charted, broken down and drawn; page.css has as many colours


def rules(board: Board) -> str:
    return " ".join(f"{key}:{value}" for key, value in board.result.env["protocol"].items())


def short_count(count: int | None) -> str:
    """`1.2 M`."""
    if count is None:
        return "–"
    return f"{count / 1e6:.1f} M" if count >= 1e6 else f"{count / 1e3:.0f} k" if count >= 1e4 else str(count)


def table(board: Board) -> tuple[list[str], list[list[str]]]:
    """A header and rows. Only the headline metrics have their intervals."""
    scoring, rows = board.scoring, []
    columns = scoring.metrics[: scoring.columns]
    for rank, entry in zip(board.ranks, board.entries, strict=True):
        intervals = entry.overall.intervals[: scoring.headlines] + [None] * len(scoring.metrics)
        scores = map(with_interval, columns, entry.overall.means, intervals)
        name = f"{entry.name} [{'; '.join(entry.notes)}]" if entry.notes else entry.name
        rows.append([name, str(rank or "–"), *scores, str(entry.runs), short_count(entry.training_steps)])
    return ["Agent", "Rank", *(metric.title for metric in columns), "Runs", "Training steps"], rows


def details(board: Board) -> tuple[list[str], list[list[str]]]:
    """A header, and a row for each metric that `table` has no column for."""
    metrics, entries = board.scoring.metrics, board.entries[:FEATURED]
    rows = [
        [metric.label, *(with_interval(metric, e.overall.means[place], e.overall.intervals[place]) for e in entries)]
        for place, metric in list(enumerate(metrics))[board.scoring.columns or len(metrics) :]
    ]
    return ["Measure", *(entry.name for entry in entries)], rows


def print_boards(boards: Sequence[Board]) -> None:
    for number, board in enumerate(boards, 1):
        print("\n" * (number > 1) + printable(f"Board {number}: {board.title}"))
        print(printable(board.description))
        print_table(*table(board))


def as_markdown(boards: Sequence[Board]) -> str:
    parts = ["# Leaderboard"]
    for number, board in enumerate(boards, 1):
        parts += [f"## Board {number}: {_escaped(board.title)}", _escaped(board.description)]
        parts += [
            *(_markdown_table(header, rows) for header, rows in (table(board), details(board)) if rows),
            _escaped(f"Protocol: {rules(board)}. Fingerprint: {board.fingerprint}."),
        ]
    if published := published_for(boards):
        parts += ["## Published figures", WARNING]
    for source in published:
        parts += [f"### {source.title}", _markdown_table(*source.table()), source.citation]
    return "\n\n".join(parts) + "\n"


def _markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [[_escaped(cell) for cell in row] for row in (header, *rows)]
    lines.insert(1, ["---", *["--:"] * (len(header) - 1)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escaped(text: str) -> str:
    """Brackets stay readable: they make a link only before a parenthesis, or with a definition, which needs a line."""
    markup = r"[\\`*|~$@#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(|:(?=//)|(?<=www)\."
    return html.escape(re.sub(markup, r"\\\g<0>", printable(text)), quote=False)


def as_csv(boards: Sequence[Board]) -> str:
    """A row for each entry. Scores are plain numbers, as in the result files."""
    rows = []
    for number, board in enumerate(boards, 1):
        result, protocol = board.result, rules(board)
        for rank, entry in zip(board.ranks, board.entries, strict=True):
            row: dict[str, object] = {"board": number, "rank": rank, "agent": entry.name}
            for key, mean, interval in zip(
                board.scoring.keys, entry.overall.means, entry.overall.intervals, strict=True
            ):
                low, high = (round(bound, 6) for bound in interval) if interval else (None, None)
                row |= {
                    key: None if math.isnan(mean) else round(float(mean), 6),
                    f"{key}_low": low,
                    f"{key}_high": high,
                }
            row |= {f"share_{name}": round(share, 6) for name, share in entry.outcomes.items()}
            row |= {
                "runs": entry.runs,
                "training_steps": entry.training_steps,
                "notes": "; ".join(entry.notes),
                "env_id": result.env_id,
                "split": result.env["split"],
                "episodes": len(result.episodes),
                "protocol": protocol,
                "fingerprint": board.fingerprint,
            }
            rows.append({key: _inert(value) if isinstance(value, str) else value for key, value in row.items()})
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. In some locales it starts a cell at a semicolon."""
    return re.sub(r"(^|;)(?=[\s\"]*[=+\-@])", r"\1'", printable(text))
