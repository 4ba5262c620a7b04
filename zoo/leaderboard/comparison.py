"""The paired difference between two entries of a board, in words."""

from dataclasses import dataclass

import numpy as np

from agents.evaluation.boards import Entry
from agents.evaluation.statistics import Interval
from zoo.tables import with_interval


@dataclass(frozen=True)
class Difference:
    title: str
    mean: float
    interval: Interval | None
    text: str
    verdict: str


def compare(one: Entry, other: Entry) -> list[Difference]:
    """`one` minus `other`, for each headline metric."""
    scoring, found, differences = one.result.scoring, one.overall - other.overall, []
    gaps = one.values.mean(0) - other.values.mean(0)
    for position, metric in enumerate(scoring.metrics[: scoring.headlines]):
        mean, interval = float(found.means[position]), found.intervals[position]
        sign = 1 if metric.higher_is_better else -1
        if interval is None or interval[0] <= 0 <= interval[1]:
            verdict = "no clear difference"
        else:
            verdict = "better" if sign * mean > 0 else "worse"
        ahead, behind = ((side * sign * gaps[:, position] > 1e-9).sum() for side in (1, -1))
        verdict += f" (ahead in {ahead} episodes, behind in {behind})"
        differences.append(
            Difference(
                metric.title, float(np.nan_to_num(mean)), interval, with_interval(metric, mean, interval, "+"), verdict
            )
        )
    return differences
