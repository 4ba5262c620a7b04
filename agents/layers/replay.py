"""CUDA graphs. A rollout's step is hundreds of small kernels, which take longer to launch than to run."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

WARM_UPS = 2


def constant(values: tuple[Any, ...], device: torch.device) -> Tensor:
    """A float tensor that must not be changed. A GPU keeps it, since a copy makes it wait and cannot be replayed."""
    return torch.tensor(values, dtype=torch.float32) if device.type == "cpu" else _kept(values, device)


@functools.cache
def _kept(values: tuple[Any, ...], device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=torch.float32, device=device)


class Replay:
    """Records a function of tensors on a GPU, and launches it as one graph while shapes and weights stay the same.

    The function must be the same at every call, need no gradient, and never wait for the GPU.
    """

    def __init__(self, weights: Iterable[Tensor] = ()) -> None:
        self._weights = list(weights)
        self._stamp: object = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Replay, (self._weights,)

    def __call__(self, function: Callable[..., Any], *inputs: Any) -> Any:
        tensors = tree_leaves(inputs)
        # `Linear` keeps converted copies of frozen weights, so a change in place needs a new graph too.
        stamp = [(x.shape, x.dtype) for x in tensors], [(x._version, x.data_ptr()) for x in self._weights]
        if stamp != self._stamp:
            self._record(function, inputs)
            self._stamp = stamp
        for kept, tensor in zip(tree_leaves(self._inputs), tensors, strict=True):
            kept.copy_(tensor)
        self._graph.replay()
        return tree_map(torch.clone, self._outputs)

    def _record(self, function: Callable[..., Any], inputs: Any) -> None:
        self._inputs, self._graph = tree_map(torch.clone, inputs), torch.cuda.CUDAGraph()
        for _ in range(WARM_UPS):
            function(*self._inputs)
        with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            self._outputs = function(*self._inputs)
