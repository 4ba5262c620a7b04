"""`zoo.export`: ONNX Runtime follows PyTorch. Tracing is slow, so most networks need IMAGENAV_TEST_EXPORTS=1."""

import importlib.util
import json
import os

import numpy as np
import onnx
import pytest
import torch
from msgspec.structs import replace

from agents import load_agent
from agents.baselines.resnets import EarlyFusionShape, SiameseShape
from agents.checkpoints import Header, Network, save_checkpoint
from agents.debit.sizes import MatcherShape, Reckoning
from agents.export.comparing import largest_difference
from agents.export.runtime import GOAL_ENCODER, POLICY, OnnxAgent
from agents.loading import shipped_names
from imagenav_gym import ImageNavError, make_core
from imagenav_gym.protocols import PRESETS
from tests.conftest import DATA
from tests.toys import TINY_MATCHER, TINY_RESNET, TINY_VIT, noise_observations
from zoo import export

HOUSES, INSTANCES = "ImageNav-Houses-v0", "InstanceImageNav-Houses-v0"
NANO = replace(TINY_MATCHER, binocular=MatcherShape(16, 2, 8, senses=True), reckoning=Reckoning(width=16, charts=True))
RELEASED = replace(TINY_VIT, monocular=replace(TINY_RESNET, resolution=224))
slow = pytest.mark.skipif(not os.environ.get("IMAGENAV_TEST_EXPORTS"), reason="set IMAGENAV_TEST_EXPORTS=1")


def save_agent(path, shape, adapters=False, protocol="debit", env_id=HOUSES):
    """A fresh actor and fresh adapters are about zero, and would hide errors."""
    torch.manual_seed(0)
    network = Network(shape, adapters, 16, 6 if env_id == INSTANCES else 4)
    weights = network.build().parts().state_dict()
    for name, tensor in weights.items():
        if name == "actor.weight" or ".adapter.up." in name:
            tensor.normal_()
    save_checkpoint(path, Header(network, PRESETS[protocol], env_id), weights)
    return str(path)


def test_onnx_runtime_follows_a_vit_with_adapters(tmp_path):
    source = save_agent(tmp_path / "vit.safetensors", TINY_VIT, adapters=True)
    assert export.main([source, "-o", str(tmp_path / "é x"), "--batch-size", "2"]) < 1e-4
    for name, inputs, outputs in (
        (GOAL_ENCODER, "imagegoal", "goal"),
        (POLICY, "rgb prev_action goal state episode_start", "probabilities next_state value"),
    ):
        content = (tmp_path / "é x" / name).read_bytes()
        onnx.checker.check_model(model := onnx.load_from_string(content))
        assert [one.name for one in (*model.graph.input, *model.graph.output)] == f"{inputs} {outputs}".split()
        about = json.loads({one.key: one.value for one in model.metadata_props}["imagenav"])
        assert (about["format_version"], about["protocol"]["turn_angle"]) == (1, 10)
        assert b"site-packages" not in content


@slow
def test_onnx_runtime_follows_nano_with_its_track_and_belief(tmp_path):
    source = save_agent(tmp_path / "nano.safetensors", NANO)
    assert export.main([source, "-o", str(tmp_path / "é x"), "--batch-size", "2"]) < 1e-4

    agent, exported = load_agent(source), OnnxAgent(tmp_path / "é x")
    goals = noise_observations(2)["imagegoal"]
    for step in range(3):
        inputs = noise_observations(2, step) | {"imagegoal": goals}, [step == 0, step != 1]
        np.testing.assert_allclose(exported.probabilities(*inputs), agent.probabilities(*inputs), atol=1e-4)
        np.testing.assert_allclose(exported.belief, agent.belief, atol=1e-3)


@slow
@pytest.mark.parametrize(
    "options",
    [
        pytest.param((TINY_MATCHER, True), id="nano's tokens"),
        pytest.param((SiameseShape(TINY_RESNET),), id="siamese"),
        pytest.param((EarlyFusionShape(TINY_RESNET),), id="early fusion"),
    ],
)
def test_onnx_runtime_follows_every_other_network(tmp_path, options):
    assert export.main([save_agent(tmp_path / "agent.safetensors", *options), "-o", str(tmp_path)]) < 1e-4


@slow
@pytest.mark.parametrize(
    "options",
    [(RELEASED, False, "debit-released"), (TINY_VIT, True, "instance-v3", INSTANCES)],
    ids=["224", "instance"],
)
def test_graphs_that_resize_their_images_differ_by_the_rounding_of_pixels(tmp_path, options):
    assert export.main([save_agent(tmp_path / "agent.safetensors", *options), "-o", str(tmp_path)]) < 2e-3


@slow
def test_onnx_runtime_follows_the_shipped_nano(tmp_path):
    if "debit-nano" not in shipped_names():
        pytest.skip("it is not shipped")
    assert export.main(["debit-nano", "-o", str(tmp_path)]) < 1e-4


def test_the_check_notices_a_lost_memory():
    class Forgetful:
        def probabilities(self, observations, starts):
            return other.probabilities(observations, [True])

    agent, other = (load_agent(DATA / "checkpoint_v1" / "siamese.safetensors") for _ in range(2))
    assert largest_difference(agent, Forgetful(), make_core(HOUSES, scenes=[7]), 3) > 1e-3


def test_what_cannot_be_exported_is_explained(tmp_path, monkeypatch):
    with pytest.raises(ImageNavError, match="not a policy network"):
        export.main(["oracle", "-o", str(tmp_path)])
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "onnxscript")
    with pytest.raises(ImageNavError, match=r"onnxscript.*\.\[onnx\]"):
        export.main(["oracle", "-o", str(tmp_path)])
    assert not list(tmp_path.iterdir())
