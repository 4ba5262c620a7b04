"""Which episodes an evaluation plays."""

import itertools
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any

from imagenav_gym.datasets import Episode, EpisodeSet
from imagenav_gym.datasets.episodes import DIFFICULTIES
from imagenav_gym.datasets.team_episodes import TRAJECTORIES


def select_episodes(episodes: EpisodeSet, count: int | None = None) -> dict[int, Any]:
    """All episodes, or a fixed `count` spread evenly over scenes and kinds, by index in ascending order."""
    if count is None:
        return dict(enumerate(episodes))
    return dict(sorted(itertools.islice(_scenes_in_turn(episodes), count), key=lambda pair: pair[0]))


def _scenes_in_turn(episodes: EpisodeSet) -> Iterator[tuple[int, Episode]]:
    """Every episode once. The first round loads shards as it goes, so that a small count loads few."""
    overall = Counter[str | None]()
    queue, offset = deque[Iterator[tuple[int, Episode]]](), 0
    for number in range(len(episodes.shards)):
        shard = episodes.load(number)
        queue.append(_rarest_first(shard, offset, overall))
        offset += len(shard)
        yield from itertools.islice(queue[-1], 1)
    while queue:
        turns = queue.popleft()
        if (pair := next(turns, None)) is not None:
            yield pair
            queue.append(turns)


def _rarest_first(shard: Sequence[Episode], offset: int, overall: Counter[str | None]) -> Iterator[tuple[int, Episode]]:
    """Each time, the shard's next episode of the kind that has been taken least, overall and then from here."""
    remaining, here = list(range(len(shard))), Counter[str | None]()
    while remaining:
        wanted = sorted((*DIFFICULTIES, *TRAJECTORIES), key=lambda name: (overall[name], here[name]))
        matches = (index for name in wanted for index in remaining if _kind(shard[index]) == name)
        index = next(matches, remaining[0])
        remaining.remove(index)
        for counter in overall, here:
            counter[_kind(shard[index])] += 1
        yield offset + index, shard[index]


def _kind(episode: Any) -> str | None:
    """Its difficulty, or its leader's trajectory."""
    return episode.difficulty or getattr(episode, "trajectory", None)
