"""Playing episodes as an evaluation does, and keeping what a video of them needs."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agents.evaluation.navigation import NavigationRow
from agents.evaluation.playing import Policy, play
from imagenav_gym.datasets import Episode
from imagenav_gym.envs.core import ImageNavCore
from imagenav_gym.errors import ImageNavError
from imagenav_gym.videos.episodes import Belief, Recording


class _Watched:
    """A policy for a batch of one, whose `belief` is noted after each step."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._believer = getattr(policy, "_agent", policy)  # a user's own agent is inside an adapter
        self.beliefs: list[Belief | None] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._policy, name)

    def probabilities(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> np.ndarray:
        probabilities = self._policy.probabilities(observations, episode_starts)
        self.beliefs.append(_read(getattr(self._believer, "belief", None)))
        return probabilities


def _read(belief: Any) -> Belief | None:
    """None if it is missing or not finite."""
    if belief is None:
        return None
    try:
        values = np.array(belief, float).reshape(3)
    except (TypeError, ValueError):
        raise ImageNavError(
            "An agent's `belief` must be None, or (batch, 3): the goal's metres forward and to the left, and its"
            " visibility."
        ) from None
    return Belief(*values.tolist()) if np.isfinite(values).all() else None


def watch(
    policy: Policy, core: ImageNavCore, episodes: Mapping[int, Episode], seed: int = 0, deterministic: bool = False
) -> Iterator[tuple[NavigationRow, Recording]]:
    """`core` has one environment."""
    watched = _Watched(policy)
    for row in play(watched, core, episodes, seed, deterministic):
        yield row, Recording(episodes[row.index], list(map(int, row.actions)), watched.beliefs)
        watched.beliefs = []
