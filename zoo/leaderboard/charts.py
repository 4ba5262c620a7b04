"""A board's headline metrics along its task's axis, laid out for SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agents.evaluation.boards import Board, Entry
from agents.evaluation.statistics import columns

LEFT, RIGHT, TOP, BOTTOM = 44, 528, 10, 190  # the plotting area, in a picture of 540 × 232
FEWEST_BINS, MOST_BINS = 3, 10
BIN_EPISODES = 24  # on average, as far as those limits allow


@dataclass(frozen=True)
class Line:
    entry: Entry
    points: list[tuple[float, float, str]]  # x, y, and the value in words
    band: str  # the intervals, as a polygon's points


@dataclass(frozen=True)
class Chart:
    title: str
    axis: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[Line]


def make_charts(board: Board, entries: Sequence[Entry]) -> list[Chart]:
    scoring, axis = board.scoring, board.scoring.axis
    if axis is None:
        return []
    places = columns(board.result.episodes, [axis.key])[:, 0]
    count = np.clip(len(places) // BIN_EPISODES, FEWEST_BINS, MOST_BINS)
    step = axis.step * max(1, math.ceil(np.ptp(places) / axis.step / count))
    first = math.floor(places.min() / axis.step) * axis.step
    numbers = (places - first) // step
    bins = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
    edges = first + np.arange(numbers.max() + 2) * step
    xs = np.interp([places[members].mean() for members in bins], edges[[0, -1]], [LEFT, RIGHT]).round(1).tolist()
    x_ticks = list(zip(np.linspace(LEFT, RIGHT, len(edges)).round(1).tolist(), map("{:g}".format, edges), strict=True))
    estimates = [[entry.over(members) for members in bins] for entry in entries]

    charts = []
    for position, metric in enumerate(scoring.metrics[: scoring.headlines]):
        # (entries, bins, 3): the mean, and the ends of its interval
        values = np.array(
            [
                [(one.means[position], *(one.intervals[position] or [one.means[position]] * 2)) for one in row]
                for row in estimates
            ]
        )
        top = max(1, math.ceil(values.max()))
        lines = []
        for entry, own in zip(entries, values, strict=True):
            ys, lows, highs = np.interp(own, [0, top], [BOTTOM, TOP]).round(1).T.tolist()
            labels = [
                f"{metric.format(mean)}, {len(members)} episodes" for mean, members in zip(own[:, 0], bins, strict=True)
            ]
            band = " ".join(f"{x},{y}" for x, y in zip(xs + xs[::-1], lows + highs[::-1], strict=True))
            lines.append(Line(entry, list(zip(xs, ys, labels, strict=True)), band))
        unit = 100 if metric.percent else 1
        y_ticks = [(BOTTOM + (TOP - BOTTOM) * share, f"{share * top * unit:g}") for share in (0, 0.25, 0.5, 0.75, 1)]
        charts.append(Chart(metric.title, axis.title, x_ticks, y_ticks, lines))
    return charts
