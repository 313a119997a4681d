"""Orders and samples of images that depend on their content, and on no name or position."""

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
_ROWS_A_CLASS = 4
"""A sample has at least this many of each of its classes, or leaving one out tells nothing."""


def balanced_order(
    identities_N: Integers, labels_N: Integers, groups_N: Integers, seed: int, *others: Integers
) -> Integers:
    """A shuffle that takes each class in turn, so that every prefix is balanced.

    Within a class the groups take turns, and so do the values of any other columns.
    """
    order = scrambled(identities_N, seed).argsort(kind="stable")
    for columns in ((labels_N, groups_N), (labels_N, *others), (labels_N,)):
        kinds_N = np.unique(np.stack(columns, 1), axis=0, return_inverse=True)[1].ravel()
        order = order[turns(kinds_N[order]).argsort(kind="stable")]
    return order


def class_sample(labels_N: Integers, most: int) -> Integers:
    """The first `most` rows of a balanced order, from as many classes as fit."""
    classes, first, counts = np.unique(labels_N, return_index=True, return_counts=True)
    ranked = classes[np.lexsort([first, -counts.clip(max=_ROWS_A_CLASS)])]
    chosen = ranked[: max(2, most // _ROWS_A_CLASS)] if len(labels_N) > most else ranked
    return np.flatnonzero(np.isin(labels_N, chosen))[:most]


def first_groups(groups_N: Integers, most: int) -> NDArray[np.bool_]:
    """Whole groups in the order of their first rows: about `most` rows, and at least two groups."""
    _, first, places_N, sizes = np.unique(
        groups_N, return_index=True, return_inverse=True, return_counts=True
    )
    order = first.argsort()
    count = max(2, int(sizes[order].cumsum().searchsorted(most, side="right")))
    return np.isin(places_N, order[:count])


def turns(values_N: Integers) -> Integers:
    """For each row, how many rows before it have the same value."""
    order = values_N.argsort(kind="stable")
    ordered, turns_N = values_N[order], np.empty(len(values_N), np.int64)
    turns_N[order] = np.arange(len(order)) - ordered.searchsorted(ordered)
    return turns_N


def scrambled(values_N: Integers, seed: int) -> NDArray[np.uint64]:
    """A seeded hash of each value, by SplitMix64. Changing this would move every split."""
    hashes_N = values_N.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        hashes_N = (hashes_N ^ (hashes_N >> np.uint64(shift))) * np.uint64(factor)
    return hashes_N
