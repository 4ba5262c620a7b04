"""View pairs: labels in cases worked by hand, and how pairs are drawn."""

import collections
import math
from dataclasses import dataclass

import numpy as np
import pytest
import trimesh

from imagenav_gym import Camera, NavMesh, make_renderer
from imagenav_gym.datasets import pairs as sampling
from imagenav_gym.datasets.pair_labels import VISIBLE, Pairs, label_pair, shoot
from imagenav_gym.datasets.pairs import BINS, PairSampler
from imagenav_gym.datasets.sources import HouseSeed
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import Protocol
from imagenav_gym.scenes import Scene
from imagenav_gym.scenes.parts import Part

HOUSE = [[HouseSeed(7)]]
SQUARE = Camera()


def boxes(*bounds, color=(1.0, 1.0, 1.0)):
    meshes = [trimesh.creation.box(bounds=corners) for corners in bounds]
    return Scene.from_parts([Part(mesh.vertices, mesh.faces, color) for mesh in meshes])


# Endless walls 4 m ahead of the origin and 4 m behind it.
WALLS = [(-99, -99, -5), (99, 99, -4)], [(-99, -99, 4), (99, 99, 5)]


def view(x=0.0, z=0.0, yaw=0.0, tilt=0.0, height=1.0, camera=SQUARE):
    return camera, np.array([[x, 0, z]]), np.radians([yaw]), np.radians([tilt]), height


def label(own, goal, scene=WALLS):
    shots = (shoot(make_renderer(), boxes(*scene), *arguments)[0] for arguments in (own, goal))
    return Pairs(*(field[0] for field in label_pair(*shots, 0)))


def close(actual, expected, tolerance=1e-3):
    np.testing.assert_allclose(actual, np.broadcast_to(expected, np.shape(actual)), atol=tolerance)


def test_the_same_view():
    pair = label(view(1, 2, 20), view(1, 2, 20))
    assert pair.visibility == 1
    close(pair.translation, 0)
    close(pair.rotation, np.eye(3))
    close(pair.matches, np.eye(49, 50))
    # Turned to the left, the camera sees the wall's normal turned to the right.
    close(pair.normals, (-math.sin(math.radians(20)), math.cos(math.radians(20))))
    close(pair.walls, (math.cos(math.radians(80)), -math.sin(math.radians(80))))


def test_back_to_back():
    pair = label(view(), view(z=1, yaw=180))
    assert pair.visibility == 0
    close(pair.translation, (0, 0, 1))
    close(pair.rotation, np.diag([-1, 1, -1]))
    close(pair.matches[..., -1], 1)
    close(pair.depth, [[4], [3]])


def test_a_wall_in_between():
    assert label(view(), view(z=-2)).visibility == 1
    assert label(view(), view(z=-2), [*WALLS, [(-9, -9, -1.1), (9, 9, -1)]]).visibility == 0
    half = label(view(), view(z=-2), [*WALLS, [(0, -9, -1.1), (9, 9, -1)]])
    close(half.visibility, 0.5, 0.02)
    close(half.matches[1, :, -1].reshape(7, 7)[:, [0, 1, 2, 4, 5, 6]], (0, 0, 0, 1, 1, 1))


def test_the_far_side_of_a_thin_door_is_hidden():
    assert label(view(z=1), view(z=-1, yaw=180), [[(-9, -9, 0), (9, 9, 0.03)]]).visibility == 0


def test_visibility_is_a_share_of_the_goal_not_of_the_own_view():
    close(label(view(z=-2), view()).visibility, 1 / 4)


def test_a_step_aside_shifts_the_matches():
    pair = label(view(), view(x=16 / 7))  # two patches of a view that is 8 m wide
    close(pair.visibility, 5 / 7)
    assert pair.matches[1, :7].argmax(1).tolist() == [2, 3, 4, 5, 6, 49, 49]
    assert pair.matches[0, :7].argmax(1).tolist() == [49, 49, 0, 1, 2, 3, 4]


def test_a_pose_is_in_the_own_cameras_frame():
    pair = label(view(1, 1, yaw=90), view(-2, 0, yaw=180))  # 3 m ahead and 1 m to the right, turned to the left
    close(pair.translation, (1, 0, -3))
    close(pair.rotation @ (0, 0, -1), (-1, 0, 0))
    close(pair.level_pose, (1, -3, 0, 1))


def test_a_different_goal_camera():
    wide = label(view(), view(camera=Camera(224, 224, 120)))
    close(wide.visibility, 1 / 3, 0.02)  # (tan 45° / tan 60°)²
    assert wide.images.shape == (2, 112, 112, 3)
    assert label(view(), view(camera=Camera(hfov=60))).visibility == 1
    close(label(view(), view(height=3)).visibility, 3 / 4)

    tilted = label(view(), view(tilt=-30, height=1.5, camera=Camera(hfov=60)))
    close(tilted.translation, (0, 0.5, 0))
    close(tilted.rotation @ (0, 0, -1), (0, -0.5, -math.sqrt(3) / 2))
    close(tilted.normals, (0, 1))
    close(tilted.lenses, [(1, 1, 0, 1), (3**-0.5, 3**-0.5, -math.pi / 6, 1.5)])


@pytest.mark.parametrize("camera", [Camera(112, 224), Camera(112, 224).resized(112, 112)])
def test_a_portrait_view_is_stretched(camera):
    pair = label(view(), view(camera=camera))
    close(pair.visibility, 1 / 2)
    close(pair.lenses[1, :2], (1, 2))


def test_holes_in_a_scan_count_for_nothing():
    pair = label(view(), view(), [[(-99, -99, -5), (0, 99, -4)]])
    assert pair.visibility == 1
    close(pair.depth[0, :7], (4, 4, 4, 4, 0, 0, 0))
    assert all(np.isfinite(field).all() for field in pair)


def test_fixed_pairs_fill_the_bins_equally_whatever_the_seed():
    first, second = (Pairs.join(list(PairSampler(HOUSE, Protocol(), seed).fixed(100))) for seed in (0, 1))
    assert np.histogram(first.distance, [*BINS, math.inf])[0].tolist() == [20] * 5
    np.testing.assert_array_equal(first.images, second.images)
    assert (np.linalg.norm(first.translation, axis=1) <= first.distance + 0.2).all()
    assert 0.1 < (first.visibility > VISIBLE).mean() < 0.4


def test_matched_patches_have_the_same_colour():
    pairs = PairSampler(HOUSE, Protocol(), goal_cameras=True, tilt=True).draw(64, 1)
    colours = pairs.images.reshape(64, 2, 7, 16, 7, 16, 3).mean((3, 5)).reshape(64, 2, 49, 3)
    matches = pairs.matches[:, 1, :, :-1]
    right, wrong = (
        np.abs(matches @ own - colours[:, 1])[matches.sum(2) > 0.99].mean()
        for own in (colours[:, 0], colours[:, 0, ::-1])
    )
    assert right < wrong / 2
    assert len(np.unique(pairs.lenses[:, 1, 0])) > 5
    assert set(np.degrees(pairs.lenses[:, 0, 2]).round()) == {-30, 0, 30}


def test_draws_follow_the_seed_and_the_visible_share():
    first, again, other = (PairSampler(HOUSE, Protocol(), seed).draw(200, 0.7) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first.images, again.images)
    assert not np.array_equal(first.images, other.images)
    assert 0.6 < (first.visibility > VISIBLE).mean() < 0.8


def test_frames_are_reused_and_the_pool_is_bounded(monkeypatch):
    monkeypatch.setattr(sampling, "POOL", 50)
    sampler = PairSampler(HOUSE, Protocol())
    frames = sampler.draw(300).images.reshape(600, -1)
    assert len({frame.tobytes() for frame in frames}) < 200
    assert len(sampler._pool) < 50 + sampling.PAIRS_PER_WALK


@dataclass(frozen=True)
class Floor:
    """A bare square of one grey, too small for the last bin."""

    grey: float
    name = "floor"

    def scene(self, finest_texel=0.0):
        return boxes([(0, -0.1, 0), (2.8, 0, 2.8)], color=(self.grey,) * 3)

    def navmesh(self, radius, height):
        return NavMesh.build(self.scene(), radius, height)


def test_a_mixture_follows_its_weights():
    sampler = PairSampler([[Floor(0.2)], [Floor(0.4), Floor(0.6)], [Floor(1.0)]], Protocol(), weights=[1, 3, 0])
    dealt = sampler._deal(np.random.RandomState(0))
    visits = collections.Counter(next(dealt).grey for _ in range(1000))
    close([visits[grey] for grey in (0.2, 0.4, 0.6, 1.0)], (250, 375, 375, 0), 40)
    pairs = sampler.draw(500)
    assert set(np.unique(pairs.images)) == {0, 51, 102, 153}
    assert pairs.distance.max() < BINS[-1]


def test_an_approach_ends_in_sight_of_its_one_goal():
    walk = PairSampler(HOUSE, Protocol()).approach(6)
    assert (walk.images[:, 1] == walk.images[0, 1]).all()
    assert (np.diff(walk.distance) < 0).all()
    close(walk.rotation[-1], np.eye(3))


def test_mistakes_are_explained():
    with pytest.raises(ImageNavError, match="at least one scene"):
        PairSampler([[]], Protocol())
    with pytest.raises(ImageNavError, match="one weight for each"):
        PairSampler(HOUSE, Protocol(), weights=[1, 2])
    with pytest.raises(ImageNavError, match="visible share"):
        PairSampler(HOUSE, Protocol()).draw(1, 0)
    with pytest.raises(ImageNavError, match="No two views of floor overlap"):
        PairSampler([[Floor(1.0)]], Protocol(8, 8, camera_height=50)).draw(1, 1)
