"""Area averaging: each output pixel is the mean of the part of the image that it covers.

Only this filter makes a size the block mean of its multiples, which upscaling a net relies on.
Pillow's `BOX` gives each source pixel wholly to one output pixel, and so does not. The filter is
a sparse matrix for each axis, which SciPy applies.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Span = tuple[float, float]


def to_square(
    values_NHWC: NDArray[Any], size: int, rows: Span, columns: Span
) -> NDArray[np.float32]:
    """Average the given rows and columns of images to N×size×size×C.

    What a span covers outside the array counts as zero, so the results of an image's tiles add up.
    """
    count, height, width, channels = values_NHWC.shape
    by_row = np.ascontiguousarray(values_NHWC.transpose(1, 0, 2, 3), np.float32)
    short = _weights(height, size, rows) @ by_row.reshape(height, -1)
    by_column = short.reshape(size, count, width, channels).transpose(2, 3, 1, 0)
    square = _weights(width, size, columns) @ by_column.reshape(width, -1)
    return square.reshape(size, channels, count, size).transpose(2, 3, 0, 1)


@lru_cache(maxsize=4096)
def _weights(source: int, target: int, span: Span) -> "csr_array[np.float32, tuple[int, int]]":
    edges = np.linspace(*span, target + 1).clip(0, source)
    starts, ends = edges[:-1], edges[1:]
    first = starts.astype(np.int32)
    counts = np.ceil(ends).astype(np.int32) - first
    offsets = np.append(0, counts.cumsum()).astype(np.int32)
    pixel = np.arange(offsets[-1], dtype=np.int32) + (first - offsets[:-1]).repeat(counts)
    overlap = np.minimum(ends.repeat(counts), pixel + 1) - np.maximum(starts.repeat(counts), pixel)
    shares = (overlap * target / (span[1] - span[0])).astype(np.float32)
    return csr_array((shares, pixel, offsets), shape=(target, source))
