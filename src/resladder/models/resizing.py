"""Resizing weights so that a larger image gives the same response."""

import torch
from torch import Tensor

from resladder.data.shrink import area_matrix


def resize_kernel(weight: Tensor, side: int) -> Tensor:
    """Resize the last two axes, so that ⟨result, patch⟩ = ⟨weight, area-averaged patch⟩.

    That is the transpose of the data's own filter. By a factor of two, each weight becomes a
    2×2 block of a quarter of its value.
    """
    average = torch.tensor(area_matrix(side, weight.shape[-1])).to(weight)
    return average.T @ weight @ average


def place_on_map(weight: Tensor, side: int, factor: float, *, spread: bool = False) -> Tensor:
    """Move the weight for map position (i, j), on the last two axes, to (i, j) × factor.

    A position that falls between two is split linearly, and all others get zero, so a whole
    factor keeps the layer's output. With `spread`, each weight is shared over all the positions
    up to its neighbours, which keeps the output only where the map is smooth.
    """
    centres = (torch.arange(weight.shape[-1]) * factor).clamp(max=side - 1)
    reach = factor if spread else 1
    shares = (1 - (torch.arange(side) - centres[:, None]).abs() / reach).clamp(min=0)
    shares = (shares / shares.sum(1, keepdim=True)).to(weight)
    return shares.T @ weight @ shares


def widen(old: Tensor, fresh: Tensor) -> Tensor:
    """Put a layer's old weights into a wider layer's fresh ones.

    Old outputs ignore the new inputs, so they keep their values. New outputs keep their fresh
    weights, so they are alive and the zeros that read them get a gradient.
    """
    wide = fresh.clone()
    if old.ndim:
        wide[: len(old)] = 0
    wide[tuple(slice(length) for length in old.shape)] = old
    return wide
