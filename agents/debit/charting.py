"""A chart of obstacles, from free ranges and from bumps, and the ways that it shows to the goal and to unseen floor.

A level camera misses what is low and near, so a bump counts for more than any look. Nothing here is learnt.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from agents.debit.places import Grid, headings, turned
from agents.layers.replay import constant
from imagenav_gym.datasets.pair_labels import RAYS

GRID = Grid(64, 0.3)
REACHES = tuple(GRID.cell * cells for cells in range(1, 13))
"""The metres along each ray at which the chart is marked."""
THICKNESS = 0.5
"""Metres beyond a ray's end that are taken to be solid."""
NEXT_CELL = 0.35
"""Metres ahead at which a bump is marked, and the chart is first read."""
BEARINGS = headings([0, 10, -10, 20, -20, 35, -35, 50, -50, 70, -70, 90, -90, 115, -115, 145, -145, 180])
"""The directions in which the chart is read."""
BUMPS = 24
"""So many are remembered exactly, besides their marks on the chart."""
SOLID, BUMPED, UNSEEN = 100.0, 4.0, 2.0
"""What a cell costs beyond the 1 of free floor: if it is surely solid, for each bump in it, and if it is unseen."""
REFUSED, FAMILIAR = 20.0, 100.0
"""The costs of repeating a blocked step, and of ending a search among cells that have all just been seen."""
FADING = 0.999
"""Of what has been seen and bumped, each step."""
SWEEPS = 2
"""Cells by which the ways grow in a step. They go on from the step before, so none is ever planned whole."""
BLUR = 3.0
"""Cells, as a standard deviation: unseen floor must be about this wide to be worth a walk."""


class Moment(NamedTuple):
    """What one step tells, in the frame in which the episode began."""

    place: Tensor
    heading: Tensor
    ranges: Tensor
    fresh: Tensor
    """Whether the frame differs from the one before."""
    stuck: Tensor
    goal: Tensor
    trust: Tensor


class Chart:
    """Keeps its part of a `Reckoner`'s track. One way leads to the goal, and the other to unseen floor."""

    _WIDTHS = (GRID.side**2, GRID.side**2, GRID.side**2, 2 * GRID.side**2, 4 * BUMPS)
    track_size = sum(_WIDTHS)
    facts_size = 6 * len(BEARINGS) + 9

    def __init__(self, hfov: float) -> None:
        self._rays = headings(RAYS * hfov)

    def __call__(self, now: Moment, track: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The parts of the facts, and of the next track."""
        solid, seen, bumped, ways, bumps = track.split(list(self._WIDTHS), 1)
        solid, seen = self._look(now, solid, seen)
        touched = GRID.cells(now.place + NEXT_CELL * now.heading)[:, None]
        bumped = (FADING * bumped).scatter_add_(1, touched, now.stuck.float())
        bumps = torch.where(now.stuck, torch.cat([now.place, now.heading, bumps[:, :-4]], 1), bumps)

        costs = solid.clamp(min=0).square_().mul_(SOLID).add_(bumped, alpha=BUMPED).sub_(seen, alpha=UNSEEN)
        costs += 1 + UNSEEN
        goal = torch.full_like(seen, 1e4).scatter_(1, GRID.cells(now.goal)[:, None], 0)
        ways = spread(ways, torch.stack([goal, _blurred(seen).mul_(FAMILIAR).add_(costs)], 1), costs)
        searched = seen.sum(1, keepdim=True) / 500
        facts = _read(now, costs, bumped, ways, _refused(now, bumps))
        return [*facts, searched], [solid, seen, bumped, ways.flatten(1), bumps]

    def _look(self, now: Moment, solid: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
        """`solid` is from -1 for free floor to 1, and `seen` from 0 to 1."""
        rays, reaches = (constant(values, solid.device) for values in (self._rays, REACHES))
        cells = GRID.around(now.place, now.heading, (rays[:, None] * reaches[:, None]).flatten(0, 1))
        beyond = (reaches - now.ranges[..., None]).flatten(1)
        # Ramps, since at a step a rounding error would change the chart for good.
        told = (0.5 + 5 * (THICKNESS - beyond)).clamp(0, 1) * now.fresh
        solid = solid.scatter_add(1, cells, told * (0.02 + beyond).clamp(-0.08, 0.12)).clamp_(-1, 1)
        solid.scatter_(1, GRID.cells(now.place)[:, None], -1)
        return solid, (FADING * seen).scatter_add_(1, cells, 0.25 * told).clamp_(max=1)


def spread(ways: Tensor, ends: Tensor, costs: Tensor) -> Tensor:
    """Sweeps of value iteration. `ways` and `ends` are (batch, 2, cells): the costs to go, and to end there."""
    shape = len(costs), -1, GRID.side, GRID.side
    ways, ends, costs = ways.reshape(shape), ends.reshape(shape), costs.reshape(shape)
    for _ in range(SWEEPS):
        sideways = _least_beside(ways, 3)
        onward = _least_beside(torch.minimum(ways, sideways + 0.414), 2)
        ways = torch.minimum(torch.minimum(sideways, onward).add_(costs), ends)
    return ways.flatten(2)


def _least_beside(maps: Tensor, axis: int) -> Tensor:
    return torch.minimum(maps.roll(1, axis), maps.roll(-1, axis))


def _blurred(cells: Tensor) -> Tensor:
    steps = torch.arange(GRID.side, device=cells.device)
    gaps = (steps[:, None] - steps).abs()
    weights = (-(torch.minimum(gaps, GRID.side - gaps) / BLUR).square() / 2).clamp(min=-20).softmax(1)
    with torch.autocast(cells.device.type, enabled=False):
        return (weights @ cells.unflatten(1, (GRID.side, -1)) @ weights).flatten(1)


def _refused(now: Moment, bumps: Tensor) -> Tensor:
    """For each bearing, up to 1: how nearly a step that was blocked had this start and this heading."""
    bearings = turned(constant(BEARINGS, bumps.device), now.heading[:, None])
    places, tried = bumps.unflatten(1, (BUMPS, 4))[:, None].split(2, 3)
    aligned, apart = (bearings[:, :, None] * tried).sum(3), (places - now.place[:, None, None]).square().sum(3)
    return (30 * (aligned - 1) - apart / 0.04).exp().amax(2)


def _pointers(to_go: Tensor) -> Tensor:
    """From the cost of each way at each bearing: where the cheapest lies, its cost, and each bearing's merit."""
    least = to_go.amin(2, keepdim=True)
    arrows = ((least - to_go).softmax(2)[..., None] * constant(BEARINGS, to_go.device)).sum(2)
    return torch.cat([2 * arrows, (4 * arrows[..., 1:]).tanh(), least.log1p() / 2, ((least - to_go) / 3).exp()], 2)


def _read(now: Moment, costs: Tensor, bumped: Tensor, ways: Tensor, refused: Tensor) -> list[Tensor]:
    bearings = constant(BEARINGS, costs.device)
    near, far = (GRID.around(now.place, now.heading, cells * NEXT_CELL * bearings) for cells in (1, 2))
    first, second = costs.gather(1, near), costs.gather(1, far)
    to_go = ways.gather(2, far[:, None].expand(-1, 2, -1)) + (first + REFUSED * refused)[:, None]
    to_goal, to_unseen = _pointers(to_go).unbind(1)
    felt = bumped.gather(1, near).tanh()
    return [now.trust * to_goal, to_unseen, 2 * refused, first.log() / 2, second.log() / 2, felt]
