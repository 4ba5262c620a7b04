import json
import math
import pickle

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3.common.env_checker
from gymnasium.utils.env_checker import check_env, data_equivalence
from PIL import ImageColor

from agents import make_vec_env
from imagenav_gym import Action, Camera, ImageNavError, load_scene, make_core, make_renderer
from imagenav_gym.envs import drawing
from imagenav_gym.geometry import yaw_to_quaternion
from imagenav_gym.scenes import write_glb
from tests.conftest import DATA, place_house_a
from tests.shapes import floor

HOUSE_A = DATA / "house_a" / "house_a.glb"
STOP, FORWARD, LEFT, RIGHT, LOOK_UP, LOOK_DOWN = Action


@pytest.fixture
def corridor(tmp_path):
    """Make an environment on a bare floor, in which the agent starts at x = 1 and faces the goal at x = `goal`."""

    def make(goal=4.0, **options):
        write_glb([floor(10)], tmp_path / "corridor.glb")
        episode = {
            "episode_id": 0,
            "scene_id": "corridor.glb",
            "start_position": [1, 0.2, -1],
            "start_rotation": yaw_to_quaternion(-math.pi / 2).tolist(),
            "goals": [{"position": [goal, 0.2, -1]}],
        }
        (tmp_path / "episodes.json").write_text(json.dumps([episode]))
        env = gym.make("ImageNav-v0", episodes=tmp_path / "episodes.json", **options)
        env.reset()
        return env

    return make


def play(env, actions):
    return [env.step(action) for action in actions][-1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("env_id", ["ImageNav-Houses-v0", "ImageNav-HM3D-v0"])
def test_both_checkers_pass_without_warnings(tmp_path, env_id):
    place_house_a(tmp_path / "scene_datasets/hm3d/train/00000-A/A.basis.glb")
    check_env(gym.make(env_id, data_root=tmp_path).unwrapped)
    stable_baselines3.common.env_checker.check_env(gym.make(env_id, data_root=tmp_path))


def test_rewards_and_measures_by_hand(corridor):
    env = corridor()
    assert env.step(FORWARD)[1] == pytest.approx(0.25 - 0.01)
    assert env.step(LEFT)[1] == pytest.approx(-0.01)
    _, reward, *_, info = play(env, [LEFT] * 17 + [FORWARD])
    assert reward == pytest.approx(-0.25 - 0.01)
    assert "success" not in info

    observation, reward, terminated, truncated, info = play(env, [RIGHT] * 18 + [FORWARD] * 11 + [STOP])
    assert (reward, terminated, truncated, observation["prev_action"]) == (pytest.approx(9.99), True, False, 1)
    measures = [info[key] for key in ("distance_to_goal", "success", "spl", "soft_spl")]
    assert measures == pytest.approx([0.25, 1, 3 / 3.25, (1 - 0.25 / 3) * 3 / 3.25], abs=1e-5)


@pytest.mark.parametrize(("goal", "success"), [(1.999, 1), (2.0, 0), (1.0, 1)])
def test_success_needs_strictly_less_than_a_metre(corridor, goal, success):
    info = corridor(goal).step(STOP)[4]
    assert (info["success"], info["spl"]) == (success, success)


def test_the_step_limit_truncates_but_a_last_stop_counts(corridor):
    *_, terminated, truncated, info = play(corridor(1.5), [LEFT] * 1000)
    assert (terminated, truncated, info["success"]) == (False, True, 0)
    *_, terminated, truncated, info = play(corridor(1.5, max_steps=3), [LEFT, LEFT, STOP])
    assert (terminated, truncated, info["success"]) == (True, False, 1)


def test_gps_and_compass_are_relative_to_the_start(corridor):
    env = corridor(sensors=["depth", "gps", "compass"])
    observation = play(env, [FORWARD] * 2 + [RIGHT] * 9 + [FORWARD])[0]
    assert observation["gps"] == pytest.approx([0.5, 0.25], abs=1e-5)
    assert observation["compass"] == pytest.approx([-math.pi / 2])
    observation = play(env, [RIGHT] * 27)[0]
    assert observation["compass"] == pytest.approx([0], abs=1e-6)
    assert observation["depth"][-1, 56, 0] == pytest.approx(1.45 * 56 / 55.5, abs=0.02)
    assert observation in env.observation_space


def test_recorded_trajectories_are_followed(tmp_path):
    for walk in json.loads((DATA / "house_a/trajectories.json").read_text()):
        start = {key: walk[key] for key in ("start_position", "start_rotation")}
        episode = {"episode_id": 0, "scene_id": str(HOUSE_A), "goals": [{"position": walk["start_position"]}], **start}
        (tmp_path / "a.json").write_text(json.dumps([episode]))
        env = gym.make(
            "ImageNav-v0", episodes=tmp_path / "a.json", sliding=walk["allow_sliding"], turn_angle=walk["turn_angle"]
        )
        env.reset()
        for letter, expected in zip(walk["actions"], walk["steps"], strict=True):
            if letter in "FLR":
                info = env.step(" FLR".index(letter))[4]
                assert info["position"] == pytest.approx(expected["position"], abs=1e-3)
                assert info["collided"] == expected["collided"]


def test_both_images_are_taken_from_the_cameras_height():
    env = gym.make("ImageNav-v0", scenes=[HOUSE_A])
    observation, _ = env.reset(options={"episode": 3})
    episode = env.unwrapped.episodes[3]
    eyes = np.add([episode.start_position, episode.goal_position], [0, 1.25, 0])
    rotations = [episode.start_rotation, yaw_to_quaternion(episode.goal_yaw)]
    expected = make_renderer("cpu").render(load_scene(HOUSE_A), Camera(112, 112, 90), eyes, rotations).rgb
    assert np.abs(expected.astype(int) - [observation["rgb"], observation["imagegoal"]]).mean() < 0.01
    assert observation["prev_action"] == 0


def test_the_picture_shows_view_goal_and_both_paths(corridor):
    env = corridor(9.0, render_mode="rgb_array")
    observation = play(env, [FORWARD] * 12)[0]
    view, goal, floor_map = np.split(env.render(), 3, axis=1)
    assert [view.mean(), goal.mean()] == pytest.approx([observation[key].mean() for key in ("rgb", "imagegoal")], abs=1)
    # The map is centred on the floor, which with its margins is 10.7 m long.
    along = [floor_map[160, round(160 + (x - 5) * 320 / 10.7)].tolist() for x in (0.5, 2.5, 4, 6.5, 9)]
    colours = drawing.FLOOR, drawing.TAKEN, drawing.AGENT, drawing.SHORTEST, drawing.GOAL
    np.testing.assert_allclose(along, [ImageColor.getrgb(colour) for colour in colours], atol=12)


@pytest.mark.parametrize(
    ("names", "rules"),
    [
        ("debit", (112, 112, 90, 1.25, 0.1, 1.5, 10, False, 1000, 1)),
        ("debit-released", (224, 224, 90, 1.25, 0.1, 1.5, 10, False, 1000, 1)),
        ("fgprompt regnav", (128, 128, 90, 1.25, 0.1, 1.5, 30, True, 500, 1)),
        ("zson", (128, 128, 90, 1.25, 0.1, 1.5, 30, False, 500, 1)),
        ("instance-v1", (640, 480, 79, 0.88, 0.18, 0.88, 30, False, 1000, 0.1)),
        ("instance-v2", (360, 640, 42, 1.31, 0.17, 1.41, 30, False, 1000, 0.1)),
        ("instance-v3", (480, 640, 42, 1.31, 0.17, 1.41, 30, False, 1000, 0.1)),
        ("ieve unigoal", (640, 480, 79, 1.31, 0.1, 1.31, 30, True, 1000, 1)),
    ],
)
def test_presets_have_the_released_configs_values(names, rules):
    fields = "width height hfov camera_height body_radius body_height turn_angle sliding max_steps success_distance"
    for name in names.split():
        protocol = make_core("ImageNav-Houses-v0", protocol=name, forward_step=0.5).protocol
        assert tuple(getattr(protocol, field) for field in fields.split()) == rules
        assert protocol.forward_step == 0.5


def test_processes_share_out_the_scenes():
    def names(part):
        return [scene.name for scene in make_core("ImageNav-Houses-v0", scenes=[0, 1, 2], part=part).dataset.sources()]

    assert [names((0, 2)), names((1, 2))] == [["house_0", "house_2"], ["house_1"]]
    assert len(names((3, 4))) == 3


def test_an_observation_is_the_callers_to_keep():
    env = gym.make("ImageNav-v0", scenes=[HOUSE_A])
    first, _ = env.reset(seed=0)
    goal = first["imagegoal"].copy()
    first["imagegoal"][:] = 0
    second = env.step(LEFT)[0]
    env.reset()
    np.testing.assert_array_equal(second["imagegoal"], goal)


@pytest.mark.parametrize(("num_envs", "steps_per_scene"), [(1, 10_000), (1, 2), (4, 3)])
def test_each_round_deals_every_episode_once(num_envs, steps_per_scene):
    core = make_core(
        "ImageNav-Houses-v0", num_envs, scenes=[0, 1, 2], episodes_per_scene=8, steps_per_scene=steps_per_scene
    )
    core.seed(0)
    dealt = []
    for _ in range(48 // num_envs):
        core.reset()
        core.step([STOP] * num_envs)
        dealt += [attempt.episode for attempt in core.attempts.values()]
    assert set(dealt[:24]) == set(dealt[24:]) == set(core.episodes)
    assert dealt[:24] != dealt[24:]
    if num_envs == 1:
        assert len({episode.source for episode in dealt[:8]}) == (1 if steps_per_scene > 8 else 3)


def test_the_vector_env_equals_single_ones_and_resets_on_the_next_step():
    options = {"scenes": [0, 1], "episodes_per_scene": 3, "max_steps": 6, "sensors": ["gps"]}
    envs, singles = (
        gym.make_vec("ImageNav-Houses-v0", 3, **options),
        [gym.make("ImageNav-Houses-v0", **options) for _ in range(3)],
    )
    envs.reset(seed=0, options={"episode": [0, 4, 5]})
    for env, episode in zip(singles, [0, 4, 5], strict=True):
        env.reset(options={"episode": episode})
    for actions in [[1, 2, 3], [1, 1, 1], [2, 1, 1], [1, 1, 3], [1, 3, 1], [0, 1, 0]]:
        observations, *results, infos = envs.step(actions)
        assert observations in envs.observation_space
        for i, env in enumerate(singles):
            observation, *result, info = env.step(actions[i])
            assert data_equivalence(observation, {key: value[i] for key, value in observations.items()}, exact=True)
            assert result == [values[i] for values in results]
            assert all(np.array_equal(infos[key][i], value) and infos[f"_{key}"][i] for key, value in info.items())
    assert [values.tolist() for values in results[1:]] == [[True, False, True], [False, True, False]]

    observations, rewards, terminated, truncated, infos = envs.step([0, 0, 0])
    assert not np.any([observations["prev_action"], rewards, terminated, truncated])
    assert "success" not in infos


def test_the_vec_env_resets_on_the_same_step():
    envs = make_vec_env("ImageNav-Houses-v0", 2, seed=0, scenes=[0])
    envs.reset()
    observations, _, dones, infos = envs.step(np.array([STOP, LEFT]))
    assert (dones.tolist(), observations["prev_action"].tolist()) == ([True, False], [0, 3])
    assert (infos[0]["terminal_observation"]["prev_action"], infos[0]["success"]) == (1, 0)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_an_env_can_be_forked_and_pickled():
    env = gym.make("ImageNav-Houses-v0", scenes=[0]).unwrapped
    expected = env.reset(seed=5)[0]["rgb"]
    envs = gym.make_vec("ImageNav-Houses-v0", 2, vectorization_mode="async", scenes=[0])
    np.testing.assert_array_equal(envs.reset(seed=5)[0]["rgb"][0], expected)
    envs.close()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(env)).step(FORWARD)[0]["rgb"], env.step(FORWARD)[0]["rgb"])


def test_a_copy_of_an_attempt_walks_on_arrays_of_its_own():
    env = gym.make("ImageNav-Houses-v0", scenes=[0]).unwrapped
    env.reset(seed=5)
    attempt = env.core.attempts[0]
    twin = pickle.loads(pickle.dumps(attempt))
    rewards = [attempt.step(action) for action in (FORWARD, LEFT, FORWARD)]
    attempt.target[:] = np.nan
    assert [twin.step(action) for action in (FORWARD, LEFT, FORWARD)] == rewards
    assert (twin.trail, twin.steps, twin.last_action) == (attempt.trail, 3, FORWARD)
    with pytest.raises(ImageNavError, match="no action 6"):
        twin.step(6)


def test_misuse_is_refused_and_changes_nothing(corridor):
    env = corridor().unwrapped
    for action in -1, 4, 1.5, "forward", [1, 1], None:
        with pytest.raises(ImageNavError, match="from 0 to 3"):
            env.step(action)
    for episode in 1, -1, "0":
        with pytest.raises(ImageNavError, match="episode"):
            env.reset(options={"episode": episode})
    assert env.step(np.int64(STOP))[4]["distance_to_goal"] == pytest.approx(3)
    with pytest.raises(ImageNavError, match="has ended"):
        env.step(FORWARD)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"split": "validation"}, "no split 'validation'"),
        ({"sensors": ["lidar"]}, "no sensor 'lidar'"),
        ({"protocol": "other"}, "no protocol"),
        ({"max_steps": 0}, "max_steps"),
        ({"slidng": True}, "Unknown option 'slidng'.*'sliding'"),
        ({"dataroot": "x"}, "Unknown option 'dataroot'.*'data_root'"),
        ({"forward_step": math.inf}, "forward_step"),
        ({"backend": "vulkan"}, "no back end"),
        ({"scenes": ["absent.glb"]}, "not a file"),
        ({"scenes": [-1]}, "house seed"),
        ({"scenes": []}, "No scenes"),
    ],
)
def test_bad_options_are_refused_at_once(options, cause):
    with pytest.raises(ImageNavError, match=cause):
        gym.make("ImageNav-Houses-v0", **options)


def test_numpy_numbers_serve_as_options():
    core = make_core("ImageNav-Houses-v0", np.int64(2), scenes=np.arange(2), max_steps=np.int64(9), hfov=np.float32(60))
    assert (core.protocol.max_steps, core.protocol.hfov, core.describe()["scenes"]) == (9, 60, ["house_0", "house_1"])
