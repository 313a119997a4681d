"""Networks, each wrapped with its preprocessing."""

import torch
from torch import Tensor, nn

from resladder.experiment.nets import CustomNet, LeNet, Net, ResNet, ThesisNet
from resladder.models.custom.network import build_custom
from resladder.models.lenet.network import Distances
from resladder.models.resnet.network import Residual
from resladder.models.thesis.network import Thesis
from resladder.schema import Model

PIXEL_SPREAD = 64
"""About the standard deviation of natural images on the 0–255 scale."""


class Blueprint(Model):
    """All that it takes to build a classifier."""

    net: Net
    size: int
    channels: int
    classes: tuple[str, ...]


class Classifier(nn.Module):
    """Takes `uint8` N×C×H×W images and gives logits.

    Thesis nets subtract the mean image and stay on the 0–255 scale. Other nets subtract each
    channel's mean, and divide by `PIXEL_SPREAD`.
    """

    mean: Tensor

    def __init__(self, blueprint: Blueprint, mean_CHW: Tensor | None = None) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.body = _build_body(blueprint)
        self.is_thesis = isinstance(blueprint.net, ThesisNet)
        if mean_CHW is None:
            mean_CHW = torch.zeros(blueprint.channels, blueprint.size, blueprint.size)
        mean = mean_CHW if self.is_thesis else mean_CHW.mean((1, 2), keepdim=True)
        self.register_buffer("mean", mean[None].float().clone())
        # A user's net may call `view`, which only works on the standard layout.
        self.is_custom = isinstance(blueprint.net, CustomNet)
        if not self.is_custom:
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def prepare(self, images_NCHW: Tensor) -> Tensor:
        layout = torch.contiguous_format if self.is_custom else torch.channels_last
        centred = images_NCHW.to(self.mean.dtype, memory_format=layout, copy=True).sub_(self.mean)
        return centred if self.is_thesis else centred.div_(PIXEL_SPREAD)

    def forward(self, images_NCHW: Tensor) -> Tensor:
        logits: Tensor = self.body(self.prepare(images_NCHW))
        return logits

    def confidences(self, images_NCHW: Tensor) -> Tensor:
        """N×K scores between zero and one."""
        logits: Tensor = self(images_NCHW)
        return logits.exp() if isinstance(self.body, Distances) else logits.softmax(1)


def _build_body(blueprint: Blueprint) -> nn.Module:
    size, channels, classes = blueprint.size, blueprint.channels, len(blueprint.classes)
    match blueprint.net:
        case ThesisNet() as net:
            return Thesis(net, size, channels, classes)
        case ResNet() as net:
            return Residual(net, channels, classes)
        case LeNet():
            return Distances(size, channels, classes)
        case CustomNet(factory=factory):
            return build_custom(factory, size, channels, classes)
