"""Giving a stored square the shape at which a net sees it."""

import torch.nn.functional as F
from torch import Tensor

from resladder.models.family import Framed


def frame(x_NCHW: Tensor, net: Framed) -> Tensor:
    """Crop and resize as the net's settings say. An input that needs neither is returned as is."""
    size = x_NCHW.shape[3]
    if net.fit == "crop":
        kept = max(1, round(size / net.elongation))
        x_NCHW = x_NCHW.narrow(3 if net.aspect > 1 else 2, (size - kept) // 2, kept)
    height, width = net.shape(size)
    if (height, width) == x_NCHW.shape[2:]:
        return x_NCHW
    shrinks = height < x_NCHW.shape[2] or width < x_NCHW.shape[3]
    return F.interpolate(x_NCHW, (height, width), mode="bicubic", antialias=shrinks)
