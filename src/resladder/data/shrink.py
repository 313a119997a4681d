"""Area averaging: each output pixel is the mean of the part of the image that it covers."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]


@lru_cache(maxsize=1024)
def area_matrix(
    source: int, target: int, span: tuple[float, float] | None = None
) -> NDArray[np.float32]:
    """The target × source matrix that averages a line of pixels, or only `span` of it."""
    start, end = span or (0, source)
    edges = np.linspace(start, end, target + 1)
    pixel = np.arange(source)
    overlap = np.minimum(edges[1:, None], pixel + 1) - np.maximum(edges[:-1, None], pixel)
    weights = overlap.clip(min=0)
    matrix: NDArray[np.float32] = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
    return matrix


def shrink(
    pixels_NHWC: Pixels,
    size: int,
    rows: tuple[float, float] | None = None,
    columns: tuple[float, float] | None = None,
) -> Pixels:
    """Average images, or the given rows and columns of them, to squares."""
    count, height, width, channels = pixels_NHWC.shape
    down, across = area_matrix(height, size, rows), area_matrix(width, size, columns)
    short = down @ pixels_NHWC.reshape(count, height, width * channels).astype(np.float32)
    square_NHCW = np.tensordot(short.reshape(count, size, width, channels), across, axes=(2, 1))
    return np.rint(square_NHCW).astype(np.uint8).transpose(0, 1, 3, 2)


def pyramid(largest_NHWC: Pixels, sizes: Sequence[int]) -> dict[int, Pixels]:
    """Every size, each as the block mean of the next larger size that it divides."""
    top = largest_NHWC.shape[1]
    made = {top: largest_NHWC}
    for size in sorted(set(sizes) - {top}, reverse=True):
        parent = min((larger for larger in made if larger % size == 0), default=top)
        made[size] = shrink(made[parent], size)
    return made
