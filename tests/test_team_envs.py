"""The multi-robot environments through each interface, and the agents that do not learn."""

import functools
import math
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from pettingzoo.test import parallel_api_test, parallel_seed_test
from scipy.spatial.transform import Rotation

from agents import make_vec_env
from agents.baselines.estimators import ConstantGuess, TruePoses, guesses
from agents.baselines.matching import MatchingAgent, pose_from_matches
from agents.covisnet.controller import PDController
from imagenav_gym import Camera, ImageNavError, TeamProtocol, make_core, make_team_core, parallel_env, rendering
from imagenav_gym.envs.core import to_array
from imagenav_gym.envs.team.robots import RobotCore
from imagenav_gym.teams.poses import rotation_angle
from tests.conftest import place_house_a

LOCALIZATION, FORMATION = "RelativeLocalization-Houses-v0", "Formation-Houses-v0"
SMALL = {"scenes": [7], "width": 8, "height": 8, "episodes_per_scene": 3}
SHORT = SMALL | {"max_steps": 3, "trajectory": "route"}  # routes are the quickest to plan
EVERY_FORM = pytest.mark.parametrize(
    ("env_id", "options"),
    [(LOCALIZATION, {"mount": "6d", "loss": 0.3}), (LOCALIZATION, {"maps": True, "robots": 2}), (FORMATION, {})],
)


def play(env_id, make_agent, **options):
    """The first episode, to its end."""
    core = make_team_core(env_id, **SMALL | options)
    core.reset(episodes=[core.episodes[0]])
    agent, attempt = make_agent(core), core.attempts[0]
    while not attempt.ended:
        core.step(agent.act(core.observe(), [attempt.steps == 0]))
    return attempt


def true_pd(core, feed_forward=True):
    return PDController(TruePoses(core), core.protocol, feed_forward)


@EVERY_FORM
@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_gymnasium_and_pettingzoo_checks(env_id, options):
    check_env(gym.make(env_id, render_mode="rgb_array", **SHORT | options).unwrapped)
    make = functools.partial(parallel_env, env_id, **SHORT | options)
    parallel_api_test(make(), num_cycles=5)
    parallel_seed_test(make, num_cycles=5)
    env = make()
    assert all(env.observation_space(agent).contains(seen) for agent, seen in env.reset()[0].items())


@pytest.mark.parametrize("env_id", ["RelativeLocalization-HM3D-v0", "Formation-HM3D-v0"])
def test_hm3d(env_id, tmp_path):
    with pytest.raises(ImageNavError, match="No HM3D scenes"):
        gym.make(env_id, data_root=tmp_path)
    place_house_a(tmp_path / "scene_datasets/hm3d/val/00800-a/a.basis.glb")
    env = gym.make(env_id, data_root=tmp_path, split="val", width=8, height=8, robots=16)
    env.reset(seed=0)
    assert len(env.unwrapped.episodes) == 6 and env.step(env.action_space.sample())[0]["rgb"].any()


@EVERY_FORM
def test_vector_forms_agree(env_id, options):
    results = []
    for mode in "vector_entry_point", "async":
        envs = gym.make_vec(env_id, 2, vectorization_mode=mode, **SHORT | options | {"episodes_per_scene": 1})
        envs.action_space.seed(0)
        results.append([envs.reset(seed=0), *(envs.step(envs.action_space.sample()) for _ in range(5))])
        envs.close()
    assert results[0][3][3].all() and results[0][4][0] in envs.observation_space
    assert data_equivalence(*results)


@pytest.mark.parametrize("env_id", [LOCALIZATION, FORMATION])
def test_bad_calls_change_nothing(env_id):
    env = gym.make(env_id, disable_env_checker=True, **SHORT).unwrapped
    good = np.zeros(env.action_space.shape)
    with pytest.raises(ImageNavError, match="reset"):
        env.step(good)
    env.reset(seed=0)
    for bad in good + np.nan, good + np.inf, good[1:], good[None], good.ravel(), "go", None, {"poses": good}:
        with pytest.raises(ImageNavError, match="action"):
            env.step(bad)
    assert [env.step(good)[3] for _ in range(3)] == [False, False, True]
    with pytest.raises(ImageNavError, match="has ended"):
        env.step(good)


@pytest.mark.parametrize(
    "options", [{"robots": 1}, {"robots": 17}, {"loss": 2}, {"mount": "up"}, {"robot": 3}, {"protocol": "debit"}]
)
def test_bad_options(options):
    with pytest.raises(ImageNavError, match=next(iter(options))):
        gym.make(FORMATION, **SMALL | options)


def test_what_cannot_be_done_is_refused():
    with pytest.raises(ImageNavError, match="no room"):
        gym.make(FORMATION, **SHORT, spacing=3).reset()
    with pytest.raises(ImageNavError, match="multi-robot"):
        make_core(FORMATION)
    with pytest.raises(ImageNavError, match="maps"):
        make_vec_env(LOCALIZATION, maps=True, **SHORT)
    env = parallel_env(FORMATION, **SHORT)
    env.reset()
    with pytest.raises(ImageNavError, match="robot_1, robot_2"):
        env.step({"robot_1": np.zeros(3)})


def test_episodes_are_fixed_and_robots_roam_near_each_other():
    first, second = (play(LOCALIZATION, TruePoses, max_steps=60, **rules) for rules in ({}, {"loss": 0.5}))
    trail = np.array(first.trail)
    assert np.array_equal(trail, second.trail), "the radio does not change the motion"
    assert np.hypot(*(trail - trail[0, 0]).T[::2]).max() <= 2.001
    assert np.median(np.linalg.norm(np.diff(trail, axis=0), axis=2)) == pytest.approx(0.04, abs=1e-3)
    assert all(map(first.navmesh.is_navigable, trail.reshape(-1, 3)))
    assert second.info()["pairs"] < first.info()["pairs"] == 60 * 20


def test_true_poses_are_perfect_and_the_guess_is_not():
    best = play(LOCALIZATION, TruePoses, max_steps=5, maps=True).info()
    guess = play(LOCALIZATION, lambda core: ConstantGuess(core.protocol), max_steps=5, maps=True).info()
    assert (best["position_error"], best["auc20"], best["dice"]) == pytest.approx((0, 1, 1), abs=1e-4)
    assert best["rewards"] == pytest.approx(math.log(100) / 5)
    assert guess["position_error"] > 0.5 and guess["auc90"] == 0 and 0 < guess["iou"] < guess["dice"] < 0.9
    late = play(LOCALIZATION, TruePoses, max_steps=10, delay=0.2).info()
    assert late["position_error"] == pytest.approx(3 * 0.04, abs=0.01)
    deaf = play(LOCALIZATION, TruePoses, max_steps=2, loss=1).info()
    assert deaf["pairs"] == 0 and not deaf["rewards"].any()


def test_commands_move_a_follower_in_its_own_frame():
    env = gym.make(FORMATION, **SMALL, trajectory="eight")
    _, before = env.reset(options={"episode": 0})
    observation, *_, after = env.step(np.array([(1, 1, 1), (0.15, -0.3, 9), (0, 0, 0)], np.float32))
    to_leader = Rotation.from_rotvec([0, -before["yaws"][0], 0])
    assert to_leader.apply(before["positions"][1] - before["positions"][0])[::2] == pytest.approx([-0.4, 0], abs=0.02)
    moves = to_leader.apply(after["positions"] - before["positions"])[:, ::2]
    assert moves.ravel() == pytest.approx([0, -0.04, 0.02, -0.01, 0, 0], abs=1e-3)
    assert math.remainder(after["yaws"][1] - before["yaws"][1], math.tau) == pytest.approx(1 / 15)
    assert observation["prev_action"][:2].ravel() == pytest.approx([0, 0, 0, 0.15, -0.3, 1])
    assert observation["offset"].ravel() == pytest.approx([0, 0, 0, 0.4, 0, -0.4])


@pytest.mark.parametrize("trajectory", ["eight", "rectangle", "route"])
def test_pd_with_true_poses_tracks(trajectory):
    attempt = play(FORMATION, true_pd, trajectory=trajectory)
    leader = np.array(attempt.trail)[:, 0, ::2]
    assert attempt.info()["median_error"] < 0.15 and attempt.info()["median_heading_error"] < 5
    assert leader == pytest.approx(attempt.track.points, abs=2e-3)
    assert np.median(np.hypot(*np.diff(leader, axis=0).T)) * 15 == pytest.approx(0.6, abs=0.01)


def test_pd_alone_lags():
    attempt = play(FORMATION, lambda core: true_pd(core, False), trajectory="eight", max_steps=100)
    assert 0.25 < attempt.info()["median_error"] < 0.5


def test_followers_stop_when_every_message_is_lost():
    attempt = play(FORMATION, true_pd, trajectory="route", loss=1, max_steps=100)
    assert np.ptp(np.array(attempt.trail)[:, 1:, ::2], axis=0).max() < 1e-6
    assert attempt.info()["time_lost"] > 3


class Fixed:
    """The leader is 0.2 m ahead and 0.1 m to the left, turned left by 0.5 rad."""

    def __init__(self, variances):
        self.estimate = [-0.1, 0, -0.2, *-Rotation.from_rotvec([0, 0.5, 0]).as_quat(), *variances]

    def act(self, observations, episode_starts):
        return np.tile(self.estimate, (1, 2, 2, 1))


@pytest.mark.parametrize(
    ("variances", "age", "moves"),
    [
        ((0.7, 9, 0.7, 0.3), 0, (1, 1, 1)),
        ((0.75, 0, 0, 0), 0, (0, 0, 1)),
        ((0, 0, 0.75, 0), 0, (0, 0, 1)),
        ((0, 0, 0, 0.4), 0, (1, 1, 0)),
        ((0, 0, 0, 0), -1, (0, 0, 0)),
        ((0, 0, 0, np.nan), 0, (0, 0, 0)),
    ],
)
def test_uncertainty_gates_the_controller(variances, age, moves):
    controller = PDController(Fixed(variances), TeamProtocol(robots=2, mount="level"))
    observations = {"ages": [[[0, 0], [age, 0]]], "offset": np.zeros((1, 2, 2)), "prev_action": np.zeros((1, 2, 3))}
    command = controller.act(observations, [True])[0]
    assert not command[0].any() and command[1] == pytest.approx(np.multiply((0.29, 0.13, 0.175), moves))


def test_a_robot_sees_only_delivered_frames():
    options = SHORT | {"max_steps": 6, "delay": 0.15, "episodes_per_scene": 1}
    robots, team = make_vec_env(FORMATION, 2, seed=0, **options), gym.make(FORMATION, **options)
    frames, seen = [team.reset()[0]["rgb"]], robots.reset()
    assert robots.num_envs == 4 and not seen["peer"].any() and (seen["age"] == -1).all()
    actions = np.array([(0, 0, 0), (0.5, 0, 0), (0, 0, 1)], np.float32)
    for _ in range(6):
        observation, *_, info = team.step(actions)
        frames.append(observation["rgb"])
        seen, rewards, ended, infos = robots.step(np.tile(actions[1:], (2, 1)))
        assert rewards == pytest.approx(np.tile(info["rewards"][1:], 2))
    last = infos[3]["terminal_observation"]
    assert ended.all() and infos[3]["TimeLimit.truncated"] and infos[3]["median_error"] == info["median_error"]
    assert last["age"] == 2 and (last["peer"] == frames[-3][0]).all() and (last["rgb"] == frames[-1][2]).all()
    assert not seen["peer"].any(), "nothing is left from the last episode"


def test_neighbouring_teams_share_a_scene_and_play_different_episodes():
    core = make_team_core(LOCALIZATION, 4, **SHORT | {"scenes": [7, 8], "teams_per_scene": 2})
    core.reset()
    episodes = [attempt.episode for attempt in core.attempts.values()]
    assert episodes[0].source == episodes[1].source != episodes[2].source == episodes[3].source
    assert len({str(episode) for episode in episodes}) == 4
    with pytest.raises(ImageNavError, match="teams_per_scene"):
        make_team_core(LOCALIZATION, **SHORT, teams_per_scene=0)


@pytest.mark.parametrize("env_id", [LOCALIZATION, FORMATION])
def test_frames_that_stay_on_the_device_are_those_of_the_arrays(env_id, monkeypatch):
    """The CPU's pictures stand in for the kernel's. Like a GPU's, the tensors refuse to become arrays unasked."""
    torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
    from imagenav_gym.rendering.cuda.renderer import CudaRenderer

    monkeypatch.setenv("IMAGENAV_GPU_GB", "0")
    monkeypatch.setattr(torch.Tensor, "__array__", None)
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.interpret = True
        stand_in = CudaRenderer()
    monkeypatch.setattr(rendering, "BACKENDS", rendering.BACKENDS | {"cuda": lambda _: stand_in})
    options = SHORT | {"max_steps": 5, "max_age": 2, "loss": 0.5, "robots": 3}
    arrays = make_vec_env(env_id, 2, seed=0, **options)
    tensors = make_vec_env(env_id, 2, seed=0, tensors=True, backend="cuda", **options)
    np.testing.assert_array_equal(arrays.reset()["rgb"], tensors.reset()["rgb"].numpy())
    for _ in range(7):
        actions = np.full((arrays.num_envs, *arrays.action_space.shape), 0.5)
        expected, found = arrays.step(actions), tensors.step(actions)
        assert all(torch.is_tensor(value) == (value.ndim > 3) for value in found[0].values())
        np.testing.assert_equal({key: to_array(value) for key, value in found[0].items()}, expected[0])
        np.testing.assert_equal(*([info.get("terminal_observation") for info in x[3]] for x in (expected, found)))
    assert tensors.get_images()[0].ndim == 3
    with pytest.raises(ImageNavError, match="only with backend='cuda'"):
        make_vec_env(env_id, tensors=True, **options)


def test_a_team_that_starts_anew_leaves_the_others_their_messages():
    core = RobotCore(make_team_core(FORMATION, 2, **SHORT | {"max_steps": 9, "max_age": 3, "delay": 0.15}))
    core.reset()
    for _ in range(6):
        core.step(np.zeros((4, 3)))
    before = core.observe()
    core.reset([True, False, False, False])
    after = core.observe()
    assert before["peer"][:2].any() and not after["peer"][:2].any()
    np.testing.assert_equal(*({key: value[2:] for key, value in x.items()} for x in (before, after)))


def test_stable_baselines3():
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import SubprocVecEnv

    envs = make_vec_env(LOCALIZATION, robots=2, **SHORT | {"width": 36, "height": 36})
    model = PPO("MultiInputPolicy", envs, n_steps=4, batch_size=8, n_epochs=1, seed=0, device="cpu").learn(8)
    assert [episode["l"] for episode in model.ep_info_buffer] == [3, 3]
    workers = SubprocVecEnv([functools.partial(gym.make, FORMATION, **SHORT)] * 2, start_method="fork")
    workers.reset()
    assert [workers.step(np.zeros((2, 3, 3), np.float32))[2].all() for _ in range(4)] == [False, False, True, False]
    workers.close()


def test_essential_matrix_follows_the_labels_convention():
    camera, position = Camera(224, 160, 120), np.array([0.6, 0, -0.8])
    rotation = Rotation.from_euler("YXZ", [25, 10, -15], degrees=True)
    points = np.random.RandomState(0).uniform((-2, -1, -6), (2, 1, -3), (60, 3))
    views = points, rotation.inv().apply(points - position)
    matches = [0.5 + view[:, :2] / -view[:, 2:] * camera.focal / (224, -160) for view in views]
    found = pose_from_matches(*matches, camera)
    assert found[0] == pytest.approx(position, abs=0.01) and rotation_angle(found[1], rotation.as_quat()) < 0.01


def test_orb(monkeypatch):
    options = {"width": 224, "height": 224, "max_steps": 2, "trajectory": "eight"}
    core = make_team_core(FORMATION, **SMALL | options)
    core.reset(episodes=[core.episodes[0]])
    agent, observations = MatchingAgent(core.protocol), core.observe()
    estimates = agent.act(observations, [True])[0]
    assert estimates[1, 0, 0] > 0.9 and rotation_angle(estimates[1, 0, 3:7], (0, 0, 0, 1)) < 0.1
    blank = agent.act(observations | {"rgb": 0 * observations["rgb"]}, [True])[0]
    assert not blank[1, 0, :7].any() and (blank[0, 0] == guesses(core.protocol, 1)[0, 0, 0]).all()
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(ImageNavError, match=r"\[matching\]"):
        MatchingAgent(core.protocol)


def test_lightglue_loads_from_a_folder(tmp_path):
    import torch
    from transformers import LightGlueConfig, LightGlueForKeypointMatching, LightGlueImageProcessorPil

    from agents.baselines.lightglue import LightGlueMatcher

    with pytest.raises(ImageNavError, match="Cannot load LightGlue"):
        LightGlueMatcher(tmp_path)
    torch.manual_seed(0)
    sizes = {"encoder_hidden_sizes": [8] * 4, "decoder_hidden_size": 8, "descriptor_decoder_dim": 16}
    detector = {"model_type": "superpoint", "keypoint_threshold": 0.0, "initializer_range": 0.3, **sizes}
    config = LightGlueConfig(
        keypoint_detector_config=detector, descriptor_dim=16, num_hidden_layers=2, filter_threshold=0.0
    )
    LightGlueForKeypointMatching(config).save_pretrained(tmp_path)
    LightGlueImageProcessorPil(size={"height": 48, "width": 64}).save_pretrained(tmp_path)
    matcher, image = LightGlueMatcher(tmp_path, "cpu"), np.random.RandomState(0).randint(256, size=(32, 32, 3))
    own, peer = matcher.match(*[matcher.describe(image.astype(np.uint8))] * 2)
    assert len(own) and own.shape == peer.shape and own.min() > 0 and own.max() < 1
