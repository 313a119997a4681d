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


class Residual(nn.Module):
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
        for group in self.groups:
            x = group(x)
        logits: Tensor = self.head(x.mean((2, 3)))
        return logits
