"""Playing each of a list of episodes exactly once, on a batch of environments."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from agents.evaluation.results import Row
from agents.sampling import sample
from imagenav_gym.datasets import Episode
from imagenav_gym.envs.attempt import Attempt
from imagenav_gym.envs.core import ImageNavCore


class Policy(Protocol):
    def probabilities(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> np.ndarray:
        """(batch, actions), for one step."""

    def keep(self, rows: ArrayLike) -> None:
        """From now on the batch has only the rows where this mask is true."""


@dataclass
class _Game:
    index: int
    rng: np.random.Generator  # its own, so that its draws do not depend on the batch or the order
    actions: list[int] = field(default_factory=list)
    collisions: int = 0

    def row(self, attempt: Attempt) -> Row:
        episode, info = attempt.episode, attempt.info()
        return Row(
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
            collisions=self.collisions,
            actions="".join(map(str, self.actions)),
        )


def play(
    policy: Policy, core: ImageNavCore, episodes: Mapping[int, Episode], seed: int = 0, deterministic: bool = False
) -> Iterator[Row]:
    """Yield each episode's row as it ends. Actions are sampled, as in Habitat, unless `deterministic`."""
    waiting = iter(episodes)
    games: dict[int, _Game] = {}  # by environment
    live = np.ones(core.num_envs, bool)
    starts = live.copy()
    while True:
        # Each free environment takes the next episode, or leaves the batch.
        for env, index in zip(np.flatnonzero(starts).tolist(), waiting, strict=False):
            games[env] = _Game(index, np.random.default_rng([seed, index]))
        busy = np.isin(np.arange(core.num_envs), list(games))
        if not busy.any():
            return
        if (busy != live).any():
            policy.keep(busy[live])
        live, starts = busy, starts & busy
        core.reset(starts, [episodes[games[env].index] for env in np.flatnonzero(starts).tolist()])

        envs = np.flatnonzero(live).tolist()
        probabilities = policy.probabilities(core.observe(live), starts[live])
        draws = np.array([[games[env].rng.random()] for env in envs])
        actions = probabilities.argmax(1) if deterministic else sample(probabilities, draws)
        core.step(actions, live)

        for env, action in zip(envs, actions.tolist(), strict=True):
            game, attempt = games[env], core.attempts[env]
            game.actions.append(action)
            game.collisions += attempt.collided
            starts[env] = attempt.ended
            if attempt.ended:
                yield games.pop(env).row(attempt)
