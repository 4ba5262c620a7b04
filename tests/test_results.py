"""Scores, intervals, the result file, resuming and verifying."""

import json
import math
import os
import random

import numpy as np
import pytest

from agents.evaluation.contestants import Contestant
from agents.evaluation.evaluator import _trained_in, evaluate
from agents.evaluation.results import read_result
from agents.evaluation.statistics import estimate, summarise
from agents.evaluation.verification import verify
from imagenav_gym import ImageNavError, make_core
from tests import own_agents
from tests.conftest import DATA, place_house_a
from tests.test_evaluate import FEW, command


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    path = tmp_path_factory.mktemp("scored") / "oracle.json"
    evaluate("oracle", env_kwargs=FEW, output=path)
    return path


def write_episodes(path, scene_ids):
    """Each starts at the origin, facing its goal, which is 3.1 m away."""
    start = {"start_position": [0, 0, 0], "start_rotation": [0, 0, 0, 1], "goals": [{"position": [0, 0, -3.1]}]}
    path.write_text(json.dumps([start | {"episode_id": n, "scene_id": scene} for n, scene in enumerate(scene_ids)]))
    return str(path)


def test_scores_equal_a_computation_by_hand(tmp_path, monkeypatch):
    floor = tmp_path / "floor.obj"
    floor.write_text("v -6 -.2 -6\nv -6 -.2 6\nv 6 -.2 6\nv 6 -.2 -6\nf 1 2 3\nf 1 3 4\n")  # its navmesh is at 0
    scripts = [
        "1" * 9 + "0",  # 2.25 m straight there
        "22" + "1111" + "22" + "1" * 14 + "0",  # 1 m away from it, then 3.5 m back
        "1111" + "0",  # too early
        "1" * 12 + "2",  # there, then turning for ever
        "3",
        "11112" * 16,  # four times round a square metre
    ]
    monkeypatch.setattr(own_agents.Script, "scripts", scripts)
    episodes = write_episodes(tmp_path / "episodes.json", ["floor.obj"] * 6)
    options = {"scenes": [floor], "up": "y", "episodes": episodes, "turn_angle": 90, "max_steps": 80}
    result = evaluate("tests.own_agents:Script", "ImageNav-v0", options, output=tmp_path / "result.json")
    by_hand = {
        "success": [1, 1, 0, 0, 0, 0],
        "spl": [1, 3.1 / 4.5, 0, 0, 0, 0],
        "soft_spl": [2.25 / 3.1, 2.5 / 4.5, 1 / 3.1, 3 / 3.1, 0, 0],
        "distance_to_goal": [0.85, 0.6, 2.1, 0.1, 3.1, 3.1],
        "steps": [10, 23, 5, 80, 80, 80],
        "collisions": [0] * 6,
    }
    for key, values in by_hand.items():
        assert [getattr(row, key) for row in result.episodes] == pytest.approx(values, abs=1e-4)
        assert result.metrics[key] == pytest.approx(sum(values) / 6, abs=1e-4)
    outcomes = ["success", "success", "stopped_elsewhere", "never_stopped", "stuck", "never_near"]
    assert [row.outcome for row in result.episodes] == outcomes
    assert result.outcomes == {name: outcomes.count(name) for name in outcomes}
    assert verify(tmp_path / "result.json").metrics == result.metrics


def test_intervals_draw_scenes_and_not_episodes():
    """Half of 20 scenes are always solved: the mean of a resample is binomial, with 95 % from 6 to 14 of 20."""
    scenes = np.repeat(np.arange(20), 30)
    values = (scenes % 2).astype(float)[None, :, None]
    assert estimate(values, scenes).intervals[0] == pytest.approx((0.3, 0.7), abs=0.051)
    half_width = 1.96 * math.sqrt(0.25 / 600)
    assert estimate(values, 0 * scenes).intervals[0] == pytest.approx((0.5 - half_width, 0.5 + half_width), abs=0.004)
    assert estimate(values[:, :1], scenes[:1]).intervals == [None]


def test_pairs_cancel_the_scenes_and_seeds_widen_an_interval():
    scenes = np.repeat(np.arange(20), 3)
    values = np.random.default_rng(0).random((1, 60, 1))
    assert (estimate(values + 0.01, scenes) - estimate(values, scenes)).intervals[0] == pytest.approx((0.01, 0.01))
    seeds = np.array([0.2, 0.5, 0.8])[:, None, None] * np.ones((3, 60, 1))
    assert estimate(seeds, scenes).intervals[0] == pytest.approx((0.2, 0.8))


@pytest.mark.parametrize("agent", ["random", "oracle"])
def test_an_interrupted_evaluation_resumes_to_the_same_file(tmp_path, agent):
    def interrupt(done, total):
        if done == 8:
            raise KeyboardInterrupt

    evaluate(agent, env_kwargs=FEW, output=tmp_path / "whole.json")
    path, counts = tmp_path / "parts.json", []
    with pytest.raises(KeyboardInterrupt):
        evaluate(agent, env_kwargs=FEW, n_envs=7, output=path, on_progress=interrupt)
    [journal] = tmp_path.glob("*.progress")
    journal.write_bytes(journal.read_bytes().replace(b'"steps":', b'"steps":9', 1)[:-20])  # one damaged, one torn
    evaluate(agent, env_kwargs=FEW, seed=1, output=path, on_progress=lambda done, total: counts.append(done))
    evaluate(agent, env_kwargs=FEW, n_envs=64, output=path, on_progress=lambda done, total: counts.append(done))
    assert counts == [*range(22), *range(6, 22)]
    assert path.read_bytes() == (tmp_path / "whole.json").read_bytes()
    assert not journal.exists()


@pytest.mark.parametrize(("agent", "hash_seed"), [("random", "1"), ("oracle", "2")])
def test_another_process_gives_the_same_rows(tmp_path, agent, hash_seed):
    options = "--env-kwargs", "scenes:[0,1,2]", "episodes_per_scene:7", "--episodes", 10, "-o", tmp_path / "r.json"
    done = command("zoo.evaluate", agent, *options, env=os.environ | {"PYTHONHASHSEED": hash_seed})
    assert "10/10 episodes" in done.stderr
    here, there = evaluate(agent, env_kwargs=FEW, episodes=10), read_result(tmp_path / "r.json")
    assert (here.episodes, here.fingerprint, here.groups) == (there.episodes, there.fingerprint, there.groups)


def test_an_episodes_draws_do_not_depend_on_its_place():
    one, other = (evaluate("random", env_kwargs=FEW | {"scenes": scenes}).episodes for scenes in ([0, 1], [1]))
    assert [row.actions for row in one[7:]] == [row.actions for row in other]


def test_the_command_confirms_a_result(scored):
    done = command("zoo.evaluate", "--verify", scored)
    assert (done.returncode, "Verified" in done.stdout) == (0, True)


def drop(data, position, subset):
    data["episodes"].pop(position)
    data["subset"] = subset


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda data: data["episodes"][4].update(spl=0.999), "episode 4 of house_0: spl is 0.999"),
        (lambda data: data["episodes"][4].update(outcome="stuck"), "outcome"),
        (lambda data: data["episodes"][4].update(difficulty="hard"), "difficulty"),
        (lambda data: data["metrics"].update(soft_spl=0.9), "metrics soft_spl is 0.9"),
        (lambda data: data["intervals"].update(steps=[1, 2]), "intervals steps"),
        (lambda data: data["groups"]["difficulty"]["hard"]["metrics"].update(spl=0.5), "hard metrics spl"),
        (lambda data: drop(data, 5, False), "lacks 1 of 21 episodes, first episode 5 of house_0"),
        (lambda data: drop(data, 20, True), "lacks|dropped"),
        (lambda data: data["episodes"].append(data["episodes"][0]), "twice"),
        (lambda data: data["episodes"][0].update(actions="0"), "success is 1.0"),
        (lambda data: data["episodes"][0].update(actions="11"), "run out"),
        (lambda data: data["episodes"][0].update(actions="00"), "after its end"),
        (lambda data: data["episodes"][0].update(actions="5x"), "digits"),
        (lambda data: data["env_kwargs"].update(success_distance=2), "success_distance"),
        (lambda data: data["env"].update(dataset="hm3d"), "dataset"),
        (lambda data: data["fingerprint"].update(scenes="0"), "its scenes are not"),
    ],
)
def test_an_edited_result_is_rejected(scored, tmp_path, edit, cause):
    data = json.loads(scored.read_text())
    edit(data)
    (tmp_path / "edited.json").write_text(json.dumps(data))
    with pytest.raises(ImageNavError, match=f"edited.json is rejected: .*({cause})"):
        verify(tmp_path / "edited.json")


def test_a_result_is_verified_where_the_scenes_lie_elsewhere(tmp_path):
    scene = place_house_a(tmp_path / "a" / "flat.glb")
    evaluate("oracle", "ImageNav-v0", {"scenes": [scene]}, episodes=3, output=tmp_path / "r.json")
    (tmp_path / "a").rename(tmp_path / "b")
    with pytest.raises(ImageNavError, match=r"cannot be verified here.*flat\.glb"):
        verify(tmp_path / "r.json")
    assert verify(tmp_path / "r.json", {"scenes": [tmp_path / "b" / "flat.glb"]}).subset


def test_a_damaged_result_gives_one_line(scored, tmp_path):
    whole, rng, path = scored.read_bytes(), random.Random(0), tmp_path / "damaged.json"
    data = json.loads(whole)
    cases = [whole[:size] for size in (0, 1, 900, len(whole) - 3)] + [b"[]", b"\xff\xfe\x00", b'{"format_version": 1}']
    cases.append(whole.replace(b'"name": "', b'"name": "\\ud800'))
    cases.append(whole.replace(b'"soft_spl":0.', b'"soft_spl":NaN,"x":0.'))
    cases += [
        json.dumps(data | {key: value}).encode() for key in ("task", "env", "episodes") for value in ([], {}, "x")
    ]
    for case in cases:
        path.write_bytes(case)
        with pytest.raises(ImageNavError, match=r"damaged\.json[^\n]*$"):
            read_result(path)
    refused = 0
    for _ in range(300):
        place = rng.randrange(len(whole))
        path.write_bytes(whole[:place] + bytes([rng.randrange(256)]) + whole[place + 1 :])
        try:
            result = read_result(path)
            summarise(result.episodes, result.scoring)
        except ImageNavError:
            refused += 1
    assert refused > 150


def test_stored_results_open():
    old = read_result(DATA / "result_v1.json")
    assert (old.task, old.name, old.fingerprint, old.outcomes) == ("ImageNav", "oracle", None, {})
    assert (old.intervals["steps"], old.groups["difficulty"]["easy"].metrics["steps"]) == ((19, 28), 19)
    with pytest.raises(ImageNavError, match=r"cannot be verified.*version 1"):
        verify(DATA / "result_v1.json")
    assert verify(DATA / "result_v2.json", {"scenes": DATA / "house_a" / "house_a.glb"}).metrics == old.metrics


def test_another_file_is_never_overwritten(tmp_path):
    episodes = write_episodes(tmp_path / "episodes.json", ["flat.glb"])
    with pytest.raises(ImageNavError, match="is not a result"):
        evaluate("random", output=episodes)


@pytest.mark.parametrize("count", [None, 1])
def test_an_episode_whose_scene_is_missing_is_an_error(tmp_path, count):
    scene = place_house_a(tmp_path / "flat.glb")
    episodes = write_episodes(tmp_path / "episodes.json", ["flat.glb", "gone.glb"])
    with pytest.raises(ImageNavError, match=r"gone\.glb"):
        evaluate("oracle", "ImageNav-v0", {"scenes": [scene], "episodes": episodes}, episodes=count)


def test_a_challenge_agent_is_seeded_for_each_episode_and_keeps_its_protocol():
    agent = "tests.own_agents:Challenger"
    result, part = evaluate(agent, env_kwargs=FEW), evaluate(agent, env_kwargs=FEW, episodes=4, n_envs=3)
    assert part.episodes == [result.episodes[row.index] for row in part.episodes]
    assert len({row.actions for row in result.episodes}) > 10
    assert (result.name, result.env["sensors"], result.env["protocol"]["turn_angle"]) == ("Challenger", ["gps"], 30)
    for change in {"sliding": True}, {"max_steps": 501}, {"protocol": "debit"}:
        with pytest.raises(ImageNavError, match=r"in place of.*--other-protocol"):
            evaluate(agent, env_kwargs=FEW | change)
    assert evaluate(agent, env_kwargs=FEW | {"max_steps": 2}, episodes=1).own_protocol == {"max_steps": 500}
    allowed = evaluate(agent, env_kwargs=FEW | {"sliding": True}, episodes=1, other_protocol=True)
    assert allowed.own_protocol == {"sliding": False}


@pytest.mark.parametrize("agent", ["Turner", "NarrowingTurner"])
def test_a_batched_agent_gives_the_same_rows_in_any_batch(agent):
    one, five, many = (evaluate(f"tests.own_agents:{agent}", env_kwargs=FEW, n_envs=n).episodes for n in (1, 5, 30))
    assert one == five == many
    assert len({row.actions for row in one}) > 3


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        ("tests.nothing:Agent", "no module tests.nothing"),
        ("tests/own_agents.py:Script", "without .py"),
        ("tests.own_agents:Nothing", "has no Nothing"),
        ("tests.own_agents:Configured", "needs no arguments"),
        ("random:Random", "is not an agent"),
        ("tests.own_agents:Undecided", "add up to 1"),
        ("tests.own_agents:Flier", "from 0 to 3, not 7"),
    ],
)
def test_a_faulty_agent_is_named(agent, cause):
    with pytest.raises(ImageNavError, match=cause):
        evaluate(agent, env_kwargs=FEW, episodes=1)


@pytest.mark.parametrize(
    ("env_id", "trained", "scored_on", "expected"),
    [
        ("ImageNav-v0", {"scenes": [DATA / "house_a/house_a.glb"]}, {}, True),
        ("ImageNav-v0", {"scenes": [DATA / "house_a/house_a.glb"]}, {"scenes": [7]}, False),
        ("ImageNav-Houses-v0", {}, {}, False),
        ("ImageNav-Houses-v0", {}, {"split": "train"}, True),
        ("ImageNav-Houses-v0", {}, {"scenes": [7, 5000]}, True),
        ("ImageNav-Houses-v0", {"scenes": [1, 2]}, {"scenes": [3]}, False),
    ],
)
def test_scenes_that_were_trained_in_are_not_held_out(env_id, trained, scored_on, expected):
    data = make_core(env_id, **trained).describe()
    agent = Contestant("agent", None, env_id, trained, training_data=data)
    options = agent.options(env_id) | scored_on
    core = make_core(env_id, default_split="val", **options)
    assert _trained_in({scene.name for scene in core.dataset.sources()}, agent, core.describe(), options) == expected
