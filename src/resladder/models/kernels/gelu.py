"""GELU on channels-last maps."""

import torch
import torch.nn.functional as F
from timm.layers.activations import GELU
from torch import Tensor, nn


class MapGelu(GELU):
    """torch gives only a contiguous tensor to oneDNN's kernel, which takes half the time.

    A channels-last map is contiguous when it is viewed as N×H×W×C.
    """

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim != 4 or input.is_contiguous() or torch.compiler.is_compiling():
            return F.gelu(input)
        return F.gelu(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def use_map_gelu(net: nn.Module) -> None:
    """Make each of timm's GELU layers in a net a `MapGelu`."""
    for layer in net.modules():
        if type(layer) is GELU:
            layer.__class__ = MapGelu
