"""How an episode of Formation is scored."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from agents.evaluation.packing import Packed, rounded
from agents.evaluation.scoring import Metric, Row, Samples, Scoring
from imagenav_gym.datasets.team_episodes import TRAJECTORIES
from imagenav_gym.envs.team.core import check_actions
from imagenav_gym.envs.team.formation import MAX_COMMAND, FormationAttempt
from imagenav_gym.errors import ImageNavError


class FormationRow(Row, frozen=True, gc=False):
    trajectory: str | None
    median_error: float
    mean_error: float
    median_heading_error: float
    mean_heading_error: float
    collisions: float
    time_lost: float
    share_lost: float
    distances: Packed  # for each step and follower, as in `Tracking`
    angles: Packed
    actions: Packed  # (steps, followers, 3)


def _samples(rows: Sequence[FormationRow]) -> list[Samples]:
    """Episodes are equally long, so the mean of their means is that of all their steps."""
    return [
        {key: np.array([getattr(row, key)]) for key in FORMATION_SCORING.keys}
        | {"median_error": row.distances.array().ravel(), "median_heading_error": row.angles.array().ravel()}
        for row in rows
    ]


MEDIAN_ERROR = Metric("median_error", "Median error, m", 3, higher_is_better=False, pooling="median")
FORMATION_SCORING = Scoring(
    FormationRow,
    metrics=(
        MEDIAN_ERROR,
        Metric("mean_error", "Mean error, m", 3, higher_is_better=False),
        Metric("median_heading_error", "Median heading, °", 1, higher_is_better=False, pooling="median"),
        Metric("mean_heading_error", "Mean heading, °", 1, higher_is_better=False),
        Metric("collisions", "Collisions", 1, higher_is_better=False),
        Metric("time_lost", "Seconds lost", 1, higher_is_better=False),
        Metric("share_lost", "Lost %", 1, is_share=True, percent=True, higher_is_better=False),
    ),
    headlines=2,
    ranked_by=MEDIAN_ERROR,
    groups={"trajectory": TRAJECTORIES, "scene": ()},
    outcomes={},
    axis=None,
    samples=_samples,
    default_episodes=20,  # A network must see each of an episode's 900 frames.
)


class FormationTally:
    """Takes an agent's actions, and keeps what the row needs."""

    def __init__(self, index: int, attempt: FormationAttempt) -> None:
        self.index, self.attempt = index, attempt
        self._space = attempt.task_spaces(attempt.protocol)[1]
        self._actions: list[np.ndarray] = []

    def step(self, actions: Any) -> None:
        """`actions` are those of a batch of one team."""
        commands = rounded(check_actions(actions, self._space, (1,))[0].clip(-MAX_COMMAND, MAX_COMMAND))
        self._actions.append(commands[1:])
        self.attempt.step(commands)

    def row(self) -> FormationRow:
        episode, tracking = self.attempt.episode, self.attempt.tracking()
        return FormationRow(
            index=self.index,
            scene=episode.source.name,
            episode_id=episode.episode_id,
            trajectory=episode.trajectory,
            **self.attempt.measures(),
            distances=Packed.of(tracking.distances, "float16"),
            angles=Packed.of(tracking.angles, "float16"),
            actions=Packed.of(self._actions, "float16"),
        )


def replay_formation(row: FormationRow, attempt: FormationAttempt) -> FormationRow:
    if row.actions.shape != (attempt.protocol.max_steps, attempt.protocol.robots - 1, 3):
        raise ImageNavError(f"the actions of {attempt.episode} are not one for each follower and step")
    tally = FormationTally(row.index, attempt)
    for commands in np.pad(row.actions.array(), ((0, 0), (1, 0), (0, 0))):
        tally.step(commands[None])
    return tally.row()
