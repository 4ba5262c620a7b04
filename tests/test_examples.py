"""The programs in examples/, with fewer steps."""

import importlib.util
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image
from sb3_contrib import RecurrentPPO

from agents import load_encoder, make_vec_env
from tests.conftest import DATA

EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_the_random_walk_is_filmed(tmp_path):
    example("random_walk")["main"](tmp_path / "walk.gif", steps=3)
    with Image.open(tmp_path / "walk.gif") as video:
        assert (video.n_frames, video.size) == (4, (960, 320))


def test_stock_recurrent_ppo_keeps_a_pretrained_encoder_and_trains_its_adapters(capsys):
    source = DATA / "checkpoint_v1" / "matcher.safetensors"
    model = example("debit_in_sb3")["main"](source, steps=4, n_steps=2)
    assert type(model) is RecurrentPPO
    assert re.search(r"ortho_init=True, ([1-9]\d*) of \1 pre-trained", capsys.readouterr().out)
    before, after = load_encoder(source)["weights"], model.policy.features_extractor.binocular.state_dict()
    adapters = [name for name in after if name.endswith("adapter.up.weight")]
    assert any(not torch.equal(after[name], before.get(name, 0 * after[name])) for name in adapters)


def test_the_new_extractor_trains():
    model = example("new_extractor")["main"](steps=8, n_steps=2)
    assert model.num_timesteps == 8
    assert all(parameter.grad.any() for parameter in model.policy.features_extractor.parameters())


def test_the_oracle_succeeds_in_the_own_scene(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["own_scene.py"])
    runpy.run_path(str(EXAMPLES / "own_scene.py"), run_name="__main__")
    assert capsys.readouterr().out.count("of flat: success 1") == 3


def test_the_rl_zoo_hyperparameters_suit_recurrent_ppo():
    """What can be checked without RL Zoo."""
    settings = example("rl_zoo")["hyperparams"]["default"]
    options = {key: value for key, value in settings.items() if key not in ("n_envs", "n_timesteps", "monitor_kwargs")}
    envs = make_vec_env("ImageNav-Houses-v0", 1, scenes=[7])
    assert RecurrentPPO(env=envs, **options | {"n_steps": 2}).learn(2).num_timesteps == 2


@pytest.mark.skipif(not importlib.util.find_spec("rl_zoo3"), reason="rl_zoo3 is not installed")
def test_rl_zoo_trains_with_the_documented_command(tmp_path, monkeypatch):
    command = shlex.split(example("rl_zoo")["__doc__"].partition("python -m ")[2].replace("\\", ""))
    brief = ["-n", "4", "-params", "n_steps:2", "n_envs:2", "--env-kwargs", "scenes:[7]", "max_steps:2"]
    monkeypatch.chdir(EXAMPLES.parent)
    monkeypatch.setattr(sys, "argv", [*command, *brief, "--eval-freq", "4", "-f", str(tmp_path)])
    runpy.run_module(command[0], run_name="__main__")
    (folder,) = (tmp_path / "ppo_lstm").iterdir()
    assert RecurrentPPO.load(folder / "ImageNav-Houses-v0.zip").num_timesteps == 4
    assert "success,spl" in (folder / "0.monitor.csv").read_text()
