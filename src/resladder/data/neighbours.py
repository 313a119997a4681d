"""Cutting many vectors into small sets of similar ones, so that not every pair is compared."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]

_TREES = 4
_LEAF = 512


def neighbourhoods(vectors_ND: Floats) -> Iterator[Integers]:
    """Sorted sets of rows, such that two close vectors are very likely to share one.

    They are the leaves of trees that halve the rows along random directions. Up to 2,048 rows
    form a single set, which costs no more and misses nothing.
    """
    count, width = vectors_ND.shape
    if count <= _TREES * _LEAF:
        yield np.arange(count)
        return
    random = np.random.default_rng(0)
    depth = int(np.ceil(np.log2(count / _LEAF)))
    for _ in range(_TREES):
        leaves = [np.arange(count)]
        for heights_N in random.standard_normal((depth, width), np.float32) @ vectors_ND.T:
            ordered = (leaf[heights_N[leaf].argsort()] for leaf in leaves)
            leaves = [half for leaf in ordered for half in np.array_split(leaf, 2)]
        yield from map(np.sort, leaves)
