"""Groups that show in file names, as in `track7_frame3.png`, if the images bear them out."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from resladder.data.neighbours import Integers

_AGREEMENT = 0.5
"""Of the pairs that chance would put under different starts, this share must be under one."""
_DEVIATIONS = 5
"""And they must exceed chance by this many standard deviations."""
_LARGEST_SHARE = 0.3
"""A start that typically covers more of its class, such as a camera's prefix, is not a group."""
_MOST_WORDS = 5
_SEPARATOR = re.compile(r"[_\-. ]+")


def namesakes(
    names: Sequence[str], labels: Integers, groups: Integers, rows: Integers, nearest: Integers
) -> Integers | None:
    """Equal numbers for paths that start alike, by the shortest start that predicts likeness.

    For each of `rows`, `nearest` is the most similar image of its class in another group.
    None if no start predicts it.
    """
    others = np.maximum(_sizes(labels) - _sizes(labels, groups), 1)
    for starts in _starts(names):
        chances = ((_sizes(labels, starts) - _sizes(labels, starts, groups)) / others)[rows]
        excess = np.count_nonzero(starts[rows] == starts[nearest]) - chances.sum()
        if (
            excess > _AGREEMENT * (1 - chances[chances > 0]).sum()
            and excess > _DEVIATIONS * np.sqrt((chances * (1 - chances)).sum())
            and chances.mean() < _LARGEST_SHARE
        ):
            return starts
    return None


def _starts(names: Sequence[str]) -> Iterator[Integers]:
    """Equal numbers for paths in the same folder, then with the same first word too, and so on."""
    paths = (name.rpartition("/") for name in names)
    words = [(folder, *_SEPARATOR.split(file.rsplit(".", 1)[0])) for folder, _, file in paths]
    for count in range(1, min(_MOST_WORDS + 1, max(map(len, words)))):
        # A name that has no further word, or an image that has no name, stands alone.
        starts = (w[:count] if len(w) > count and names[at] else at for at, w in enumerate(words))
        numbers: dict[object, int] = {}
        yield np.array([numbers.setdefault(start, len(numbers)) for start in starts])


def _sizes(*columns: Integers) -> Integers:
    """For each row, how many rows equal it in all these columns."""
    kinds = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        kinds = kinds * len(column) + np.unique(column, return_inverse=True)[1]
    _, kinds, sizes = np.unique(kinds, return_inverse=True, return_counts=True)
    return sizes[kinds]
