"""Linear layers through oneDNN, against torch's own."""

from copy import deepcopy

import pytest
import torch
from torch import nn

from resladder.models.kernels.onednn import Dense, use_dense


@pytest.fixture(params=[True, False], ids=["bias", "no bias"])
def layers(request, monkeypatch):
    monkeypatch.setattr("resladder.models.kernels.onednn._PAYS_IN_FLOAT32", True)
    torch.manual_seed(0)
    plain = nn.Linear(24, 40, bias=request.param)
    use_dense(dense := deepcopy(plain))
    assert isinstance(dense, Dense)
    return plain, dense


@pytest.mark.parametrize("shape", [(5, 24), (3, 7, 24), (2, 3, 3, 24), (0, 24)])
@pytest.mark.parametrize("rounds", [False, True])
def test_outputs_and_gradients_are_those_of_a_plain_layer(layers, shape, rounds):
    def results(layer):
        with torch.autocast("cpu", torch.bfloat16, rounds):
            output = layer.train()(x)
            with torch.no_grad():
                frozen = layer.eval()(x)
        return frozen, output, *torch.autograd.grad(output, [x, *layer.parameters()], given)

    x, given = torch.randn(shape, requires_grad=True), torch.randn(*shape[:-1], 40)
    tolerance = 0.03 if rounds else 1e-5
    torch.testing.assert_close(*map(results, layers), atol=tolerance, rtol=tolerance)


@torch.no_grad()
def test_rounded_weights_follow_a_load_and_a_step_and_the_layer_can_be_copied(layers):
    def output(layer):
        with torch.autocast("cpu", torch.bfloat16):
            return layer.eval()(torch.ones(4, 24))

    plain, dense = layers
    output(dense)
    plain.weight.neg_()
    dense.load_state_dict(plain.state_dict())
    torch.testing.assert_close(output(dense), output(plain), atol=0.03, rtol=0)
    for layer in layers:
        layer.train().weight.data.mul_(2)
    torch.testing.assert_close(output(deepcopy(dense)), output(plain), atol=0.03, rtol=0)
    torch.testing.assert_close(output(dense), output(plain), atol=0.03, rtol=0)
