"""How an episode of RelativeLocalization is scored: at a few of its steps, since successive frames are nearly alike."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from agents.evaluation.packing import Packed, rounded
from agents.evaluation.scoring import Metric, Row, Samples, Scoring
from imagenav_gym.envs.team.core import check_actions
from imagenav_gym.envs.team.localization import LocalizationAttempt
from imagenav_gym.envs.team.pose_measures import (
    AUC_LIMITS,
    ESTIMATE_SIZE,
    ROTATION,
    ScoredPairs,
    map_measures,
    map_overlap,
    pose_measures,
    pose_samples,
)
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import TeamProtocol
from imagenav_gym.teams.maps import CELLS
from imagenav_gym.teams.poses import relative_poses, visible_pairs

SCORED_STEPS = 3  # of an episode
SUBSETS = ("visible", "invisible", "filtered")
OWN_MEASURES = ("position_error", "rotation_error", "dice", "iou")  # those that a row shows


class LocalizationRow(Row, frozen=True, gc=False, kw_only=True):
    """A measure is None where there was nothing to measure."""

    pairs: int
    position_error: float | None = None
    rotation_error: float | None = None
    dice: float | None = None
    iou: float | None = None
    threshold: float  # m², under which an invisible pair is "filtered"
    cameras: Packed  # (scored steps, N, 8): the true position, rotation and heading
    heard: Packed  # (scored steps, N, N): the pairs that were scored
    estimates: Packed  # (pairs, 11)
    maps: Packed | None = None  # (scored steps, N, 60, 60): the cells said to be navigable

    def scored_pairs(self) -> ScoredPairs:
        """Raises `ValueError` if the arrays do not fit each other."""
        cameras, heard, estimates = self.cameras.array(), self.heard.array().astype(bool), self.estimates.array()
        steps, robots, _ = heard.shape
        shapes = (steps, robots, 8), (steps, robots, robots), (heard.sum(), ESTIMATE_SIZE)
        if not steps or (cameras.shape, heard.shape, estimates.shape) != shapes:
            raise ValueError("an episode's arrays do not fit each other")
        truth = [(*relative_poses(step[:, :3], step[:, 3:7]), visible_pairs(step[:, 7])) for step in cameras]
        return ScoredPairs(estimates, *(np.array(column)[heard] for column in zip(*truth, strict=True)))


def _samples(rows: Sequence[LocalizationRow]) -> list[Samples]:
    """Maps count only if every episode has them. Each has equally many, so their means can be averaged."""
    if len({row.threshold for row in rows}) > 1:
        raise ValueError("its episodes have different thresholds")
    overlaps = ("dice", "iou") if all(row.maps for row in rows) else ()
    return [
        pose_samples(row.scored_pairs(), row.threshold)
        | {key: np.array([getattr(row, key)], float) for key in overlaps}
        for row in rows
    ]


def _percent(key: str, title: str) -> Metric:
    return Metric(key, title, 1, is_share=True, percent=True)


def _gap(key: str, title: str) -> Metric:
    return Metric(key, title, 3, higher_is_better=False, pooling="gap")


BY_SUBSET = (
    Metric("position_error", "Median position, m", 3, higher_is_better=False, pooling="median"),
    Metric("rotation_error", "Median rotation, °", 1, higher_is_better=False, pooling="median"),
    *(_percent(f"auc{limit}", f"AUC {limit}° %") for limit in AUC_LIMITS),
)
LOCALIZATION_SCORING = Scoring(
    LocalizationRow,
    metrics=(
        *BY_SUBSET,
        _percent("dice", "Dice %"),
        _percent("iou", "IoU %"),
        *(
            dataclasses.replace(metric, key=f"{metric.key}_{subset}", subset=subset)
            for subset in SUBSETS
            for metric in (*BY_SUBSET, _percent("share", "Pairs %"))
        ),
        _percent("position_coverage", "Positions inside 95 % intervals, %"),
        _percent("rotation_coverage", "Rotations inside 95 % intervals, %"),
        _gap("position_calibration", "Position calibration gap"),
        _gap("rotation_calibration", "Rotation calibration gap"),
        Metric("log_likelihood", "Log-likelihood", 2),
    ),
    headlines=2,
    ranked_by=BY_SUBSET[0],
    groups={"scene": ()},
    outcomes={},
    axis=None,
    samples=_samples,
    columns=len(BY_SUBSET) + 2,
)


def scored_steps(protocol: TeamProtocol) -> list[int]:
    """The last of each equal part of an episode, counted from 0."""
    return sorted({(protocol.max_steps * part - 1) // SCORED_STEPS for part in range(1, SCORED_STEPS + 1)})


def needed_steps(attempt: LocalizationAttempt) -> set[int]:
    """Each scored step, and those back to when its oldest message was made. This uses the attempt up."""
    needed = set[int]()
    for step in scored_steps(attempt.protocol):
        while attempt.steps < step:
            attempt.skip()
        needed.update(range(step - attempt.ages.max(), step + 1))
    return needed


def poses_and_maps(actions: Any, attempt: LocalizationAttempt) -> tuple[np.ndarray, np.ndarray | None]:
    """From the actions of a batch of one team. In an evaluation, an agent need not give maps."""
    has_maps = isinstance(actions, Mapping)
    space = attempt.task_spaces(dataclasses.replace(attempt.protocol, maps=has_maps))[1]
    checked = check_actions(actions, space, (1,))
    if not has_maps:
        return checked[0], None
    return checked["poses"][0], checked["maps"][0] if attempt.protocol.maps else None


class LocalizationTally:
    """Takes an agent's actions, and keeps what the row needs."""

    def __init__(self, index: int, attempt: LocalizationAttempt, threshold: float) -> None:
        self.index, self.attempt, self.threshold = index, attempt, threshold
        self.scored = scored_steps(attempt.protocol)
        self._steps: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []  # cameras, pairs heard, and their estimates
        self._maps: list[np.ndarray] = []
        self._overlaps: list[np.ndarray] = []

    def step(self, actions: Any) -> None:
        """`actions` are those of a batch of one team. They are ignored unless the step is scored."""
        attempt = self.attempt
        if attempt.steps in self.scored:
            poses, maps = poses_and_maps(actions, attempt)
            cameras, heard = np.column_stack([attempt.eyes, attempt.rotations, attempt.yaws]), attempt.heard()
            self._steps.append((cameras, heard, rounded(_in_range(poses[heard]))))
            if maps is not None:
                self._maps.append(maps > 0.5)
                self._overlaps.append(map_overlap(maps, attempt.true_maps()))
        attempt.skip()

    def row(self) -> LocalizationRow:
        episode, (cameras, heard, estimates) = self.attempt.episode, zip(*self._steps, strict=True)
        if 0 < len(self._maps) < len(self._steps):
            raise ImageNavError("The agent gave maps at only some steps. Give them always, or never.")
        row = LocalizationRow(
            index=self.index,
            scene=episode.source.name,
            episode_id=episode.episode_id,
            pairs=int(np.sum(heard)),
            threshold=self.threshold,
            cameras=Packed.of(cameras, "float32"),
            heard=Packed.of(heard, "bool"),
            estimates=Packed.of(np.concatenate(estimates), "float16"),
            maps=Packed.of(self._maps, "bool") if self._maps else None,
        )
        measures = pose_measures(row.scored_pairs()) | map_measures(np.reshape(self._overlaps, (-1, 2)))
        return msgspec.structs.replace(row, **{key: measures.get(key) for key in OWN_MEASURES})


def _in_range(estimates: np.ndarray) -> np.ndarray:
    """A quaternion may have any length, but float16 keeps its digits only if that is near 1."""
    largest = np.abs(estimates[:, ROTATION]).max(1, keepdims=True)
    estimates[:, ROTATION] /= np.where((largest > 0) & ((largest < 0.25) | (largest > 4)), largest, 1)
    return estimates


def replay_localization(row: LocalizationRow, attempt: LocalizationAttempt) -> LocalizationRow:
    tally, robots = LocalizationTally(row.index, attempt, row.threshold), attempt.protocol.robots
    shape = len(tally.scored), robots
    if row.heard.shape != (*shape, robots) or (row.maps and row.maps.shape != (*shape, CELLS, CELLS)):
        raise ImageNavError(f"the estimates of {attempt.episode} are not those of each robot and scored step")
    poses = np.zeros((*shape, robots, ESTIMATE_SIZE), np.float32)
    poses[row.heard.array().astype(bool)] = row.estimates.array()
    actions: Any = poses[:, None]
    if row.maps:
        actions = [{"poses": one, "maps": maps[None]} for one, maps in zip(actions, row.maps.array(), strict=True)]
    by_step = dict(zip(tally.scored, actions, strict=True))
    while not attempt.ended:
        tally.step(by_step.get(attempt.steps))
    return tally.row()
