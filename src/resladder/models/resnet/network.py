"""A residual family that takes images of any size."""

from typing import Self, cast

import torch
from torch import Tensor, nn

from resladder.models.classifier import Classifier
from resladder.models.family import Growth
from resladder.models.framing import frame
from resladder.models.growth import reset_new_blocks
from resladder.models.kernels import winograd
from resladder.models.resnet.settings import ResNet


class ConvNorm(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.norm(self.conv(x))
        return y

    def tiled(self, x_HCWN: Tensor) -> Tensor:
        """The same by Winograd's method. A norm does not care which other axis is the batch."""
        y_HWNC = winograd.convolve(x_HCWN.permute(0, 2, 3, 1), self.conv.weight)
        y: Tensor = self.norm(y_HWNC.permute(0, 3, 1, 2))
        return y


class Block(ConvNorm):
    """With the norm's scale at zero it passes its non-negative input on, yet gets a gradient."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels)

    def reset_to_identity(self) -> None:
        nn.init.zeros_(self.norm.weight)
        nn.init.zeros_(self.norm.bias)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).add_(x).relu_()

    def tiled(self, x_HCWN: Tensor) -> Tensor:
        return super().tiled(x_HCWN).add_(x_HCWN).relu_()


class Group(nn.Module):
    """An entry convolution and its blocks, with pooling unless it is the last group."""

    def __init__(self, entry: ConvNorm, blocks: int, *, is_stem: bool, is_last: bool) -> None:
        super().__init__()
        self.entry, self.is_stem = entry, is_stem
        self.blocks = nn.Sequential(*(Block(entry.conv.out_channels) for _ in range(blocks)))
        self.pool = nn.Identity() if is_last else nn.MaxPool2d(2, ceil_mode=True)

    def forward(self, x: Tensor) -> Tensor:
        if self.is_stem:
            # The norm and the ReLU cost more than this convolution, and a quarter as much pooled.
            y: Tensor = self.blocks(self.entry.norm(self.pool(self.entry.conv(x))).relu_())
        else:
            y = self.pool(self.blocks(self.entry(x).relu_()))
        return y

    def tiled(self, x_HCWN: Tensor) -> Tensor:
        x = self.entry.tiled(x_HCWN).relu_()
        for block in self.blocks:
            x = cast(Block, block).tiled(x)
        # Pooling takes the maps of the whole batch as the channels of one image.
        side, channels, _, images = x.shape
        x_1HWM = x.permute(0, 2, 3, 1).reshape(1, side, side, -1)
        y_HWM: Tensor = self.pool(x_1HWM.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(0)
        return torch.unflatten(y_HWM, 2, (images, channels)).permute(0, 3, 1, 2)


class Residual(nn.Module):
    winograd = False
    """Train by Winograd's method, from the first group where that pays."""

    def __init__(self, net: ResNet, channels: int, classes: int) -> None:
        super().__init__()
        widths = [net.width * 2**index for index in range(len(net.depth))]
        stem = ConvNorm(channels, net.width, kernel=net.stride + 2, stride=net.stride)
        entries = [stem, *(ConvNorm(width, 2 * width) for width in widths[:-1])]
        self.groups = nn.ModuleList(
            Group(entry, blocks, is_stem=entry is stem, is_last=entry is entries[-1])
            for entry, blocks in zip(entries, net.depth, strict=True)
        )
        self.head = nn.Linear(widths[-1], classes)

    def forward(self, x: Tensor) -> Tensor:
        groups = cast(list[Group], list(self.groups))
        while groups and not self._tiles(groups[0], x):
            x = groups.pop(0)(x)
        # Each mean is taken in the order of memory, so that its gradient has that layout too.
        if groups:
            x = x.permute(2, 1, 3, 0)
            for group in groups:
                x = group.tiled(x)
            features = x.permute(0, 2, 3, 1).mean((0, 1))
        else:
            features = x.permute(0, 2, 3, 1).mean((1, 2))
        logits: Tensor = self.head(features)
        return logits

    def _tiles(self, group: Group, x: Tensor) -> bool:
        is_allowed = self.winograd and self.training and not group.is_stem
        height, width = x.shape[2:]
        return (
            is_allowed and height == width and winograd.pays(width, group.entry.conv.out_channels)
        )


class ResNetClassifier(Classifier):
    preprocessing = f"{Classifier.preprocessing}, resized as net.resolution and net.fit say"
    body: Residual

    @property
    def net(self) -> ResNet:
        return cast(ResNet, self.blueprint.net)

    def build(self) -> Residual:
        return Residual(self.net, self.blueprint.channels, len(self.blueprint.classes))

    def prepare(self, images_NCHW: Tensor) -> Tensor:
        return frame(super().prepare(images_NCHW), self.net)

    def grow_from(self, small: Self, growth: Growth) -> None:
        super().grow_from(small, growth)
        reset_new_blocks(small.body, self.body)

    def layer_of(self, parameter: str) -> str:
        return ".".join(parameter.split(".")[:2]) if parameter.startswith("groups.") else "head"

    def use_winograd(self, *, enabled: bool) -> None:
        self.body.winograd = enabled
