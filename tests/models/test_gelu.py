"""GELU on channels-last maps, against torch's own."""

import pytest
import torch
import torch.nn.functional as F

from resladder.models.classifier import Blueprint, build_classifier
from resladder.models.kernels.gelu import MapGelu
from resladder.models.timm.settings import TimmNet


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
def test_values_gradients_and_layout_are_those_of_a_plain_layer(layout):
    x = torch.randn(2, 5, 3, 4).contiguous(memory_format=layout).requires_grad_()
    given, (own, plain) = torch.randn_like(x), (MapGelu()(x), F.gelu(x))
    torch.testing.assert_close(own, plain, check_stride=True)
    torch.testing.assert_close(*(torch.autograd.grad(each, x, given) for each in (own, plain)))


def test_a_convnext_uses_it():
    net = TimmNet(name="convnext_atto", pretrained=False)
    built = build_classifier(Blueprint(net=net, size=32, channels=3, classes=("a",)))
    assert any(isinstance(layer, MapGelu) for layer in built.modules())
