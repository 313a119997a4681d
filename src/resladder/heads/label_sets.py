"""Putting the rows of batches with several labels an image under one table of label sets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from resladder.errors import BadInput
from resladder.heads.features import Features, Role
from resladder.labels.sets import UNKNOWN, LabelSets, Truths, from_truths, translated, truths
from resladder.tasks.multi_label import MultiLabel


class Batch(NamedTuple):
    rows: Features
    sets: LabelSets
    """What their labels are indices of."""
    names: Sequence[str | None]
    """Of the labels in those sets. None for one that is removed."""

    def truths(self, classes: Sequence[str]) -> Truths:
        own_SK = truths(self.sets, len(self.names))
        return np.asarray(translated(own_SK, self.names, classes)[self.rows.labels_N.numpy()])

    def images(self) -> np.ndarray:
        """How many of the source's training images each row stands for."""
        is_trained_N = self.rows.index["role"] != Role.TEST
        task, images_N = MultiLabel.of(len(self.names), self.sets), np.zeros(len(self.rows))
        shares_T = task.shares(self.rows[is_trained_N].labels_N).numpy()
        images_N[is_trained_N] = shares_T * sum(s.images for s in self.sets) / len(shares_T)
        return images_N


def united(
    old: Batch, new: Batch | None, classes: Sequence[str]
) -> tuple[Features, Features | None, MultiLabel]:
    """Both batches' rows, labelled for one task. A batch says nothing of a label that it lacks.

    So an image that comes again, checked for a new label alone, keeps its old ones.
    """
    parts, images = [old.truths(classes)], [old.images()]
    if new:
        new_NK, places_N = new.truths(classes), old.rows.places_of(new.rows.index["identity"])
        again_N, earlier = places_N >= 0, places_N[places_N >= 0]
        new_NK[again_N] = np.where(new_NK[again_N] == UNKNOWN, parts[0][earlier], new_NK[again_N])
        parts[0][earlier], images[0][earlier] = new_NK[again_N], 0
        parts, images = [*parts, new_NK], [*images, new.images()]
    truths_NK = np.concatenate(parts)
    for name, truths_N in zip(classes, truths_NK.T, strict=True):
        if (truths_N == UNKNOWN).any() and not (truths_N == 0).any():
            raise BadInput(
                f"no image is known to lack {name!r}, since the old ones were never checked for "
                "it. Add some images without it to this batch"
            )
    sets, labels_N = from_truths(truths_NK, np.concatenate(images))
    old_N, new_N = np.split(labels_N, [len(old.rows)])
    task = MultiLabel.of(len(classes), sets)
    return _labelled(old.rows, old_N), new and _labelled(new.rows, new_N), task


def _labelled(rows: Features, labels_N: np.ndarray) -> Features:
    """A guess that was right stays right. Any other is negative."""
    guesses_N = rows.index["guess"]
    return rows.having(label=labels_N, guess=np.where(guesses_N >= 0, labels_N, guesses_N))
