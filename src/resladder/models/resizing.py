"""Resizing weights so that a larger image gives the same response."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

_MOST_EXTRA_TOKENS = 9


def area_matrix(source: int, target: int) -> Tensor:
    """The target × source matrix that averages a line of pixels, as the dataset stage does."""
    edges, pixel = np.linspace(0, source, target + 1), np.arange(source)
    overlap = np.minimum(edges[1:, None], pixel + 1) - np.maximum(edges[:-1, None], pixel)
    weights = overlap.clip(min=0)
    return torch.from_numpy(weights / weights.sum(1, keepdims=True)).float()


def resize_kernel(weight: Tensor, side: int) -> Tensor:
    """Resize the last two axes, so that ⟨result, patch⟩ = ⟨weight, area-averaged patch⟩.

    That is the transpose of the data's own filter. By a factor of two, each weight becomes a
    2×2 block of a quarter of its value.
    """
    average = area_matrix(side, weight.shape[-1]).to(weight)
    return average.T @ weight @ average


def position_grids(old: Tensor, new: Tensor) -> tuple[int, int] | None:
    """The sides of the two grids, if both tensors are 1×T×D tables of a transformer's positions.

    Such a table has a row for each patch, after a few for the class and register tokens.
    """
    if not (old.ndim == new.ndim == 3 and len(old) == len(new) == 1):
        return None
    for extra in range(min(_MOST_EXTRA_TOKENS + 1, old.shape[1], new.shape[1])):
        before, after = (math.sqrt(table.shape[1] - extra) for table in (old, new))
        if before.is_integer() and after.is_integer() and old.shape[2] == new.shape[2]:
            return int(before), int(after)
    return None


def resize_positions(table_1TD: Tensor, old_side: int, side: int) -> Tensor:
    """Resample a table of positions as an image. The rows before the grid are kept."""
    extra_1TD, grid_1TD = table_1TD.tensor_split([-(old_side**2)], dim=1)
    grid_1DHW = grid_1TD.mT.unflatten(2, (old_side, old_side))
    resized = F.interpolate(grid_1DHW, side, mode="bicubic", antialias=True)
    return torch.cat([extra_1TD, resized.flatten(2).mT], 1)


def crop_positions(table_1TD: Tensor, old_side: int, side: int) -> Tensor:
    """The centre of a table of positions, in which neighbours are as far apart as they were."""
    extra_1TD, grid_1TD = table_1TD.tensor_split([-(old_side**2)], dim=1)
    kept = slice((old_side - side) // 2, (old_side + side) // 2)
    centre_1HWD = grid_1TD.unflatten(1, (old_side, old_side))[:, kept, kept]
    return torch.cat([extra_1TD, centre_1HWD.flatten(1, 2)], 1)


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
