"""Tidy the watershed's regions: drop small isolated groups, and join small regions to their neighbours."""

from dataclasses import dataclass, field

import numpy as np

from imagenav_gym.navigation.builder.floors import Floors, across
from imagenav_gym.navigation.builder.outlines import trace_outlines
from imagenav_gym.navigation.tile import HABITAT_SETTINGS

MIN_GROUP = HABITAT_SETTINGS["region_min_size"] ** 2  # floors
MERGE_SIZE = HABITAT_SETTINGS["region_merge_size"] ** 2
WALL = 0


@dataclass(eq=False)
class _Region:
    size: int
    members: list[int]  # the watershed regions that it is made of
    ring: list[int] = field(default_factory=list)  # its neighbours, in order around its outline
    stacked: set[int] = field(default_factory=set)  # the regions above and below it
    known_to: set[int] = field(default_factory=set)  # the regions whose ring or stack has named it
    overlaps_itself: bool = False


def tidy_regions(floors: Floors, labels: np.ndarray) -> np.ndarray:
    """New labels, with 0 for the floors that are dropped."""
    regions = _describe(floors, labels)
    _drop_small_groups(regions)
    # The list makes every region try in each round.
    while any([_join_neighbour(regions, label) for label in list(regions)]):  # noqa: C419
        pass
    renamed = np.zeros(labels.max() + 1, np.int32)
    for label, region in regions.items():
        renamed[region.members] = label
    return renamed[labels]


def _without_repeats(ring: list[int]) -> list[int]:
    """A cyclic list with each run shortened to one item."""
    runs = [label for index, label in enumerate(ring) if index == 0 or label != ring[index - 1]]
    return runs[:-1] if len(runs) > 1 and runs[0] == runs[-1] else runs


def _opened(ring: list[int], label: int) -> list[int]:
    """What is left of a cyclic list when it is cut open at `label`."""
    index = ring.index(label)
    return ring[index + 1 :] + ring[:index]


def _describe(floors: Floors, labels: np.ndarray) -> dict[int, _Region]:
    regions = {label: _Region(size, [label]) for label, size in enumerate(np.bincount(labels).tolist()) if label}
    owners, sides, loops = trace_outlines(floors.links, labels)
    beyond = across(labels, floors.links[owners, sides], WALL)
    for loop in loops:
        region = regions[int(labels[owners[loop.start]])]
        region.ring = region.ring or _without_repeats(beyond[loop].tolist())

    # A column's floors are consecutive, so stacked ones lie a few places apart.
    columns = (floors.cells[:, 2] * floors.shape[1] + floors.cells[:, 0])[labels > 0]
    named = labels[labels > 0].astype(np.int64)
    gap = 1
    while (stacked := columns[gap:] == columns[:-gap]).any():
        for pair in np.unique(named[gap:][stacked] << 32 | named[:-gap][stacked]).tolist():
            upper, lower = divmod(pair, 1 << 32)
            regions[upper].stacked.add(lower)
            regions[lower].stacked.add(upper)
            regions[upper].overlaps_itself |= upper == lower
        gap += 1
    for label, region in regions.items():
        for other in {*region.ring, *region.stacked} - {WALL}:
            regions[other].known_to.add(label)
    return regions


def _drop_small_groups(regions: dict[int, _Region]) -> None:
    seen = {WALL}
    for seed in list(regions):
        if seed in seen:
            continue
        seen.add(seed)
        group = [seed]
        for label in group:
            fresh = set(regions[label].ring) - seen
            seen |= fresh
            group.extend(fresh)
        if sum(regions[label].size for label in group) < MIN_GROUP:
            for label in group:
                del regions[label]


def _join_neighbour(regions: dict[int, _Region], label: int) -> bool:
    """Give a region that is small or touches no wall to its smallest neighbour, if the union is simple and flat."""
    region = regions[label]
    if region.overlaps_itself or (region.size > MERGE_SIZE and WALL in region.ring):
        return False

    def fits(other: int) -> bool:
        host = regions[other]
        touches_once = region.ring.count(other) == 1 and host.ring.count(label) <= 1
        return touches_once and not (host.overlaps_itself or other in region.stacked or label in host.stacked)

    choices = [other for other in region.ring if other in regions and other != label and fits(other)]
    chosen = min(choices, key=lambda other: regions[other].size, default=WALL)
    if chosen == WALL or label not in regions[chosen].ring:
        return False
    host = regions[chosen]
    host.ring = _without_repeats(_opened(host.ring, label) + _opened(region.ring, chosen))
    host.size += region.size
    host.members += region.members
    host.stacked |= region.stacked
    host.known_to |= region.known_to
    del regions[label]
    for other in {*region.ring, *region.stacked} & regions.keys():
        regions[other].known_to.add(chosen)
    for other in region.known_to & regions.keys():
        witness = regions[other]
        witness.ring = _without_repeats([chosen if item == label else item for item in witness.ring])
        if label in witness.stacked:
            witness.stacked.add(chosen)
    return True
