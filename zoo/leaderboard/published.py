"""Figures from publications. They are shown apart, and never ranked among results."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from agents.evaluation.boards import Board
from agents.evaluation.results import SCORINGS

WARNING = (
    "Not reproduced here. These were measured by others, on scanned scenes or real robots, under protocols of their"
    " own. They cannot be compared with the boards above, nor with each other where the protocols differ."
)


class Figure(msgspec.Struct, frozen=True):
    method: str
    steps: str
    metrics: dict[str, float]
    protocol: str
    source: str


class Published(msgspec.Struct, frozen=True):
    task: str
    data: str
    citation: str
    figures: list[Figure]

    @property
    def title(self) -> str:
        return f"{self.task} on {self.data}"

    def table(self) -> tuple[list[str], list[list[str]]]:
        """A header and rows."""
        metrics = [one for one in SCORINGS[self.task].metrics if any(one.key in row.metrics for row in self.figures)]
        rows = []
        for row in self.figures:
            scores = [one.format(row.metrics[one.key]) if one.key in row.metrics else "–" for one in metrics]
            rows.append([row.method, *scores, row.steps, row.protocol, row.source])
        return ["Method", *(one.label for one in metrics), "Training steps", "Protocol", "Source"], rows


def published_for(boards: Sequence[Board]) -> list[Published]:
    tables = msgspec.json.decode(Path(__file__).with_name("published.json").read_bytes(), type=list[Published])
    return [table for table in tables if any(board.result.task == table.task for board in boards)]
