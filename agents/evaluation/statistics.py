"""Scores of episodes, with 95 % intervals from a bootstrap over scenes.

Episodes of one scene succeed and fail together, so it is scenes that are drawn. The draws are fixed: equal rows give
equal intervals, and two agents on the same episodes meet the same draws, which pairs them.
"""

import dataclasses
import functools
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from agents.evaluation.pooling import parts, resample
from agents.evaluation.scoring import Row, Samples, Scoring
from imagenav_gym.envs.team.pose_measures import pool

DRAWS = 2000
STORED_DIGITS = 6

Interval = tuple[float, float]


class Scores(msgspec.Struct, frozen=True):
    """Of some of a result's episodes."""

    episodes: int
    metrics: dict[str, float]  # but for those that had nothing to measure
    intervals: dict[str, Interval]  # none for a single episode


@dataclass(frozen=True)
class Estimate:
    means: np.ndarray  # (metrics,): NaN where there was nothing to measure
    draws: np.ndarray | None  # (DRAWS, metrics): the means of each resample; None for a single episode

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference from an estimate on the same episodes."""
        draws = None if self.draws is None or other.draws is None else self.draws - other.draws
        return Estimate(self.means - other.means, draws)

    @functools.cached_property
    def intervals(self) -> list[Interval | None]:
        if self.draws is None:
            return [None] * len(self.means)
        missing = np.isnan(self.draws)
        quantile = np.nanquantile if missing.any() else np.quantile
        bounds = quantile(np.where(missing.all(0), 0, self.draws), [0.025, 0.975], axis=0).T.tolist()
        return [None if none else (low, high) for none, (low, high) in zip(missing.all(0), bounds, strict=True)]


def columns(rows: Sequence[Row], keys: Sequence[str]) -> np.ndarray:
    """(rows, keys)."""
    return np.array(list(map(operator.attrgetter(*keys), rows)), float).reshape(len(rows), len(keys))


def estimate(values: np.ndarray, scenes: Sequence[str] | np.ndarray, runs_seed: int = 1) -> Estimate:
    """From (runs, episodes, metrics) values, and each episode's scene.

    Several runs, such as the seeds of a recipe, are drawn too, by `runs_seed`. Within a single scene, episodes are.
    """
    means = values.mean(axis=(0, 1))
    if len(scenes) == 1:
        return Estimate(means, None)
    cluster = _clusters(scenes)
    sizes = np.bincount(cluster)
    sums = np.add.reduceat(values[:, cluster.argsort(kind="stable")], sizes.cumsum() - sizes, axis=1)
    weights = _weights(len(sizes), 0)
    return Estimate(means, _across_runs(weights @ sums / (weights @ sizes)[:, None], runs_seed))


def estimate_pooled(
    runs: Sequence[Sequence[Samples]], scenes: Sequence[str] | np.ndarray, scoring: Scoring, runs_seed: int = 1
) -> Estimate:
    """`estimate` for a task with samples. A run has those of each episode, once for each of its evaluations."""
    cluster = _clusters(scenes)
    weights = _weights(cluster.max() + 1, 0)
    means, draws = np.empty((len(runs), len(scoring.metrics))), np.empty((len(runs), DRAWS, len(scoring.metrics)))
    for number, run in enumerate(runs):
        for position, metric in enumerate(scoring.metrics):
            found = parts(run, metric)
            samples = np.concatenate(found, dtype=float)
            clusters = np.resize(cluster, len(run)).repeat([len(part) for part in found])
            means[number, position] = pool(samples, metric.pooling)
            draws[number, :, position] = resample(samples, clusters, weights, metric.pooling)
    return Estimate(means.mean(0), _across_runs(draws, runs_seed) if len(scenes) > 1 else None)


def _clusters(scenes: Sequence[str] | np.ndarray) -> np.ndarray:
    """For each episode, the number of what is drawn."""
    cluster = np.unique(scenes, return_inverse=True)[1]
    return cluster if cluster.any() else np.arange(len(scenes))


def _across_runs(draws: np.ndarray, seed: int) -> np.ndarray:
    runs = len(draws)
    return draws[0] if runs == 1 else np.einsum("dr,rdm->dm", _weights(runs, seed) / runs, draws)


@functools.lru_cache(16)
def _weights(count: int, seed: int) -> np.ndarray:
    """(DRAWS, count): how often each item is in each resample. NumPy promises that this stream never changes."""
    return np.random.RandomState(seed).multinomial(count, np.full(count, 1 / count), DRAWS).astype(float)


def score(rows: Sequence[Row], samples: Sequence[Samples], scoring: Scoring) -> Scores:
    scenes = [row.scene for row in rows]
    found = (
        estimate_pooled([samples], scenes, scoring) if samples else estimate(columns(rows, scoring.keys)[None], scenes)
    )
    intervals = {
        key: (round(interval[0], STORED_DIGITS), round(interval[1], STORED_DIGITS))
        for key, interval in zip(scoring.keys, found.intervals, strict=True)
        if interval
    }
    metrics = {key: mean for key, mean in zip(scoring.keys, found.means.tolist(), strict=True) if not math.isnan(mean)}
    return Scores(len(rows), metrics, intervals)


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
    samples = scoring.samples(rows) if scoring.samples else []
    brief = dataclasses.replace(scoring, metrics=scoring.metrics[: scoring.columns])

    def part(members: Sequence[int]) -> Scores:
        return score([rows[place] for place in members], samples and [samples[place] for place in members], brief)

    overall = score(rows, samples, scoring)
    groups = {
        field: {name: part(members) for name, members in found.items()}
        for field in scoring.groups
        if (found := group(rows, field, scoring))
    }
    outcomes = count_outcomes(rows, scoring)
    return {"metrics": overall.metrics, "intervals": overall.intervals, "outcomes": outcomes, "groups": groups}
