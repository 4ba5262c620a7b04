"""Nano in Instance-ImageNav: pairs of photographs, adapters on a frozen encoder, and a policy that seeks objects."""

import math
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import torch

from agents import load_agent, load_encoder, make_vec_env
from agents.baselines.scripted import Oracle
from agents.checkpoints import Network
from agents.debit.extractor import DEBiTExtractor
from agents.debit.reckoning import ObjectReckoner
from agents.debit.sizes import Reckoning
from agents.loading import open_checkpoint
from agents.training.dagger import StopTaughtPPO, Taught
from agents.training.imagined import ImaginedCore
from imagenav_gym import Action, ImageNavError, make_core
from imagenav_gym.datasets import objects
from imagenav_gym.datasets.photo_pairs import PhotoPairSampler
from tests.test_senses import SENSING, senses
from tests.toys import TINY_MATCHER, tiny_recipe
from zoo import train

ENV = "InstanceImageNav-Houses-v0"
STEPS = {"n_timesteps": 8, "n_envs": 2, "n_steps": 4, "n_epochs": 1, "n_minibatches": 1}
PAIRS = {"n_pairs": 16, "batch_size": 4, "val_pairs": 4}


def open_house(count=1):
    return make_core(ENV, count, scenes=[7], input_size=112)


def test_a_houses_objects_are_surveyed_once(monkeypatch):
    first = open_house().episodes[4].instance
    monkeypatch.setattr(objects, "generate_house", None)
    again = open_house().episodes[4].instance
    assert (again.position, again.photos) == (first.position, first.photos)
    np.testing.assert_array_equal(again.viewpoints, first.viewpoints)


def test_the_object_lies_ahead_of_its_photograph_and_at_one_place_for_both_views():
    pairs = PhotoPairSampler(open_house().dataset).draw(64)
    x, z, cos, sin = pairs.level_pose.T
    right, back = pairs.subject[:, 1].T
    carried = np.column_stack([x + cos * right + sin * back, z + cos * back - sin * right])
    np.testing.assert_allclose(pairs.subject[:, 0], carried, atol=1e-4)
    assert (abs(right) < -back * pairs.lenses[:, 1, 0]).all()
    assert pairs.lenses[:, 0, 0] == pytest.approx(math.tan(math.radians(21)))
    assert 0.05 < (pairs.visibility > 0.2).mean() < 0.6


def test_sightings_of_an_object_from_two_sides_are_averaged_and_the_tilt_is_counted():
    reckoner = ObjectReckoner(Reckoning(objects=True, charts=True))
    track = torch.zeros(1, reckoner.track_size)
    steps = [
        (-1, senses(1, (3, 1), (1, 0), 9), 4),
        (Action.LOOK_DOWN, senses(2, (3, 1.4), (-1, 0), 9), 0),
        (Action.LOOK_DOWN, senses(3), -4),
        (Action.LOOK_UP, senses(4), 0),
    ]
    for action, sensed, tilt in steps:
        facts, track = reckoner(sensed, torch.tensor([action + 1]), track)
        assert (facts.shape[1], facts[0, -1]) == (reckoner.facts_size, tilt)
    assert reckoner.goal(track)[0].tolist() == pytest.approx([3, 1.2], abs=0.02)


def test_imagined_senses_point_at_the_object_from_where_it_was_photographed():
    core = ImaginedCore(ENV, 24, scenes=[7], input_size=112)
    core.seed(0)
    core.reset()
    places = []
    for attempt in core.attempts.values():
        x, _, z = attempt.episode.photo(core.protocol).position
        ahead = np.subtract(attempt.episode.goal_position, (x, 0, z))
        attempt.position, attempt.yaw = (x, attempt.position[1], z), math.atan2(-ahead[0], -ahead[2])
        places.append((math.hypot(ahead[0], ahead[2]), 0))
    level = core.observe()["senses"]
    core.step([Action.LOOK_DOWN] * 24)
    down = core.observe()["senses"]
    assert np.median(np.linalg.norm(down[:, 17:19] - places, axis=1)) < 0.5
    assert np.median(down[:, 22]) > 0
    assert (down[:, -12:] != level[:, -12:]).any(1).all()  # a tilt changes the frame


def test_an_oracle_that_looks_down_comes_back_to_that_tilt():
    core = open_house()
    core.reset()
    oracle, actions = Oracle(core, look_down=1), []
    core.step([Action.LOOK_UP])
    while not core.attempts[0].ended:
        actions.append(oracle.probabilities({}, [False]).argmax())
        core.step(actions[-1:])
    assert actions[:2] == [Action.LOOK_DOWN] * 2 and max(actions[2:]) < Action.LOOK_UP
    assert core.attempts[0].success


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A base that has seen both kinds of pairs, drawn by a worker, and the agent that adapts it."""
    agent = {"size": msgspec.to_builtins(SENSING), "hidden_size": 8}
    common = {"agent": agent, "env_kwargs": {"scenes": [7]}}
    stages = {"rpev": PAIRS | {"workers": 1, "lookalikes": 0, "photo_share": 0.5}, "ppo": STEPS}
    stages |= {"dagger": None, "practice": None}
    folder = tmp_path_factory.mktemp("base")
    base = train.main(tiny_recipe(folder, extends="debit-nano", stages=stages, **common))
    stages = {"rpev": PAIRS, "dagger": STEPS, "practice": STEPS, "ppo": STEPS}
    folder = tmp_path_factory.mktemp("objects")
    common["env"] = "InstanceImageNav-v0"
    command = tiny_recipe(folder, extends="debit-nano-instance", stages=stages, pretrained=str(base), **common)
    return base, train.main(command), command


def test_only_adapters_and_heads_of_the_encoder_change(runs):
    base, adapted = (open_checkpoint(run).weights for run in runs[:2])
    for name, value in base.items():
        if name.startswith("extractor.binocular."):
            assert torch.equal(value, adapted[name]) != (name.split(".")[2] in ("senses", "head")), name
    assert all(value.any() for name, value in adapted.items() if ".adapter.up.weight" in name)
    assert any(".subject." in name for name in adapted)


def test_the_agent_acts_and_lends_its_encoder(runs):
    agent, core = load_agent(runs[1]), open_house(2)
    core.reset()
    assert agent.probabilities(core.observe(), [True, True]).shape == (2, 6)
    assert "val/object_within_1m" in agent.header.stages["rpev"].measures
    assert DEBiTExtractor(core.observation_space, **load_encoder(runs[1])).adapters


def test_the_loss_for_stopping_revives_a_policy_that_never_stops():
    """The teacher would always stop, which the policy never tries, so reward cannot tell it."""
    teacher = SimpleNamespace(probabilities=lambda _, starts: np.eye(4)[[Action.STOP] * len(starts)])
    parts = Network(TINY_MATCHER, False, 8, 4).build().parts()
    parts["actor"].bias.data[Action.STOP] = -30
    envs = Taught(make_vec_env("ImageNav-v0", 2, scenes=[7]), teacher, share=0)
    options = {"n_steps": 4, "learning_rate": 0.1, "policy_kwargs": {"parts": dict(parts.items())}}
    model = StopTaughtPPO("GRUPolicy", envs, stop_coef=1, **options).learn(8)
    assert (model.rollout_buffer.actions != Action.STOP).all()
    assert parts["actor"].bias[Action.STOP] > -29.5


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["--only", "ppo"], "photo_share: 1"),
        (["--set", "stages.rpev.photo_share:0.5"], "photo_share: 1"),
        (["--env", "ImageNav-Houses-v0"], "in Instance-ImageNav"),
        (["--set", "agent.adapters:false"], "needs `agent.adapters`"),
        (["--set", "stages.rpev.adapters_only:false"], "only rpev with `adapters_only`"),
    ],
)
def test_a_part_that_nothing_would_train_is_refused(runs, arguments, remedy):
    with pytest.raises(ImageNavError, match=remedy):
        train.main([*runs[2], *arguments])
