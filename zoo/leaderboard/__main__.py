"""Rank result files of zoo.evaluate, on a board for each task, protocol and episode set."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

from agents.evaluation.boards import Board, make_boards, read_scored
from imagenav_gym.cli import run
from imagenav_gym.errors import ImageNavError
from imagenav_gym.files import write_file
from zoo.leaderboard.comparison import compare
from zoo.leaderboard.page import render_page
from zoo.leaderboard.text import as_csv, as_markdown, print_boards
from zoo.tables import printable


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m zoo.leaderboard", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, metavar="RESULT", help="a result file, or a folder of them")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FOLDER", help="for index.html, leaderboard.md and leaderboard.csv"
    )
    parser.add_argument("--compare", nargs=2, metavar=("A", "B"), help="print A minus B, paired; by name or by file")
    parser.add_argument("--no-paths", action="store_true", help="leave out the top-down paths, which need the scenes")
    return parser.parse_args()


def result_files(places: Iterable[Path]) -> list[Path]:
    files = []
    for place in places:
        found = sorted([*place.glob("[!.]*.json"), *place.glob("[!.]*.json.gz")]) if place.is_dir() else [place]
        if not found:
            raise ImageNavError(f"There are no results in {place}. Write one with `python -m zoo.evaluate AGENT -o`.")
        files += found
    return files


def comparisons(boards: Sequence[Board], first: str, second: str) -> list[str]:
    """Lines, for each board that has both."""
    for name in first, second:
        if not any(board.find(name) for board in boards):
            names = ", ".join(dict.fromkeys(printable(entry.name) for board in boards for entry in board.entries))
            raise ImageNavError(f"--compare names {name!r}, which is on no board. Choose from: {names}.")
    lines = []
    for board in boards:
        if (one := board.find(first)) and (other := board.find(second)):
            lines += ["", f"{one.name} minus {other.name}, paired, on {board.title}"]
            lines += [f"  {part.title}: {part.text}, {part.verdict}" for part in compare(one, other)]
    if not lines:
        raise ImageNavError(
            f"{first} and {second} share no board: their task, protocol or episodes differ. Evaluate them alike."
        )
    return lines


def main() -> None:
    arguments = parse_arguments()
    boards = make_boards(map(read_scored, result_files(arguments.results)))
    compared = comparisons(boards, *arguments.compare) if arguments.compare else []
    print_boards(boards)
    for line in compared:
        print(printable(line))
    if folder := arguments.output:
        write_file(folder / "leaderboard.md", as_markdown(boards))
        write_file(folder / "leaderboard.csv", as_csv(boards))
        write_file(folder / "index.html", render_page(boards, paths=not arguments.no_paths))
        print(f"\nWrote {folder / 'index.html'}, and leaderboard.md and leaderboard.csv beside it.")


if __name__ == "__main__":
    run(main)
