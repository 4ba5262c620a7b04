"""The chart of obstacles, and the ways that it shows."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from agents.debit.charting import BEARINGS, GRID, Chart, Moment, spread
from agents.debit.places import headings
from imagenav_gym.datasets.pair_labels import RAYS

TO_GOAL, TO_UNSEEN = 0, 4 + len(BEARINGS)


def arrow(way, moments):
    """The degrees to the left at which a way points after these moments."""
    chart, track = Chart(90), torch.zeros(1, Chart.track_size)
    for moment in moments:
        facts, track = (torch.cat(parts, 1) for parts in chart(moment, track))
    assert facts.shape == (1, Chart.facts_size)
    return math.degrees(math.atan2(facts[0, way + 1], facts[0, way]))


def look(degrees=0, free=lambda _: 6, goal=(2.5, 0), stuck=False, fresh=True):
    """From the origin. `free` gives the range at an angle."""
    ranges = [free((degrees + 90 * share + 180) % 360 - 180) for share in RAYS]
    floats = [torch.tensor([x], dtype=torch.float32) for x in ((0, 0), *headings([degrees]), ranges, goal, [1])]
    return Moment(*floats[:3], torch.tensor([[fresh]]), torch.tensor([[stuck]]), *floats[3:])


def test_ways_settle_at_the_cheapest_paths_whatever_they_were_before():
    rng, cells = np.random.default_rng(0), np.arange(GRID.side**2).reshape(GRID.side, -1)
    costs = rng.choice([1.0, 30.0], cells.size)
    moves = [move for move in itertools.product((-1, 0, 1), repeat=2) if any(move)]
    weights = np.concatenate([costs + 0.414 * all(move) for move in moves])
    starts = np.concatenate([np.roll(cells, move, (0, 1)).ravel() for move in moves])
    expected = dijkstra(coo_array((weights, (starts, np.tile(cells.ravel(), 8)))), indices=5)

    ends = torch.full((1, 1, cells.size), 1e4)
    ends[..., 5] = 0
    ways = torch.tensor(rng.uniform(0, 99, ends.shape), dtype=torch.float32)
    for _ in range(150):
        ways = spread(ways, ends, torch.tensor(costs[None], dtype=torch.float32))
    np.testing.assert_allclose(ways[0, 0], expected, rtol=1e-5)


@pytest.mark.parametrize("side", [1, -1])
def test_the_way_to_the_goal_leads_round_the_open_end_of_a_wall(side):
    def free(angle):
        return 1 / math.cos(math.radians(angle)) if -80 < side * angle < 45 else 6

    assert abs(arrow(TO_GOAL, [look()] * 30)) < 15
    assert side * arrow(TO_GOAL, [look(turn, free) for turn in (-40, 40, 0)] * 20) == pytest.approx(45, abs=20)


def test_bumps_turn_the_way_aside_although_the_floor_looks_free():
    bumps = [look(turn, stuck=True, fresh=False) for turn in (-50, -35, -20, -10, 0, 10)]
    assert 20 < arrow(TO_GOAL, [look()] * 30 + bumps + [look()] * 30) < 90


@pytest.mark.parametrize("door", [-120, 60])
def test_the_way_to_unseen_floor_leaves_a_room_by_its_door(door):
    def free(angle):
        return 6 if abs(angle - door) < 15 else 1.5

    assert arrow(TO_UNSEEN, [look(turn, free) for turn in range(0, 730, 10)]) == pytest.approx(door, abs=25)
