"""A residual family that takes images of any size."""

from torch import Tensor, nn

from resladder.experiment.nets import ResNet


class ConvNorm(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.norm(self.conv(x))
        return y


class Block(ConvNorm):
    """With the norm's scale at zero it passes its non-negative input on, yet gets a gradient."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).add_(x).relu_()


class Group(nn.Module):
    def __init__(self, entry: ConvNorm, blocks: int) -> None:
        super().__init__()
        self.entry = entry
        self.blocks = nn.Sequential(*(Block(entry.conv.out_channels) for _ in range(blocks)))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.blocks(self.entry(x).relu_())
        return y


class Residual(nn.Module):
    """Pooling comes before each group's first convolution, which makes that four times cheaper."""

    def __init__(self, net: ResNet, channels: int, classes: int) -> None:
        super().__init__()
        stem = ConvNorm(channels, net.width, kernel=net.stride + 2, stride=net.stride)
        self.groups = nn.ModuleList([Group(stem, net.depth[0])])
        width = net.width
        for blocks in net.depth[1:]:
            self.groups.append(Group(ConvNorm(width, 2 * width), blocks))
            width *= 2
        self.pool = nn.MaxPool2d(2, ceil_mode=True)
        self.head = nn.Linear(width, classes)

    def forward(self, x: Tensor) -> Tensor:
        for index, group in enumerate(self.groups):
            x = group(self.pool(x) if index else x)
        logits: Tensor = self.head(x.mean((2, 3)))
        return logits
