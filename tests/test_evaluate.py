import collections
import json
import os
import subprocess
import sys

import gymnasium as gym
import msgspec
import numpy as np
import pytest

from agents.evaluation.evaluator import evaluate
from agents.evaluation.playing import play
from agents.evaluation.results import read_result
from agents.evaluation.selection import select_episodes
from imagenav_gym import ImageNavError, make_core
from tests.conftest import DATA, place_house_a

FEW = {"scenes": [0, 1, 2], "episodes_per_scene": 7}


def command(module, *arguments, **keywords):
    return subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)], capture_output=True, text=True, **keywords
    )


def test_the_oracle_solves_every_val_episode():
    result = evaluate("oracle")
    assert [row.index for row in result.episodes] == list(range(600))
    assert (result.env["split"], result.privileged, result.subset) == ("val", True, False)
    assert not result.trained_on_split
    assert result.metrics["success"] == 1
    assert result.metrics["spl"] >= 0.9


@pytest.mark.parametrize("agent", ["random", "oracle"])
def test_rows_do_not_depend_on_the_batch_size(agent):
    one, seven, many = (evaluate(agent, env_kwargs=FEW, n_envs=n_envs).episodes for n_envs in (1, 7, 64))
    assert one == seven == many
    assert len(one) == 21


def test_rows_replay_in_a_gymnasium_env():
    env = gym.make("ImageNav-Houses-v0", **FEW)
    rows = evaluate("random", env_kwargs=FEW, seed=1).episodes
    assert rows != evaluate("random", env_kwargs=FEW, seed=2).episodes
    for row in rows + evaluate("oracle", env_kwargs=FEW, episodes=3).episodes:
        assert env.reset(options={"episode": row.index})[1]["distance_to_goal"] == row.start_distance
        infos = [env.step(int(action))[4] for action in row.actions]
        assert all(infos[-1][key] == getattr(row, key) for key in ("success", "spl", "soft_spl", "distance_to_goal"))
        assert (row.steps, row.collisions) == (len(infos), sum(info["collided"] for info in infos))


def test_a_policys_memory_follows_its_episodes():
    class Counting:
        """Turns as often as the goal image's first byte says, and stops."""

        left = np.zeros(5, int)

        def probabilities(self, observations, episode_starts):
            assert (episode_starts == (observations["prev_action"] == 0)).all()
            self.left = np.where(episode_starts, observations["imagegoal"][:, 0, 0, 0] % 9, self.left - 1)
            return np.eye(4)[np.where(self.left > 0, 2, 0)]

        def keep(self, rows):
            self.left = self.left[rows]

    core, env = make_core("ImageNav-Houses-v0", 5, **FEW), gym.make("ImageNav-Houses-v0", **FEW)
    rows = list(play(Counting(), core, select_episodes(core.episodes)))
    assert sorted(row.index for row in rows) == list(range(21))
    for row in rows:
        assert row.actions == "2" * (env.reset(options={"episode": row.index})[0]["imagegoal"][0, 0, 0] % 9) + "0"


@pytest.mark.parametrize("count", [3, 9, 18])
def test_a_subset_is_even_over_scenes_and_difficulties(count):
    episodes = make_core("ImageNav-Houses-v0", **FEW).episodes
    chosen = select_episodes(episodes, count)
    assert all(episodes[index] == episode for index, episode in chosen.items())
    for field in "source", "difficulty":
        assert (
            list(collections.Counter(getattr(episode, field) for episode in chosen.values()).values())
            == [count // 3] * 3
        )
    assert len(select_episodes(episodes, 1000)) == 21


def test_train_and_evaluate_on_hm3d(tmp_path):
    place_house_a(tmp_path / "data/scene_datasets/hm3d/example/00000-A/A.basis.glb")
    trained = command(
        "zoo.train", "debit-nano", "--env", "ImageNav-HM3D-v0", "--env-kwargs", "turn_angle:30", "-n", 64, cwd=tmp_path
    )
    assert trained.returncode == 0, trained.stderr
    scored = command("zoo.evaluate", "logs/debit-nano_1", "--episodes", 6, "-o", "new/result.json", cwd=tmp_path)
    assert "example (the only split on disk)" in scored.stdout, scored.stderr
    result = json.loads((tmp_path / "new/result.json").read_text())
    assert (result["env_id"], result["env"]["generated"], result["subset"]) == ("ImageNav-HM3D-v0", True, True)
    assert (result["env"]["protocol"]["turn_angle"], len(result["episodes"])) == (30, 6)
    assert result["trained_on_split"]
    assert result["navmeshes"] == {"A": "file"}
    assert result["metrics"]["spl"] == pytest.approx(np.mean([row["spl"] for row in result["episodes"]]))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["random", "--env", "ImageNav-HM3D-v0"], "No HM3D scenes"),
        (["random", "--env", "CartPole-v1"], "no environment"),
        (["random", "--env-kwargs", "split=val"], "key:value"),
        (["random", "--episodes", "0"], "at least 1"),
        (["random", "-o", "."], "Cannot write"),
    ],
)
def test_a_mistake_ends_the_command_with_one_line(tmp_path, arguments, cause):
    done = command("zoo.evaluate", *arguments, cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert cause in done.stderr


def test_another_package_called_agents_is_named(tmp_path):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents" / "__init__.py").touch()
    done = command("zoo.evaluate", "random", cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert "another module named `agents`" in done.stderr


def test_a_stored_result_opens_whole(tmp_path):
    stored = json.loads((DATA / "result_v1.json").read_text())
    opened = msgspec.to_builtins(read_result(DATA / "result_v1.json"))
    assert {key: opened[key] for key in stored} == stored
    (tmp_path / "newer.json").write_text(json.dumps(stored | {"format_version": 99}))
    with pytest.raises(ImageNavError, match="Upgrade"):
        read_result(tmp_path / "newer.json")
