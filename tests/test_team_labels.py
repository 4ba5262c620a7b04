"""Pose labels, maps, the radio and the measures, on cases worked out on paper."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from imagenav_gym import ImageNavError, TeamProtocol, make_renderer
from imagenav_gym.datasets.groups import Groups, GroupSampler
from imagenav_gym.datasets.sources import HouseSeed
from imagenav_gym.envs.team import pose_measures as measures
from imagenav_gym.envs.team.formation import Tracking, tracking_measures
from imagenav_gym.envs.team.radio import Inbox, Radio
from imagenav_gym.geometry import Camera, quaternion_to_yaw, yaw_to_quaternion
from imagenav_gym.teams.maps import Floor
from imagenav_gym.teams.mounts import Mounts, draw_mounts, photograph
from imagenav_gym.teams.placing import place_group
from imagenav_gym.teams.poses import relative_poses, rotation_angle, visible_pairs

HALF = math.sqrt(0.5)
IDENTITY = (0, 0, 0, 1)


def yaw(degrees):
    return yaw_to_quaternion(math.radians(degrees))


def scored(*rows):
    """Each row: estimated position and rotation, variance, and whether visible. The truth is 1 m ahead, not turned."""
    estimates = np.array([[*position, *rotation, *[variance] * 4] for position, rotation, variance, _ in rows], "f4")
    truth = np.tile([0, 0, -1.0], (len(rows), 1)), np.tile(IDENTITY, (len(rows), 1))
    return measures.ScoredPairs(estimates, *truth, np.array([row[3] for row in rows]))


@pytest.mark.parametrize("sign", [1, -1])
def test_level_poses(sign):
    # The first looks along -X. The second is 2 m ahead of it, 1 m to its right and 0.5 m higher, and looks along -Z.
    positions, rotations = relative_poses([(5, 1, 5), (3, 1.5, 4)], [sign * yaw(90), IDENTITY])
    assert positions[0, 1] == pytest.approx([1, 0.5, -2], abs=1e-6)
    assert positions[1, 0] == pytest.approx([2, -0.5, 1], abs=1e-6)
    assert rotations[0, 1] == pytest.approx([0, -HALF, 0, HALF])
    assert rotations[1, 1] == pytest.approx(IDENTITY)


def test_tilted_poses():
    # Both robots face -X. One camera looks straight down; the other, 1 m ahead and 1 m lower, is rolled to the left.
    mounts = Mounts(np.array([1.5, 0.5]), np.array([(-HALF, 0, 0, HALF), (0, 0, HALF, HALF)]), np.full(2, 120.0))
    positions, rotations = relative_poses(*mounts.cameras(np.array([(0, 0, 0), (-1, 0, 0)]), np.full(2, math.pi / 2)))
    assert positions[0, 1] == pytest.approx([0, 1, -1], abs=1e-6), "up in the image, and in front"
    assert positions[1, 0] == pytest.approx([1, 0, 1], abs=1e-6), "to the right in the image, and behind"
    assert rotations[0, 1] == pytest.approx([0.5, -0.5, 0.5, 0.5])


def test_visible_is_a_heading_within_110_degrees():
    assert visible_pairs(np.radians([170, -170, 61, 59]))[0].tolist() == [True, True, True, False]
    assert rotation_angle(yaw(10), -3 * yaw(40)) == pytest.approx(math.radians(30))


def test_mounts():
    level, varied, free = (
        draw_mounts(TeamProtocol(mount=kind), 500, np.random.RandomState(0)) for kind in ("level", "varied", "6d")
    )
    assert (level.heights == 1.25).all() and (level.tilts == IDENTITY).all() and (varied.hfovs == 120).all()
    heading, pitch, roll = np.abs(Rotation.from_quat(varied.tilts).as_euler("YXZ", degrees=True)).max(0)
    assert heading < 1e-6 and 44 < pitch <= 45 and 44 < roll <= 45
    assert 0.1 <= varied.heights.min() < 0.15 and 1.85 < varied.heights.max() <= 1.9
    assert np.abs(Rotation.from_quat(free.tilts).apply([0, 1, 0]).mean(0)).max() < 0.1 and np.ptp(free.hfovs) > 55
    assert quaternion_to_yaw(free.cameras(np.zeros((500, 3)), np.ones(500))[1]) == pytest.approx(1)


def test_map_orientation():
    floor = Floor.__new__(Floor)  # a patch 1 to 2 m along -Z and 0 to 0.5 m along +X, and one upstairs
    a, b, c, d = np.array([(0, 0, -1), (0.5, 0, -1), (0.5, 0, -2), (0, 0, -2)])
    floor.triangles = np.array([(a, b, c), (a, c, d), np.add((a, -b, c), (0, 3, 0))])
    expected = np.zeros((3, 60, 60), bool)
    expected[0, 10:20, 30:35] = True  # ahead, to the right
    expected[1, 30:35, 40:50] = True  # after a left turn it is to the right, and just behind
    expected[2, 20:30, 20:25] = True  # from (1, 0, -1)
    assert (floor.maps(np.array([(0, 0, 0), (0, 0, 0), (1, 0, -1)]), np.radians([0, 90, 0])) == expected).all()


def test_maps_agree_with_the_navmesh():
    mesh, rng = HouseSeed(7).navmesh(0.1, 1.5), np.random.RandomState(0)
    (foot, _), cells = place_group(mesh, 2, 2, 0, rng), rng.randint(60, size=(400, 2))
    local = np.column_stack([cells[:, 1] - 29.5, np.zeros(400), cells[:, 0] - 29.5]) / 10
    points = foot + Rotation.from_quat(yaw(50)).apply(local)

    def is_floor(point):  # looked for at several heights, because this place is at the top of the stairs
        spots = [mesh.snap(point + np.array([0, rise, 0])) for rise in (0, -0.5, -1)]
        near = [spot for spot in spots if (np.abs(spot - point) <= (1e-5, 1, 1e-5)).all()]
        return any(mesh.island(spot) == mesh.island(foot) for spot in near)

    navigable = list(map(is_floor, points))
    drawn = Floor(mesh, foot).maps(foot[None], np.radians([50]))[0][tuple(cells.T)]
    assert 0.1 < drawn.mean() < 0.9 and (drawn == navigable).all()


@pytest.mark.parametrize("mount", ["level", "varied", "6d"])
def test_labels_carry_one_view_onto_another(mount):
    protocol = TeamProtocol(mount=mount, width=64, height=64, spread=0.3, robots=8)
    groups = GroupSampler([HouseSeed(7)], protocol, depth=True).draw(3)
    rows, columns = np.mgrid[:64, :64].reshape(2, -1)
    gaps = []
    for group, i, j in np.argwhere(groups.visible & ~np.eye(8, dtype=bool)):
        own, other = (Camera(64, 64, float(groups.hfovs[group, robot])).focal for robot in (i, j))
        rays = np.column_stack([(columns - 31.5) / other, (31.5 - rows) / other, -np.ones(64 * 64)])
        points = Rotation.from_quat(groups.rotations[group, i, j]).apply(rays * groups.depth[group, j].reshape(-1, 1))
        x, y, z = (points + groups.positions[group, i, j]).T
        seen = (np.abs(x) * own < -32 * z) & (np.abs(y) * own < -32 * z)
        pixels = (32 + y * own / z)[seen].astype(int), (32 - x * own / z)[seen].astype(int)
        gaps += np.abs(groups.depth[group, i][pixels] / -z[seen] - 1).tolist()
    assert len(gaps) > 10_000 and np.median(gaps) < 0.03


def test_groups_are_seeded_and_near():
    def sampler(seed):
        return GroupSampler([HouseSeed(7), HouseSeed(8)], TeamProtocol(width=8, height=8), seed)

    whole, split = sampler(1).draw(6), sampler(1)
    assert all(map(np.array_equal, whole, Groups.join([split.draw(2), split.draw(4)])))
    assert not np.array_equal(whole.positions, sampler(2).draw(6).positions)
    assert all(map(np.array_equal, Groups.join(list(sampler(1).fixed(3))), Groups.join(list(sampler(2).fixed(3)))))
    level = Rotation.from_quat(whole.tilts[:, 0].repeat(5, 0)).apply(whole.positions[:, 0].reshape(-1, 3))
    assert 1.5 < np.hypot(*level.T[::2]).max() <= 2.001
    with pytest.raises(ImageNavError, match="at least one"):
        sampler(0).draw(0)


def test_each_camera_has_its_own_field_of_view():
    scene, renderer, protocol = HouseSeed(7).scene(), make_renderer(), TeamProtocol(mount="6d", width=16, height=16)
    eyes, turns = np.tile((0, 1.0, 0), (2, 1)), np.tile(yaw(20), (2, 1))
    frames = photograph(renderer, [scene] * 2, protocol, eyes, turns, np.array([60.0, 100.0])).rgb
    assert (frames[1] == renderer.render(scene, Camera(16, 16, 100), eyes, turns).rgb[0]).all()


def test_auc_and_medians():
    pairs = scored(
        ((0, 0, -3), -yaw(10), 1, True),  # 2 m, but in the right direction; 10°
        ((1, 0, -1), 2 * yaw(30), 1, True),  # 1 m, 45° in direction; 30°
        ((0, 0, -1), yaw(0), 0.1, False),  # right, and sure
        ((0, 0, 0), (0, 0, 0, 0), 2, False),  # no answer: 1 m, 180°
    )
    result = measures.pose_measures(pairs)
    expected = {
        "position_error": 1,
        "rotation_error": 20,
        "auc20": (0.5 + 0 + 1 + 0) / 4,
        "auc45": (35 / 45 + 0 + 1 + 0) / 4,
        "auc90": (80 / 90 + 0.5 + 1 + 0) / 4,
        "position_error_visible": 1.5,
        "auc20_visible": 0.25,
        "rotation_error_invisible": 90,
        "pairs_filtered": 1,
        "auc20_filtered": 1,
    }
    assert {name: result[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert measures.choose_threshold(pairs) == pytest.approx(1.05)
    assert "auc20_filtered" not in measures.pose_measures(pairs, 0.05)


def test_reward_is_a_bounded_likelihood():
    pairs = scored(
        ((2, 0, -1), -yaw(90), 1, True),  # squared errors 4, 0, 0 and 8 sin² 45° = 4
        ((0, 0, -1), yaw(0), -1, True),
        ((1e30, 0, 0), yaw(0), 0, True),
    )
    assert measures.pose_reward(*pairs[:3]) == pytest.approx([-1 / 5, math.log(100) / 5, -1])


@pytest.mark.parametrize(("claimed", "coverage", "gap"), [(0.01, 0.95, 0), (0.0025, 0.673, 0.224)])
def test_calibration(claimed, coverage, gap):
    noise = np.random.RandomState(0).normal(0, 0.1, (4000, 4))
    rows = [((x, y, z - 1), yaw_to_quaternion(turn * HALF), claimed, True) for x, y, z, turn in noise]
    result = measures.pose_measures(scored(*rows))
    for name in "position", "rotation":
        assert (result[f"{name}_coverage"], result[f"{name}_calibration"]) == pytest.approx((coverage, gap), abs=0.02)


def test_dice_and_iou():
    predicted, true = np.array([[[0.9, 0.6, 0.7], [0.5, 0, 0]], np.zeros((2, 3))]), np.zeros((2, 2, 3), bool)
    true[0, :, 0] = True
    overlaps = measures.map_overlap(predicted, true)
    assert overlaps.tolist() == [[2 / 5, 1 / 4], [1, 1]]
    assert measures.map_measures(overlaps) == pytest.approx({"dice": 0.7, "iou": 0.625})


def test_tracking_measures():
    tracking = Tracking(np.array([0.1, 0.3, 1.1, 2.5]), np.array([0, 2, 4, 10.0]), np.array([True, False, False, True]))
    result = tracking_measures(tracking, rate=10, followers=2)
    assert list(result.values()) == pytest.approx([1.0, 0.7, 4, 3, 2, 0.1, 0.5])


def ages(steps, positions=None, **rules):
    protocol = TeamProtocol(**{"robots": 3} | rules)
    radio = Radio(protocol, np.random.RandomState(0))
    positions = np.zeros((protocol.robots, 3)) if positions is None else np.array(positions)
    return np.array([radio.exchange(step, positions) for step in range(steps)])


def test_radio_slots_and_delay():
    assert not ages(100, robots=5).any()
    one_slot = {"message_bytes": 100, "bandwidth": 800 * 15}
    assert ages(5, **one_slot)[:, 0].tolist() == [[0, -1, -1], [0, 0, -1], [0, 1, 0], [0, 2, 1], [0, 0, 2]]
    assert ages(9, **one_slot | {"message_bytes": 200})[:, 1, 0].tolist() == [-1, 1, 2, 3, 4, 5, 6, 1, 2]
    assert ages(5, delay=0.2)[:, 1, 0].tolist() == [-1, -1, -1, 3, 3]
    assert ages(5, max_age=1, **one_slot)[:, 1, 0].tolist() == [0, 1, -1, 0, 1]


def test_radio_range_and_loss():
    assert ages(2, [(0, 0, 0), (2, 0, 0), (4, 0, 0)], radio_range=3)[1].tolist() == [[0, 0, -1], [0, 0, 0], [-1, 0, 0]]
    assert (ages(20, loss=1) == np.eye(3) - 1).all()
    assert (ages(1000, loss=0.3)[:, ~np.eye(3, dtype=bool)] != 0).mean() == pytest.approx(0.3, abs=0.02)


def test_inbox():
    inbox = Inbox(TeamProtocol(max_age=2))
    for step in range(5):
        inbox.post([[(step, team, robot) for robot in range(2)] for team in range(3)])
    inbox.keep([False, True, True])
    assert [inbox.read(1, 1, age) for age in (0, 2, -1)] == [(4, 2, 1), (2, 2, 1), None]
