"""Means over episodes, with 95 % intervals from a bootstrap over scenes.

Episodes of one scene succeed and fail together, so it is scenes that are drawn. The draws are fixed: equal rows give
equal intervals, and two agents on the same episodes meet the same draws, which pairs them.
"""

import functools
import operator
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from agents.evaluation.scoring import Row, Scoring

DRAWS = 2000
STORED_DIGITS = 6

Interval = tuple[float, float]


class Scores(msgspec.Struct, frozen=True):
    """Of some of a result's episodes."""

    episodes: int
    metrics: dict[str, float]
    intervals: dict[str, Interval]  # none for a single episode


@dataclass(frozen=True)
class Estimate:
    means: np.ndarray  # (metrics,)
    draws: np.ndarray | None  # (DRAWS, metrics): the means of each resample; None for a single episode

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference from an estimate on the same episodes."""
        draws = None if self.draws is None or other.draws is None else self.draws - other.draws
        return Estimate(self.means - other.means, draws)

    @functools.cached_property
    def intervals(self) -> list[Interval | None]:
        if self.draws is None:
            return [None] * len(self.means)
        return [(low, high) for low, high in np.quantile(self.draws, [0.025, 0.975], axis=0).T.tolist()]


def columns(rows: Sequence[Row], keys: Sequence[str]) -> np.ndarray:
    """(rows, keys)."""
    return np.array(list(map(operator.attrgetter(*keys), rows)), float).reshape(len(rows), len(keys))


def estimate(values: np.ndarray, scenes: Sequence[str] | np.ndarray, runs_seed: int = 1) -> Estimate:
    """From (runs, episodes, metrics) values, and each episode's scene.

    Several runs, such as the seeds of a recipe, are drawn too, by `runs_seed`. Within a single scene, episodes are.
    """
    runs, episodes, _ = values.shape
    means = values.mean(axis=(0, 1))
    if episodes == 1:
        return Estimate(means, None)
    cluster = np.unique(scenes, return_inverse=True)[1]
    if not cluster.any():
        cluster = np.arange(episodes)
    sizes = np.bincount(cluster)
    sums = np.add.reduceat(values[:, cluster.argsort(kind="stable")], sizes.cumsum() - sizes, axis=1)
    weights = _weights(len(sizes), 0)
    by_run = weights @ sums / (weights @ sizes)[:, None]
    return Estimate(
        means, by_run[0] if runs == 1 else np.einsum("dr,rdm->dm", _weights(runs, runs_seed) / runs, by_run)
    )


@functools.lru_cache(16)
def _weights(count: int, seed: int) -> np.ndarray:
    """(DRAWS, count): how often each item is in each resample. NumPy promises that this stream never changes."""
    return np.random.RandomState(seed).multinomial(count, np.full(count, 1 / count), DRAWS).astype(float)


def score(rows: Sequence[Row], scoring: Scoring) -> Scores:
    found = estimate(columns(rows, scoring.keys)[None], [row.scene for row in rows])
    intervals = {
        key: (round(interval[0], STORED_DIGITS), round(interval[1], STORED_DIGITS))
        for key, interval in zip(scoring.keys, found.intervals, strict=True)
        if interval
    }
    return Scores(len(rows), dict(zip(scoring.keys, found.means.tolist(), strict=True)), intervals)


def group(rows: Sequence[Row], field: str, scoring: Scoring) -> dict[str, list[int]]:
    """The rows' positions, for each value that they have in `field`. Rows without one are in no group."""
    positions: dict[str, list[int]] = defaultdict(list, {name: [] for name in scoring.groups[field]})
    for position, row in enumerate(rows):
        positions[getattr(row, field)].append(position)
    return {name: members for name, members in positions.items() if members and name is not None}


def count_outcomes(rows: Sequence[Any], scoring: Scoring) -> dict[str, int]:
    """Empty where the rows do not say how episodes ended."""
    counts = Counter(row.outcome for row in rows) if scoring.outcomes else Counter()
    return {} if None in counts else {name: counts[name] for name in scoring.outcomes}


def summarise(rows: Sequence[Row], scoring: Scoring) -> dict[str, Any]:
    """The fields of a result that follow from its rows."""
    overall = score(rows, scoring)
    groups = {
        field: {name: score([rows[position] for position in members], scoring) for name, members in found.items()}
        for field in scoring.groups
        if (found := group(rows, field, scoring))
    }
    outcomes = count_outcomes(rows, scoring)
    return {"metrics": overall.metrics, "intervals": overall.intervals, "outcomes": outcomes, "groups": groups}
