"""The map-based agent's parts. tests/test_shipped.py plays the whole agent."""

import math

import numpy as np
import pytest

from agents.baselines.mapping import grid
from agents.baselines.mapping.likeness import align
from agents.baselines.mapping.searcher import Searcher, Sighting
from imagenav_gym import Action, make_core


def test_a_way_goes_round_a_wall_and_there_is_none_out_of_a_closed_room():
    costs, seen = np.ones((grid.SIDE, grid.SIDE), np.uint8), np.zeros((grid.SIDE, grid.SIDE), bool)
    for left in np.arange(-2, 1, 0.05):
        grid.block(costs, 1.0, left)
    way = grid.plan(costs, seen, (0.0, 0.0, 0.0), grid.cell_of(2.0, 0.0), 45.0)
    assert math.dist(way[-1], (2, 0)) < 0.4
    assert 1.1 < way[:, 1].max() < 1.5
    for angle in np.arange(0, math.tau, 0.05):
        grid.block(costs, math.cos(angle), math.sin(angle))
    assert not len(grid.plan(costs, seen, (0.0, 0.0, 0.0), grid.cell_of(2.0, 0.0), 45.0))


def test_aligning_colours_corrects_a_pose_and_tells_another_place():
    core = make_core("ImageNav-v0", 12, scenes=[7], sensors=["depth"])
    core.reset(None, [core.episodes[index] for index in range(12)])
    elsewhere = core.observe()
    for attempt in core.attempts.values():
        attempt.position, attempt.yaw = attempt.episode.goal_position, attempt.episode.goal_yaw - 0.2
    right, wrong = (
        [
            align(
                x["rgb"][row],
                x["depth"][row, ..., 0],
                x["imagegoal"][row],
                core.protocol.camera,
                np.array([0.05, 0, 0.17]),
            )
            for row in range(12)
        ]
        for x in (core.observe(), elsewhere)
    )
    assert np.median([abs(fit.pose - (0, 0, 0.2)) for fit in right], 0).max() < 0.02
    assert max(fit.error for fit in right) < min(fit.error for fit in wrong)


def test_a_searcher_that_is_shown_its_goal_walks_there_and_stops():
    core = make_core("ImageNav-v0", 1, scenes=[7], sensors=["depth", "gps", "compass"])
    core.reset(None, [core.episodes[1]])
    attempt, searcher = core.attempts[0], Searcher(core.protocol)
    start, attempt.position = attempt.position, attempt.episode.goal_position
    (forward, right), attempt.position = attempt.gps(), start
    while not attempt.ended:
        (ahead, aside), depth = attempt.gps(), core.observe()["depth"][0, ..., 0]
        core.step([searcher.act(depth, (ahead, -aside, attempt.compass()), Sighting((forward, -right, 0.0), 1, 0, 1))])
    assert attempt.last_action == Action.STOP
    assert attempt.info()["spl"] == pytest.approx(1, abs=0.4)
