"""Finding pairs of images that may be near copies, and measuring how much they differ.

Each image is reduced to a sketch. The amplitudes of a sketch's detail do not change when the image
shifts, so they propose the pairs. Only those pairs are aligned and compared.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from resladder.data.depth import Pixels
from resladder.data.neighbours import Floats, Integers, neighbourhoods

SIDE = 32
COARSE = 8
SKETCH_BYTES = SIDE**2 + 3 * COARSE**2

_BLURS = (0.7, 2.0)
"""Detail is the difference between Gaussian blurs of these widths, in pixels."""
_CYCLES = 8
"""The highest frequency that is compared, in cycles an image."""
_FADED_PIXELS = 5
_SHIFTS = np.arange(-4, 4.5, 0.5)
_LEAST_PROPOSED = 0.5
"""The correlation of amplitudes below which a pair is not compared."""
_MOST_COLOUR_CHANGE = 0.25
_BLOCK = 2048


class Pairs(NamedTuple):
    first: Integers
    second: Integers
    difference: Floats
    """One minus the correlation of the two images' detail, at the shift that aligns them best."""


def sketch(squares_NHWC: Pixels) -> Pixels:
    """For each RGB square of `SIDE` pixels, one row: its grey levels, then its coarse colours."""
    count, block = len(squares_NHWC), SIDE // COARSE
    values = squares_NHWC.astype(np.uint16)
    grey = (values[..., 0] + values[..., 1] + values[..., 2] + 1) // 3
    rows = values.reshape(count, COARSE, block, 3 * SIDE).sum(2, dtype=np.uint16)
    cells = rows.reshape(count, COARSE**2, block, 3)
    colours = (sum((cells[:, :, at] for at in range(block)), np.uint16(block**2 // 2))) // block**2
    flat = grey.reshape(count, SIDE**2), colours.reshape(count, 3 * COARSE**2)
    return np.hstack(flat).astype(np.uint8)


def coarse_colours(sketches: Pixels) -> Pixels:
    """The sketched images as N×8×8×3 pixels."""
    return sketches[:, SIDE**2 :].reshape(-1, COARSE, COARSE, 3)


def alike_pairs(sketches: Pixels) -> Pairs:
    """Each image with the few that are most like it, if their colours agree."""
    if len(sketches) < 2:
        return Pairs(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))
    spectra = _in_blocks(lambda rows: _spectra(sketches[rows]), len(sketches))
    tones = _in_blocks(lambda rows: _tones(sketches[rows]), len(sketches))
    amplitudes = np.abs(spectra.view(np.complex64))
    first, second = _proposed(_unit(amplitudes - amplitudes.mean(1, keepdims=True)))
    change = np.abs(tones[first] - tones[second]).max(1)
    agree = change <= _MOST_COLOUR_CHANGE * np.maximum(tones[first], tones[second]).max(1)
    first, second = first[agree], second[agree]
    difference = _in_blocks(
        lambda rows: _difference(spectra[first[rows]], spectra[second[rows]]), len(first)
    )
    return Pairs(first, second, difference)


def _proposed(vectors_ND: Floats) -> tuple[Integers, Integers]:
    """Each row's two nearest rows, and the nearest of the rows before it.

    The last joins up a burst of any length, whose frames may be each other's nearest in threes.
    """
    count = len(vectors_ND)
    found: list[tuple[Integers, Integers, Floats]] = []
    best_N, best_row_N = np.zeros(count, np.float32), np.zeros(count, np.int64)
    for rows in neighbourhoods(vectors_ND):
        own, vectors = np.arange(len(rows)), vectors_ND[rows]
        match = vectors @ vectors.T
        match[own, own] = 0
        earlier = (match * np.tri(len(rows), dtype=bool)).argmax(1)
        better = own[match[own, earlier] > best_N[rows]]
        best_N[rows[better]] = match[better, earlier[better]]
        best_row_N[rows[better]] = rows[earlier[better]]
        for _ in range(2):
            nearest = match.argmax(1)
            found.append((rows, rows[nearest], match[own, nearest]))
            match[own, nearest] = 0

    first, second, strength = map(np.concatenate, zip(*found, strict=True))
    _, once = np.unique(first * count + second, return_index=True)
    ranked = once[np.lexsort((-strength[once], first[once]))]
    place = np.arange(len(ranked)) - np.searchsorted(first[ranked], first[ranked])
    kept = ranked[(place < 2) & (strength[ranked] > _LEAST_PROPOSED)]
    joined = np.flatnonzero(best_N > _LEAST_PROPOSED)
    ends = np.sort([np.r_[first[kept], joined], np.r_[second[kept], best_row_N[joined]]], axis=0)
    return np.divmod(np.unique(ends[0] * count + ends[1]), count)


def _difference(first: Floats, second: Floats) -> Floats:
    """Of pairs of spectra. Their product, transformed back, is the correlation at each shift."""
    product = first.view(np.complex64).conj() * second.view(np.complex64)
    difference: Floats = 1 - (product.view(np.float32) @ _matrices()[1]).max(1)
    return difference


def _spectra(sketches: Pixels) -> Floats:
    """Each image's spectrum of detail, of length one, with real and imaginary parts in turn."""
    grey = sketches[:, : SIDE**2].astype(np.float32)
    return _unit((grey - grey[:, :1]) @ _matrices()[0])  # A blank image becomes exactly zero.


def _tones(sketches: Pixels) -> Floats:
    """Each channel's mean and spread."""
    colours = coarse_colours(sketches).reshape(-1, COARSE**2, 3).transpose(0, 2, 1)
    channels = np.ascontiguousarray(colours, np.float32)
    return np.hstack([channels.mean(2), channels.std(2)])


@cache
def _matrices() -> tuple[Floats, Floats]:
    """From grey levels to the spectrum of their detail, and from a spectrum to its shifts."""
    at, frequencies = np.arange(SIDE), np.arange(-_CYCLES, _CYCLES + 1)
    fade = np.minimum(1, (np.minimum(at, at[::-1]) + 0.5) / _FADED_PIXELS)

    def waves(places: NDArray[Any]) -> NDArray[Any]:
        return np.exp(-2j * np.pi * np.outer(places, frequencies) / SIDE)

    def on_both_axes(matrix: NDArray[Any]) -> Floats:
        # A real image's spectrum is symmetric, so the half after the constant term is enough.
        half = np.kron(matrix, matrix)[:, len(frequencies) ** 2 // 2 + 1 :]
        return np.ascontiguousarray(half, np.complex64).view(np.float32)

    def blurred(width: float) -> Floats:
        weights = np.exp(-0.5 * ((at[:, None] - at) / width) ** 2)
        return on_both_axes((weights / weights.sum(0)) @ (fade[:, None] * waves(at)))

    return blurred(_BLURS[0]) - blurred(_BLURS[1]), on_both_axes(waves(_SHIFTS)).T


def _unit(rows: Floats) -> Floats:
    scaled: Floats = rows / np.sqrt(np.einsum("nd,nd->n", rows, rows) + 1e-6)[:, None]
    return scaled


def _in_blocks(work: Callable[[slice], Floats], count: int) -> Floats:
    return np.concatenate([work(slice(at, at + _BLOCK)) for at in range(0, count or 1, _BLOCK)])
