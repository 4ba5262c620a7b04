"""Resamples of a score that pools the samples of many episodes, such as the median over all their pairs."""

from collections.abc import Iterable

import numpy as np

from agents.evaluation.scoring import Metric, Samples
from imagenav_gym.envs.team.pose_measures import Pooling

CANDIDATES = 4096  # A resample's median is taken among so many of the sorted samples, evenly spaced.


def parts(episodes: Iterable[Samples], metric: Metric) -> list[np.ndarray]:
    return [samples.get(metric.key, np.zeros(0)) for samples in episodes]


def resample(samples: np.ndarray, clusters: np.ndarray, weights: np.ndarray, pooling: Pooling) -> np.ndarray:
    """(draws,) scores, given each sample's cluster, and (draws, clusters) counts. NaN for a draw without samples."""
    if not len(samples):
        return np.full(len(weights), np.nan)
    sizes = weights @ np.bincount(clusters, minlength=weights.shape[1])
    if pooling == "median":
        middle = _ranked(samples, clusters, weights, np.stack([(sizes + 1) // 2, sizes // 2 + 1]))
        return np.where(sizes > 0, middle.mean(0), np.nan)
    sums = np.array([np.bincount(clusters, column, weights.shape[1]) for column in samples.reshape(len(samples), -1).T])
    means = weights @ sums.T / np.where(sizes > 0, sizes, np.nan)[:, None]
    return np.abs(means).mean(1) if pooling == "gap" else means[:, 0]


def _ranked(samples: np.ndarray, clusters: np.ndarray, weights: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Each draw's samples of these (..., draws) ranks, from 1: by bisection, in each cluster's cumulative counts."""
    order, stride = samples.argsort(kind="stable"), -(-len(samples) // CANDIDATES)
    places = np.arange(len(samples)) // stride
    below = np.zeros((places[-1] + 1, weights.shape[1]))
    np.add.at(below, (places, clusters[order]), 1)
    below = below.cumsum(0)
    low, high = np.zeros(ranks.shape, int), np.full(ranks.shape, len(below) - 1)
    while (low < high).any():
        middle = (low + high) // 2
        enough = np.einsum("...dc,dc->...d", below[middle], weights) >= ranks
        low, high = np.where(enough, low, np.minimum(middle + 1, high)), np.where(enough, middle, high)
    return samples[order[np.minimum(low * stride + stride // 2, len(samples) - 1)]]
