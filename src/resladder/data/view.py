"""A stored dataset at any size, with some of its training images set aside for validation."""

from collections.abc import Callable, Sequence
from copy import copy
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from resladder.data.database import ImageFile, StoredDataset
from resladder.data.depth import Pixels
from resladder.data.fingerprints import Fingerprints
from resladder.data.order import Integers, scrambled, turns
from resladder.data.resize import to_square
from resladder.experiment.data import Split

_READ_PIXELS = 2**20
_TRIAL_ENDS, _JUDGING_STARTS = 2 / 3, 5 / 6
"""As shares of a class, in the source's order."""


class _ImageView(ImageFile):
    def __init__(self, file: ImageFile, rows: Integers, size: int) -> None:
        super().__init__(file.path, len(rows), size, file.shape[3])
        self._file, self._rows = file, rows

    def take(self, indices: Sequence[int]) -> Pixels:
        images_NHWC = self._file.take(self._rows[list(indices)].tolist())
        if images_NHWC.shape[1:] == self.shape[1:]:
            return images_NHWC
        return np.rint(_resized(images_NHWC, self.shape[1])).astype(np.uint8, order="C")

    def read(self) -> Pixels:
        images_NHWC = np.empty(self.shape, np.uint8)
        step = max(1, _READ_PIXELS // self._file.shape[1] ** 2)
        for start in range(0, len(images_NHWC), step):
            images_NHWC[start : start + step] = self.take(range(len(images_NHWC))[start:][:step])
        return images_NHWC


class DatasetView(StoredDataset):
    """If the dataset has no validation split, about `holdout` training images become one.

    They are whole groups, in an order that follows from their content, so an image that is held
    out usually stays so as the dataset grows. Other sizes are averaged from the largest.
    """

    def __init__(self, locate: Callable[[str], Path], holdout: int = 0) -> None:
        self.whole = whole = StoredDataset(locate)
        counts = whole.description.counts
        self.rows = {split: np.arange(count) for split, count in counts.items()}
        """Where each split's images are in `whole`."""
        self.holds_out, self.description = False, whole.description
        if holdout and not counts.get("val"):
            is_held_N = _held_out(whole.strata("train"), whole.groups("train"), holdout)
            self._divide(np.flatnonzero(~is_held_N), np.flatnonzero(is_held_N))

    def for_trial(self, holdout: int) -> Self:
        """With a validation split of up to `holdout` images, unless it has one already.

        Views of one object or scene are often not known as a group, but they are usually
        neighbours in the source. So a trial learns from the start of each class and is judged on
        its end, with a gap between.
        """
        view = copy(self)
        if not self.description.counts.get("val"):
            strata_N, groups_N = self.whole.strata("train"), self.whole.groups("train")
            places_N = turns(strata_N) / np.bincount(strata_N)[strata_N]
            train = np.flatnonzero(places_N < _TRIAL_ENDS)
            is_apart_N = (places_N >= _JUDGING_STARTS) & ~np.isin(groups_N, groups_N[train])
            val = np.flatnonzero(is_apart_N)
            view._divide(train, val[scrambled(val, 0).argsort()[:holdout]])
        return view

    def origin(self, split: Split) -> Split:
        """The split of `whole` that this split's images are from."""
        return "train" if self.holds_out and split == "val" else split

    def images(self, split: Split, size: int) -> ImageFile:
        file = self.whole.images(self.origin(split), self._stored_size(size))
        is_same = file.shape[:2] == (len(self.rows[split]), size)
        return file if is_same else _ImageView(file, self.rows[split], size)

    def mean(self, size: int) -> NDArray[np.float32]:
        mean_CHW = self.whole.mean(self._stored_size(size))
        if mean_CHW.shape[1] == size:
            return mean_CHW
        return np.ascontiguousarray(_resized(mean_CHW[..., None], size)[..., 0])

    def labels(self, split: Split) -> Integers:
        return self.whole.labels(self.origin(split))[self.rows[split]]

    def identities(self, split: Split) -> Integers:
        return self.whole.identities(self.origin(split))[self.rows[split]]

    def groups(self, split: Split) -> Integers:
        return self.whole.groups(self.origin(split))[self.rows[split]]

    def fingerprints(self, split: Split) -> Fingerprints:
        return self.whole.fingerprints(self.origin(split))[self.rows[split]]

    def digests(self, split: Split, size: int | None = None) -> list[int]:
        digests = self.whole.digests(self.origin(split), size)
        return [digests[row] for row in self.rows[split]]

    def names(self, split: Split) -> list[str] | None:
        names = self.whole.names(self.origin(split))
        return names and [names[row] for row in self.rows[split]]

    def _divide(self, train: Integers, val: Integers) -> None:
        """Make some of the training images the validation split, if any are given."""
        if len(val):
            self.rows, self.holds_out = self.rows | {"train": train, "val": val}, True
            counts = {split: len(rows) for split, rows in self.rows.items()}
            self.description = self.description.replace(counts=counts)

    def _stored_size(self, size: int) -> int:
        return size if size in self.description.sizes else max(self.description.sizes)


def _held_out(labels_N: Integers, groups_N: Integers, count: int) -> NDArray[np.bool_]:
    """The first groups in a scrambled order, but never the last of a class."""
    _, ranks_N, sizes_G = np.unique(scrambled(groups_N, 0), return_inverse=True, return_counts=True)
    last_K = np.zeros(labels_N.max() + 1, np.int64)
    np.maximum.at(last_K, labels_N, ranks_N)
    free = np.setdiff1d(np.arange(len(sizes_G)), last_K)
    return np.isin(ranks_N, free[: max(1, sizes_G[free].cumsum().searchsorted(count, "right"))])


def _resized(values_NHWC: Pixels | NDArray[np.float32], size: int) -> NDArray[np.float32]:
    whole = 0.0, float(values_NHWC.shape[1])
    return to_square(values_NHWC, size, whole, whole)
