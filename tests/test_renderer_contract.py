"""What every back end must do.

habitat is skipped unless this Python has it, or `$HABITAT_PYTHON` names one. cuda needs a GPU, or `tests.interpreter`.
"""

import contextlib
import importlib.util
import json
import os

import gymnasium as gym
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from imagenav_gym import Camera, ImageNavError, NavMesh, Scene, load_scene, make_renderer
from imagenav_gym.datasets.sources import HouseSeed
from imagenav_gym.geometry import yaw_to_quaternion
from imagenav_gym.rendering import BACKENDS
from imagenav_gym.scenes import Texture
from tests.conftest import DATA, recorded
from tests.shapes import AHEAD, wall

HOUSE_A = DATA / "house_a"
FRAMES = json.loads((HOUSE_A / "frames.json").read_text())
POSITIONS, ROTATIONS = (np.array([frame[key] for frame in FRAMES]) for key in ("position", "rotation"))

needs_habitat = pytest.mark.skipif(
    not (os.environ.get("HABITAT_PYTHON") or importlib.util.find_spec("habitat_sim")),
    reason="habitat-sim is absent: set $HABITAT_PYTHON to a Python that has it",
)
needs_gpu = pytest.mark.skipif(not (torch.cuda.is_available() or os.environ.get("TRITON_INTERPRET")), reason="no GPU")
NEEDS = {"habitat": [needs_habitat], "cuda": [needs_gpu]}


@pytest.fixture(scope="module", params=[pytest.param(name, marks=NEEDS.get(name, [])) for name in BACKENDS])
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def renderer(backend):
    with contextlib.closing(make_renderer(backend)) as renderer:
        yield renderer


@pytest.fixture(scope="module")
def house_a():
    return load_scene(HOUSE_A / "house_a.glb")


def draw_recorded(renderer, scene, frame):
    camera = Camera(frame["width"], frame["height"], frame["hfov"])
    return renderer.render(scene, camera, [frame["position"]], [frame["rotation"]])


def depth_agreement(first, second):
    """The share of pixels whose depths are within 1 cm."""
    return np.mean(np.abs(first - second) <= 0.01)


def colour_error(first, second):
    """The mean difference, of 255."""
    return np.abs(np.asarray(first, float)[..., :3] - np.asarray(second, float)[..., :3]).mean()


@pytest.mark.parametrize(
    ("name", "file", "colour_limit"),
    [
        ("house_a", "frames.json", 4),
        ("house_a", "frames_basis.json", 6),
        ("simple_room", "frames.json", 4),
        ("ycb_cracker_box", "frames.json", 6),
    ],
)
def test_every_frame_matches_habitat(renderer, name, file, colour_limit):
    folder, depths, colours = recorded(name), [], []
    for frame in json.loads((folder / file).read_text()):
        ours = draw_recorded(renderer, load_scene(folder / frame["scene"]), frame)
        depths.append(depth_agreement(ours.depth[0], np.load(folder / frame["depth"])))
        colours.append(colour_error(ours.rgb[0], Image.open(folder / frame["rgb"])))
    print(f"{name}/{file}: depth within 1 cm {np.mean(depths):.4%}, mean colour error {np.mean(colours):.2f}")
    assert min(depths) >= 0.995
    assert max(colours) < colour_limit


def test_a_scene_made_of_parts_matches_the_recording_of_its_file(renderer, house_a):
    scene = Scene.from_parts(house_a.parts())
    for frame in FRAMES[:4]:
        ours = draw_recorded(renderer, scene, frame)
        assert depth_agreement(ours.depth[0], np.load(HOUSE_A / frame["depth"])) >= 0.995
        assert colour_error(ours.rgb[0], Image.open(HOUSE_A / frame["rgb"])) < 4


def test_the_option_up_turns_the_scene(renderer):
    """Taken as Y-up, house_a lies on its back. A camera that is turned with it sees what was recorded."""
    turn, frame = Rotation.from_euler("x", 90, degrees=True), FRAMES[0]
    pose = {
        "position": turn.apply(frame["position"]),
        "rotation": (turn * Rotation.from_quat(frame["rotation"])).as_quat(),
    }
    ours = draw_recorded(renderer, load_scene(HOUSE_A / "house_a.glb", up="y"), frame | pose)
    assert depth_agreement(ours.depth[0], np.load(HOUSE_A / frame["depth"])) >= 0.995


def test_frames_have_the_stated_shapes_and_belong_to_the_caller(renderer, house_a):
    first = renderer.render(house_a, Camera(21, 10), POSITIONS[:3], ROTATIONS[:3])
    assert (first.rgb.shape, first.rgb.dtype) == ((3, 10, 21, 3), np.uint8)
    assert (first.depth.shape, first.depth.dtype) == ((3, 10, 21), np.float32)
    assert first.rgb.flags.c_contiguous and first.rgb.flags.writeable
    kept = first.rgb.copy()
    second = renderer.render(house_a, Camera(21, 10), POSITIONS[3:6], ROTATIONS[3:6], depth=False, instances=False)
    assert (len(second.rgb), len(second.depth), len(second.instances)) == (3, 0, 0)
    np.testing.assert_array_equal(first.rgb, kept)
    assert renderer.render([], Camera(21, 10), np.empty((0, 3)), np.empty((0, 4))).rgb.shape == (0, 10, 21, 3)


def test_a_batch_over_scenes_equals_single_frames_whatever_the_quaternions_lengths(renderer, house_a):
    scenes, camera = [house_a, Scene.from_parts([wall(9, 30, color=(1, 0.4, 0))])] * 3, Camera(40, 30, 79)
    lengths = np.array([[1], [2], [-1], [0.25], [-4], [1]])  # these scale exactly
    batch = renderer.render(scenes, camera, POSITIONS[:6], ROTATIONS[:6] * lengths)
    for index, scene in enumerate(scenes):
        one = renderer.render(scene, camera, POSITIONS[[index]], ROTATIONS[[index]])
        assert colour_error(batch.rgb[index], one.rgb[0]) < 0.5
        assert depth_agreement(batch.depth[index], one.depth[0]) >= 0.995


@pytest.mark.parametrize(
    "cameras",
    [
        [Camera(64, 64, hfov) for hfov in (120, 60, 97.3, 120)],
        [Camera(480, 640, 42).resized(64, 64), Camera(640, 480, 79).resized(64, 64), Camera(64, 64, 100, 50)],
    ],
    ids=["square pixels", "stretched"],
)
def test_a_square_is_as_large_as_each_camera_makes_it(renderer, cameras):
    scene = Scene.from_parts([wall(2, 0.5, color=(1, 0.4, 0))])
    for camera in cameras:
        frames = renderer.render(scene, camera, [[0.2, -0.1, 0]], [AHEAD])
        rows, columns = np.indices((64, 64)) + 0.5 - 32
        # How many pixels inside the square's outline each pixel is.
        inside = np.minimum(
            0.25 * camera.focal - np.abs(columns + 0.1 * camera.focal),
            0.25 * camera.focal_y - np.abs(rows + 0.05 * camera.focal_y),
        )
        np.testing.assert_allclose(frames.depth[0][inside > 0.6], 2, atol=0.01)
        assert np.abs(frames.rgb[0][inside > 1.6] - [255, 102, 0]).max() <= 1
        assert not frames.depth[0][inside < -0.6].any()
        assert not frames.rgb[0][inside < -1.6].any()


def test_colour_is_factor_times_vertex_colour_times_texture_and_backs_are_not_drawn(renderer):
    texture = Texture(np.full((4, 4, 3), [200, 100, 255], np.uint8))
    tint = np.full((4, 3), [128, 255, 255], np.uint8)
    scene = Scene.from_parts([wall(1, 2, color=(1, 0.5, 0.8), vertex_colors=tint, texture=texture)])
    front, back = renderer.render(scene, Camera(16, 16), [[0, 0, 0], [0, 0, -2]], [AHEAD, [0, 1, 0, 0]]).rgb
    assert np.abs(front - [100, 50, 204]).max() <= 2
    assert not back.any()


def test_a_generated_house_looks_as_it_does_on_the_cpu(renderer):
    house = HouseSeed(7)
    eyes = house.navmesh(0.1, 1.5).random_points(np.random.RandomState(0), 8) + np.array([0, 1.25, 0])
    theirs, ours = (
        each.render(house.scene(), Camera(), eyes, yaw_to_quaternion(np.arange(8)))
        for each in (renderer, make_renderer("cpu", threads=1))
    )
    assert ours.rgb.std() > 10
    assert depth_agreement(theirs.depth, ours.depth) >= 0.99
    assert colour_error(theirs.rgb, ours.rgb) < 6


def test_an_environment_scores_and_looks_the_same(backend):
    runs = []
    for name in backend, "cpu":
        with gym.make("ImageNav-v0", scenes=[HOUSE_A / "house_a.glb"], backend=name) as env:
            env.reset(seed=0)
            runs.append([env.step(action) for action in (1, 2, 2, 1, 0)])
    for (theirs, *their_outcome), (ours, *our_outcome) in zip(*runs, strict=True):
        np.testing.assert_equal(their_outcome, our_outcome)
        assert max(colour_error(theirs[key], ours[key]) for key in ("rgb", "imagegoal")) < 6


@pytest.mark.parametrize(
    ("positions", "rotations"),
    [([0, 0, 0], AHEAD), ([[0, 0, 0]], [AHEAD] * 2), ([[np.nan, 0, 0]], [AHEAD]), ([[0, 0, 0]], [[0, 0, 0, 0]])],
)
def test_bad_poses_are_refused(renderer, house_a, positions, rotations):
    with pytest.raises(ImageNavError, match="render needs"):
        renderer.render(house_a, Camera(), positions, rotations)


def test_it_draws_again_after_being_closed(renderer, house_a):
    renderer.close()
    renderer.close()
    ours = draw_recorded(renderer, house_a, FRAMES[0])
    assert depth_agreement(ours.depth[0], np.load(HOUSE_A / FRAMES[0]["depth"])) >= 0.995


@needs_habitat
def test_habitat_rebuilds_the_recorded_navmesh(house_a):
    with contextlib.closing(make_renderer("habitat")) as habitat:
        rebuilt = NavMesh.from_bytes(habitat.build_navmesh(house_a, 0.17, 1.41))
    assert rebuilt.body == (0.17, 1.41)
    assert rebuilt.area == pytest.approx(NavMesh.load(HOUSE_A / "stretch" / "house_a.navmesh").area, rel=0.01)
