"""A 3×3 convolution as five matrix products, with a fraction of the multiplications.

This is Winograd's method. A tile of m×m outputs is a product of polynomials, so it can be
evaluated at (m + 2)² points and interpolated: for m = 8, 100 multiplications for each pair of
channels in place of 576. With the maps laid out H×W×N×C, padding, tiling and each transform are one
product along a leading axis, so nothing is gathered, and autograd supplies the backward pass.
"""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

# Points near one, with their negatives and reciprocals, lose the least to rounding.
_POINTS = (0, 1, -1, 2, -2, 1 / 2, -1 / 2, 4 / 3, -3 / 4)
_LARGEST_TILE = len(_POINTS) - 1


class _Transforms(NamedTuple):
    """For a line of S pixels, cut into T tiles that are each evaluated at P points."""

    evaluate_TPS: Tensor
    interpolate_STP: Tensor
    kernel_P3: Tensor


def pays(side: int, channels: int) -> bool:
    """The transforms' cost grows with the side, and what they save with the channels."""
    return channels >= max(64, 4 * side)


def convolve(x_HWNC: Tensor, weight_KC33: Tensor) -> Tensor:
    """`conv2d` with a padding of one, on square maps, to a relative error of about 1e-4."""
    side, _, images, channels = x_HWNC.shape
    evaluate, interpolate, kernel = _transforms(side, x_HWNC.dtype)
    tiles, points, _ = evaluate.shape
    line = tiles * points
    weight = torch.kron(kernel, kernel) @ weight_KC33.permute(2, 3, 1, 0).reshape(9, -1)
    weight = weight.view(points**2, channels, -1)
    if tiles > 1:
        weight = weight.repeat(tiles, 1, 1)

    # Rows are ordered by tile and columns by point, so a pair of points is one run of memory.
    x = evaluate.reshape(line, side) @ x_HWNC.reshape(side, -1)
    x = _along_columns(evaluate.transpose(0, 1).reshape(line, side), x.view(line, side, -1))
    y = x.view(-1, tiles * images, channels).bmm(weight)
    y = _along_columns(interpolate.transpose(1, 2).reshape(side, line), y.view(line, line, -1))
    return (interpolate.reshape(side, line) @ y.view(line, -1)).view(side, side, images, -1)


def _along_columns(matrix: Tensor, x: Tensor) -> Tensor:
    return matrix.expand(len(x), -1, -1).bmm(x)


@cache
def _transforms(side: int, dtype: torch.dtype) -> _Transforms:
    tiles = -(-side // _LARGEST_TILE)
    tile = -(-side // tiles)
    points = tile + 2
    # Tile t reads the padded line from t × tile on, and writes the plain line from there.
    padded = torch.eye(tiles * tile + 2, dtype=torch.float64)[:, 1 : side + 1]
    reads_TPS = padded.unfold(0, points, tile).transpose(1, 2)
    writes_STM = padded[1:-1].T.unflatten(1, (tiles, tile))
    return _Transforms(
        (_powers(points, points).inverse().T @ reads_TPS).to(dtype),
        (writes_STM @ _powers(points, tile).T).to(dtype),
        _powers(points, 3).to(dtype),
    )


def _powers(points: int, terms: int) -> Tensor:
    """Takes a polynomial's coefficients to its values. The last point is infinity."""
    finite = torch.tensor(_POINTS[: points - 1], dtype=torch.float64)[:, None]
    return torch.cat([finite ** torch.arange(terms), torch.eye(terms, dtype=torch.float64)[-1:]])
