"""The reward and the measures of relative localization, as functions of estimates and truth.

An estimate is 11 numbers: a position, an (x, y, z, w) quaternion of any length, the position's three variances in m²,
and the rotation's variance, in squared chordal distance. A position or quaternion of all zeros gives no direction or
rotation, which counts as 180° wrong.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np

POSITION, ROTATION, VARIANCES = slice(0, 3), slice(3, 7), slice(7, 11)
ESTIMATE_SIZE = 11
MIN_VARIANCE, MAX_VARIANCE = 1e-4, 100.0  # others are clipped to these
WORST_LIKELIHOOD = -5.0
AUC_LIMITS = (20, 45, 90)  # degrees
DEFAULT_THRESHOLD = 0.75  # m²
TINY = 1e-300

Pooling = Literal["mean", "median", "gap"]  # A gap's samples are rows: it is the mean size of their columns' means.


class ScoredPairs(NamedTuple):
    """Estimates beside the truth, a row for each pair. Join those of many episodes to measure them together."""

    estimates: np.ndarray  # (P, 11)
    positions: np.ndarray  # (P, 3)
    rotations: np.ndarray  # (P, 4)
    visible: np.ndarray  # (P,) bool

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def log_likelihood(estimates: np.ndarray, positions: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    """(...): minus the paper's Gaussian loss, -(log σ² + error² / σ²) / 2, averaged over three axes and rotation."""
    squares, variances = _squared_errors(estimates, positions, rotations)
    return (np.log(variances) + squares / variances).sum(-1) / -8


def pose_reward(estimates: np.ndarray, positions: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    """(...): the log-likelihood, cut off below and scaled to lie between -1 and 1."""
    return np.maximum(log_likelihood(estimates, positions, rotations) / -WORST_LIKELIHOOD, -1)


def pose_errors(pairs: ScoredPairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pair: metres of position, degrees of rotation, and degrees between the two positions' directions."""
    guess, truth = pairs.estimates[:, POSITION].astype(np.float64), pairs.positions.astype(np.float64)
    rotation = 2 * np.arccos(np.sqrt(np.minimum(_alignment(pairs.estimates, pairs.rotations), 1)))
    direction = np.arctan2(np.linalg.norm(np.cross(guess, truth), axis=1), (guess * truth).sum(1))
    direction[~guess.any(1)] = np.pi
    return np.linalg.norm(guess - truth, axis=1), np.degrees(rotation), np.degrees(direction)


def auc(errors: np.ndarray, limit: float) -> float:
    """The area, from 0 to 1, under the share of errors below x, for x from 0 to `limit`."""
    return float(_areas(errors, limit).mean())


def choose_threshold(pairs: ScoredPairs) -> float:
    """The variance that half of the invisible pairs stay under. Choose it on validation data."""
    variances = _position_variance(pairs)[~pairs.visible]
    return float(np.median(variances)) if len(variances) else DEFAULT_THRESHOLD


def pose_measures(pairs: ScoredPairs, threshold: float = DEFAULT_THRESHOLD) -> dict[str, float]:
    """Medians, AUCs and calibration. "Filtered" pairs are the invisible with a position variance under `threshold`.

    A measure of no pairs is left out.
    """
    measures = {}
    for key, samples in pose_samples(pairs, threshold).items():
        if key.startswith("share"):
            measures[key.replace("share", "pairs")] = float(samples.sum())
        elif len(samples):
            measures[key] = pool(samples, "median" if "error" in key else "gap" if "calibration" in key else "mean")
    return measures


def pose_samples(pairs: ScoredPairs, threshold: float = DEFAULT_THRESHOLD) -> dict[str, np.ndarray]:
    """For each measure, its value for each pair that counts. `share_visible` and the like say which those are."""
    position, rotation, direction = pose_errors(pairs)
    subsets = {
        "": np.ones(len(position), bool),
        "_visible": pairs.visible,
        "_invisible": ~pairs.visible,
        "_filtered": ~pairs.visible & (_position_variance(pairs) < threshold),
    }
    values = {"position_error": position, "rotation_error": rotation}
    values |= {f"auc{limit}": _areas(np.maximum(rotation, direction), limit) for limit in AUC_LIMITS}
    samples: dict[str, np.ndarray] = {}
    for name, chosen in subsets.items():
        samples |= {f"share{name}": chosen} | {key + name: value[chosen] for key, value in values.items()}
    return samples | _calibration(pairs)


def pool(samples: np.ndarray, pooling: Pooling) -> float:
    """One measure from its samples, or NaN if there are none."""
    if not len(samples):
        return np.nan
    if pooling == "median":
        return float(np.median(samples))
    means = samples.mean(0)
    return float(np.abs(means).mean() if pooling == "gap" else means)


def map_overlap(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """(M, 2): Dice and IoU of the navigable cells of (M, H, W) maps. A prediction above 0.5 says navigable."""
    said = predicted > 0.5
    counts = zip(map(np.count_nonzero, said & true), map(np.count_nonzero, said | true), strict=True)
    return np.array([(2 * both / (both + either), both / either) if either else (1.0, 1.0) for both, either in counts])


def map_measures(overlaps: np.ndarray) -> dict[str, float]:
    """The means of (M, 2) results of `map_overlap`."""
    return dict(zip(("dice", "iou"), overlaps.mean(0).tolist(), strict=True)) if len(overlaps) else {}


def _position_variance(pairs: ScoredPairs) -> np.ndarray:
    return pairs.estimates[:, VARIANCES][:, :3].mean(1)


def _alignment(estimates: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    """cos²(θ / 2) of the angle θ between the rotations, which is the same for q and -q."""
    guess, truth = estimates[..., ROTATION].astype(np.float64), rotations.astype(np.float64)
    return np.vecdot(guess, truth) ** 2 / (np.vecdot(guess, guess) * np.vecdot(truth, truth) + TINY)


def _squared_errors(
    estimates: np.ndarray, positions: np.ndarray, rotations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(..., 4) errors and their variances. The squared chordal distance is 8 sin²(θ / 2)."""
    squares = np.empty((*positions.shape[:-1], 4))
    squares[..., :3] = np.subtract(estimates[..., POSITION], positions, dtype=np.float64) ** 2
    squares[..., 3] = 8 - 8 * _alignment(estimates, rotations)
    return squares, np.minimum(np.maximum(estimates[..., VARIANCES], MIN_VARIANCE), MAX_VARIANCE)


def _areas(errors: np.ndarray, limit: float) -> np.ndarray:
    return np.maximum(1 - errors / limit, 0)


def _calibration(pairs: ScoredPairs) -> dict[str, np.ndarray]:
    """Whether errors lie in the Gaussian's 95 % interval, and the same less the promised share at 10 to 90 %."""
    from scipy.special import erfinv  # slow to import

    squares, variances = _squared_errors(*pairs[:3])
    levels = np.append(np.arange(1, 10) / 10, 0.95)
    inside = squares[..., None] <= 2 * erfinv(levels) ** 2 * variances[..., None]  # (P, 4, levels)
    samples = {"log_likelihood": log_likelihood(*pairs[:3])}
    for name, shares in ("position", inside[:, :3].mean(1)), ("rotation", inside[:, 3]):
        samples[f"{name}_coverage"] = shares[:, -1]
        samples[f"{name}_calibration"] = (shares - levels)[:, :-1]
    return samples
