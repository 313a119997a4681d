"""Area averaging as a dense matrix, for resizing a net's kernels and features."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray


@lru_cache(maxsize=1024)
def area_matrix(source: int, target: int) -> NDArray[np.float32]:
    """The target × source matrix that averages a line of pixels, as `resize.to_square` does."""
    edges = np.linspace(0, source, target + 1)
    pixel = np.arange(source)
    overlap = np.minimum(edges[1:, None], pixel + 1) - np.maximum(edges[:-1, None], pixel)
    weights = overlap.clip(min=0)
    matrix: NDArray[np.float32] = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
    return matrix
