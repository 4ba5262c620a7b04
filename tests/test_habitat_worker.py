"""The habitat back end's processes and plumbing, against a stand-in. Real frames are in test_renderer_contract.py."""

import ast
import contextlib
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

from imagenav_gym import Camera, ImageNavError, Scene, load_scene, make_renderer
from imagenav_gym.rendering.habitat import simulators, worker
from imagenav_gym.scenes import write_glb
from tests.habitat_stand_in import StandIn
from tests.shapes import AHEAD, wall

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in and these checks need Linux")


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    return StandIn(tmp_path / "stand-in", monkeypatch)


@pytest.fixture
def renderer(stand_in):
    with contextlib.closing(make_renderer("habitat")) as renderer:
        yield renderer


def walls(count):
    """Scene `i` is a wall `i + 1` metres away."""
    return [Scene.from_parts([wall(index + 1, 20)]) for index in range(count)]


def distances(renderer, scenes):
    frames = renderer.render(scenes, Camera(3, 2), [[0, 0, 0]] * len(scenes), [AHEAD] * len(scenes))
    return frames.depth.mean(axis=(1, 2)).round(3).tolist()


def running(stand_in):
    """The workers that were ever started and have not ended."""
    pids = []
    for event in stand_in.events("import"):
        with contextlib.suppress(psutil.NoSuchProcess):
            if psutil.Process(event["pid"]).status() != psutil.STATUS_ZOMBIE:
                pids.append(event["pid"])
    return pids


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_worker_is_python_39_and_imports_only_numpy_and_habitat():
    nodes = list(ast.walk(ast.parse(Path(worker.__file__).read_text(), feature_version=(3, 9))))
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert names - sys.stdlib_module_names == {"numpy", "habitat_sim"}


def test_poses_and_cameras_arrive_intact_through_the_noise(stand_in, renderer):
    rng = np.random.default_rng(0)
    scene = Scene.from_parts([wall(2, 1, color=(1, 0.2, 0)), wall(4, 5, color=(0, 0.4, 0.8))])
    positions, rotations = rng.normal(0, 0.4, (70, 3)), 3 * (rng.normal(0, 0.15, (70, 4)) + AHEAD)
    for camera in Camera(15, 9, 100), Camera(15, 9, 61.5), Camera(9, 15, 42), Camera(15, 9, 100):
        theirs, ours = (each.render(scene, camera, positions, rotations) for each in (renderer, make_renderer("cpu")))
        assert np.mean(theirs.rgb == ours.rgb) > 0.999
        assert np.mean(np.isclose(theirs.depth, ours.depth, atol=1e-3)) > 0.999
        assert len(theirs.instances) == 0
    assert len(stand_in.events("load")) == 1
    assert len(stand_in.events("sensor")) == 1 + 2 * 2  # colour and depth for each size, whatever the field of view


def test_habitat_gets_the_original_file_only_if_it_reads_it_as_we_do(tmp_path, stand_in, renderer):
    path = tmp_path / "a wall é.glb"
    write_glb([wall(2, 20)], path)
    path.with_suffix(".navmesh").write_text("habitat-sim must not find this")
    assert distances(renderer, [load_scene(path)]) == [2]
    overhead = renderer.render(load_scene(path, up="y"), Camera(2, 2), [[0, 0, 0]], [[1, 0, 0, 1]])
    np.testing.assert_allclose(overhead.depth, 2, atol=1e-4)
    original, converted = stand_in.events("load")
    assert original["file"] == str(path.resolve())
    assert original["beside"] == []
    assert not Path(converted["file"]).exists()


def test_each_scene_is_loaded_once_and_a_dropped_one_gives_up_its_worker(stand_in, renderer):
    scenes = walls(3)
    for order in [0, 1, 2, 0, 1, 2], [2], [1, 0], [0, 2, 2]:
        assert distances(renderer, [scenes[index] for index in order]) == [index + 1 for index in order]
    assert len(stand_in.events("load")) == len(running(stand_in)) == 3
    scenes[1] = walls(5)[4]
    assert distances(renderer, scenes) == [1, 5, 3]
    assert (len(stand_in.events("load")), len(stand_in.events("import"))) == (4, 3)


def test_loading_a_file_again_does_not_make_habitat_load_it(tmp_path, stand_in, renderer):
    write_glb([wall(2, 20)], tmp_path / "a.glb")
    assert [distances(renderer, [load_scene(tmp_path / "a.glb", texel)]) for texel in (0, 0, 1)] == [[2]] * 3
    assert len(stand_in.events("load")) == 1


def test_workers_are_limited_but_never_fewer_than_a_batch_has_scenes(stand_in, monkeypatch):
    monkeypatch.setattr(simulators, "KEPT_WORKERS", 2)
    scenes = walls(4)
    with contextlib.closing(make_renderer("habitat")) as renderer:
        assert [distances(renderer, [scene]) for scene in scenes] == [[1], [2], [3], [4]]
        assert len(running(stand_in)) == 2
        for _ in range(2):
            assert distances(renderer, scenes[:3]) == [1, 2, 3]
        assert (len(running(stand_in)), len(stand_in.events("load"))) == (3, 6)


@pytest.mark.parametrize(("nvidia", "expected"), [(True, [0, -1, -1]), (False, [-1, 0, 0])])
def test_a_device_that_cannot_be_opened_gives_way_to_the_other(stand_in, monkeypatch, nvidia, expected):
    monkeypatch.delenv("HABITAT_DEVICE")
    monkeypatch.delenv("LOCAL_RANK", raising=False)
    monkeypatch.setattr(simulators, "NVIDIA_FILES", [__file__] * nvidia)
    stand_in.fault(f"load on {expected[0]}")
    with contextlib.closing(make_renderer("habitat")) as renderer:
        assert distances(renderer, walls(2)) == [1, 2]
    assert [event["device"] for event in stand_in.events("load")] == expected


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("HABITAT_PYTHON", "no-such-python", "Cannot run no-such-python.*HABITAT_PYTHON"),
        ("HABITAT_PYTHON", "false", "failed to start: it exited with status 1.*HABITAT_PYTHON"),
        ("HABITAT_DEVICE", "gpu", "HABITAT_DEVICE must be"),
        ("HABITAT_TIMEOUT", "soon", "HABITAT_TIMEOUT must be"),
    ],
)
def test_bad_settings_are_named(stand_in, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ImageNavError, match=message):
        make_renderer("habitat")


def test_a_habitat_that_does_not_import_is_reported_at_once(stand_in):
    stand_in.fault("import raise")
    with pytest.raises(ImageNavError, match=r"failed to start: AssertionError.*HABITAT_PYTHON"):
        make_renderer("habitat")
    assert not running(stand_in)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("load raise", r"failed to load Scene\(2 triangles.*ESP_CHECK failed"),
        ("load on -1", "on device -1: it exited with status 1.*Unable to create windowless context.*HABITAT_DEVICE"),
        ("draw crash", r"failed to draw: it died \(Killed\).*nothing is real"),
        ("draw raise", "failed to draw: AssertionError"),
    ],
)
def test_a_failure_is_reported_and_the_next_call_recovers(stand_in, renderer, fault, message):
    scenes = walls(2)
    stand_in.fault(fault)
    with pytest.raises(ImageNavError, match=message) as raised:
        distances(renderer, scenes)
    assert "\n" not in str(raised.value)
    assert not any(psutil.pid_exists(event["pid"]) for event in stand_in.events("import"))
    stand_in.fault("")
    assert distances(renderer, scenes) == [1, 2]


def test_a_hung_worker_is_killed(stand_in, renderer):
    scenes = walls(1)
    (process,) = renderer.simulators.holding(scenes)
    process.timeout = 0.3
    stand_in.fault("draw hang")
    with pytest.raises(ImageNavError, match=r"no answer in 0\.3 s.*HABITAT_TIMEOUT"):
        distances(renderer, scenes)
    assert not running(stand_in)


def test_an_interrupted_call_leaves_no_stale_answer(stand_in, renderer):
    def interrupt():
        wait_until(lambda: stand_in.events("draw"))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    scenes, before = walls(2), signal.signal(signal.SIGUSR1, signal.default_int_handler)
    stand_in.fault("draw hang")
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        distances(renderer, scenes)
    signal.signal(signal.SIGUSR1, before)
    assert not running(stand_in)
    stand_in.fault("")
    assert distances(renderer, scenes[::-1]) == [2, 1]


def test_closing_or_dropping_a_renderer_ends_its_workers_and_closes_its_files(stand_in):
    scenes = walls(2)
    gc.collect()
    files = psutil.Process().num_fds()
    renderer = make_renderer("habitat")
    distances(renderer, scenes)
    renderer.close()
    assert not running(stand_in)
    assert distances(renderer, scenes[:1]) == [1]
    del renderer
    assert not running(stand_in)
    assert psutil.Process().num_fds() == files


def test_a_worker_outlives_the_thread_that_started_it(stand_in, renderer):
    scenes = walls(2)
    thread = threading.Thread(target=distances, args=(renderer, scenes))
    thread.start()
    thread.join()
    assert distances(renderer, scenes) == [1, 2]
    assert len(stand_in.events("import")) == 2


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_has_workers_of_its_own(stand_in, renderer):
    scenes = walls(1)
    distances(renderer, scenes)
    ours = running(stand_in)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(int(distances(renderer, scenes)[0]) + 6)
    )
    child.start()
    child.join()
    assert child.exitcode == 7
    assert len(stand_in.events("import")) == 2
    wait_until(lambda: running(stand_in) == ours)
    assert distances(renderer, scenes) == [1]
    assert running(stand_in) == ours


def test_a_stuck_worker_ends_with_its_killed_parent_though_a_forked_child_lives_on(stand_in):
    script = """
import os, sys
from imagenav_gym.rendering.habitat.process import WorkerProcess
process = WorkerProcess()
if not os.fork():
    sys.stdin.read()
    os._exit(0)
process.call("start", "start")
"""
    stand_in.fault("import hang")
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as parent:
        wait_until(lambda: running(stand_in))
        os.kill(parent.pid, signal.SIGKILL)
        wait_until(lambda: not running(stand_in))
    assert len(stand_in.events("import")) == 1


@pytest.mark.parametrize("env_id", ["ImageNav-Houses-v0", "InstanceImageNav-Houses-v0"])
def test_an_environment_draws_a_house_with_it_and_scores_the_same(stand_in, env_id):
    results = []
    for backend in "habitat", "cpu":
        with gym.make(env_id, scenes=[7], backend=backend, input_size=8, sensors=["depth"]) as env:
            env.reset(seed=0)
            results.append([env.step(action) for action in (2, 1)][-1])
        assert not running(stand_in)
    (theirs, their_reward, *_), (ours, our_reward, *_) = results
    assert their_reward == our_reward
    assert np.median(np.abs(theirs["depth"] - ours["depth"])) < 0.1
    assert len(stand_in.events("load")) == 1
