import collections
import hashlib
import json
import math

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3.common.env_checker
from gymnasium.utils.env_checker import check_env
from PIL import Image

from agents.evaluation.evaluator import evaluate
from imagenav_gym import Action, Camera, ImageNavError, NavMesh, load_scene, make_core, make_renderer
from imagenav_gym.datasets import write_episode_set
from imagenav_gym.geometry import yaw_to_quaternion
from imagenav_gym.houses import GOAL_CATEGORIES, generate_house
from imagenav_gym.navigation import Targets, next_action
from imagenav_gym.protocols import PRESETS
from imagenav_gym.scenes import write_glb
from tests.conftest import DATA, place_house_a
from tests.shapes import floor
from tests.test_datasets import write

HOUSES, HOUSE_A = "InstanceImageNav-Houses-v0", DATA / "house_a" / "house_a.glb"
PHOTO = {"position": [3, 1.1, -5], "rotation": [0.1, 0.7, 0, 0.7], "hfov": 101.5, "image_dimensions": [48, 64]}


def published(scene_id, start, viewpoints, rotation=(0, 0, 0, 1), **changes):
    """A file of one episode, with the keys that the published ones have."""
    goal = {
        "position": [0, 1, 0],
        "radius": None,
        "object_id": 7,
        "object_name": "chair_7",
        "object_category": "chair",
        "view_points": [
            {"agent_state": {"position": point, "rotation": [0, 0, 0, 1]}, "iou": 0.4} for point in viewpoints
        ],
        "image_goals": [PHOTO | {"hfov": 60}, PHOTO | {"frame_coverage": 0.2, "object_coverage": 0.8}],
    }
    episode = {
        "episode_id": "0",
        "scene_id": scene_id,
        "start_position": start,
        "start_rotation": rotation,
        "info": {"geodesic_distance": 2.0, "euclidean_distance": 2.0},
        "goals": [],
        "goal_object_id": "7",
        "goal_image_id": 1,
        "object_category": "chair",
    }
    return {"goals": {f"{scene_id.split('/')[-1].split('.')[0]}_7": goal}, "episodes": [episode | changes]}


def in_house_a(**changes):
    return published(str(HOUSE_A), [3.6, 0.2, -5.9], [[3.7, 0.2, -5.1]], **changes)


@pytest.mark.parametrize(
    ("protocol", "gap", "success"),
    [("instance-v3", 0.099, 1), ("instance-v3", 0.101, 0), ("ieve", 0.99, 1), ("ieve", 1.01, 0)],
)
def test_success_is_measured_to_the_nearest_viewpoint(tmp_path, protocol, gap, success):
    write_glb([floor(10)], tmp_path / "corridor.glb")
    viewpoints = [[8, 0.2, -1], [2.25 + gap, 0.2, -1], [0.5, 0.2, -1], [99, 0, 0]]
    file = write(tmp_path / "a.json", published("corridor.glb", [2, 0.2, -1], viewpoints, [0, -1, 0, 1]))
    env = gym.make("InstanceImageNav-v0", episodes=file, protocol=protocol, input_size=8)
    assert env.reset()[1]["distance_to_goal"] == pytest.approx(0.25 + gap, abs=1e-4)
    assert env.step(Action.FORWARD)[1] == pytest.approx(0.24, abs=1e-4)
    _, reward, _, _, info = env.step(Action.STOP)
    assert (info["success"], reward) == (success, pytest.approx(10 * success - 0.01))


def test_the_camera_tilts_as_in_the_recorded_trajectories(tmp_path):
    scene, tilts = load_scene(HOUSE_A), 0
    for walk in json.loads((DATA / "house_a/stretch/trajectories.json").read_text()):
        file = published(str(HOUSE_A), walk["start_position"], [walk["start_position"]], walk["start_rotation"])
        rules = {"sliding": walk["allow_sliding"], "turn_angle": walk["turn_angle"], "camera_height": 1.25}
        place_house_a(tmp_path / "house_a.glb").with_suffix(".navmesh").write_bytes(
            (DATA / "house_a/stretch/house_a.navmesh").read_bytes()
        )
        options = {"scenes": [tmp_path / "house_a.glb"], "width": 24, "height": 32, "sensors": ["depth"]}
        env = gym.make("InstanceImageNav-v0", episodes=write(tmp_path / "a.json", file), **options, **rules)
        env.reset()
        for letter, step in zip(walk["actions"], walk["steps"], strict=True):
            observation, *_, info = env.step(" FLRUD".index(letter))
            eye = np.add(step["position"], [0, 1.25, 0])
            expected = make_renderer("cpu").render(scene, Camera(24, 32, 42), [eye], [step["camera_rotation"]])
            assert np.mean(np.abs(observation["depth"][..., 0] - expected.depth[0]) < 0.01) > 0.99
            assert (info["collided"], observation["prev_action"]) == (step["collided"], " FLRUD".index(letter) + 1)
            tilts += letter in "UD"
    assert tilts > 20


def test_the_goal_is_taken_by_its_own_camera(tmp_path):
    observation, _ = gym.make("InstanceImageNav-v0", episodes=write(tmp_path / "a.json", in_house_a())).reset()
    expected = make_renderer("cpu").render(
        load_scene(HOUSE_A), Camera(64, 48, 101.5), [PHOTO["position"]], [PHOTO["rotation"]]
    )
    assert observation["rgb"].shape == (640, 480, 3)
    np.testing.assert_array_equal(observation["imagegoal"], expected.rgb[0])


def test_input_size_draws_the_same_picture_smaller():
    full, small = (gym.make(HOUSES, scenes=[0], input_size=size).reset(seed=1)[0] for size in (None, 112))
    assert full["imagegoal"].shape == (512, 512, 3)
    for key in "rgb", "imagegoal":
        resized = np.asarray(Image.fromarray(full[key]).resize((112, 112), Image.Resampling.BOX), float)
        assert np.abs(resized - small[key]).mean() < 4


def test_each_published_version_comes_with_its_protocol(tmp_path):
    place_house_a(tmp_path / "scene_datasets/hm3d_v0.2/val/00800-A/A.basis.glb")
    content = published("hm3d_v0.2/val/00800-A/A.basis.glb", [3.6, 0.2, -5.9], [[3.7, 0.2, -5.1]])

    def opened(**options):
        core = make_core("InstanceImageNav-HM3D-v0", data_root=tmp_path, **options)
        core.reset()
        assert core.attempts[0].navmesh.body == core.protocol.body
        return core.describe()["episodes"].split("/")[3], core.protocol

    with pytest.raises(ImageNavError, match=r"v3/val is missing.*instance_imagenav_hm3d_v3\.zip"):
        opened()
    for version in "v1", "v2", "v3":
        folder = tmp_path / f"datasets/instance_imagenav/hm3d/{version}/val"
        write(folder / "val.json.gz", {"episodes": []})
        write(folder / "content/A.json.gz", content)
        assert opened() == (version, PRESETS[f"instance-{version}"])
    for options in {"version": 2}, {"protocol": "instance-v2"}, {"episodes": folder.parents[1] / "v2/val/val.json.gz"}:
        assert opened(**options) == ("v2", PRESETS["instance-v2"])
    assert opened(protocol="ieve") == ("v3", PRESETS["ieve"])


@pytest.mark.parametrize(
    ("env_id", "changes", "cause"),
    [
        ("ImageNav-v0", {}, "as in Instance-ImageNav"),
        ("InstanceImageNav-v0", {"goal_object_id": None}, "needs `goal_object_id`"),
        ("InstanceImageNav-v0", {"goal_object_id": "8"}, "no 'house_a_8'"),
        ("InstanceImageNav-v0", {"goal_image_id": 2}, "no image 2"),
    ],
)
def test_bad_files_name_the_episode_and_the_cause(tmp_path, env_id, changes, cause):
    with pytest.raises(ImageNavError, match=rf"a\.json, episode 0: .*{cause}"):
        gym.make(env_id, episodes=write(tmp_path / "a.json", in_house_a(**changes)))


def test_the_nearest_target_is_the_minimum_over_all():
    mesh, rng, errors = NavMesh.load(HOUSE_A.with_suffix(".navmesh")), np.random.RandomState(0), []
    for centre in mesh.random_points(rng, 25):
        points = mesh.random_points(rng, 3000)
        points = points[np.linalg.norm(points - centre, axis=1) < 1.5]
        targets = Targets(mesh, points)
        for start in mesh.random_points(rng, 20):
            (distance, point), least = targets.nearest(start), min(mesh.distance(start, point) for point in points)
            assert distance == mesh.distance(start, point)
            errors.append(0 if distance == least else distance - least)
    print(f"within 1 mm: {np.mean(np.array(errors) < 1e-3):.1%}, worst {max(errors):.3f} m")
    assert np.mean(np.array(errors) < 1e-3) >= 0.995


@pytest.mark.filterwarnings("error")
def test_both_checkers_pass_without_warnings():
    check_env(gym.make(HOUSES, scenes=[0]).unwrapped)
    stable_baselines3.common.env_checker.check_env(gym.make(HOUSES, scenes=[0]))


def test_goals_are_really_visible_from_their_photos_and_viewpoints():
    episodes = make_core(HOUSES, scenes=[0], episodes_per_scene=12).episodes
    scene, objects = episodes[0].source.scene(), generate_house(0).objects
    for goal in {episode.instance for episode in episodes}:
        assert objects[goal.object_id - 1].category == goal.category
        for photo in goal.photos:
            seen = make_renderer("cpu").render(scene, photo.camera.resized(96, 96), [photo.position], [photo.rotation])
            assert np.mean(seen.instances == goal.object_id) > 0.025
        # With the agent's own camera, facing as the viewpoint says, at one of its three usual tilts.
        eyes = goal.viewpoints[:, :3] + np.array([0, 1.31, 0])
        yaws = 2 * np.arctan2(goal.viewpoints[:, 4], goal.viewpoints[:, 6])
        frames = [
            make_renderer("cpu").render(scene, Camera(24, 32, 42), eyes, yaw_to_quaternion(yaws, math.radians(tilt)))
            for tilt in (0, -30, -60)
        ]
        assert np.any([(frame.instances == goal.object_id).any(axis=(1, 2)) for frame in frames], axis=0).all()


def test_stopping_at_a_look_alike_fails():
    env, checked = gym.make(HOUSES, scenes=[0, 1, 2], episodes_per_scene=12, input_size=8).unwrapped, 0
    episodes = list(env.episodes)
    for index, episode in enumerate(episodes):
        alike = [
            e.instance
            for e in episodes
            if (e.source, e.instance.category) == (episode.source, episode.instance.category)
        ]
        for other in set(alike) - {episode.instance}:
            env.reset(options={"episode": index})
            attempt = env.core.attempts[0]
            targets = Targets(attempt.navmesh, other.viewpoints[:, :3])
            while not attempt.ended:
                distance, target = targets.nearest(attempt.position)
                info = env.step(next_action(attempt.navmesh, attempt.position, attempt.yaw, target, env.protocol))[4]
            assert (distance < 0.1, info["success"]) == (True, 0)
            checked += 1
    assert checked >= 10


def test_written_episodes_read_back_the_same(tmp_path):
    original = gym.make(HOUSES, scenes=[0], episodes_per_scene=6, input_size=32)
    index = write_episode_set(tmp_path / "val", "val", original.unwrapped.episodes)
    copy = gym.make(HOUSES, episodes=index, input_size=32)
    for episode in range(6):
        (ours, info), (theirs, expected) = (env.reset(options={"episode": episode}) for env in (copy, original))
        assert info["distance_to_goal"] == expected["distance_to_goal"]
        np.testing.assert_array_equal([ours["rgb"], ours["imagegoal"]], [theirs["rgb"], theirs["imagegoal"]])


def test_the_oracle_solves_the_val_episodes():
    result = evaluate("oracle", HOUSES, {"input_size": 8})
    assert len(result.episodes) == 600
    assert result.metrics["success"] >= 0.99
    counts = collections.Counter(row.category for row in result.episodes)
    assert counts.keys() == set(GOAL_CATEGORIES)
    assert min(counts.values()) >= 30


@pytest.mark.parametrize(("split", "digest"), [("val", "62163d549a023edd"), ("test", "5232132942ee54f4")])
def test_held_out_episodes_never_change(split, digest):
    summary = hashlib.sha256()
    for episode in make_core(HOUSES, split=split).episodes:
        photo = episode.instance.photos[episode.goal_image_id]
        task = episode.start_position + episode.start_rotation + photo.position + photo.rotation + (photo.camera.hfov,)
        summary.update(np.array(task, "<f4").tobytes() + episode.targets.astype("<f4").tobytes())
    assert summary.hexdigest()[:16] == digest
