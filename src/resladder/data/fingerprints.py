"""A 128-bit fingerprint of an image, which re-encoding and resizing hardly change.

It lets a model's lineage recognise a training image in another file, without keeping any pixels.
"""

import numpy as np
from numpy.typing import NDArray

from resladder.data.depth import Pixels
from resladder.data.likeness import COARSE
from resladder.data.neighbours import Integers, neighbourhoods

Fingerprints = NDArray[np.uint8]

BITS = 128
_SAME = 6
_ALIKE = 20
"""The most bits that differ between copies, and between images that could be taken for copies."""


def fingerprint(coarse_NHWC: Pixels) -> Fingerprints:
    """The signs of fixed random sums of the steps between neighbours in 8×8 pixels."""
    # Stored fingerprints rely on these weights, and only RandomState promises to keep its stream.
    across, down = np.random.RandomState(0).randint(-8, 9, (2, COARSE, COARSE - 1, BITS))
    steps = np.diff(np.eye(COARSE))
    weights = np.einsum("xs,ysb->yxb", steps, across) + np.einsum("ys,xsb->yxb", steps, down)
    grey = coarse_NHWC.sum(3, dtype=np.float32).reshape(-1, COARSE**2)
    return np.packbits(grey @ weights.reshape(-1, BITS).astype(np.float32) > 0, axis=1)


def recognised(
    fingerprints: Fingerprints, known: Fingerprints, known_groups: Integers, *, if_in_doubt: bool
) -> NDArray[np.bool_]:
    """Which images have the fingerprint of a known image.

    A match is in doubt if an image of another group nearly matches too, as under a fixed camera.
    """
    count = len(fingerprints)
    signs = np.unpackbits(np.vstack([fingerprints, known]), axis=1).astype(np.float32) * 2 - 1
    matches, has_rival = np.zeros((2, count), bool)
    for rows in neighbourhoods(signs):
        asked, offered = rows[rows < count], rows[rows >= count]
        if len(asked) and len(offered):
            differing = (BITS - signs[asked] @ signs[offered].T) / 2
            groups = known_groups[offered - count]
            is_other = groups != groups[differing.argmin(1), None]
            matches[asked] |= differing.min(1) <= _SAME
            has_rival[asked] |= (is_other & (differing <= _ALIKE)).any(1)
    found: NDArray[np.bool_] = matches & (if_in_doubt | ~has_rival)
    return found
