"""Split the floors into regions without holes or overlaps, by flooding outwards from the most open places."""

import numpy as np

from imagenav_gym.navigation.builder.floors import STRAIGHT, border_distance, links_within
from imagenav_gym.navigation.compiling import entry, word

ROUNDS_PER_LEVEL = 8  # how far regions grow before new ones may start
LEVELS_PER_SORT = 8


def watershed(links: np.ndarray, walkable: np.ndarray) -> np.ndarray:
    """Each floor's region, numbered from 1, or 0."""
    distance = border_distance(links, walkable)
    top = (int(distance.max()) + 1) // STRAIGHT - 1
    levels = np.empty_like(distance)
    _blur(links, distance, levels)
    levels = np.minimum(levels // STRAIGHT, top).astype(np.int16)
    inside = links_within(links, walkable)
    order = np.flatnonzero(walkable).astype(np.int32)
    order = order[np.argsort(levels[order], kind="stable")]
    starts = np.searchsorted(levels[order], np.arange(top + 2))

    regions, ages = np.zeros((2, len(links)), np.int32)
    spare = np.empty((len(links), 2), np.int32)
    pending = order[:0]
    count = 0
    for level in range(top, -1, -1):
        # The order decides where regions start: this level's floors, then those left over, which Recast sorts back
        # among them now and then.
        pending = np.concatenate([order[starts[level] : starts[level + 1]], pending])
        pending = pending[regions[pending] == 0]
        if (top - level) % LEVELS_PER_SORT == 0:
            pending.sort()
        _grow(inside, pending, ROUNDS_PER_LEVEL if level else len(links), regions, ages, spare)
        count = _flood(inside, pending, levels, level - 1, count, regions, spare)
    _grow(inside, pending, len(links), regions, ages, spare)
    return regions


@entry
def _blur(links: np.ndarray, distance: np.ndarray, blurred: np.ndarray) -> None:
    """The mean over 3 × 3 floors, away from borders. A missing neighbour counts as the centre."""
    for index in range(len(links)):
        own = distance[index]
        total = word(own)
        for side in range(4):
            other = links[index, side]
            corner = links[other, (side + 1) & 3] if other >= 0 else other
            total += distance[other] if other >= 0 else own
            total += distance[corner] if corner >= 0 else own
        blurred[index] = own if own <= STRAIGHT else (total + 5) // 9


@entry
def _grow(
    links: np.ndarray, pending: np.ndarray, rounds: int, regions: np.ndarray, ages: np.ndarray, claims: np.ndarray
) -> None:
    """Grow all regions together into the pending floors. A floor joins the neighbour that is nearest to its source."""
    for _ in range(rounds):
        count = 0
        for index in pending:
            if regions[index]:
                continue
            parent = -1
            for side in range(4):
                other = links[index, side]
                if other >= 0 and regions[other] and (parent < 0 or ages[other] < ages[parent]):
                    parent = other
            if parent >= 0:
                claims[count, 0] = index
                claims[count, 1] = parent
                count += 1
        if count == 0:
            break
        for claim in range(count):
            regions[claims[claim, 0]] = regions[claims[claim, 1]]
            ages[claims[claim, 0]] = ages[claims[claim, 1]] + 1


@entry
def _flood(
    links: np.ndarray,
    pending: np.ndarray,
    levels: np.ndarray,
    lowest: int,
    count: int,
    regions: np.ndarray,
    stack: np.ndarray,
) -> int:
    """Start a region at each free pending floor, down to level `lowest`. Return the new count of regions."""
    for seed in pending:
        if regions[seed]:
            continue
        region = count + 1
        regions[seed] = region
        stack[0, 0] = seed
        size = 1
        while size:
            size -= 1
            index = stack[size, 0]
            # A new region keeps one floor away from the others, diagonals included.
            touches = False
            for side in range(4):
                other = links[index, side]
                if other >= 0:
                    corner = links[other, (side + 1) & 3]
                    touches |= 0 < regions[other] < region
                    touches |= corner >= 0 and 0 < regions[corner] < region
            if touches:
                regions[index] = 0
                continue
            count = region
            for side in range(4):
                other = links[index, side]
                if other >= 0 and levels[other] >= lowest and regions[other] == 0:
                    regions[other] = region
                    stack[size, 0] = other
                    size += 1
    return count
