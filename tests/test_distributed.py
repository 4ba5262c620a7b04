"""Two ranks under torchrun, on the loopback interface. Each runs this file as a script and leaves what it saw."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from agents import CachedRecurrentPPO
from agents.checkpoints import CHECKPOINT, Network, read_checkpoint
from agents.layers.objective import Objective
from agents.training import run
from agents.training.ranks import ALONE, join_ranks
from agents.training.supervised import SupervisedTrainer
from tests.toys import STAGES, TINY_VIT, NoiseCore, tiny_recipe, vec_env
from zoo import train
from zoo.recipes import load_recipe

ROOT = Path(__file__).parents[1]


class Regression(Objective):
    batch = validate = pictures = None

    def forward(self, batch):
        return {"loss": (self.heads(self.network(batch["x"]).tanh())[:, 0] - batch["y"]).square()}


def gradients(module):
    return {name: parameter.grad.clone() for name, parameter in module.named_parameters() if parameter.grad is not None}


def supervised_gradients(ranks, rows):
    torch.manual_seed(0)
    objective = Regression(torch.nn.Linear(3, 4), torch.nn.Linear(4, 1))
    batch = {"x": torch.randn(10, 3)[rows], "y": torch.randn(10)[rows]}
    settings = load_recipe("debit-l").stages.croco.but(micro_batch_size=3)
    measures = SupervisedTrainer(objective, settings, "float32", ranks).accumulate_gradients(batch)
    return gradients(objective), measures


def ppo_gradients(ranks, envs):
    """Every process plays the same rollout in four environments, and learns from some of them."""
    torch.manual_seed(0)
    options = {"parts": Network(TINY_VIT, True, 8, 4).build().parts(), "precision": "float32"}
    model = CachedRecurrentPPO(
        "GRUPolicy", vec_env(NoiseCore(4)), n_steps=5, policy_kwargs=options, seed=0, ranks=ranks
    )
    model.play()
    measures = model.accumulate_gradients(np.arange(4)[envs])
    return gradients(model.policy.parts()), measures


def work(folder):
    seen = {"scenes": {}, "weights": {}}
    stage, save = run.Run._stage, run.save_checkpoint

    def note_stage(self, name, trainer, clock):
        stage(self, name, trainer, clock)
        seen["weights"][name] = {key: value.clone() for key, value in self.plan.learner.parts.state_dict().items()}
        seen["weights"][name] |= trainer.heads()
        playing = name in ("dagger", "ppo")
        scenes = (
            trainer.envs.unwrapped.core.dataset.sources() if playing else trainer.objective.train_pairs.scene_sets[0]
        )
        seen["scenes"][name] = [scene.name for scene in scenes]

    def note_save(*arguments):
        seen["saved"] = True
        save(*arguments)

    run.Run._stage, run.save_checkpoint = note_stage, note_save
    with join_ranks(torch.device("cpu")) as ranks:
        seen["supervised"] = supervised_gradients(ranks, slice(ranks.rank, None, 2))
        seen["ppo"] = ppo_gradients(ranks, slice(ranks.rank, None, 2))
        command = [
            str(folder / "tiny.yaml"),
            "-f",
            str(folder / "logs"),
            "--set",
            "stages.ppo.normalize_advantage:true",
        ]
        train.train(train.parse_arguments([*command, "stages.ppo.n_timesteps:32"]), "", 0, ranks)
    torch.save(seen, folder / f"{ranks.rank}.pt")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    tiny_recipe(folder, env_kwargs={"scenes": [7, 8]})
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    result = subprocess.run(
        [sys.executable, *torchrun, "-m", "tests.test_distributed", str(folder)],
        cwd=ROOT,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return folder, result.stdout, *(torch.load(folder / f"{rank}.pt") for rank in range(2))


@pytest.mark.parametrize(("name", "alone"), [("supervised", supervised_gradients), ("ppo", ppo_gradients)])
def test_two_ranks_have_the_gradient_of_one_given_both_batches(pair, name, alone):
    expected = alone(ALONE, slice(None))
    for seen in pair[2:]:
        torch.testing.assert_close(seen[name], expected, atol=1e-5, rtol=1e-4)


def test_two_ranks_end_every_stage_with_identical_weights_from_different_scenes(pair):
    _, _, first, second = pair
    assert tuple(first["weights"]) == STAGES
    torch.testing.assert_close(first["weights"], second["weights"], atol=0, rtol=0)
    for name in STAGES:
        assert len(first["scenes"][name]) == len(second["scenes"][name]) == 1
        assert first["scenes"][name] != second["scenes"][name]


def test_only_rank_0_writes_and_counters_cover_both(pair):
    folder, output, first, second = pair
    (run_folder,) = (folder / "logs").iterdir()
    assert ("saved" in first, "saved" in second, output.count("Finished after")) == (True, False, 1)
    assert len(list(run_folder.glob("events.*"))) == 1
    checkpoint = read_checkpoint(run_folder / CHECKPOINT)
    assert [(stage.samples, stage.updates) for stage in checkpoint.header.stages.values()] == [
        (8, 1),
        (8, 1),
        (16, 1),
        (32, 2),
    ]
    torch.testing.assert_close(checkpoint.weights, second["weights"]["ppo"], atol=0, rtol=0)


if __name__ == "__main__":
    work(Path(sys.argv[1]))
