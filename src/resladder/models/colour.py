"""Nets of grey images among colour ones."""

from collections.abc import Mapping

import torch
from torch import Tensor

_LUMA = (0.299, 0.587, 0.114)


def with_channels(images_NCHW: Tensor, channels: int) -> Tensor:
    """Colour images for a greyscale model, or the reverse."""
    if images_NCHW.shape[1] == channels:
        return images_NCHW
    if channels == 1:
        luma = torch.tensor(_LUMA, device=images_NCHW.device)[:, None, None]
        return (images_NCHW * luma).sum(1, keepdim=True).round().byte()
    return images_NCHW.expand(-1, channels, -1, -1)


def for_colour(grey: Mapping[str, Tensor], colour: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A net's tensors for three channels where they had one. Grey images keep their answers."""

    def spread(name: str, tensor: Tensor) -> Tensor:
        if tensor.ndim != 4 or (tensor.shape[1], colour[name].shape[1]) != (1, 3):
            return tensor
        return tensor.expand(-1, 3, -1, -1) / (1 if name == "mean" else 3)

    return {name: spread(name, tensor) for name, tensor in grey.items()}
