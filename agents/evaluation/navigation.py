"""How an episode of ImageNav or Instance-ImageNav is scored."""

import math
from collections import deque
from typing import Literal

from agents.evaluation.scoring import Axis, Metric, Row, Scoring
from imagenav_gym.datasets import Episode
from imagenav_gym.datasets.episodes import DIFFICULTIES
from imagenav_gym.envs.attempt import Attempt
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import Protocol

# An agent is stuck if its last so many steps all ended within so many metres of where it finished.
STUCK_STEPS = 50
STUCK_RADIUS = 0.5

Outcome = Literal["success", "stopped_elsewhere", "never_stopped", "stuck", "never_near"]


class NavigationRow(Row, frozen=True, gc=False, omit_defaults=True):
    difficulty: str | None
    category: str | None  # of the goal, in Instance-ImageNav
    success: float
    spl: float
    soft_spl: float
    start_distance: float
    distance_to_goal: float
    path_length: float
    steps: int
    collisions: int
    actions: str  # one digit each
    outcome: Outcome | None = None  # version 1 did not record it


SPL = Metric("spl", "SPL", 3, is_share=True)
NAVIGATION = Scoring(
    NavigationRow,
    metrics=(
        Metric("success", "Success %", 1, is_share=True, percent=True),
        SPL,
        Metric("soft_spl", "SoftSPL", 3, is_share=True),
        Metric("distance_to_goal", "Metres left", 2, higher_is_better=False),
        Metric("steps", "Steps", 1, higher_is_better=False),
        Metric("collisions", "Collisions", 1, higher_is_better=False),
    ),
    headlines=2,
    ranked_by=SPL,
    groups={"difficulty": tuple(DIFFICULTIES), "category": (), "scene": ()},
    outcomes={
        "success": "success",
        "stopped_elsewhere": "stopped elsewhere",
        "never_stopped": "reached the goal but never stopped",
        "stuck": "stuck",
        "never_near": "never came near",
    },
    axis=Axis("start_distance", "Metres from start to goal", 1.0),
)


class Tally:
    """Watches one attempt, for what its row needs beyond the final state."""

    def __init__(self, index: int, attempt: Attempt) -> None:
        self.index, self.attempt = index, attempt
        self._actions: list[int | None] = []
        self._collisions = 0
        self._closest = attempt.distance
        self._recent: deque[tuple[float, ...]] = deque(maxlen=STUCK_STEPS)

    def note_step(self) -> None:
        attempt = self.attempt
        self._actions.append(attempt.last_action)
        self._collisions += attempt.collided
        self._closest = min(self._closest, attempt.distance)
        self._recent.append(attempt.position)

    def row(self) -> NavigationRow:
        attempt, episode, info = self.attempt, self.attempt.episode, self.attempt.info()
        return NavigationRow(
            index=self.index,
            scene=episode.source.name,
            episode_id=episode.episode_id,
            difficulty=episode.difficulty,
            category=episode.instance.category if episode.instance else None,
            success=info["success"],
            spl=info["spl"],
            soft_spl=info["soft_spl"],
            start_distance=attempt.start_distance,
            distance_to_goal=attempt.distance,
            path_length=attempt.path_length,
            steps=attempt.steps,
            collisions=self._collisions,
            outcome=self._outcome(),
            actions="".join(map(str, self._actions)),
        )

    def _outcome(self) -> Outcome:
        attempt = self.attempt
        if attempt.stopped:
            return "success" if attempt.success else "stopped_elsewhere"
        if self._closest < attempt.protocol.success_distance:
            return "never_stopped"
        stayed = all(math.dist(position, attempt.position) < STUCK_RADIUS for position in self._recent)
        return "stuck" if stayed else "never_near"


def replay(row: NavigationRow, episode: Episode, protocol: Protocol, action_count: int) -> Tally:
    """Take a row's actions again. It needs the navmesh alone, and draws nothing."""
    if not set(row.actions) <= set(map(str, range(action_count))):
        raise ImageNavError(f"the actions of {episode} are not all digits from 0 to {action_count - 1}")
    attempt = Attempt(episode, episode.source.navmesh(*protocol.body), protocol)
    tally = Tally(row.index, attempt)
    for digit in row.actions:
        if attempt.ended:
            raise ImageNavError(f"the actions of {episode} go on after its end")
        attempt.step(int(digit))
        tally.note_step()
    if not attempt.ended:
        raise ImageNavError(f"the actions of {episode} run out before its end")
    return tally
