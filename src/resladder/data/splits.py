"""From the splits that a source has to those that an experiment asks for.

A group's side follows from its own number and the seed. It does not depend on the other groups, or
on any name or label, so it stays the same as the data grows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from resladder.data.groups import Images
from resladder.data.neighbours import Integers
from resladder.data.order import scrambled
from resladder.data.sources.summary import Reading
from resladder.errors import BadInput
from resladder.experiment.data import SPLITS, Data, Split
from resladder.labels.sets import truths

FEWEST_SCORED = 1_000
"""A limit leaves a scored split this many images, for a standard error under two points."""


class Splits(NamedTuple):
    rows: dict[Split, Integers]
    """Each split's images, in the source's order."""
    drawn: tuple[Split, ...]
    """The splits that were drawn from the source's training images."""
    reading: Reading


def make_splits(
    images: Images,
    groups: Integers,
    data: Data,
    reading: Reading,
    unread_K: Integers | None = None,
    most_scored: int | None = None,
) -> Splits:
    """Set test and val groups aside where the source has none, and apply `data.limit`.

    `unread_K` counts the training images of each class that were not decoded. A validation or
    test split of over `most_scored` images is sampled down to that.
    """
    rows = {split: np.flatnonzero(images.splits == split) for split in SPLITS}
    origins, drawn = dict(reading.origins), set[Split]()
    classes = len(reading.strata)
    read_K = np.bincount(images.strata[rows["train"]], minlength=classes)

    def set_aside(split: Split, setting: str, share: float, seed: int) -> None:
        train = rows["train"]
        aside = _aside(images, train, _draws(groups[train], data.split_seed + seed), share)
        rows["train"], rows[split] = train[~aside], train[aside]
        origins[split] = f"about {100 * share:g}% of the groups, by content (data.{setting})"
        drawn.add(split)

    if "test" not in reading.counts:
        set_aside("test", "test_share", data.test_share, 0)
    if data.holdout:
        set_aside("test", "holdout", data.holdout, 1)
    if "val" not in reading.counts:
        set_aside("val", "val_share", data.val_share, 2)
    if not len(rows["test"]) and data.min_classes > 1 and (data.test_share or data.holdout):
        raise BadInput(
            f"data.source: {data.source} leaves no image to test on. It needs a test split, or a "
            "class with two images that are not in one group (see data.group_column, "
            "data.group_pattern and data.near_copies). data.test_share=0 sets nothing aside"
        )

    share = min(1, (data.limit or np.inf) / len(rows["train"]))
    is_sampled = max(len(rows["val"]), len(rows["test"])) > (most_scored or np.inf)
    for split in SPLITS:
        labels = images.strata[rows[split]]
        sizes_K = np.bincount(labels, minlength=classes)
        draws = _draws(groups[rows[split]], data.split_seed + 3)
        if split == "train":
            quotas_K = _even_quotas(labels, draws, sizes_K, data.limit or len(labels))
        else:
            # Scored splits keep the source's proportions, so that accuracy keeps its meaning.
            wanted_K = sizes_K.astype(float)
            if split in drawn and unread_K is not None:
                coverage_K = np.maximum(read_K, 1) / np.maximum(read_K + unread_K, 1)
                wanted_K *= coverage_K.min() / coverage_K
            wanted_K *= min(1, max(share, FEWEST_SCORED / max(1, wanted_K.sum())))
            if most_scored and wanted_K.sum() > most_scored:
                # A few images from each group measure far better than a few whole groups.
                wanted_K *= most_scored / wanted_K.sum()
                draws = _draws(images.identities[rows[split]], data.split_seed + 3)
            quotas_K = np.maximum(1, wanted_K.round().astype(np.int64))
        if (quotas_K < sizes_K).any():
            ties = _draws(images.identities[rows[split]], data.split_seed + 3)
            rows[split] = rows[split][_sample(labels, draws, ties, quotas_K)]

    counts = {split: len(rows[split]) for split in SPLITS if len(rows[split])}
    notices = reading.notices
    if share < 1 or unread_K is not None or is_sampled:
        kept = ", ".join(f"{count:,} {split}" for split, count in counts.items())
        work = "scoring" if unread_K is None else "decoding"
        cause = "data.limit" if share < 1 else f"the time for {work}"
        notices += (
            f"{cause} keeps {kept} of the source's {sum(reading.counts.values()):,} images",
        )
    origins = {split: origins[split] for split in counts if split in origins}
    reading = reading.replace(counts=counts, origins=origins, notices=notices)
    return Splits(rows, tuple(split for split in counts if split in drawn), reading)


def _draws(keys: Integers, seed: int) -> NDArray[np.float64]:
    """A number from 0 to 1 for each key."""
    return scrambled(keys, seed) / 2.0**64


def _aside(
    images: Images, rows: Integers, draws: NDArray[np.float64], share: float
) -> NDArray[np.bool_]:
    """The groups whose draw is under `share`: at least one, but never the last of a class.

    With several labels an image, each label that has a group to spare gets one.
    """
    places, classes = np.arange(len(rows)), images.labels[rows]
    if images.label_sets:
        places, classes = np.nonzero((truths(images.label_sets, images.classes) > 0)[classes])
    first_K, last_K = np.ones(images.classes), np.zeros(images.classes)
    np.maximum.at(last_K, classes, draws[places])
    may_go = ~np.isin(draws, last_K)
    aside = may_go & (draws < share)
    if images.label_sets and share:
        np.minimum.at(first_K, classes, np.where(may_go, draws, 1)[places])
        aside |= np.isin(draws, first_K)
    if share and may_go.any() and not aside.any():
        aside = draws == draws[may_go].min()
    return aside


def _even_quotas(
    labels: Integers, draws: NDArray[np.float64], sizes_K: Integers, total: int
) -> Integers:
    """Equal shares of `total`. What a small class cannot fill goes to the larger ones."""
    quotas_K, ties_K = np.zeros_like(sizes_K), np.bincount(labels, draws, len(sizes_K))
    for done, label in enumerate(np.lexsort((ties_K, sizes_K))):
        quotas_K[label] = min(sizes_K[label], total // (len(sizes_K) - done))
        total -= quotas_K[label]
    return quotas_K


def _sample(
    labels: Integers, draws: NDArray[np.float64], ties: NDArray[np.float64], quotas_K: Integers
) -> NDArray[np.bool_]:
    """Whole groups, in the order of their draws, as far as they fit their classes' quotas.

    A class whose groups are too large to fill half of its quota gets part of each further group.
    """
    taken, room_K = np.zeros(len(labels), bool), quotas_K.copy()
    order = draws.argsort()
    for rows in np.split(order, np.flatnonzero(np.diff(draws[order])) + 1):
        np.subtract.at(room_K, labels[rows], 1)
        if room_K[labels[rows]].min() >= 0:
            taken[rows] = True
        else:
            np.add.at(room_K, labels[rows], 1)
    for label in np.flatnonzero(2 * room_K > quotas_K):
        rest = np.flatnonzero((labels == label) & ~taken)
        taken[rest[ties[rest].argsort()[: room_K[label]]]] = True
    return taken
