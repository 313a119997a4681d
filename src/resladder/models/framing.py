"""Giving a stored square the shape at which a net sees it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from resladder.models.family import Framed
from resladder.models.precision import in_float32


def frame(x_NCHW: Tensor, net: Framed) -> Tensor:
    """Crop and resize as the net's settings say. An input that needs neither is returned as is."""
    size = x_NCHW.shape[3]
    if net.fit == "crop":
        kept = max(1, round(size / net.elongation))
        x_NCHW = x_NCHW.narrow(3 if net.aspect > 1 else 2, (size - kept) // 2, kept)
    height, width = net.shape(size)
    if (height, width) == x_NCHW.shape[2:]:
        return x_NCHW
    if height < x_NCHW.shape[2] or width < x_NCHW.shape[3]:
        return F.interpolate(x_NCHW, (height, width), mode="bicubic", antialias=True)
    return enlarged(x_NCHW, height, width)


def enlarged(x_NCHW: Tensor, height: int, width: int) -> Tensor:
    """Bicubic interpolation as two matrix products, which is up to nine times as fast on a CPU."""

    def matrix(old: int, new: int) -> Tensor:
        identity = torch.eye(old, dtype=x_NCHW.dtype, device=x_NCHW.device)
        return F.interpolate(identity[None, None], (new, old), mode="bicubic")[0, 0]

    _, channels, rows, columns = x_NCHW.shape
    with in_float32(x_NCHW.device):
        wide_NHWC = (x_NCHW @ matrix(columns, width).T).permute(0, 2, 3, 1)
        large_NHL = matrix(rows, height) @ wide_NHWC.flatten(2)
    return torch.unflatten(large_NHL, 2, (width, channels)).permute(0, 3, 1, 2)
