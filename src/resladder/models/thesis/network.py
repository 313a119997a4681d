"""The thesis's nets: convolutions, one hidden dense layer and a classifier."""

from collections.abc import Mapping
from typing import Self, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from resladder.models.classifier import Classifier
from resladder.models.family import Growth
from resladder.models.kernels.onednn import Dense
from resladder.models.kernels.response_norm import ReluResponseNorm
from resladder.models.thesis.growth import upscale_thesis
from resladder.models.thesis.settings import CONV_SIGMA, ThesisNet


class Thesis(nn.Module):
    """Layers are conv1, conv2, …, fc6 and fc8. fc6 reads the last map in H, W, C order."""

    def __init__(self, net: ThesisNet, size: int, channels: int, classes: int) -> None:
        super().__init__()
        self.net = net
        self.shapes = net.shapes(size)
        self.norms = nn.ModuleList(ReluResponseNorm(conv.filters) for conv in net.convs)
        for number, (conv, shape) in enumerate(zip(net.convs, self.shapes, strict=True), 1):
            layer = nn.Conv2d(channels, conv.filters, shape.kernel, dilation=shape.dilation)
            self.add_module(f"conv{number}", _gaussian(layer, CONV_SIGMA, bias=0))
            channels = conv.filters
        features = self.shapes[-1].side ** 2 * channels
        self.fc6 = _gaussian(Dense(features, net.hidden), 0.005, bias=1)
        self.fc8 = _gaussian(nn.Linear(net.hidden, classes), 0.01, bias=0)

    def forward(self, x: Tensor) -> Tensor:
        for index, (conv, shape) in enumerate(zip(self.net.convs, self.shapes, strict=True)):
            x = self.norms[index](getattr(self, f"conv{index + 1}")(x))
            if conv.pool:
                # Nothing is negative here, so padding with zeros never changes a maximum.
                x = F.pad(x, (0, shape.pool_padding, 0, shape.pool_padding))
                x = F.max_pool2d(x, conv.pool.size, conv.pool.stride, 0, shape.pool_dilation)
        hidden = self.fc6(x.permute(0, 2, 3, 1).flatten(1)).relu_()
        if self.training and self.net.dropout:
            # Uniform draws are four times as fast on a CPU as the stock layer's Bernoulli ones.
            kept = torch.rand(hidden.shape, device=hidden.device).ge_(self.net.dropout)
            hidden = hidden * kept.div_(1 - self.net.dropout).to(hidden.dtype)
        logits: Tensor = self.fc8(hidden)
        return logits


class ThesisClassifier(Classifier):
    """It subtracts the whole mean image, and stays on the 0–255 scale."""

    preprocessing = "images - mean"

    def build(self) -> Thesis:
        plan = self.blueprint
        return Thesis(cast(ThesisNet, plan.net), plan.size, plan.channels, len(plan.classes))

    def centre(self, mean_CHW: Tensor) -> Tensor:
        return mean_CHW

    def prepare(self, images_NCHW: Tensor) -> Tensor:
        return self.centred(images_NCHW)

    def grow_from(self, small: Self, growth: Growth) -> None:
        grown = upscale_thesis(small.body.state_dict(), small.blueprint, self.blueprint, growth)
        self.body.load_state_dict(grown)

    def grow_like_weights(
        self, small: Self, tensors: Mapping[str, Tensor], growth: Growth
    ) -> dict[str, Tensor]:
        zeros = {name: torch.zeros_like(weight) for name, weight in small.body.named_parameters()}
        at_rest = growth.replace(init="zero")
        return upscale_thesis(zeros | dict(tensors), small.blueprint, self.blueprint, at_rest)


def _gaussian(layer: nn.Conv2d | nn.Linear, sigma: float, bias: float) -> nn.Module:
    assert layer.bias is not None
    nn.init.normal_(layer.weight, std=sigma)
    nn.init.constant_(layer.bias, bias)
    return layer
