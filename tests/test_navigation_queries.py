"""Queries, motion and the follower, against what habitat-sim recorded. With -s, the tests print their figures."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

from imagenav_gym.errors import ImageNavError
from imagenav_gym.geometry import quaternion_to_yaw
from imagenav_gym.navigation import NavMesh, Targets, can_reach, next_action, step_body
from imagenav_gym.protocols import Action, Protocol
from tests.conftest import recorded

SETS = ["house_a", "house_a/stretch", "simple_room", "nc_apt_0", "nc_skokloster-castle", "nc_van-gogh-room"]
LETTERS = {"F": Action.FORWARD, "L": Action.LEFT, "R": Action.RIGHT}
every_set = pytest.mark.parametrize("name", SETS)


def records(name, kind):
    return json.loads((recorded(name) / f"{kind}.json").read_text())


def load(name):
    return NavMesh.load(recorded(name) / records(name, "navmesh")["file"])


def episodes(mesh, count, seed=0):
    rng = np.random.RandomState(seed)
    pairs = mesh.random_points(rng, 4 * count).reshape(-1, 2, 3)
    return [(a, rng.uniform(0, math.tau), b) for a, b in pairs if mesh.distance(a, b) < math.inf][:count]


def play(mesh, position, yaw, goal, protocol):
    """The oracle's actions, whether it succeeds, and how far it walks."""
    actions, walked = [], 0.0
    while len(actions) < protocol.max_steps and Action.STOP not in actions[-1:]:
        actions.append(next_action(mesh, position, yaw, goal, protocol))
        moved, yaw, _ = step_body(mesh, position, yaw, actions[-1], protocol)
        walked += np.linalg.norm(moved - position)
        position = moved
    return actions, actions[-1] == Action.STOP and mesh.distance(position, goal) < protocol.success_distance, walked


@pytest.fixture(scope="module")
def house():
    return load("house_a")


@every_set
def test_area_bounds_and_body(name):
    mesh, facts = load(name), records(name, "navmesh")
    assert mesh.area == pytest.approx(facts["navigable_area"], rel=1e-5)
    assert np.array_equal(mesh.bounds, np.float32(facts["bounds"]))
    assert mesh.body == (facts["settings"]["agent_radius"], facts["settings"]["agent_height"])


@every_set
def test_paths_are_habitats(name):
    mesh, errors = load(name), []
    for case in records(name, "paths"):
        distance, corners = mesh.distance(case["start"], case["end"]), mesh.path(case["start"], case["end"])
        assert math.isfinite(distance) == case["found"]
        np.testing.assert_allclose(corners, np.reshape(case["points"], (-1, 3)), rtol=0, atol=1e-3)
        errors.append(abs(distance - case["distance"]) if case["found"] else 0)
    print(f"{name}: {len(errors)} distances, worst error {max(errors):.1e} m")
    assert max(errors) < 1e-3


@every_set
@pytest.mark.parametrize("rule", ["sliding", "no_sliding"])
def test_moves_are_habitats(name, rule):
    mesh, cases = load(name), records(name, "steps")
    moved = [mesh.move(case["start"], case["end"], sliding=rule == "sliding") for case in cases]
    error = np.abs(moved - np.float32([case[rule] for case in cases])).max()
    print(f"{name}: {len(cases)} moves, {rule}, worst error {error:.1e} m")
    assert error < 1e-3


@every_set
def test_snaps_are_habitats(name):
    mesh = load(name)
    for case in records(name, "points"):
        point = case["point"]
        np.testing.assert_array_equal(mesh.snap(point), np.float32(case["snapped"] or [math.nan] * 3))
        assert mesh.is_navigable(point) == case["navigable"]
        assert mesh.island_radius(point) == pytest.approx(case["island_radius"], abs=1e-3)
        assert (mesh.island(point) >= 0) == (case["snapped"] is not None)


@every_set
def test_trajectories_are_habitats(name):
    mesh, errors = load(name), []
    for case in records(name, "trajectories"):
        protocol = Protocol(turn_angle=case["turn_angle"], sliding=case["allow_sliding"])
        position, yaw = case["start_position"], quaternion_to_yaw(case["start_rotation"])
        for letter, state in zip(case["actions"], case["steps"], strict=True):
            position, yaw, collided = step_body(mesh, position, yaw, LETTERS.get(letter, Action.STOP), protocol)
            errors.append(np.abs(position - state["position"]).max())
            assert abs(math.remainder(yaw - quaternion_to_yaw(state["rotation"]), math.tau)) < 1e-4
            assert collided == state["collided"]
    print(f"{name}: {len(errors)} trajectory steps, worst error {max(errors):.1e} m")
    assert max(errors) < 1e-3


@pytest.mark.parametrize("sliding", [False, True])
def test_a_random_walk_stays_on_its_island(house, sliding):
    rng, protocol = np.random.RandomState(0), Protocol(turn_angle=30, sliding=sliding)
    reach = 0.5 if sliding else 0.25  # a slide ends near its target, which can be more than a step from its start
    for position, yaw, goal in episodes(house, 20):
        for action in rng.choice(4, 200, p=[0.02, 0.68, 0.2, 0.1]):
            moved, yaw, _ = step_body(house, position, yaw, action, protocol)
            assert house.distance(moved, goal) < math.inf
            assert house.is_navigable(moved)
            assert np.linalg.norm((moved - position)[::2]) < reach * (action == Action.FORWARD) + 2e-4
            position = moved


def test_a_path_is_as_long_as_its_distance_and_stays_over_the_mesh(house):
    for start, _, goal in episodes(house, 100):
        corners = house.path(start, goal)
        assert np.array_equal(corners[[0, -1]], [start, goal])
        assert np.linalg.norm(np.diff(corners, axis=0), axis=1).sum() == pytest.approx(house.distance(start, goal))
        assert all(house.is_navigable(corner) for corner in corners)


def test_random_points_are_seeded_and_uniform(house):
    points = house.random_points(np.random.RandomState(1), 20_000)
    assert points.dtype == np.float32
    assert np.array_equal(points[:10], house.random_points(np.random.RandomState(1), 10))
    assert all(house.is_navigable(point) for point in points[:500])
    # Any open square of floor holds its share of them.
    centre = house.snap(points[0])
    square = np.float32([(x, 0, z) for x in np.linspace(-1, 1, 41) for z in np.linspace(-1, 1, 41)]) + centre
    area = 4 * np.mean([house.is_navigable(point) for point in square])
    inside = (np.abs(points - centre) < (1, 0.5, 1)).all(axis=1)
    assert inside.mean() == pytest.approx(area / house.area, rel=0.15)


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, 1e30, -1e300])
@pytest.mark.parametrize("axis", range(3))
def test_points_that_are_nowhere_are_harmless(house, bad, axis):
    good = episodes(house, 1)[0][0]
    point = good.tolist()
    point[axis] = bad
    assert np.isnan(house.snap(point)).all()
    assert (house.island(point), house.island_radius(point), house.is_navigable(point)) == (-1, 0, False)
    assert house.distance(good, point) == house.distance(point, good) == math.inf
    assert house.path(good, point).shape == (0, 3)
    assert np.array_equal(house.move(good, point, sliding=True), good)
    assert next_action(house, point, 0, good, Protocol()) == Action.STOP
    assert not can_reach(house, good, 0, point, Protocol())


def test_a_yaw_that_is_not_finite_goes_nowhere(house):
    start, _, goal = episodes(house, 1)[0]
    assert np.array_equal(step_body(house, start, math.nan, Action.FORWARD, Protocol())[0], start)
    assert not can_reach(house, start, math.inf, goal, Protocol())


def test_bad_arguments_are_named(house):
    with pytest.raises(ImageNavError, match="at least one point"):
        Targets(house, [])
    for point in ([1, 2], np.zeros((3, 3)), None):
        with pytest.raises(ImageNavError, match="three numbers"):
            house.snap(point)
    with pytest.raises(ImageNavError, match="no action 4"):
        step_body(house, (0, 0, 0), 0, 4, Protocol())


def test_threads_get_the_same_answers(house):
    def answers(cases):
        return [(house.distance(a, b), next_action(house, a, yaw, b, Protocol())) for a, yaw, b in cases]

    batches = [episodes(house, 500, seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answers, batches)) == list(map(answers, batches))


@every_set
@pytest.mark.parametrize("turn_angle", [10, 30])
def test_the_follower_arrives_by_a_short_way(name, turn_angle):
    mesh, protocol = load(name), Protocol(turn_angle=turn_angle)
    cases = episodes(mesh, 2000)
    reached = [can_reach(mesh, *case, protocol) for case in cases]
    scores = []
    for case, expected in zip(cases[:100], reached, strict=False):
        actions, success, walked = play(mesh, *case, protocol)
        assert success == expected
        assert not any({a, b} == {Action.LEFT, Action.RIGHT} for a, b in pairwise(actions))
        distance = mesh.distance(case[0], case[2])
        scores.append(success * distance / max(distance, walked))
    print(f"{name}: {turn_angle}°, {sum(reached)} of {len(cases)} reached, SPL {np.mean(scores):.3f}")
    assert np.mean(reached) >= 0.999
    assert np.mean(scores) >= 0.95


@pytest.mark.parametrize("changes", [{"sliding": True}, {"success_distance": 0.1}, {"turn_angle": 25}])
def test_the_follower_under_other_rules(house, changes):
    assert all(can_reach(house, *case, Protocol(**changes)) for case in episodes(house, 200))


def test_can_reach_counts_the_stop_against_the_step_limit(house):
    case = episodes(house, 1)[0]
    steps = len(play(house, *case, Protocol())[0])
    assert can_reach(house, *case, Protocol(max_steps=steps))
    assert not can_reach(house, *case, Protocol(max_steps=steps - 1))


def test_the_follower_stops_when_the_goal_is_on_another_island(house):
    points = house.random_points(np.random.RandomState(0), 100)
    goal = next(point for point in points if house.island(point) != house.island(points[0]))
    assert next_action(house, points[0], 0, goal, Protocol()) == Action.STOP
    assert not can_reach(house, points[0], 0, goal, Protocol())
