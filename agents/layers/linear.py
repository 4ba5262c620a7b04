"""A linear layer for networks that are mostly frozen and often run on a CPU."""

import functools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

ROWS = 196  # that a weight is laid out for: the tokens of four images. It serves any other number too


@functools.cache
def _has_bfloat16() -> bool:
    return torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    """`inputs @ weight.T + bias`, by the operator that torch.compile uses on a CPU."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "gelu" if gelu else "none", [], "none")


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
    """`nn.Linear` with a bias, and three shortcuts.

    Float32 products on a CPU go through oneDNN, which is twice as fast as PyTorch's default, MKL, on AMD cores.
    Under autocast a frozen weight is converted once, where PyTorch would convert it on every call. Where a CPU then
    needs no gradient, the weight is also laid out for oneDNN once, which otherwise does so on every call.
    """

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__(in_features, out_features)
        self._converted: dict[bool, tuple[object, Tensor]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_converted": {}}  # oneDNN's tensors can be neither copied nor pickled

    def forward(self, inputs: Tensor, gelu: bool = False) -> Tensor:
        """`gelu` applies that activation to the result."""
        device = inputs.device.type
        onednn = inputs.is_cpu and torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
        if torch.is_autocast_enabled(device):
            dtype = torch.get_autocast_dtype(device)
            if onednn and dtype == torch.bfloat16 and _has_bfloat16() and not self._needs_gradient(inputs):
                return _onednn(inputs.to(dtype), self._weight_as(dtype, packed=True), self.bias, gelu)
            outputs = functional.linear(inputs, self._weight_as(dtype), self.bias)
        elif onednn and inputs.dtype == torch.float32:
            if not self._needs_gradient(inputs):
                return _onednn(inputs, self._weight_as(inputs.dtype, packed=True), self.bias, gelu)
            outputs = _OneDNNLinear.apply(inputs, self.weight, self.bias)
        else:
            outputs = super().forward(inputs)
        return functional.gelu(outputs) if gelu else outputs

    def _needs_gradient(self, inputs: Tensor) -> bool:
        """Now, or at some time for the weight."""
        flows = torch.is_grad_enabled() and (inputs.requires_grad or self.bias.requires_grad)
        return flows or self.weight.requires_grad

    def _weight_as(self, dtype: torch.dtype, packed: bool = False) -> Tensor:
        if self.weight.requires_grad:
            self._converted.clear()
            return self.weight
        # The version counts changes in place, such as loading a state dict; the address shows a move.
        stamp = (self.weight._version, self.weight.data_ptr(), dtype)
        if packed not in self._converted or self._converted[packed][0] != stamp:
            weight = self.weight.to(dtype)
            self._converted[packed] = stamp, torch.ops.mkldnn._reorder_linear_weight(weight, ROWS) if packed else weight
        return self._converted[packed][1]
