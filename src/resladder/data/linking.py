"""From pairs of similar images to sets of near copies."""

import numpy as np

from resladder.data.likeness import Pairs
from resladder.data.neighbours import Integers

LIMITS = 0.00625 * 2 ** (np.arange(13) / 2)
"""Differences, in steps of √2. Under the first, images are always linked. Over 0.2, never."""
_JOINS_STATED = 0.015
"""Only copies this close join a stated group, which says where its own likenesses end."""
_MOST_GAINED = 0.1


def near_copy_sets(pairs: Pairs, stated: Integers) -> list[Integers]:
    """Equal numbers for near copies, by ever stricter limits.

    Distinct images that look alike, such as handwritten digits, are linked at every degree of
    difference. A burst stands apart: it gains almost no member when the limit is doubled.
    """
    first, second, difference = pairs
    may_link = (stated[first] == stated[second]) | (difference < _JOINS_STATED)
    linked = [
        _components(first[link], second[link], len(stated))
        for link in (may_link & (difference < limit) for limit in LIMITS)
    ]
    sets = linked[:1]
    for strict, loose in zip(linked[1:], linked[3:], strict=False):
        gained = 1 - np.bincount(strict)[strict] / np.bincount(loose)[loose]
        sets.insert(0, np.where(gained <= _MOST_GAINED, strict, sets[0]))
    return sets


def joined(keys: Integers, sets: Integers) -> Integers:
    """For each image, the least key that it can reach through equal keys and equal sets."""
    known, key_of = np.unique(keys, return_inverse=True)
    _, leaders, set_of = np.unique(sets, return_index=True, return_inverse=True)
    return known[_components(key_of, key_of[leaders[set_of]], len(known))[key_of]]


def _components(first: Integers, second: Integers, count: int) -> Integers:
    """For each of `count` nodes, the least node that it is connected to by the given edges."""
    least = np.arange(count)
    while (least[first] != least[second]).any():
        ends = least[first], least[second]
        np.minimum.at(least, np.maximum(*ends), np.minimum(*ends))
        while (least[least] != least).any():
            least = least[least]
    return least
