"""Area averaging: each output pixel is the mean of the part of the image that it covers.

Only this filter makes a size the block mean of its multiples, which upscaling a net relies on.
Pillow's `BOX` gives each source pixel wholly to one output pixel, and so does not.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Span = tuple[float, float]


def to_square(
    values_NHWC: NDArray[Any], size: int, rows: Span, columns: Span
) -> NDArray[np.float32]:
    """Average the given rows and columns of images to N×size×size×C.

    What a span covers outside the array counts as zero, so the results of an image's tiles add up.
    """
    count, height, width, channels = values_NHWC.shape
    short = _average(values_NHWC.transpose(1, 0, 2, 3).reshape(height, -1), size, rows)
    by_column = short.reshape(size, count, width, channels).transpose(2, 3, 1, 0)
    square = _average(by_column.reshape(width, -1), size, columns)
    return square.reshape(size, channels, count, size).transpose(2, 3, 0, 1)


def _average(values_RX: NDArray[Any], size: int, span: Span) -> NDArray[np.float32]:
    """From R rows to `size`. Unlike a matrix product, `einsum` adds in one order on every run."""
    covered, rows_KS, shares_KS = _shares(len(values_RX), size, span)
    means = np.zeros((size, values_RX.shape[1]), np.float32)
    np.einsum("ks,ksx->sx", shares_KS, values_RX[rows_KS], out=means[covered])
    return means


@lru_cache(maxsize=4096)
def _shares(
    source: int, target: int, span: Span
) -> tuple[slice, NDArray[np.int32], NDArray[np.float32]]:
    """The S output rows that the source reaches, and for each, K source rows with their shares."""
    edges = np.linspace(*span, target + 1).clip(0, source)
    covered = slice(int((edges[1:] == 0).sum()), int((edges[:-1] < source).sum()))
    starts, ends = edges[:-1][covered], edges[1:][covered]
    first = starts.astype(np.int32)
    rows = first + np.arange((np.ceil(ends) - first).max(initial=0), dtype=np.int32)[:, None]
    overlap = (np.minimum(ends, rows + 1) - np.maximum(starts, rows)).clip(0)
    shares = (overlap * target / (span[1] - span[0])).astype(np.float32)
    return covered, rows.clip(max=source - 1), shares
