"""The multi-robot tasks through `zoo.evaluate`, `zoo.leaderboard` and `zoo.enjoy`."""

import csv
import json
import math
import sys
from collections import Counter

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace
from scipy.spatial.transform import Rotation

from agents.evaluation.boards import make_boards, read_scored
from agents.evaluation.evaluator import evaluate
from agents.evaluation.formation import FORMATION_SCORING
from agents.evaluation.localization import scored_steps
from agents.evaluation.packing import Packed
from agents.evaluation.pooling import resample
from agents.evaluation.results import read_result, write_result
from agents.evaluation.selection import select_episodes
from agents.evaluation.statistics import estimate_pooled, summarise
from agents.evaluation.verification import verify
from imagenav_gym import ImageNavError, make_team_core
from imagenav_gym.envs.team.pose_measures import ScoredPairs, map_measures, pool, pose_measures
from imagenav_gym.videos.teams import in_world
from tests.conftest import DATA
from tests.test_covisnet_training import PPO, run
from tests.test_videos import read_video
from zoo import enjoy
from zoo import evaluate as evaluate_command
from zoo.leaderboard import __main__ as leaderboard
from zoo.recipes import load_recipe

LOCALIZATION, FORMATION = "RelativeLocalization-Houses-v0", "Formation-Houses-v0"
SMALL = {"scenes": [7], "episodes_per_scene": 2, "width": 56, "height": 56, "max_steps": 9, "robots": 3}
LEVEL = SMALL | {"mount": "level"}
NOISY = f"{__name__}:Noisy"


class Noisy:
    """Estimates that float16 holds exactly, and that follow from the frame alone."""

    env_id = LOCALIZATION
    calls = 0

    def __init__(self, memoryless=False):
        self.memoryless = memoryless

    def act(self, observations, episode_starts):
        Noisy.calls += 1
        rng, robots = np.random.default_rng(int(observations["rgb"].sum())), observations["ages"].shape[1]
        poses = np.dstack([rng.uniform(-1, 1, (robots, robots, 7)), rng.uniform(0.1, 1.4, (robots, robots, 4))])
        return {"poses": poses[None].astype(np.float16), "maps": rng.random((1, robots, 60, 60))}


class Drunk:
    env_id = FORMATION

    def prepare(self, protocol):
        self.shape = 1, protocol.robots, 3

    def act(self, observations, episode_starts):
        return np.random.normal(size=self.shape)


class Lost(Drunk):
    def act(self, observations, episode_starts):
        return np.full(self.shape, np.nan)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    evaluate(NOISY, LOCALIZATION, SMALL | {"loss": 0.3, "max_age": 0}, output=folder / "noisy.json")
    evaluate("oracle", LOCALIZATION, SMALL | {"loss": 0.3, "max_age": 0}, output=folder / "oracle.json")
    evaluate("random", LOCALIZATION, SMALL | {"loss": 1}, output=folder / "deaf.json")
    evaluate("pd", None, SMALL, agent_kwargs={"feed_forward": True}, output=folder / "pd.json")
    evaluate(f"{__name__}:Drunk", None, SMALL, output=folder / "drunk.json")
    return folder


@pytest.fixture(scope="module")
def covisnet(tmp_path_factory):
    stages = {"pose": {"n_groups": 2, "n_epochs": 1, "batch_size": 2, "val_groups": 1}}
    return run(tmp_path_factory.mktemp("pose"), "covisnet", kind="transformer", stages=stages)


def test_scores_are_the_environments_own_pooled_over_the_scored_steps_of_all_episodes(folder):
    result, agent = read_result(folder / "noisy.json"), Noisy()
    core, pairs, overlaps = make_team_core(LOCALIZATION, **result.env_kwargs), [], []
    assert scored_steps(core.protocol) == [2, 5, 8]
    for episode in core.episodes:
        core.reset(episodes=[episode])
        attempt = core.attempts[0]
        while not attempt.ended:
            core.step(agent.act(core.observe(), [True])) if attempt.steps % 3 == 2 else attempt.skip()
        pairs.append(attempt.scored_pairs())
        overlaps.append(attempt.map_overlaps())
    expected = pose_measures(ScoredPairs.join(pairs)) | map_measures(np.concatenate(overlaps))
    assert 0 < expected["pairs_filtered"] < expected["pairs"] == sum(row.pairs for row in result.episodes) < 36
    expected = {k.replace("pairs", "share"): v / expected["pairs"] ** ("pairs" in k) for k, v in expected.items()}
    assert result.metrics | {"share": 1} == pytest.approx(expected, abs=1e-3)
    assert result.metrics["position_error"] != pytest.approx(np.mean([row.position_error for row in result.episodes]))


@pytest.mark.parametrize(("pooling", "shape"), [("median", (41,)), ("mean", (41,)), ("gap", (41, 3))])
def test_a_resample_scores_as_its_samples_written_out(pooling, shape):
    rng = np.random.default_rng(0)
    samples, clusters, weights = rng.normal(size=shape), np.arange(41) % 4, rng.integers(3, size=(20, 5))
    weights[0, :4] = 0  # no samples
    expected = [pool(samples.repeat(row[clusters], 0), pooling) for row in weights]
    assert resample(samples, clusters, weights, pooling) == pytest.approx(expected, nan_ok=True)


def test_intervals_of_a_median_resample_scenes():
    episodes = [{"median_error": np.full(3000, float(scene))} for scene in range(21)]
    found = estimate_pooled([episodes], list(map(str, range(21))), FORMATION_SCORING)
    assert (found.means[0], found.intervals[0]) == (10, (6, 14))
    assert math.isnan(found.means[1]) and found.intervals[1] is None


def test_a_memoryless_agent_is_spared_the_steps_that_do_not_count():
    rows, calls = [], []
    for memoryless in False, True:
        Noisy.calls = 0
        rows.append(evaluate(NOISY, None, SMALL | {"delay": 0.07}, agent_kwargs={"memoryless": memoryless}).episodes)
        calls.append(Noisy.calls)
    assert rows[0] == rows[1] and calls == [18, 12]


def test_true_poses_are_privileged_exact_and_as_late_as_their_message(folder):
    oracle, pd = read_result(folder / "oracle.json"), read_result(folder / "pd.json")
    assert oracle.privileged and pd.privileged and pd.agent_kwargs == {"feed_forward": True}
    assert oracle.metrics["position_error"] < 0.002 and oracle.metrics["dice"] == 1
    assert pd.metrics["mean_error"] < evaluate("constant", FORMATION, SMALL).metrics["mean_error"] / 2
    late = evaluate("oracle", LOCALIZATION, SMALL | {"delay": 0.14})
    assert late.metrics["position_error"] == pytest.approx(2 * 0.6 / 15, abs=0.01)


def test_rows_depend_on_neither_n_envs_nor_order_and_an_evaluation_resumes(folder, tmp_path):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    arguments, progress = (f"{__name__}:Drunk", None, SMALL), []
    with pytest.raises(KeyboardInterrupt):
        evaluate(*arguments, n_envs=1, output=tmp_path / "drunk.json", on_progress=interrupt)
    evaluate(*arguments, n_envs=5, output=tmp_path / "drunk.json", on_progress=lambda done, _: progress.append(done))
    assert progress == [1, 2] and (tmp_path / "drunk.json").read_bytes() == (folder / "drunk.json").read_bytes()
    assert evaluate(*arguments, seed=1).episodes != read_result(folder / "drunk.json").episodes


def test_a_subset_takes_the_trajectories_in_turn():
    chosen = select_episodes(make_team_core(FORMATION, split="val").episodes, 18).values()
    assert set(Counter(episode.trajectory for episode in chosen).values()) == {6}
    assert len({episode.source for episode in chosen}) == 18


def test_honest_results_verify(folder):
    for path in *folder.glob("*.json"), DATA / "result_v2_localization.json", DATA / "result_v2_formation.json":
        assert verify(path).episodes == read_scored(path).result.episodes


def scaled(packed, factor=0.5):
    return Packed.of(packed.array() * factor, packed.kind)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("drunk", lambda row: {"distances": scaled(row.distances)}, "distances are not"),
        ("drunk", lambda row: {"actions": scaled(row.actions)}, "median_error is"),
        ("drunk", lambda row: {"actions": Packed.of(row.actions.array()[1:], "float16")}, "each follower and step"),
        ("drunk", lambda row: {"actions": replace(row.actions, data=b"no")}, "cannot be unpacked"),
        ("noisy", lambda row: {"cameras": scaled(row.cameras, 1.01)}, "cameras are not"),
        ("noisy", lambda row: {"dice": 0.99}, "dice is 0.99"),
        ("noisy", lambda row: {"estimates": scaled(row.estimates)}, "position_error is"),
    ],
)
def test_a_changed_row_is_rejected_even_if_the_scores_follow_it(folder, tmp_path, name, change, cause):
    result = read_result(folder / f"{name}.json")
    rows = [replace(result.episodes[0], **change(result.episodes[0])), *result.episodes[1:]]
    write_result(replace(result, episodes=rows, **summarise(rows, result.scoring)), tmp_path / "changed.json")
    with pytest.raises(ImageNavError, match=f"is rejected.*{cause}"):
        verify(tmp_path / "changed.json")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data["metrics"].update(position_error=0.1), "not the median"),
        (lambda data: data["episodes"][0]["estimates"].update(shape=[1, 11]), "damaged"),
        (lambda data: data["episodes"][0]["heard"].update(shape=[27]), "damaged"),
        (lambda data: data["episodes"][0]["cameras"].update(data="AAAA"), "damaged"),
        (lambda data: data["episodes"][0].update(threshold=0.1), "different thresholds"),
    ],
)
def test_a_damaged_file_gets_on_no_board(folder, tmp_path, change, cause):
    data = json.loads((folder / "noisy.json").read_text())
    change(data)
    (tmp_path / "damaged.json").write_text(json.dumps(data))
    with pytest.raises(ImageNavError, match=cause):
        read_scored(tmp_path / "damaged.json")


def test_a_threshold_from_a_result_keeps_half_of_its_invisible_pairs(folder):
    first = read_result(folder / "noisy.json")
    result = evaluate(NOISY, None, first.env_kwargs, agent_kwargs={"threshold": folder / "noisy.json"})
    assert result.agent_kwargs == {"threshold": result.episodes[0].threshold} != {"threshold": 0.75}
    assert result.metrics["share_filtered"] / result.metrics["share_invisible"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("agent", "env_id", "kwargs", "cause"),
    [
        ("orb", FORMATION, {}, "stand still"),
        ("constant", "ImageNav-Houses-v0", {}, "multi-robot tasks"),
        ("constant", "Formation-v0", {}, "Choose from.*Formation-Houses-v0"),
        ("constant", None, {"feed_forward": True}, "no option feed_forward"),
        ("pd", None, {"feed_forward": "no"}, "false, true"),
        ("pd", None, {"threshold": 1}, "Leave it out"),
        ("constant", None, {"threshold": -1}, "positive number"),
        (NOISY, None, {"speed": 1}, "takes these --agent-kwargs"),
        (NOISY, FORMATION, {}, "array of numbers"),
        (f"{__name__}:Lost", None, {}, "NaN"),
    ],
)
def test_mistakes_are_named(agent, env_id, kwargs, cause):
    with pytest.raises(ImageNavError, match=cause):
        evaluate(agent, env_id, {"scenes": [7], "max_steps": 2}, agent_kwargs=kwargs, episodes=1)


def test_orb_gives_no_maps_and_the_mean_map_is_no_constant(monkeypatch):
    pytest.importorskip("cv2")
    monkeypatch.setattr("agents.baselines.estimators.houses.SPLITS", {"train": [7]})
    orb, mean = (evaluate(name, None, LEVEL | {"max_steps": 1}, episodes=1) for name in ("orb", "mean-map"))
    assert "dice" not in orb.metrics and orb.episodes[0].pairs == 6
    assert mean.episodes[0].maps.array()[0, 0, [30, 0], [30, 0]].tolist() == [True, False]


def test_a_covisnet_plays_both_tasks_and_its_map_modes_change_only_the_maps(covisnet):
    options = LEVEL | {"delay": 0.07, "max_steps": 6}
    results = [
        evaluate(covisnet, None, options, agent_kwargs={"map_poses": mode}, episodes=1)
        for mode in ("none", "predicted", "truth")
    ]
    assert [result.privileged for result in results] == [False, False, True]
    assert len({result.episodes[0].estimates for result in results}) == 1
    assert len({result.episodes[0].maps for result in results}) > 1
    assert results[0].trained_on_split and not results[0].own_protocol and results[0].training_steps is None
    driven = evaluate(covisnet, FORMATION, {"scenes": [7], "max_steps": 2}, episodes=1)
    assert (driven.env["protocol"]["robots"], driven.env["protocol"]["width"], driven.own_protocol) == (3, 56, {})
    for env_id, options, cause in (
        (LOCALIZATION, {"mount": "6d"}, "other-protocol"),
        ("ImageNav-Houses-v0", {}, "cannot play"),
    ):
        with pytest.raises(ImageNavError, match=cause):
            evaluate(covisnet, env_id, {"scenes": [7]} | options)


def test_a_ppo_follower_is_scored_and_verified(covisnet, tmp_path):
    stages = {"pose": None, "ppo": msgspec.to_builtins(load_recipe("covisnet-formation").stages.ppo) | PPO}
    task = {"env": FORMATION, "env_kwargs": SMALL | {"protocol": "formation"}, "stages": stages}
    follower = run(tmp_path, "covisnet", "--pretrained", covisnet, kind="transformer", **task)
    result = evaluate(follower, None, SMALL | {"max_steps": 3}, episodes=1, output=tmp_path / "ppo.json")
    assert result.task == "Formation" and result.episodes[0].actions.array().any() and verify(tmp_path / "ppo.json")
    with pytest.raises(ImageNavError, match="estimates no poses"):
        evaluate(follower, LOCALIZATION, SMALL)


def test_the_commands_print_and_write_boards_with_published_figures_apart(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["evaluate", "--verify", str(folder / "noisy.json")])
    evaluate_command.main()
    assert "\nfiltered " in capsys.readouterr().out
    monkeypatch.setattr(sys, "argv", ["leaderboard", str(folder), "-o", str(tmp_path), "--compare", "pd", "Drunk"])
    leaderboard.main()
    assert "Median error, m: -0." in capsys.readouterr().out
    rows = {row["agent"]: row for row in csv.DictReader((tmp_path / "leaderboard.csv").open())}
    assert {name: row["rank"] for name, row in rows.items()} == {
        "Drunk": "1",
        "pd": "",
        "Noisy": "1",
        "oracle": "",
        "random": "1",
    }
    assert len({row["board"] for row in rows.values()}) == 3 and rows["random"]["position_error"] == ""
    stored = read_result(folder / "noisy.json")
    assert float(rows["Noisy"]["auc90_visible_low"]) == stored.intervals["auc90_visible"][0]
    for name in "index.html", "leaderboard.md":
        boards, published = (tmp_path / name).read_text().rsplit("Published figures", 1)
        assert (
            "Filtered: Median position, m" in boards and "CoViS-Net" not in boards and "CoViS-Net, S=128" in published
        )
        assert "NaN," not in boards and ">nan" not in boards


def test_evaluations_with_several_seeds_are_runs_of_one_line(folder, tmp_path):
    other = evaluate(f"{__name__}:Drunk", None, SMALL, seed=1, output=tmp_path / "again.json")
    [board] = make_boards(map(read_scored, [folder / "drunk.json", tmp_path / "again.json"]))
    medians = other.metrics["median_error"], read_result(folder / "drunk.json").metrics["median_error"]
    assert board.entries[0].runs == 2 and board.entries[0].overall.means[0] == pytest.approx(np.mean(medians))


def test_an_ellipse_lies_where_the_estimate_points_and_turns_with_the_camera():
    estimate = np.array([0, 0, -2, 0, 0, 0, 1, 0.01, 9, 0.25, 1])  # 2 m ahead; unsure in depth
    centre, ellipse = in_world(estimate, np.array([1.0, 1, 1]), Rotation.from_euler("y", 90, degrees=True).as_quat())
    assert centre == pytest.approx([-1, 1]) and np.ptp(ellipse, axis=0) == pytest.approx([1, 0.2])


@pytest.mark.parametrize(("agent", "result", "width"), [(NOISY, "noisy", 1200), ("pd", "pd", 804)])
def test_a_video_has_every_step_of_the_episode_that_was_scored(folder, tmp_path, capsys, agent, result, width):
    stored = read_result(folder / f"{result}.json")
    options = [f"{key}:{value}" for key, value in stored.env_kwargs.items()]
    own = ["--agent-kwargs", "feed_forward:true"] * (agent == "pd")
    video = enjoy.main([agent, "--env-kwargs", *options, *own, "--index", "1", "-o", str(tmp_path / "team.mp4")])
    assert read_video(video).shape == (9, 464, width, 3)
    assert f"{getattr(stored.episodes[1], stored.scoring.ranked_by.key):.3f}" in capsys.readouterr().out
