"""What a CUDA graph needs. Without a GPU the meta device stands in, which has no values to wait for."""

import contextlib
import copy
from unittest import mock

import msgspec
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from agents.checkpoints import Network
from agents.debit.sizes import SIZES, Reckoning
from agents.layers.extractor import GoalCache
from agents.layers.replay import Replay

NETWORKS = {
    "vit": Network(SIZES["t"], False, 8, 4),
    "tokens": Network(SIZES["nano"], False, 8, 4),
    "senses": Network(msgspec.structs.replace(SIZES["nano"], reckoning=Reckoning(charts=True)), False, 8, 4),
    "objects": Network(msgspec.structs.replace(SIZES["nano"], reckoning=Reckoning(objects=True)), True, 8, 6),
}


class NoHostTensors(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert not any(x.is_cpu and x.ndim for x in tree_leaves(args) if torch.is_tensor(x)), function
        return function(*args, **kwargs or {})


@torch.no_grad()
@pytest.mark.parametrize("name", NETWORKS)
def test_a_replayable_step_neither_reads_values_nor_copies_from_the_host(monkeypatch, name):
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda _: False)  # The meta device has no autocast.
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    extractor = NETWORKS[name].without_weights().features_extractor
    images = torch.zeros(3, 112, 112, 3, dtype=torch.uint8, device="meta")
    own, goals = extractor.prepare({"rgb": images, "imagegoal": images, "prev_action": images[:, 0, 0, 0]})
    goals, track = extractor.encode_goal(goals), torch.zeros(3, extractor.track_size, device="meta")
    extractor.follow(extractor.frozen(own, goals), track)
    with NoHostTensors(), mock.patch("torch.tensor", side_effect=AssertionError):
        assert extractor.follow(extractor.frozen(own, goals), track)[1].shape == track.shape
    assert extractor.replayable


def test_it_records_again_for_a_new_shape_or_new_weights_and_gives_results_of_their_own(monkeypatch):
    """Without a GPU, a graph that computes into the recorded outputs stands in."""
    weight, graphs = torch.ones(1), []

    def function(inputs):
        return {"y": inputs["x"] * weight}

    def new_graph():
        graphs.append(mock.Mock(replay=lambda: replay._outputs["y"].copy_(function(*replay._inputs)["y"])))
        return graphs[-1]

    monkeypatch.setattr(torch.cuda, "CUDAGraph", new_graph)
    monkeypatch.setattr(torch.cuda, "graph", lambda *_, **__: contextlib.nullcontext())
    replay = Replay([weight])
    first, second = (replay(function, {"x": torch.full((2,), value)})["y"] for value in (1.0, 2.0))
    assert (first.tolist(), second.tolist(), len(graphs)) == ([1, 1], [2, 2], 1)
    replay(function, {"x": torch.ones(3)})
    weight.mul_(5)
    assert (replay(function, {"x": torch.ones(3)})["y"].tolist(), len(graphs)) == ([5] * 3, 3)
    assert not hasattr(copy.deepcopy(replay), "_graph")


@torch.no_grad()
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("name", NETWORKS)
def test_on_a_gpu_a_replayed_step_is_the_plain_one(name):
    policy = NETWORKS[name].build().cuda()
    memory, starts = torch.zeros(3, policy.memory_size).cuda(), torch.zeros(3).cuda()
    for _ in range(3):
        rgb, goal = torch.randint(256, (2, 3, 112, 112, 3), dtype=torch.uint8).cuda()
        inputs = {"rgb": rgb, "imagegoal": goal, "prev_action": torch.arange(3).cuda()}, memory, starts, GoalCache()
        plain, memory = (policy.step(*inputs, replay=replay)[0] for replay in (False, True))
        torch.testing.assert_close(memory, plain, atol=1e-3, rtol=1e-3)
