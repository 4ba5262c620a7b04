"""The order in which a batch of environments plays its episodes."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from imagenav_gym.datasets import Episode, EpisodeSet


@dataclass(eq=False)
class _Pile:
    """What remains of one shard in this round."""

    shard: int
    order: np.ndarray | None = None  # None until the shard is first loaded

    @property
    def is_empty(self) -> bool:
        return self.order is not None and len(self.order) == 0


@dataclass
class _Visit:
    pile: _Pile
    episodes: Sequence[Episode]
    steps: int = 0


class Schedule:
    """Deals every episode once a round, in a seeded order.

    Changing scene is costly, so as in Habitat an environment stays in one for `steps_per_scene` steps, if it has
    episodes for so long. A shard is loaded when it is first played.
    """

    def __init__(self, episodes: EpisodeSet, steps_per_scene: int, seed: int | Sequence[int] | None) -> None:
        self._episodes, self._steps_per_scene = episodes, steps_per_scene
        self._rng = np.random.default_rng(seed)
        self._piles: deque[_Pile] = deque()
        self._visits: dict[int, _Visit] = {}

    def deal(self, env: int, steps: int) -> Episode:
        """The next episode of an environment whose last one took `steps`."""
        visit = self._visits.get(env)
        if visit:
            visit.steps += steps
        while visit is None or visit.pile.is_empty or visit.steps >= self._steps_per_scene:
            visit = self._visits[env] = self._next_visit()
        assert visit.pile.order is not None
        index, visit.pile.order = visit.pile.order[0], visit.pile.order[1:]
        return visit.episodes[int(index)]

    def peek(self, env: int) -> Episode | None:
        """The next episode in an environment's present scene, if there is one. The order stays as it is."""
        visit = self._visits.get(env)
        if visit is None or visit.pile.order is None or visit.pile.is_empty:
            return None
        return visit.episodes[int(visit.pile.order[0])]

    def _next_visit(self) -> _Visit:
        while self._piles and self._piles[0].is_empty:
            self._piles.popleft()
        if not self._piles:
            self._piles.extend(map(_Pile, self._rng.permutation(len(self._episodes.shards)).tolist()))
        pile = self._piles[0]
        self._piles.rotate(-1)
        loaded = (visit.episodes for visit in self._visits.values() if visit.pile.shard == pile.shard)
        episodes = next(loaded, None) or self._episodes.load(pile.shard)
        if pile.order is None:
            pile.order = self._rng.permutation(len(episodes)).astype(np.int32)
        return _Visit(pile, episodes)
