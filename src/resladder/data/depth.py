"""Deep images, whose values are not bytes, and the range of them that becomes black to white."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Range = tuple[float, float]

_USUAL_WHITES = (1.0, 255.0, 4095.0, 65535.0)
_OUTLIERS = 1e-4
_NO_DATA = 1e30
"""Rasters mark a missing value with NaN, or with the largest float."""


def measure(values: NDArray[Any]) -> tuple[NDArray[np.float32], Range | None]:
    """The values with missing ones made the lowest, and their range without a few outliers.

    The range is None if every value is missing.
    """
    is_present = np.abs(values) < np.float32(_NO_DATA)
    present = values[is_present].astype(np.float32)
    if not present.size:
        return np.zeros(values.shape, np.float32), None
    # A hot or dead pixel must not set the contrast of a whole dataset.
    outliers = min(present.size // 100, 1 + int(present.size * _OUTLIERS))
    present.partition([outliers, -1 - outliers])
    low, high = present[outliers], present[-1 - outliers]
    return np.where(is_present, values, low).astype(np.float32), (float(low), float(high))


def joined(ranges: Sequence[Range]) -> Range:
    return min((low for low, _ in ranges), default=0), max((high for _, high in ranges), default=0)


def choose_range(measured: Range, *, among_bytes: bool) -> Range:
    """A usual range, such as 12 bits, if the values fill half of it, and otherwise their own.

    Images `among_bytes` must match 8-bit ones, so they always get a usual range that holds them.
    """
    low, high = measured
    white = next((white for white in _USUAL_WHITES if high <= white), None)
    if white and low >= 0 and (among_bytes or low == high or high - low >= white / 2):
        return 0.0, white
    return (low, high) if low < high else (low, low + max(1.0, abs(low)))


def to_bytes(values: NDArray[Any], pixel_range: Range) -> Pixels:
    low, high = pixel_range
    levels = (values.astype(np.float64) - low) * (255 / (high - low))
    pixels: Pixels = np.rint(levels.clip(0, 255)).astype(np.uint8)
    return pixels
