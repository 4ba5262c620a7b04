import copy
import pickle

import pytest
import torch
from torch.nn import functional

from agents.layers.linear import Linear


@pytest.mark.parametrize("gelu", [False, True])
@pytest.mark.parametrize("shape", [(1, 24), (3, 49, 24), (0, 24)])
def test_a_frozen_layer_in_bfloat16_follows_its_weights_and_can_be_copied(gelu, shape):
    torch.manual_seed(0)
    layer, inputs = Linear(24, 40).requires_grad_(False), torch.randn(*shape[:-1], 48)[..., ::2]
    for _ in range(2):
        expected = functional.linear(inputs, layer.weight, layer.bias)
        expected = functional.gelu(expected) if gelu else expected
        with torch.autocast("cpu", torch.bfloat16):
            outputs = [layer(inputs, gelu), layer(inputs.clone().requires_grad_(), gelu)]
            outputs += [twin(inputs, gelu) for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)))]
        assert [output.requires_grad for output in outputs] == [False, True, False, False]
        for output in outputs:
            assert output.dtype == torch.bfloat16
            torch.testing.assert_close(output.float(), expected, atol=0.03, rtol=0.02)
        layer.load_state_dict(Linear(24, 40).state_dict())
