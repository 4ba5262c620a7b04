"""`zoo.train` from end to end, its plan, and the VecEnv on real houses."""

import contextlib
import math
import resource
import signal
import subprocess
import sys
import types

import numpy as np
import pytest
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agents import CachedRecurrentPPO, load_agent, make_vec_env
from agents.checkpoints import CHECKPOINT, read_checkpoint
from agents.training import memory, navigation, plan, run, supervised
from agents.training.memory import GB, Footprint, cgroup_limits, choose_micro_batch
from agents.training.ranks import ALONE
from agents.training.vec_env import CoreVecEnv
from imagenav_gym import Action, ImageNavError
from tests.toys import tiny_recipe
from zoo import train
from zoo.recipes import load_recipe, recipe_names
from zoo.train_folder import new_run_folder

HOUSES = "ImageNav-Houses-v0"
CPU = torch.device("cpu")


@pytest.fixture
def command(tmp_path):
    """PPO alone."""
    return [*tiny_recipe(tmp_path, "small"), "--only", "ppo"]


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only with steps and pairs, so that nothing depends on this machine's speed."""
    now = types.SimpleNamespace(seconds=1.0)
    now.monotonic = now.perf_counter = lambda: now.seconds
    for module in (train, plan, run, navigation, supervised):
        monkeypatch.setattr(module, "time", now)
    note_episodes = CachedRecurrentPPO._update_info_buffer

    def step(self, infos, dones):
        now.seconds += len(infos)  # One second a step.
        note_episodes(self, infos, dones)

    def learn(self, batch, *arguments):
        now.seconds += self.settings.batch_size / 10
        return accumulate(self, batch, *arguments)

    accumulate = supervised.SupervisedTrainer.accumulate_gradients
    monkeypatch.setattr(supervised.SupervisedTrainer, "accumulate_gradients", learn)
    monkeypatch.setattr(CachedRecurrentPPO, "_update_info_buffer", step)
    return now


def test_a_run_writes_its_folder_and_its_agent_acts(command, capsys):
    folder = train.main([*command, "-n", "16", "--env-kwargs", "max_steps:3", "width:64", "--seed", "5"])
    output = capsys.readouterr().out
    for words in ("from scratch", "Memory", "Expected", "16 steps in 2 updates", str(folder)):
        assert words in output
    assert folder.name == "small_1"
    assert "--seed 5" in (folder / "command.txt").read_text()
    assert load_recipe(str(folder / "config.yaml")).stages.ppo.n_timesteps == 16
    rates = EventAccumulator(str(folder)).Reload().Scalars("ppo/learning_rate")
    assert [(event.step, event.value) for event in rates] == [(8, pytest.approx(1e-3)), (16, pytest.approx(5e-4))]

    agent = load_agent(folder)
    assert (agent.env_id, agent.steps, agent.protocol.max_steps, agent.header.seed) == ("ImageNav-v0", 16, 3, 5)
    assert agent.env_kwargs == {"scenes": [7], "max_steps": 3, "width": 64}
    observations = make_vec_env(agent.env_id, 3, **agent.env_kwargs).reset()
    np.testing.assert_allclose(agent.probabilities(observations, [True] * 3).sum(1), 1, atol=1e-6)


def test_a_seed_fixes_the_weights_and_no_run_overwrites_another(command):
    folders = [train.main([*command[:-2], "--seed", seed]) for seed in "334"]
    assert [folder.name for folder in folders] == ["small_1", "small_2", "small_3"]
    first, second, other = (read_checkpoint(folder / CHECKPOINT).weights for folder in folders)
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert not torch.equal(first["actor.weight"], other["actor.weight"])


def test_a_time_budget_shrinks_rollouts_drives_schedules_and_is_kept(command, clock, capsys):
    folder = train.main([*command, "--time", "1m50s", "-n", "1e6", "--set", "stages.ppo.n_steps:16"])
    assert 100 < clock.seconds - 1 <= 110
    assert "2 environments × 16 steps is shrunk to fit --time" in capsys.readouterr().out
    rates = [event.value for event in EventAccumulator(str(folder)).Reload().Scalars("ppo/learning_rate")]
    assert len(rates) >= 8
    assert rates == sorted(rates, reverse=True)
    assert 0 < rates[-1] < 0.2 * rates[0]


def test_stages_divide_a_time_budget_and_one_that_ends_early_leaves_its_share(command, clock):
    lengths = ["stages.rpev.n_pairs:1e6", "stages.dagger.n_timesteps:1e6", "stages.ppo.n_timesteps:1e6"]
    folder = train.main([*command[:-2], "--time", "150s", "--set", *lengths, "stages.rpev.batch_size:16"])
    stages = read_checkpoint(folder / CHECKPOINT).header.stages
    assert [stage.progress for stage in stages.values()] == [1] * 4
    assert 140 < clock.seconds - 1 <= 150
    total = sum(stage.seconds for stage in stages.values())
    assert [stage.seconds / total for stage in stages.values()] == pytest.approx([0, 0.25, 0.25, 0.5], abs=0.03)


def test_a_short_stage_keeps_its_share_when_scenes_are_slow_to_open(command, clock, monkeypatch):
    def open_slowly(self):
        clock.seconds += 50
        return reset(self)

    reset = CoreVecEnv.reset
    monkeypatch.setattr(CoreVecEnv, "reset", open_slowly)
    lengths = ["stages.dagger.n_timesteps:1e6", "stages.ppo.n_timesteps:1e6"]
    folder = train.main([*command[:-2], "--only", "dagger", "ppo", "--time", "300s", "--set", *lengths])
    assert read_checkpoint(folder / CHECKPOINT).header.stages["dagger"].samples > 20
    assert clock.seconds - 1 <= 300


def test_a_resumed_run_has_the_rest_of_its_budget_unless_it_is_given_another(command, tmp_path, clock, monkeypatch):
    def interrupt(self):
        update(self)
        if self.num_timesteps >= 40:
            signal.raise_signal(signal.SIGINT)

    update, command = CachedRecurrentPPO.train, [*command, "-n", "1e6", "--time", "200s"]
    monkeypatch.setattr(CachedRecurrentPPO, "train", interrupt)
    for options, budget in ([], 200), (["--resume"], 200), (["--resume", "--time", "500s"], 500):
        clock.seconds = 1 if budget == 500 else clock.seconds
        with pytest.raises(SystemExit, match="130"):
            train.main([*command, *options])
        header = read_checkpoint(tmp_path / "my logs" / "small_1" / CHECKPOINT).header
        assert header.time_left == pytest.approx(budget - (clock.seconds - 1))


def test_a_budget_that_is_too_short_still_gives_an_agent_and_says_so(command, clock, capsys):
    assert load_agent(train.main([*command, "--time", "1s"])).steps == 2
    assert "too short" in capsys.readouterr().out


def test_divergence_keeps_the_last_timed_checkpoint(command, tmp_path, clock, monkeypatch):
    update = CachedRecurrentPPO.train

    def diverge(self):
        if self.num_timesteps == 40:
            self.rollout_buffer.returns[:] = math.inf
        update(self)

    monkeypatch.setattr(CachedRecurrentPPO, "train", diverge)
    with pytest.raises(ImageNavError, match="not finite"):
        train.main([*command, "-n", "1e6", "--save-every", "16s"])
    assert load_agent(tmp_path / "my logs" / "small_1").steps == 24


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")  # TensorBoard's writer
@pytest.mark.parametrize("room", [0, 100_000], ids=["for nothing", "for the logs"])
def test_a_full_disk_keeps_the_last_timed_checkpoint(command, tmp_path, clock, monkeypatch, room):
    update, limits = CachedRecurrentPPO.train, resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(self):
        if self.num_timesteps == 40:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        update(self)

    monkeypatch.setattr(CachedRecurrentPPO, "train", fill)
    with pytest.raises(ImageNavError, match="Is the disk full"), contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        train.main([*command, "-n", "1e6", "--save-every", "16s"])
    folder = tmp_path / "my logs" / "small_1"
    assert load_agent(folder).steps == 24
    assert not list(folder.glob("*.partial"))


def test_a_damaged_checkpoint_is_neither_resumed_nor_replaced(command):
    path = train.main(command) / CHECKPOINT
    path.write_bytes(damaged := path.read_bytes()[:-1])
    for options in ["--resume"], ["--pretrained", str(path)]:
        with pytest.raises(ImageNavError, match=f"{CHECKPOINT} is damaged"):
            train.main([*command, *options])
    assert path.read_bytes() == damaged


def test_the_list_shows_every_recipe_with_its_stages(capsys):
    with pytest.raises(SystemExit, match="0"):
        train.main(["--list"])
    rows = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    assert rows.keys() >= set(recipe_names())
    assert rows["debit-l"].endswith("ppo 200 M steps")


def test_ctrl_c_in_the_middle_of_an_update_saves(command, tmp_path, monkeypatch):
    update, handler = CachedRecurrentPPO.train, signal.getsignal(signal.SIGINT)

    def interrupt(self):
        if self.num_timesteps == 24:
            signal.raise_signal(signal.SIGINT)
        update(self)

    monkeypatch.setattr(CachedRecurrentPPO, "train", interrupt)
    with pytest.raises(SystemExit, match="130"):
        train.main([*command, "-n", "1e6"])
    assert load_agent(tmp_path / "my logs" / "small_1").steps == 16
    assert signal.getsignal(signal.SIGINT) is handler


def test_the_command_saves_on_sigterm(command, tmp_path):
    command = [sys.executable, "-m", "zoo.train", *command, "-n", "1e6"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("[") for line in process.stdout), "no line of progress"
            process.terminate()
            assert "Stopped" in process.communicate(timeout=120)[0]
        finally:
            process.kill()
    assert process.returncode == 128 + signal.SIGTERM
    assert load_agent(tmp_path / "my logs" / "small_1").header.stages["ppo"].progress < 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--env", HOUSES, "--env-kwargs", "scenes:null", "split:test"], "never for training"),
        (["--env", "Nowhere-v0"], "Nowhere-v0"),
        (["--env-kwargs", "seed:1"], "--seed"),
        (["--device", "tpu"], "no device 'tpu'"),
        (["--resume"], "no run of .* to resume"),
        (["--skip", "ppo"], "No stage is left"),
        (["--set", "stages.ppo:null"], "no ppo stage"),
        (["--set", "skip:[rpve]"], "Did you mean 'rpev'"),
        (["--set", "continues:debit-l"], "Train debit-l, then add --pretrained"),
        (["--set", "agent.size:nano", "--only", "croco"], "no croco stage"),
        (["--set", "agent.model:siamese"], "no binocular encoder"),
        (["--pretrained", "nowhere.pth"], "no checkpoint at nowhere.pth"),
        (["--only", "dagger", "--teacher", "nobody"], "no checkpoint at nobody"),
    ],
)
def test_a_mistake_is_explained_and_leaves_no_folder(command, tmp_path, options, message):
    with pytest.raises(ImageNavError, match=message):
        train.main([*command, *options])
    assert not (tmp_path / "my logs").exists()


@pytest.mark.parametrize("option", ["--time 10", "--time 0s", "--time 5x", "-n 0", "-n 1.5", "-n inf", "--seed -1"])
def test_bad_numbers_are_refused(option, capsys):
    with pytest.raises(SystemExit):
        train.parse_arguments(["debit-nano", *option.split()])
    assert option.split()[0] in capsys.readouterr().err.splitlines()[-1]


def test_numbers_are_read_as_people_write_them():
    assert [train.parse_time(text) for text in ("90s", "1.5m", "1h30m", "2d")] == [90, 90, 5400, 172_800]
    assert [train.parse_steps(text) for text in ("2e8", "200_000_000")] == [200_000_000] * 2


def test_run_folders_follow_the_highest_number_and_need_a_writable_place(tmp_path):
    for name in ("debit-t_9", "debit-t-adapted_20"):
        (tmp_path / name).mkdir()
    assert new_run_folder(tmp_path, "debit-t").name == "debit-t_10"
    (tmp_path / "a").touch()
    with pytest.raises(ImageNavError, match="-f"):
        new_run_folder(tmp_path / "a", "debit-t")


@pytest.mark.parametrize(("most", "shape"), [(5000, (16, 128)), (2047, (16, 64)), (100, (4, 16)), (0, (1, 2))])
def test_rollouts_shrink_no_further_than_they_must(most, shape):
    ppo = load_recipe("debit-l").stages.ppo.shrunk(most)
    assert (ppo.n_envs, ppo.n_steps) == shape


@pytest.mark.parametrize("limit", [4 * GB, 16 * GB, 1000 * GB])
def test_micro_batches_fit_the_machine_and_12_gb(limit):
    footprint = Footprint(weights=2 * GB, step=100_000, image=50_000_000)
    size = choose_micro_batch(footprint, 16 * 128, 129, 4096, limit, CPU)
    assert footprint.total(16 * 128, size) <= min(limit, 12 * GB)
    assert size > 1


def test_a_recipe_that_cannot_fit_is_refused_before_anything_is_allocated(monkeypatch):
    monkeypatch.setattr(memory, "cgroup_limits", lambda: [2 * GB])
    with pytest.raises(ImageNavError, match=r"there are 2\.0"):
        plan.make_plan("debit-l", load_recipe("debit-l"), ALONE)


def test_limits_of_control_groups_and_their_parents_are_found(tmp_path):
    files = {
        "cgroup": "4:memory:/old\n3:cpu:/\n0::/job/step\n",
        "memory/old/memory.limit_in_bytes": "3000\n",
        "job/memory.max": "2000\n",
        "job/step/memory.max": "max\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_limits(tmp_path / "cgroup", tmp_path) == [3000, 2000]
    assert cgroup_limits(tmp_path / "absent", tmp_path) == []


def test_the_vec_env_resets_within_the_step_and_tells_a_stop_from_a_time_limit():
    envs = make_vec_env(HOUSES, 3, seed=0, scenes=[7], max_steps=2)
    first = envs.reset()
    _, _, ended, infos = envs.step(np.array([Action.LEFT, Action.LEFT, Action.STOP]))
    assert ended.tolist() == [False, False, True]
    assert (infos[2]["episode"]["l"], infos[2]["is_success"], infos[2]["TimeLimit.truncated"]) == (1, False, False)
    observations, _, ended, infos = envs.step(np.array([Action.RIGHT, Action.STOP, Action.LEFT]))
    assert ended.tolist() == [True, True, False]
    assert [info["TimeLimit.truncated"] for info in infos] == [True, False, False]
    assert observations["prev_action"].tolist() == [0, 0, Action.LEFT + 1]
    last = infos[0]["terminal_observation"]
    assert last["prev_action"] == Action.RIGHT + 1
    np.testing.assert_array_equal(last["imagegoal"], first["imagegoal"][0])
    assert not np.array_equal(observations["imagegoal"][0], first["imagegoal"][0])
    assert envs.render().shape[2] == 3
    envs.seed(0)
    np.testing.assert_equal(envs.reset(), first)


def test_evaluate_policy_counts_its_episodes():
    turner = types.SimpleNamespace(predict=lambda *_, **__: (np.full(2, Action.LEFT), None))
    envs = make_vec_env(HOUSES, 2, scenes=[7], max_steps=3)
    rewards, lengths = evaluate_policy(turner, envs, 4, return_episode_rewards=True)
    assert (rewards, lengths) == (pytest.approx([-0.03] * 4), [3] * 4)
