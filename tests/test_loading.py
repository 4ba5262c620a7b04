"""The checkpoint format, and the agent that `load_agent` makes of it."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

from agents import checkpoints, load_agent
from agents.checkpoints import CHECKPOINT, read_checkpoint, save_checkpoint
from agents.layers.extractor import GoalCache
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import Protocol
from tests.conftest import DATA
from tests.toys import noise_observations, tensors

SAMPLES = DATA / "checkpoint_v1"
SAMPLE = SAMPLES / "vit.safetensors"


def episode():
    """Four steps in three rows. The middle row starts anew, with another goal, on the third."""
    goals = noise_observations(3, seed=9)["imagegoal"]
    for step in range(4):
        if step == 2:
            goals[1] = goals[0]  # In place, as an environment that reuses its arrays would.
        yield noise_observations(3, seed=step) | {"imagegoal": goals}, np.array([step == 0, step in (0, 2), step == 0])


def play(agent):
    return np.array([agent.probabilities(*step) for step in episode()])


@pytest.fixture
def run(tmp_path):
    shutil.copy(SAMPLE, tmp_path / CHECKPOINT)
    return tmp_path


def rewrite(path, change):
    """Edit a checkpoint as another release might have written it, with a right checksum."""
    with safetensors.safe_open(SAMPLE, "pt") as file:
        envelope = json.loads(file.metadata()["imagenav"])
    weights = safetensors.torch.load_file(SAMPLE)
    change(envelope, weights)
    envelope["crc32"] = checkpoints._checksum(envelope["header"], weights)
    safetensors.torch.save_file(weights, path, {"imagenav": json.dumps(envelope)})


@pytest.mark.parametrize("name", ["vit", "matcher", "senses", "chart", "siamese", "early-fusion"])
def test_version_1_files_open_and_act_as_they_did(name):
    agent = load_agent(SAMPLES / f"{name}.safetensors", "cpu")
    assert (agent.env_id, agent.env_kwargs, agent.steps) == ("ImageNav-Houses-v0", {"max_steps": 500}, 1024)
    assert agent.protocol == Protocol(max_steps=500)
    np.testing.assert_allclose(play(agent), json.loads((SAMPLES / "probabilities.json").read_text())[name], atol=1e-4)


def test_a_version_1_file_of_an_unfinished_run_gives_its_stages_heads_and_optimiser():
    sample = read_checkpoint(SAMPLE)
    assert sample.header.reached() == {"croco": 1, "rpev": 1, "ppo": 0.5}
    assert (sample.header.stages["ppo"].samples, sample.header.time_left) == (1024, 60)
    assert sample.heads["rpev"].keys() == load_agent(SAMPLE).heads["rpev"].keys() == {"0.weight"}
    assert sample.optimiser.keys() == {f"actor.bias.{key}" for key in ("step", "exp_avg", "exp_avg_sq")}


def test_a_saved_agent_is_the_same_agent(tmp_path):
    agent = load_agent(SAMPLE)
    save_checkpoint(tmp_path / CHECKPOINT, agent.header, agent.policy.parts().state_dict())
    again = load_agent(tmp_path)
    assert again.header == agent.header
    np.testing.assert_array_equal(play(again), play(agent))
    assert [path.name for path in tmp_path.iterdir()] == [CHECKPOINT]


def test_it_encodes_each_goal_once_and_equals_the_uncached_policy():
    agent, encoded = load_agent(SAMPLE, "cpu"), []
    policy, memory, expected = agent.policy, torch.zeros(3, agent.header.network.hidden_size), []
    for observations, starts in episode():
        memory, _ = policy.step(tensors(observations), memory, torch.tensor(starts), GoalCache())
        expected.append(policy.action_net(memory).softmax(1).detach())
    policy.features_extractor.binocular.encoder.register_forward_pre_hook(lambda _, x: encoded.append(len(x[0])))
    np.testing.assert_allclose(play(agent), np.array(expected), atol=1e-6)
    assert sum(encoded) == 4 * 3 + 3 + 1


@pytest.mark.parametrize("rows", [[2, 1], np.array([True, False, True])])
def test_keep_narrows_the_memory(rows):
    agent = load_agent(SAMPLE)
    expected = play(agent)
    for step, (observations, starts) in enumerate(episode()):
        if step == 1:
            agent.keep(rows)
        kept = rows if step else slice(None)
        probabilities = agent.probabilities({key: value[kept] for key, value in observations.items()}, starts[kept])
        np.testing.assert_allclose(probabilities, expected[step][kept], atol=1e-6)


def test_act_samples_the_distribution_or_takes_its_mode():
    agent, starts = load_agent(SAMPLE, seed=0), np.ones(400, bool)
    observations = {key: value.repeat(400, 0) for key, value in noise_observations(1, height=8, width=8).items()}
    probabilities, actions = agent.probabilities(observations, starts)[0], agent.act(observations, starts)
    np.testing.assert_allclose(np.bincount(actions, minlength=4) / 400, probabilities, atol=0.07)
    np.testing.assert_array_equal(load_agent(SAMPLE, seed=0).act(observations, starts), actions)
    assert (agent.act(observations, starts, deterministic=True) == probabilities.argmax()).all()


def test_bfloat16_is_close_and_only_on_request():
    assert 0 < np.abs(play(load_agent(SAMPLE, precision="bfloat16")) - play(load_agent(SAMPLE))).max() < 0.05


def test_bad_calls_are_explained():
    agent, observations = load_agent(SAMPLE), noise_observations(2)
    with pytest.raises(ImageNavError, match="add a first axis"):
        agent.act({key: value[0] for key, value in observations.items()}, True)
    with pytest.raises(ImageNavError, match="imagegoal"):
        agent.act({"rgb": observations["rgb"]}, [True, True])
    with pytest.raises(ImageNavError, match="RGB"):
        agent.act(observations | {"rgb": observations["rgb"][..., :1]}, [True, True])
    agent.act(observations, [True, True])
    with pytest.raises(ImageNavError, match="keep"):
        agent.act(noise_observations(1), [False])
    with pytest.raises(ImageNavError, match="no checkpoint at"):
        load_agent("nowhere")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-100],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda data: data.replace(b"500", b"900"),
        lambda data: b"version https://git-lfs.github.com/spec/v1\n",
        lambda data: safetensors.torch.save({"weight": torch.zeros(1)}),
    ],
)
def test_a_damaged_file_is_refused(run, damage):
    (run / CHECKPOINT).write_bytes(damage(SAMPLE.read_bytes()))
    with pytest.raises(ImageNavError, match=f"{CHECKPOINT} is damaged"):
        load_agent(run)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda envelope, weights: envelope.update(format_version=2), "format version 2"),
        (lambda envelope, weights: envelope["header"]["network"].update(layers=2), "does not know.*layers"),
        (lambda envelope, weights: envelope["header"]["network"]["extractor"]["monocular"].update(x=2), "not know"),
        (lambda envelope, weights: envelope["header"]["protocol"].update(wind=2), "does not know.*wind"),
        (lambda envelope, weights: envelope["header"]["network"].update(hidden_size=10**6), "do not fit"),
        (lambda envelope, weights: weights.pop("actor.bias"), "actor.bias"),
    ],
)
def test_a_file_from_a_later_release_is_never_misread(run, change, message):
    rewrite(run / CHECKPOINT, change)
    with pytest.raises(ImageNavError, match=message):
        load_agent(run)


def test_extra_notes_in_a_header_are_ignored(run):
    rewrite(run / CHECKPOINT, lambda envelope, weights: envelope["header"].update(note="later"))
    assert load_agent(run).steps == 1024


def test_a_failed_save_leaves_the_last_checkpoint(run, monkeypatch):
    sample = read_checkpoint(SAMPLE)
    header, weights = sample.header, sample.weights
    with pytest.raises(ImageNavError, match="not finite"):
        save_checkpoint(run / CHECKPOINT, header, weights | {"actor.bias": torch.full((4,), torch.nan)})

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ImageNavError, match="No space left"):
        save_checkpoint(run / CHECKPOINT, header, weights | {"actor.bias": torch.zeros(4)})
    assert [path.read_bytes() for path in run.iterdir()] == [SAMPLE.read_bytes()]


def test_importing_the_package_does_not_import_torch():
    code = "import sys, agents; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
