"""Playing episodes as an evaluation does, and keeping what a video of them needs."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agents.evaluation.localization import poses_and_maps
from agents.evaluation.navigation import NavigationRow
from agents.evaluation.playing import Policy, play
from agents.evaluation.team_playing import TeamPlayer, begin
from imagenav_gym.datasets import Episode
from imagenav_gym.datasets.team_episodes import TeamEpisode
from imagenav_gym.envs.core import ImageNavCore
from imagenav_gym.envs.team.core import TeamCore
from imagenav_gym.envs.team.pose_measures import ESTIMATE_SIZE
from imagenav_gym.errors import ImageNavError
from imagenav_gym.tasks import FORMATION
from imagenav_gym.videos.episodes import Belief, Recording
from imagenav_gym.videos.teams import team_frame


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


def film_team(
    player: TeamPlayer,
    core: TeamCore,
    index: int,
    episode: TeamEpisode,
    title: str,
    seed: int = 0,
    on_end: Callable[[Any], object] = lambda row: None,
) -> Iterator[np.ndarray]:
    """A frame for each step. `on_end` gets the row, which is the one that an evaluation gives."""
    tally = begin(core, index, episode, seed)
    attempt = core.attempts[0]
    while not attempt.ended:
        observations = core.observe()
        frames = observations["rgb"][0].copy()
        actions = player.agent.act(observations, np.array([attempt.steps == 0]))
        if core.task == FORMATION:
            estimates, maps = _estimates(player.agent, core.protocol.robots), None
        else:
            estimates, maps = poses_and_maps(actions, attempt)
        yield team_frame(attempt, frames, title, estimates, maps)
        tally.step(actions)
    on_end(tally.row())


def _estimates(agent: Any, robots: int) -> np.ndarray | None:
    if (estimates := getattr(agent, "estimates", None)) is None:
        return None
    try:
        return np.array(estimates, float).reshape(robots, robots, ESTIMATE_SIZE)
    except (TypeError, ValueError):
        raise ImageNavError(f"An agent's `estimates` must be None, or (teams, N, N, {ESTIMATE_SIZE}).") from None
