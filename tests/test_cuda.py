"""The cuda back end. Without a GPU, one test runs those that draw in Triton's interpreter, which takes tiny frames."""

import copy
import gc
import logging
import os
import re
import subprocess
import sys
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch

from agents import make_vec_env
from agents.layers import devices
from agents.training.plan import make_plan, open_trainer
from agents.training.ranks import Ranks
from imagenav_gym import Camera, Frames, ImageNavError, Scene, make_renderer, rendering
from imagenav_gym.rendering.cuda.parity import agreeing, wrong_share
from imagenav_gym.rendering.cuda.scenes import DeviceScenes
from imagenav_gym.scenes import Part, Texture
from tests.conftest import DATA
from tests.shapes import AHEAD, wall
from zoo.recipes import load_recipe

triton = pytest.importorskip("triton")

CAN_DRAW = torch.cuda.is_available() or bool(os.environ.get("TRITON_INTERPRET"))
draws = pytest.mark.skipif(not CAN_DRAW, reason="runs in test_the_interpreter_draws_what_the_cpu_does")
no_gpu = pytest.mark.skipif(CAN_DRAW, reason="is for a machine without a GPU")
CPU = make_renderer("cpu")


def walls(count):
    return [Scene.from_parts([wall(1 + n, 9, color=(1, n / count, 0), instance=n + 1)]) for n in range(count)]


def ahead(renderer, scenes):
    return renderer.render(scenes, Camera(8, 8), np.zeros((len(scenes), 3)), [AHEAD] * len(scenes))


@no_gpu
def test_the_interpreter_draws_what_the_cpu_does():
    contract = "tests/test_renderer_contract.py::test_"
    tests = [__file__, f"{contract}colour_is_factor_times_vertex_colour_times_texture_and_backs_are_not_drawn[cuda]"]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.interpreter", "-p", "no:cacheprovider", *tests]
    done = subprocess.run(command, cwd=DATA.parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert re.search(r"\d+ passed, 5 skipped", done.stdout)


@no_gpu
def test_launches_compile_to_one_kernel_for_an_h100(monkeypatch):
    """Triton takes the arguments of real launches, from a driver that only names its GPU."""
    from triton.backends.compiler import GPUTarget

    from imagenav_gym.rendering.cuda.kernel import draw
    from imagenav_gym.rendering.cuda.renderer import CudaRenderer

    with triton.knobs.runtime.scope():
        triton.knobs.runtime.interpret = True
        renderer = CudaRenderer()
    h100 = mock.Mock(get_current_target=lambda: GPUTarget("cuda", 90, 32))
    monkeypatch.setattr(triton.runtime.driver, "_active", h100)
    kernels, run = [], draw.run
    monkeypatch.setattr(draw, "run", lambda *args, **kwargs: kernels.append(run(*args, **kwargs | {"warmup": True})))
    monkeypatch.setattr(renderer, "_check", lambda *_: None)
    for camera, wanted in (Camera(), True), (Camera(np.int64(1), 33), False):
        renderer.render(walls(1), camera, [[0, 0, 0]], [AHEAD], depth=wanted, instances=wanted)
    first, second = kernels
    assert first is second and first.asm["cubin"] and "sm_90" in first.asm["ptx"]
    assert first.metadata.shared == 0 and "st.local" not in first.asm["ptx"]


@no_gpu
def test_ppo_on_frames_that_stay_on_the_device_learns_what_it_does_on_arrays(monkeypatch):
    """The CPU's pictures stand in for the kernel's. Like a GPU's, the tensors refuse to become arrays unasked."""
    from imagenav_gym.rendering.cuda.renderer import CudaRenderer

    monkeypatch.setenv("IMAGENAV_GPU_GB", "0")
    monkeypatch.setattr(torch.Tensor, "__array__", None)
    monkeypatch.setattr(rendering, "BACKENDS", rendering.BACKENDS | {"cuda": lambda _: stand_in})
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.interpret = True
        stand_in = CudaRenderer()
    options = {"scenes": [7], "max_steps": 3, "sensors": ["depth"]}
    changes = {"seed": 0, "env_kwargs": options, "agent.reads": "tokens", "only": ["ppo"]}
    changes |= {"stages.ppo.n_envs": 2, "stages.ppo.n_steps": 8}
    recipe = load_recipe("debit-nano", changes | {"stages.ppo.n_minibatches": 1, "stages.ppo.n_epochs": 1})
    learner, measures = make_plan("nano", recipe, Ranks()).learner, {}
    for backend in "cuda", "cpu":
        monkeypatch.setattr("agents.training.trainer.choose_backend", lambda _, backend=backend: backend)
        with open_trainer(copy.deepcopy(learner), "ppo", recipe.stages.ppo.but(micro_batch_size=16), 0) as trainer:
            measures[backend] = trainer.update(0, lambda: False)
            observations = trainer.algorithm._last_obs
            assert all(torch.is_tensor(observations[key]) == (backend == "cuda") for key in ("rgb", "imagegoal"))
            assert trainer.envs.get_images()[0].ndim == 3
    assert measures["cuda"] == pytest.approx(measures["cpu"])
    with pytest.raises(ImageNavError, match="only with backend='cuda'"):
        make_vec_env("ImageNav-Houses-v0", tensors=True)


@no_gpu
def test_what_is_missing_is_named(monkeypatch):
    with pytest.raises(ImageNavError, match=r"needs an NVIDIA GPU.*backend='cpu'"):
        gym.make("ImageNav-Houses-v0", scenes=[7], backend="cuda")
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(ImageNavError, match=r"needs triton.*backend='cpu'"):
        make_renderer("cuda")


@no_gpu
def test_commands_fall_back_to_the_cpu_and_say_why(caplog):
    assert devices.choose_backend(torch.device("cpu")) == "cpu"
    assert not caplog.records
    assert devices.choose_backend(torch.device("cuda")) == "cpu"
    assert "needs an NVIDIA GPU" in caplog.text


@draws
def test_one_launch_draws_several_scenes_as_the_cpu_does(monkeypatch):
    rng = np.random.default_rng(0)
    corners = (rng.normal([0, 0, -4], 1, (40, 1, 3)) + rng.normal(0, 1, (40, 3, 3))).reshape(-1, 3)
    texture = Texture(rng.integers(0, 256, (32, 32, 3), np.uint8))
    material = {"texture": texture, "uv": rng.normal(size=(120, 2)), "instance": np.arange(40) + 1}
    scenes = [Scene.from_parts([Part(corners, np.arange(120).reshape(-1, 3), **material)]), *walls(1)]
    batch = scenes, Camera(11, 9, 50, 40), rng.normal(0, 0.1, (2, 3)), 3 * rng.normal(AHEAD, 0.05, (2, 4))
    renderer = make_renderer("cuda")
    monkeypatch.setattr(renderer, "_cpu", None)
    monkeypatch.setattr(renderer, "_check", lambda *_: None)
    tensors, expected = renderer.render_tensors(*batch), CPU.render(*batch)
    assert tensors.rgb.device == renderer.device
    assert len(np.unique(expected.instances[0])) > 8
    assert agreeing(tensors.numpy(), expected).all()


@draws
def test_an_environment_sees_and_scores_the_same():
    runs = []
    for backend in "cuda", "cpu":
        options = {"width": 8, "height": 8, "hfov": 8, "sensors": ["depth"], "backend": backend}
        with gym.make("ImageNav-v0", scenes=[DATA / "house_a/house_a.glb"], **options) as env:
            env.reset(seed=0)
            runs.append(env.step(1))
    (theirs, *their_outcome), (ours, *our_outcome) = runs
    np.testing.assert_equal(their_outcome, our_outcome)
    assert ours["rgb"].std() > 0
    for key in ours:
        np.testing.assert_allclose(theirs[key], ours[key], atol=0.001 if key == "depth" else 1)


@draws
def test_the_cpu_draws_the_scenes_that_do_not_fit(monkeypatch, caplog):
    scenes = walls(2)
    monkeypatch.setenv("IMAGENAV_GPU_GB", str(1.5 * scenes[0].words.nbytes / 1e9))
    renderer = make_renderer("cuda")
    with caplog.at_level(logging.WARNING):
        assert agreeing(ahead(renderer, scenes), ahead(CPU, scenes)).all()
    assert renderer.scenes.nbytes == scenes[0].words.nbytes
    assert "IMAGENAV_GPU_GB" in caplog.text


@draws
@pytest.mark.parametrize("text", ["8GB", "-1", "nan"])
def test_a_bad_memory_limit_is_refused(monkeypatch, text):
    monkeypatch.setenv("IMAGENAV_GPU_GB", text)
    with pytest.raises(ImageNavError, match="must be a number of gigabytes"):
        make_renderer("cuda")


@draws
@pytest.mark.parametrize("image", ["rgb", "depth", "instances"])
@pytest.mark.parametrize("fault", ["from the start", "in a new scene", "later"])
def test_wrong_frames_are_refused(monkeypatch, image, fault):
    """The kernel is replaced by the CPU's pictures, which go wrong at some time."""
    renderer, (first, second) = make_renderer("cuda"), walls(2)
    scenes, broken = [first], fault == "from the start"

    def launch(addresses, poses, camera, frames):
        for name, tensor in frames._asdict().items():
            tensor.copy_(torch.tensor(getattr(ahead(CPU, scenes), name)))
        getattr(frames, image)[-1, :2] += 20 * broken

    monkeypatch.setattr(renderer, "_launch", launch)
    if not broken:
        ahead(renderer, scenes)
        scenes, broken = [first, second] if fault == "in a new scene" else scenes, True
    with pytest.raises(ImageNavError, match=r"25% of a frame's pixels unlike the CPU"):
        for _ in range(256 if fault == "later" else 1):
            ahead(renderer, scenes)
    with pytest.raises(ImageNavError, match="unlike the CPU"):
        ahead(renderer, scenes)


@draws
def test_a_failure_of_triton_gives_the_remedy(monkeypatch):
    from imagenav_gym.rendering.cuda.kernel import draw

    def fail(*_, **__):
        raise RuntimeError("Failed to find C compiler.")

    monkeypatch.setattr(draw, "run", fail)
    with pytest.raises(ImageNavError, match=r"C compiler.*backend='cpu'"):
        ahead(make_renderer("cuda"), walls(1))


def test_surfaces_in_one_plane_raise_no_alarm():
    """Rounding decides which of the two is seen, so a camera that moved by 0.1 µm sees another picture."""
    scene = Scene.from_parts([wall(2, 9, color=(1, 0, 0)), wall(2, 7.3, color=(0, 1, 0))])
    camera, alarms = Camera(32, 32), 0
    for pose in np.random.default_rng(0).normal([0, 0, 0, *AHEAD], 0.1, (20, 7)):
        exact, moved = (CPU.render(scene, camera, [p[:3]], [p[3:]]) for p in (pose, pose + 1e-7))
        alarms += agreeing(moved, exact).mean() < 0.9
        assert wrong_share(moved, CPU, scene, camera, pose) == 0
        blue = Frames(exact.rgb[..., [2, 2, 0]], exact.depth, exact.instances)
        assert wrong_share(blue, CPU, scene, camera, pose) > 0.9
    assert alarms > 10


def test_scenes_stay_within_the_limit_and_leave_with_their_owner():
    a, b, c = walls(3)
    store = DeviceScenes(torch.device("cpu"), 2.5 * a.words.nbytes)
    addresses, copied = store.place([a, b, a])
    assert addresses[0] == addresses[2] != addresses[1] and sorted(copied) == [1, 2]
    assert store.place([a])[1] == []
    assert store.place([c])[1] == [0]  # in place of b, which was used longest ago
    addresses, copied = store.place([b, c, a])
    assert (addresses != 0).tolist() == [False, True, True] and copied == []
    assert store.nbytes == 2 * a.words.nbytes
    del a, c
    gc.collect()
    store.place([])
    assert store.nbytes == 0
