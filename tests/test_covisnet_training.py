"""CoViS-Net through `zoo.train`, `load_agent` and the multi-robot environments."""

import re
import runpy
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
import yaml

from agents import load_agent, load_encoder, load_robot, make_vec_env
from agents.checkpoints import CHECKPOINT, StageRecord, read_checkpoint, save_checkpoint
from agents.covisnet import samples
from agents.covisnet.extractor import stray
from agents.covisnet.objective import PoseAndMap
from agents.covisnet.poses import Poses
from agents.layers.extractor import GoalCache
from imagenav_gym import make_core
from imagenav_gym.datasets.groups import GroupSampler
from imagenav_gym.datasets.sources import HouseSeed
from imagenav_gym.envs.registration import make_team_core
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import make_team_protocol
from imagenav_gym.teams.poses import relative_poses
from tests.conftest import DATA
from tests.covisnets import tiny_network, tiny_shape
from zoo import train
from zoo.recipes import load_recipe

SMALL = {"scenes": [7], "width": 56, "height": 56}
PPO = {"n_timesteps": 8, "n_envs": 2, "n_steps": 4, "n_epochs": 1}


def run(folder, parent, *arguments, kind="matcher", **fields):
    recipe = {"extends": parent, "env_kwargs": SMALL, "precision": "float32", "seed": 0}
    recipe["agent"] = {"covisnet": msgspec.to_builtins(tiny_shape(kind)), "hidden_size": 8}
    (folder / "tiny.yaml").write_text(yaml.safe_dump(recipe | fields))
    return train.main([str(folder / "tiny.yaml"), "-f", str(folder), *map(str, arguments)])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    stages = {"pose": {"n_groups": 4, "batch_size": 2, "val_groups": 1}}
    return run(tmp_path_factory.mktemp("pose"), "covisnet-nano", stages=stages)


def started(env_id, teams=1, **options):
    core = make_team_core(env_id, teams, **SMALL | {"mount": "level"} | options)
    core.seed(0)
    core.reset()
    return core


def test_the_recipes_keep_the_papers_settings_and_s_and_f_are_keys():
    paper, six = load_recipe("covisnet"), load_recipe("covisnet-6d", {"agent.covisnet.features": 48})
    shape, stage = paper.agent.covisnet, paper.stages.pose
    assert (shape.tokens, shape.features, len(shape.layers.reducer), len(shape.layers.pose)) == (128, 24, 6, 8)
    assert (stage.optimizer, stage.learning_rate, stage.weight_decay, stage.edge_dropout) == (
        "adamw",
        1e-3,
        0.0025,
        0.3,
    )
    assert (six.agent.covisnet.features, six.env_kwargs) == (48, {"protocol": "covisnet-6d"})
    for name, tokens, cause in ("covisnet", 257, "at most .* 256"), ("covisnet-nano", 32, "49 `tokens`"):
        with pytest.raises(ImageNavError, match=cause):
            load_recipe(name, {"agent.covisnet.tokens": tokens})


@pytest.mark.parametrize(("kind", "mount"), [("transformer", "6d"), ("matcher", "level")])
def test_the_loss_reaches_every_weight_and_falls_and_dinov2_sees_an_image_once(kind, mount, monkeypatch):
    seen, features = [], samples.dinov2_features
    monkeypatch.setattr(
        samples, "dinov2_features", lambda shape, images: seen.append(len(images)) or features(shape, images)
    )
    protocol = make_team_protocol(robots=3, width=56, height=56, mount=mount)
    groups = GroupSampler([HouseSeed(7)], protocol, depth=kind == "matcher")
    objective = PoseAndMap(tiny_network(kind).requires_grad_(), groups, groups, epochs=8)
    batch, *_ = (objective.batch(2) for _ in range(8))
    assert sum(seen) == 4 * 3
    optimiser, losses = torch.optim.Adam(objective.parameters(), 1e-3), []
    for _ in range(6):
        optimiser.zero_grad()
        losses.append(objective(batch)["loss"].mean())
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0]
    idle = [name for name, weight in objective.named_parameters() if weight.grad is None or not weight.grad.any()]
    assert all("matcher.decoder_norm" in name for name in idle)
    assert objective(batch | {"heard": batch["heard"] & False})["loss"].isfinite().all()


def test_a_run_is_validated_and_stores_no_dinov2(trained):
    checkpoint = read_checkpoint(trained / CHECKPOINT)
    measures = checkpoint.header.stages["pose"].measures
    assert {"val/median_metres", "val/inside_90", "val/dice", "val/dice_alone"} <= measures.keys()
    assert checkpoint.header.protocol.mount == "level"
    assert load_encoder(trained)["weights"].keys() == tiny_network("matcher").state_dict().keys()
    assert not any("blocks" in name or "patches" in name for name in checkpoint.weights)


def test_the_agent_uses_only_the_delivered_messages(trained):
    core = started("RelativeLocalization-Houses-v0", 2, robots=3, delay=0.1, loss=0.4, maps=True)
    agent, robot, sent = load_agent(trained), load_robot(trained), []
    agent.protocol = core.protocol
    for step in range(5):
        observations = core.observe()
        sent.append([robot.encode(frame) for frame in observations["rgb"][1]])
        action = agent.act(observations, [step == 0] * 2)
        core.step(action)
    assert (observations["ages"][1] > 0).any()
    for own, ages in enumerate(observations["ages"][1]):
        peers = [peer for peer in range(3) if peer != own and ages[peer] >= 0]
        estimate = robot.estimate(sent[-1][own], [sent[-1 - ages[peer]][peer] for peer in peers])
        expected = [estimate.position, estimate.rotation, estimate.position_variance, estimate.rotation_variance]
        np.testing.assert_allclose(action["poses"][1, own, peers], np.column_stack(expected), atol=5e-3)
        np.testing.assert_allclose(action["maps"][1, own], estimate.map, atol=5e-3)

    agent.keep([1])
    assert agent.act(core.observe([False, True]), [False])["poses"].shape == (1, 3, 3, 11)
    with pytest.raises(ImageNavError, match="remembers 1 teams"):
        agent.act(core.observe(), [False, False])
    with pytest.raises(ImageNavError, match="add a first axis"):
        agent.act({key: value[0] for key, value in observations.items()}, [True])
    agent.protocol = make_team_protocol(message_bytes=100)
    with pytest.raises(ImageNavError, match="message_bytes=2368"):
        agent.act(observations, [True, True])


def test_with_every_message_lost_its_followers_stop(trained):
    core = started("Formation-Houses-v0", loss=1.0)
    np.testing.assert_array_equal(load_agent(trained).act(core.observe(), [True]), np.zeros((1, 3, 3)))


def test_a_followers_gap_leads_to_its_place():
    attempt = started("Formation-Houses-v0", robots=5).attempts[0]
    for _ in range(10):
        attempt.step(np.random.default_rng(0).uniform(-1, 1, (5, 3)))
    truth = (torch.tensor(field[:, 0]) for field in relative_poses(attempt.eyes, attempt.rotations))
    ahead, left, turn = stray(Poses.exact(*truth), torch.tensor(attempt.offsets)).numpy().T
    sin, cos = np.sin(attempt.yaws), np.cos(attempt.yaws)
    reached = attempt.positions[:, ::2] + np.stack([-sin * ahead - cos * left, sin * left - cos * ahead], 1)
    np.testing.assert_allclose(reached, attempt.places[10], atol=2e-3)
    np.testing.assert_allclose(np.exp(1j * (attempt.yaws + turn)), np.exp(1j * attempt.yaws[0]), atol=1e-6)


@pytest.mark.parametrize("model", ["pose", "all", "debit"])
def test_a_formation_policy_trains_and_acts_on_what_it_trained_on(trained, tmp_path, model):
    source, parent = trained, "covisnet-formation"
    fields = {"agent": {"covisnet": msgspec.to_builtins(tiny_shape("matcher", policy_reads=model)), "hidden_size": 8}}
    if model == "debit":
        source, parent = tmp_path / CHECKPOINT, "debit-nano-formation"
        sample = read_checkpoint(DATA / "checkpoint_v1" / "matcher.safetensors")
        save_checkpoint(source, msgspec.structs.replace(sample.header, stages={"rpev": StageRecord(1)}), sample.weights)
        fields = {"agent": {"size": msgspec.to_builtins(load_encoder(source)["size"]), "hidden_size": 8}}
    stages = {"practice": PPO if model == "pose" else None, "ppo": PPO}
    folder = run(tmp_path, parent, "--pretrained", source, stages=stages, **fields)
    before, after = (load_encoder(name)["weights"] for name in (source, folder))
    assert all(torch.equal(before[name], weight) for name, weight in after.items())

    agent, core = load_agent(folder), started("Formation-Houses-v0", delay=0.1)
    assert hasattr(agent.policy.features_extractor, "floor") == (model == "all")
    assert agent.policy.action_net.log_std.unique().numel() == 3
    envs = make_vec_env("Formation-Houses-v0", 1, seed=0, delay=0.1, **SMALL)
    views, memory = envs.reset(), torch.zeros(2, 8)
    for step in range(4):
        action = agent.act(core.observe(), [step == 0])
        with torch.no_grad():
            tensors = {key: torch.from_numpy(value) for key, value in views.items()}
            memory, _ = agent.policy.step(tensors, memory, torch.tensor([step == 0] * 2), GoalCache())
            np.testing.assert_allclose(action[0, 1:], agent.policy.action_net(memory), atol=1e-6)
        core.step(action)
        views, *_ = envs.step(action[0, 1:])
    assert (views["age"] > 0).all()


def test_imagenav_takes_the_goal_as_the_peer_and_may_train_the_network(trained, tmp_path):
    stages = {"dagger": None, "ppo": PPO}
    folder = run(tmp_path, "covisnet-imagenav", "--pretrained", trained, "--set", "agent.freeze:false", stages=stages)
    before, after = (load_encoder(name)["weights"]["pack.weight"] for name in (trained, folder))
    assert not torch.equal(before, after)
    core = make_core("ImageNav-Houses-v0", 1, scenes=[7])
    core.reset()
    assert load_agent(folder).probabilities(core.observe(), [True]).shape == (1, 4)


def test_stock_recurrent_ppo_keeps_the_pretrained_network(trained, capsys):
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "covisnet_recurrent_ppo.py"))
    assert example["main"](trained, steps=4, n_steps=2).num_timesteps == 4
    assert re.search(r"ortho_init=True, ([1-9]\d*) of \1 pre-trained", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("covisnet --env ImageNav-Houses-v0 --env-kwargs protocol:debit", "no pose stage in ImageNav"),
        ("debit-nano --env RelativeLocalization-Houses-v0", "no rpev stage"),
        ("covisnet-nano --env-kwargs mount:varied", "only level cameras"),
        ("covisnet-formation", "Train covisnet-nano"),
    ],
)
def test_a_recipe_that_does_not_fit_its_task_is_refused(arguments, cause, tmp_path):
    with pytest.raises(ImageNavError, match=cause):
        train.main([*arguments.split(), "--env-kwargs", "scenes:[7]", "-f", str(tmp_path)])
