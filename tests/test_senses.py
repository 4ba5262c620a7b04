"""Nano's senses: their labels, what is reckoned from them, imagined ones, and a policy trained on both."""

import math

import msgspec
import numpy as np
import pytest
import torch

from agents import load_agent, make_vec_env
from agents.checkpoints import StageRecord
from agents.debit.matcher import NEAREST
from agents.debit.reckoning import Reckoner, Sensed
from agents.debit.sizes import MatcherShape, Reckoning
from agents.loading import open_checkpoint
from agents.training import exploring
from agents.training.imagined import ImaginedCore
from agents.training.start import choose_network
from imagenav_gym import Action, ImageNavError, make_core
from imagenav_gym.datasets.pairs import PairSampler
from imagenav_gym.datasets.sources import HouseSeed
from imagenav_gym.navigation.ranges import free_ranges
from imagenav_gym.protocols import Protocol
from tests.conftest import DATA
from tests.toys import TINY_MATCHER, tiny_recipe
from zoo import train
from zoo.recipes import load_recipe

SENSING = msgspec.structs.replace(TINY_MATCHER, binocular=MatcherShape(16, 2, 8, senses=True))


def test_a_free_range_is_where_a_walking_body_stops():
    mesh, rng = HouseSeed(7).navmesh(0.1, 1.5), np.random.RandomState(0)
    points, yaws = mesh.random_points(rng, 30), rng.uniform(0, math.tau, (30, 2))
    walked = np.zeros(yaws.shape)
    for (row, ray), yaw in np.ndenumerate(yaws):
        place = points[row]
        for _ in range(12):
            place = mesh.move(place, place - 0.25 * np.array([math.sin(yaw), 0, math.cos(yaw)]))
        walked[row, ray] = math.dist(place[::2], points[row, ::2])
    # Habitat refuses a whole step that would end nearer to another island, so a body may stop one step short.
    gaps = free_ranges(mesh, points, yaws, 3) - walked
    assert (gaps.min(), np.median(gaps)) == pytest.approx((0, 0), abs=0.01)
    assert gaps.max() < 0.26
    assert not free_ranges(mesh, points + 100, yaws, 3).any()


def test_lookalikes_resemble_their_goal_and_not_all_show_it():
    plain, alike = (PairSampler([[HouseSeed(7)]], Protocol(), lookalikes=count).draw(48) for count in (0, 7))
    patches = [x.images.reshape(-1, 2, 7, 16, 7, 16, 3).mean((3, 5)) for x in (plain, alike)]
    gaps = [np.median(abs(x[:, 0] - x[:, 1]).mean((1, 2, 3))) for x in patches]
    assert gaps[1] < 0.7 * gaps[0]
    assert 0.05 < (alike.visibility > 0.2).mean() < 0.95


def senses(frame, place=(0, 0), heading=(1, 0), logit=-9):
    values = [0] * 17, place, heading, [0], [logit, logit], [frame] * 12
    return torch.cat(Sensed(*(torch.tensor([value], dtype=torch.float32) for value in values)), 1)


def test_a_sighting_is_carried_along_until_a_better_one_comes():
    reckoner = Reckoner(Reckoning(turn_angle=90))
    track = torch.zeros(1, reckoner.track_size)
    steps = [
        (-1, senses(1, place=(2, 1), logit=2), (2, 1)),
        (Action.FORWARD, senses(2), (1.75, 1)),
        (Action.FORWARD, senses(2), (1.75, 1)),  # the same frame: it is stuck
        (Action.LEFT, senses(3), (1, -1.75)),
        (Action.FORWARD, senses(4, place=(5, 5), logit=0), (0.75, -1.75)),
        (Action.RIGHT, senses(5, place=(5, 5), logit=4), (5, 5)),
    ]
    for action, sensed, expected in steps:
        facts, track = reckoner(sensed, torch.tensor([action + 1]), track)
        assert reckoner.goal(track)[0, :2].tolist() == pytest.approx(expected, abs=1e-3)
        assert facts.shape == (1, reckoner.facts_size)


def test_imagined_senses_point_at_a_goal_that_is_in_view():
    core = ImaginedCore("ImageNav-v0", 24, scenes=[7])
    core.seed(0)
    core.reset()
    for attempt in core.attempts.values():
        attempt.position, attempt.yaw = attempt.episode.goal_position, attempt.episode.goal_yaw - 0.3
    sensed = core.observe()["senses"]
    assert np.median(sensed[:, 17:21], 0) == pytest.approx([0, 0, math.cos(0.3), math.sin(0.3)], abs=0.15)


def test_imagined_ranges_miss_what_is_low_and_near_as_a_camera_does():
    core = ImaginedCore("ImageNav-v0", 64, scenes=[7])
    core.seed(0)
    core.reset()
    for _ in range(25):
        core.step([Action.FORWARD] * 64)
    blocked = np.array([attempt.collided for attempt in core.attempts.values()])
    ahead = np.exp(core.observe()["senses"][blocked, 8]) - NEAREST
    assert (ahead > 0.6).mean() > 0.1
    assert (ahead < 0.4).mean() > 0.2


def test_exploring_pays_for_new_ground_once_and_fines_a_wrong_stop():
    envs = exploring.Exploring(make_vec_env("ImageNav-v0", 1, seed=0, scenes=[7]), 100, 7)
    envs.reset()
    rewards, cells = [], set()
    for action in [Action.LEFT, *([Action.FORWARD] * 8 + [Action.LEFT] * 9) * 6]:
        _, (reward,), _, (info,) = envs.step(np.array([action]))
        rewards.append(reward)
        cells.add(tuple(np.floor(info["position"][::2])))
    assert sum(reward > 50 for reward in rewards) == len(cells) - 1 > 0
    assert envs.step(np.array([Action.STOP]))[1][0] == pytest.approx(exploring.STEP - 7)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    steps = {"n_timesteps": 16, "n_envs": 2, "n_steps": 4, "n_epochs": 1, "n_minibatches": 1}
    stages = {"rpev": {"n_pairs": 8, "batch_size": 4, "val_pairs": 4}, "dagger": steps, "practice": steps, "ppo": steps}
    agent = {"size": msgspec.to_builtins(SENSING), "hidden_size": 8}
    options = {"scenes": [7], "turn_angle": 30}
    folder = tmp_path_factory.mktemp("senses")
    return train.main(tiny_recipe(folder, extends="debit-nano", agent=agent, stages=stages, env_kwargs=options))


def test_a_policy_trains_on_imagined_then_real_senses_and_forgets_between_episodes(run):
    agent = load_agent(run)
    assert (agent.steps, agent.header.network.extractor.reckoning.turn_angle) == (48, 30)
    assert agent.header.network.reads_chart
    core = make_core("ImageNav-v0", 2, scenes=[7], turn_angle=30)
    core.reset()
    first = core.observe()
    fresh = agent.probabilities(first, [True, True])
    core.step([Action.LEFT] * 2)
    agent.probabilities(core.observe(), [False, False])
    again = agent.probabilities(first, [True, False])
    assert again[0] == pytest.approx(fresh[0], abs=1e-6)
    assert again[1] != pytest.approx(fresh[1], abs=1e-6)
    assert agent.belief.shape == (2, 3)


def test_a_stored_policy_without_a_chart_is_trained_further_as_it_is():
    source = open_checkpoint(DATA / "checkpoint_v1" / "senses.safetensors")
    source.header.stages["ppo"] = StageRecord(progress=1)
    recipe = load_recipe("debit-nano")
    recipe = recipe.but(agent=recipe.agent.but(size=source.header.network.extractor, hidden_size=8))
    networks = [choose_network(x, 4, source.header.protocol, source) for x in (recipe, recipe.but(encoder_only=True))]
    assert [network.reads_chart for network in networks] == [False, True]


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["debit-nano", "--set", "agent.adapters:true"], "adapters_only"),
        (["debit-nano", "--set", "agent.freeze:false"], "agent.reads to tokens"),
        (["debit-nano", "--skip", "rpev"], "pre-trained"),
        (["debit-nano-adapted", "--only", "ppo", "--set", "stages.ppo.imagined:true"], "imagined to false"),
    ],
)
def test_settings_that_senses_rule_out_are_refused(tmp_path, arguments, remedy):
    with pytest.raises(ImageNavError, match=remedy):
        train.main([*arguments, "-f", str(tmp_path), "--env-kwargs", "scenes:[7]"])
