"""The table of a multi-label dataset's label sets. An image's label is its set's place in it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from resladder.labels.text import names_in, packed

NO_LABEL = "no label"
"""The name of the stratum of the images that have none."""
UNKNOWN = 0.5
"""In a matrix of truths, between 0 for a label that an image lacks and 1 for one that it has."""
Truths = NDArray[np.float32]


class LabelSet(NamedTuple):
    present: tuple[int, ...]
    """The indices of its labels."""
    images: float
    """How many of the source's training images have it, whether or not all of them are read."""
    unknown: tuple[int, ...] = ()
    """The labels that its images were never checked for, such as those that `learn` adds."""

    def among(self, labels: Sequence[int]) -> "LabelSet":
        """With these labels alone, numbered by their places."""
        present, unknown = (
            tuple(at for at, label in enumerate(labels) if label in own)
            for own in (self.present, self.unknown)
        )
        return LabelSet(present, self.images, unknown)


LabelSets = tuple[LabelSet, ...]


def tabulated(trained: Iterable[str], others: Iterable[str], classes: Sequence[str]) -> LabelSets:
    """From the packed labels of the training images, and of the others."""
    counts, index = Counter(trained), {name: at for at, name in enumerate(classes)}
    return tuple(
        LabelSet(tuple(sorted(index[name] for name in names_in(label))), counts[label])
        for label in sorted({*counts, *others})
    )


def from_truths(truths_NK: Truths, images_N: NDArray[Any]) -> tuple[LabelSets, NDArray[np.int64]]:
    """The table for rows that each stand for some images, and each row's place in it."""
    truths_SK, places_N = np.unique(truths_NK, axis=0, return_inverse=True)
    return as_sets(truths_SK, np.bincount(places_N.ravel(), images_N).tolist()), places_N.ravel()


def as_sets(truths_SK: Truths, images_S: Sequence[float] | None = None) -> LabelSets:
    return tuple(
        LabelSet(_where(truths_K == 1), images, _where(truths_K == UNKNOWN))
        for truths_K, images in zip(truths_SK, images_S or [1] * len(truths_SK), strict=True)
    )


def label_texts(classes: Sequence[str], sets: LabelSets | None) -> list[str]:
    """What each stored label stands for: a class's name, or a packed set."""
    return [*classes] if sets is None else [packed(classes[at] for at in s.present) for s in sets]


def truths(sets: LabelSets, classes: int) -> Truths:
    truths_SK = np.zeros((len(sets), classes), np.float32)
    for truths_K, each in zip(truths_SK, sets, strict=True):
        truths_K[[*each.present]], truths_K[[*each.unknown]] = 1, UNKNOWN
    return truths_SK


def translated(truths_NK: Truths, old: Sequence[str | None], new: Sequence[str]) -> Truths:
    """Column i is named `old[i]`, and goes to its place in `new`, if it has one.

    Columns of one name are united. A name of `new` that has no column is unknown for every row.
    """
    columns = [[at for at, own in enumerate(old) if own == name] for name in new]
    unknown_N = np.full(len(truths_NK), UNKNOWN, np.float32)
    return np.stack([truths_NK[:, own].max(1) if own else unknown_N for own in columns], 1)


def strata(sets: LabelSets | None, classes: int) -> NDArray[np.int64]:
    """For each stored label, the class that samples count it under.

    That is a set's rarest label, or `classes` for the empty set. So a sample that is even over the
    strata has plenty of each rare label, and is a fair one within each stratum.
    """
    if sets is None:
        return np.arange(classes)
    images_K = np.zeros(classes)
    for each in sets:
        images_K[[*each.present]] += each.images
    return np.array([min(s.present, key=images_K.__getitem__, default=classes) for s in sets])


def _where(flags_K: NDArray[np.bool_]) -> tuple[int, ...]:
    return tuple(np.flatnonzero(flags_K).tolist())
