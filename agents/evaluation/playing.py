"""Playing each of a list of episodes exactly once, on a batch of environments."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from agents.evaluation.navigation import NavigationRow, Tally
from agents.sampling import sample
from imagenav_gym.datasets import Episode
from imagenav_gym.datasets.team_episodes import TeamEpisode
from imagenav_gym.envs.core import ImageNavCore
from imagenav_gym.errors import ImageNavError


class Policy(Protocol):
    """What `play` drives. Two members are optional.

    With `blind = True` it gets no observations, so nothing is drawn. `seed_episode(number)` is called before an episode
    starts, with a number that depends on the evaluation's seed and the episode alone.
    """

    def probabilities(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> np.ndarray:
        """(batch, actions), for one step."""

    def keep(self, rows: ArrayLike) -> None:
        """From now on the batch has only the rows where this mask is true."""


def episode_seed(seed: int, episode: Episode | TeamEpisode) -> np.random.SeedSequence:
    """It does not depend on the batch, nor on the episode's place in a list."""
    return np.random.SeedSequence([seed, zlib.crc32(str(episode).encode(errors="replace"))])


def play(
    policy: Policy, core: ImageNavCore, episodes: Mapping[int, Episode], seed: int = 0, deterministic: bool = False
) -> Iterator[NavigationRow]:
    """Yield each episode's row as it ends. Actions are sampled, as in Habitat, unless `deterministic`."""
    waiting = iter(episodes)
    games: dict[int, tuple[Tally, np.random.Generator]] = {}  # by environment
    live = np.ones(core.num_envs, bool)
    starts = live.copy()
    blind = getattr(policy, "blind", False)
    while True:
        if starts.any():  # Each free environment takes the next episode, or leaves the batch.
            dealt = dict(zip(np.flatnonzero(starts).tolist(), waiting, strict=False))
            starts[np.flatnonzero(starts)[len(dealt) :]] = False
            core.reset(starts, [episodes[index] for index in dealt.values()])
            for env, index in dealt.items():
                entropy = episode_seed(seed, episodes[index])
                games[env] = Tally(index, core.attempts[env]), np.random.default_rng(entropy)
                if hasattr(policy, "seed_episode"):
                    policy.seed_episode(int(entropy.generate_state(1)[0]))
            if not games:
                return
            envs = sorted(games)
            if len(envs) < live.sum():
                busy = np.isin(np.arange(core.num_envs), envs)
                policy.keep(busy[live])
                live = busy

        probabilities = policy.probabilities({} if blind else core.observe(live), starts[live])
        probabilities = _checked(probabilities, (len(envs), core.task.actions))
        draws = np.array([[games[env][1].random()] for env in envs])
        core.step(probabilities.argmax(1) if deterministic else sample(probabilities, draws), live)

        starts[:] = False
        for env in envs:
            tally = games[env][0]
            tally.note_step()
            if tally.attempt.ended:
                starts[env] = True
                del games[env]
                yield tally.row()


def _checked(probabilities: ArrayLike, shape: tuple[int, int]) -> np.ndarray:
    """Without this, NaN would be played as a stop."""
    values = np.asarray(probabilities)
    if values.shape != shape:
        raise ImageNavError(f"The agent's probabilities have the shape {values.shape}, not (batch, actions) = {shape}.")
    if not (values.min() >= 0 and np.abs(values.sum(1) - 1).max() < 0.01):
        raise ImageNavError("The agent's probabilities must be numbers from 0 to 1 that add up to 1 in each row.")
    return values
