"""The Learn++ paper's member. What the paper leaves out follows LeNet-5."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from resladder.models.classifier import Classifier

CODE_UNITS = 84
AMPLITUDE, SLOPE = 1.7159, 2 / 3


class Distances(nn.Module):
    """Gives −y, where y_c = Σ_j (x_j − w_cj)² is the squared distance from class c's code.

    So the largest output wins, as in every other net, and its exponential is the paper's
    confidence at σ = 1.
    """

    codes_KJ: Tensor

    def __init__(self, size: int, channels: int, classes: int) -> None:
        super().__init__()
        self.margin = (32 - size) // 2
        self.conv1 = nn.Conv2d(channels, 3, 5)
        self.conv2 = nn.Conv2d(3, 4, 5)
        self.hidden = nn.Linear(4 * 5 * 5, 90)
        self.code = nn.Linear(90, CODE_UNITS)
        for layer in self.layers():
            assert layer.bias is not None
            nn.init.normal_(layer.weight, std=layer.weight[0].numel() ** -0.5)
            nn.init.zeros_(layer.bias)
        self.register_buffer("codes_KJ", torch.randint(2, (classes, CODE_UNITS)) * 2.0 - 1)

    def layers(self) -> list[nn.Conv2d | nn.Linear]:
        return [self.conv1, self.conv2, self.hidden, self.code]

    def trace(self, x: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Each layer's input and its output after the activation."""
        x = F.pad(x, [self.margin] * 4, mode="replicate")
        passes = []
        for layer in self.layers():
            x = x.flatten(1) if isinstance(layer, nn.Linear) else x
            y = AMPLITUDE * torch.tanh(SLOPE * layer(x))
            passes.append((x, y))
            x = F.avg_pool2d(y, 2) if isinstance(layer, nn.Conv2d) else y
        return passes

    def forward(self, x: Tensor) -> Tensor:
        code_NJ = self.trace(x)[-1][1]
        return -(code_NJ[:, None] - self.codes_KJ).square().sum(2)


class LeNetClassifier(Classifier):
    def build(self) -> Distances:
        return Distances(self.blueprint.size, self.blueprint.channels, len(self.blueprint.classes))

    def confidences(self, images_NCHW: Tensor) -> Tensor:
        return self.forward(images_NCHW).exp()
