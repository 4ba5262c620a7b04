"""A linear layer for networks that are mostly frozen and often run on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def _onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`inputs @ weight.T + bias`, by the operator that torch.compile uses on a CPU."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


class _OneDNNLinear(torch.autograd.Function):
    """Gives that operator a gradient, and keeps the inputs only if the weight is trained."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(inputs if weight.requires_grad else None, weight)
        return _onednn(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,) = gradients
        inputs, weight = ctx.saved_tensors
        for_inputs, for_weight, for_bias = ctx.needs_input_grad
        rows = gradient.reshape(-1, len(weight))
        return (
            _onednn(gradient, weight.T) if for_inputs else None,
            _onednn(rows.T, inputs.reshape(len(rows), -1).T) if for_weight else None,
            rows.sum(0) if for_bias else None,
        )


class Linear(nn.Linear):
    """`nn.Linear` with a bias, and two shortcuts.

    Float32 products on a CPU go through oneDNN, which is twice as fast as PyTorch's default, MKL, on AMD cores.
    Under autocast a frozen weight is converted once, where PyTorch would convert it on every call.
    """

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__(in_features, out_features)
        self._converted: tuple[object, Tensor] | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        device = inputs.device.type
        if torch.is_autocast_enabled(device):
            return functional.linear(inputs, self._weight_as(torch.get_autocast_dtype(device)), self.bias)
        onednn = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
        if onednn and inputs.is_cpu and inputs.dtype == torch.float32:
            return _OneDNNLinear.apply(inputs, self.weight, self.bias)
        return super().forward(inputs)

    def _weight_as(self, dtype: torch.dtype) -> Tensor:
        if self.weight.requires_grad:
            self._converted = None
            return self.weight
        # The version counts changes in place, such as loading a state dict; the address shows a move.
        stamp = (self.weight._version, self.weight.data_ptr(), dtype)
        if self._converted is None or self._converted[0] != stamp:
            self._converted = (stamp, self.weight.to(dtype))
        return self._converted[1]
