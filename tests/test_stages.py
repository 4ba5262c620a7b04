"""The stages together: what each changes, how runs continue one another, and resuming after a kill."""

import csv
import multiprocessing
import os
import signal

import numpy as np
import pytest
import safetensors.torch
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agents import load_agent, make_vec_env
from agents.baselines.scripted import Oracle
from agents.checkpoints import CHECKPOINT, read_checkpoint
from agents.training import run
from agents.training.dagger import DAgger, Taught
from agents.training.optimiser import PretrainingOptimiser, optimiser_state, restore_optimisers
from agents.training.ranks import ALONE
from imagenav_gym import Action, ImageNavError
from tests.conftest import place_house_a
from tests.toys import STAGES, TINY_MATCHER, CueCore, CueExtractor, tiny_recipe, vec_env
from zoo import train
from zoo.recipes import load_recipe
from zoo.train_folder import occupy

ENCODER = "extractor.binocular.decoder.0.mlp.fc1.weight"
ADAPTER = "extractor.binocular.decoder.0.mlp.adapter.up.weight"


def trained(*arguments):
    return read_checkpoint(train.main([*map(str, arguments)]) / CHECKPOINT)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A run through all four stages."""
    return trained(*tiny_recipe(tmp_path_factory.mktemp("whole")), "--seed", 1)


def test_a_run_passes_through_every_stage_and_logs_each(whole):
    records = whole.header.stages
    assert [(name, stage.progress, stage.updates) for name, stage in records.items()] == [(s, 1, 2) for s in STAGES]
    assert (whole.header.steps, whole.heads.keys(), whole.optimiser) == (32, {"croco", "rpev"}, {})
    tags = EventAccumulator(str(whole.path.parent)).Reload().Tags()
    assert {f"{name}/loss" for name in STAGES} | {"rpev/drawing_share", "dagger/agreement"} <= set(tags["scalars"])
    assert {tag.split("/")[0] for tag in tags["scalars"] if "/val/" in tag} == {"croco", "rpev"}
    assert {tag.split("/")[0] for tag in tags["images"]} == {"croco", "rpev"}
    assert "validation is not held out" in (whole.path.parent / "plan.txt").read_text()


def test_pretraining_changes_the_encoder_and_navigation_only_its_adapters(whole, tmp_path):
    command = [*tiny_recipe(tmp_path), "--seed", 1]
    croco = trained(*command, "--only", "croco")
    rpev = trained(*command, "--skip", "dagger", "ppo")
    assert not torch.equal(croco.weights[ENCODER], rpev.weights[ENCODER])
    assert not rpev.weights[ADAPTER].any()
    for name, value in rpev.weights.items():
        if name.startswith("extractor.binocular."):
            assert torch.equal(value, whole.weights[name]) == (".adapter." not in name), name
    torch.testing.assert_close(whole.heads, rpev.heads, atol=0, rtol=0)

    later = trained(*command, "--pretrained", croco.path.parent, "--skip", "dagger")
    assert (list(later.header.stages), later.header.reached().keys()) == (["rpev", "ppo"], {"croco", "rpev", "ppo"})


def test_an_encoder_that_nothing_pretrains_learns_with_the_policy(tmp_path, capsys):
    command = [*tiny_recipe(tmp_path), "--seed", 1, "--skip", "croco", "rpev", "dagger"]
    short, long = trained(*command, "-n", 8), trained(*command)
    assert "not pre-trained, so it is not frozen" in capsys.readouterr().out
    assert not long.header.network.frozen
    assert not torch.equal(short.weights[ENCODER], long.weights[ENCODER])


def test_fewer_steps_shorten_every_stage_and_say_so(tmp_path, capsys):
    lengths = [f"stages.{key}:4000" for key in ("croco.n_pairs", "rpev.n_pairs", "dagger.n_timesteps")]
    run = trained(*tiny_recipe(tmp_path), "-n", 4, "--set", "stages.ppo.n_timesteps:8000", *lengths)
    assert [record.samples for record in run.header.stages.values()] == [2, 2, 2, 4]
    output = capsys.readouterr().out
    assert "-n shortens it in proportion, from 4,000 to 2 pairs" in output
    assert "barely trained encoder is frozen" in output


def test_instance_imagenav_goes_on_from_an_agent_with_four_actions(whole, tmp_path):
    command = tiny_recipe(tmp_path, env="InstanceImageNav-Houses-v0", env_kwargs={"scenes": [7], "input_size": 112})
    later = trained(*command, "--pretrained", whole.path, "--set", "stages.dagger.learning_rate:1e-9", "--skip", "ppo")
    assert (later.header.network.actions, list(later.header.stages), later.header.steps) == (6, ["dagger"], 48)
    for name, rows in ("actor.weight", 4), ("extractor.action_embedding.weight", 5), (ADAPTER, None):
        torch.testing.assert_close(later.weights[name][:rows], whole.weights[name])
    with pytest.raises(ImageNavError, match="teacher knows 4 actions"):
        trained(*command, "--only", "dagger", "--teacher", whole.path)
    with pytest.raises(ImageNavError, match="-adapted twin"):
        trained(*command, "--pretrained", whole.path, "--set", "agent.adapters:false")


def test_scene_sets_are_mixed_and_validated_on_val_but_never_on_test(tmp_path, monkeypatch):
    for split, name in ("train", "00000-A/A"), ("val", "00800-B/B"), ("test", "00900-C/C"):
        place_house_a(tmp_path / f"data/scene_datasets/hm3d/{split}/{name}.basis.glb")
    options = {"scenes": [7], "data_root": str(tmp_path / "data")}
    command = [*tiny_recipe(tmp_path, size=TINY_MATCHER, env_kwargs=options), "--only", "rpev"]
    seen, validate = [], run.Run._validate

    def note(self, name, trainer):
        samplers = trainer.objective.train_pairs, trainer.objective.val_pairs
        seen[:] = [[[scene.name for scene in scenes][:2] for scenes in sampler.scene_sets] for sampler in samplers]
        return validate(self, name, trainer)

    monkeypatch.setattr(run.Run, "_validate", note)
    trained(*command, "--set", "stages.rpev.scene_sets:[ImageNav-v0,ImageNav-HM3D-v0]", "stages.rpev.dense:true")
    (house, train_scenes), (same_house, val_scenes) = seen
    assert (house, train_scenes, val_scenes) == (same_house, ["A"], ["B"])


class CueTeacher:
    def __init__(self, core):
        self.core = core

    def probabilities(self, observations, episode_starts):
        return np.eye(2)[self.core.cues]


def test_dagger_learns_what_only_memory_can_tell():
    core = CueCore(16)
    envs = Taught(vec_env(core), CueTeacher(core))
    envs.share = 0
    policy = {"features_extractor_class": CueExtractor, "hidden_size": 16}
    model = DAgger("GRUPolicy", envs, 0.02, 6, None, 2, policy_kwargs=policy, seed=0).learn(3000)
    assert np.mean([episode["r"] for episode in model.ep_info_buffer]) > 0.9


@pytest.mark.parametrize(("share", "success"), [(1, True), (0, False)])
def test_the_teacher_or_the_student_acts(share, success):
    envs = make_vec_env("ImageNav-Houses-v0", 1, seed=0, scenes=[7], max_steps=300)
    envs = Taught(envs, Oracle(envs.unwrapped.core))
    envs.share, ended = share, [False]
    envs.reset()
    while not ended[0]:
        _, _, ended, infos = envs.step(np.array([Action.STOP]))
    assert (infos[0]["is_success"], len(envs.labels)) == (success, infos[0]["episode"]["l"])


def test_any_agent_can_teach(whole, tmp_path):
    student = trained(*tiny_recipe(tmp_path), "--only", "dagger", "--teacher", whole.path.parent)
    assert student.header.recipe["stages"]["dagger"]["teacher"] == str(whole.path.parent)
    # Its labels are near uniform, where the oracle's are certain.
    assert student.header.stages["dagger"].measures["imitation_loss"] == pytest.approx(np.log(4), abs=0.01)


@pytest.mark.parametrize("kind", ["adamw", "muon"])
def test_a_restored_optimiser_takes_the_same_step(kind):
    settings, inputs = load_recipe("debit-nano").stages.rpev.but(optimizer=kind), torch.randn(2, 4, 5, 5)
    networks = [torch.nn.Sequential(torch.nn.Conv2d(4, 16, 3), torch.nn.Linear(3, 2)) for _ in range(2)]
    optimisers = [PretrainingOptimiser(network, settings) for network in networks]

    def step(index):
        networks[index].zero_grad()
        networks[index](inputs).square().mean().backward()
        optimisers[index].step(0.01)

    kernel = networks[0][0].weight.clone()
    step(0)
    assert not torch.equal(networks[0][0].weight, kernel)
    state = {name: value.clone() for name, value in optimiser_state(optimisers[0].parts).items()}
    assert ("0.weight.momentum_buffer" in state) == (kind == "muon")
    networks[1].load_state_dict(networks[0].state_dict())
    restore_optimisers(optimisers[1].parts, state)
    step(0)
    step(1)
    torch.testing.assert_close(networks[0].state_dict(), networks[1].state_dict(), atol=0, rtol=0)


def train_until_killed(command, saves, midway):
    """Die after so many saves, or halfway through writing the last of them."""
    write, count = safetensors.torch.save_file, iter(range(1, 100))

    def save_file(weights, path, metadata):
        write(weights, path, metadata)
        if next(count) == saves:
            if midway:
                os.truncate(path, path.stat().st_size // 2)
            else:
                path.replace(path.parents[1] / CHECKPOINT)
            signal.raise_signal(signal.SIGKILL)

    safetensors.torch.save_file = save_file
    train.main(command)


def test_a_run_killed_in_each_stage_and_while_saving_resumes_and_finishes(tmp_path, capsys):
    command = [*tiny_recipe(tmp_path), "--save-every", "0.000001s"]
    folder, context = tmp_path / "my logs" / "tiny_1", multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["zoo.train", "torch._dynamo", __name__])

    def killed(saves, midway, *options):
        process = context.Process(target=train_until_killed, args=([*command, *options], saves, midway))
        process.start()
        process.join(120)
        process.kill()
        assert process.exitcode == -signal.SIGKILL

    killed(1, True)
    assert not (folder / CHECKPOINT).exists()
    # Each stage saves twice: halfway, and at its end.
    for index, (saves, midway) in enumerate([(2, True), (2, False), (3, True), (2, False)]):
        killed(saves, midway, "--resume")
        last = read_checkpoint(folder / CHECKPOINT)
        assert [stage.progress for stage in last.header.stages.values()] == [1] * index + [0.5] + [0] * (3 - index)
        assert {value.item() for name, value in last.optimiser.items() if name.endswith(".step")} == {1}
        assert load_agent(folder).steps == max(0, 16 * index - 24)

    steps = []
    with pytest.MonkeyPatch.context() as patch:
        save = run.Run._save
        patch.setattr(run.Run, "_save", lambda *a: (steps.append(optimiser_state(a[2].optimisers)), save(*a)))
        final = trained(folder, "--resume")
    assert [state["actor.bias.step"].item() for state in steps] == [2], "Adam went on from its saved state"
    assert final.header.stages["ppo"].measures["learning_rate"] == pytest.approx(5e-4)
    assert [(stage.progress, stage.updates) for stage in final.header.stages.values()] == [(1, 2)] * 4
    assert {name: final.header.stages[name] for name in STAGES[:3]} == {n: last.header.stages[n] for n in STAGES[:3]}
    assert torch.equal(final.weights[ENCODER], last.weights[ENCODER])
    with (folder / "progress.csv").open() as file:
        logged = [row["stage"] for row in csv.DictReader(file)]
    assert logged == sorted(logged, key=STAGES.index)
    assert set(logged) == set(STAGES)

    before = (folder / CHECKPOINT).read_bytes()
    assert train.main([*command, "--resume"]) == folder
    assert "is finished" in capsys.readouterr().out
    assert (folder / CHECKPOINT).read_bytes() == before
    assert [path.name for path in folder.parent.iterdir()] == ["tiny_1"]


def test_resuming_refuses_other_settings_and_a_folder_in_use(whole):
    folder = whole.path.parent
    with pytest.raises(ImageNavError, match="began with another `env_kwargs`"):
        trained(folder, "--resume", "--env-kwargs", "max_steps:5")
    with occupy(folder, ALONE), pytest.raises(ImageNavError, match="Another process"):
        trained(folder, "--resume")
