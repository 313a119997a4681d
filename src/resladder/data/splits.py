"""From the splits that a source has to those that an experiment asks for, by seeded choices."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from resladder.data.sources.tree import Example, Found
from resladder.errors import BadInput
from resladder.experiment.data import SPLITS, Data, Split

_FEWEST_SCORED = 1_000
"""`data.limit` leaves a scored split this many images, for a standard error under two points."""


def make_splits(found: Found, data: Data) -> Found:
    """Set test and val images aside where the source has none, and apply `data.limit`."""
    splits = {split: found[split] for split in SPLITS}
    origins, notices = dict(found.reading.origins), list(found.reading.notices)
    known = set(found.reading.classes)
    if unknown := sorted({example.label for example in found.test} - known):
        raise BadInput(
            f"data.source: the test split has classes with no training images: {unknown[:5]}. "
            "Give a class the same name in both splits"
        )
    if unknown := sorted({example.label for example in found.val} - known):
        splits["val"] = [example for example in found.val if example.label in known]
        notices.append(f"val images of classes with no training images are left out: {unknown[:5]}")

    def set_aside(split: Split, setting: str, share: float, seed: int) -> None:
        splits["train"], splits[split] = _set_aside(splits["train"], share, data.split_seed + seed)
        origins[split] = f"a seeded {100 * share:g}% of each class (data.{setting})"

    if not splits["test"]:
        set_aside("test", "test_share", data.test_share, 0)
    if data.holdout:
        set_aside("test", "holdout", data.holdout, 1)
    if not splits["val"]:
        set_aside("val", "val_share", data.val_share, 2)
    if not splits["test"] and data.min_classes > 1 and data.test_share:
        raise BadInput(
            f"data.source: {data.source} leaves no image to test on. "
            "It needs a test split, or a class with two images and data.test_share above zero"
        )
    if data.limit and len(splits["train"]) > data.limit:
        limited = _limited(splits, data.limit, data.split_seed + 3)
        cuts = (
            f"{len(limited[split]):,} of {len(splits[split]):,} {split} images"
            for split in SPLITS
            if len(limited[split]) < len(splits[split])
        )
        notices.append(f"data.limit keeps {', '.join(cuts)}")
        splits = limited

    counts = {split: len(examples) for split, examples in splits.items() if examples}
    reading = found.reading.replace(
        counts=counts,
        origins={split: origins[split] for split in counts if split in origins},
        notices=tuple(notices),
    )
    return Found(splits["train"], splits["test"], found.unused, splits["val"], reading)


def _set_aside(
    examples: list[Example], share: float, seed: int
) -> tuple[list[Example], list[Example]]:
    """Take a share of each class: at least one image, but never the last."""
    if not share:
        return examples, []
    shuffled = _shuffled_classes(examples, seed)
    counts = {
        label: min(len(indices) - 1, max(1, round(share * len(indices))))
        for label, indices in shuffled.items()
    }
    aside = _first(shuffled, counts)
    kept = [example for index, example in enumerate(examples) if index not in aside]
    return kept, [examples[index] for index in sorted(aside)]


def _limited(
    splits: Mapping[Split, list[Example]], limit: int, seed: int
) -> dict[Split, list[Example]]:
    """Scored splits keep their classes' proportions, so that accuracy keeps its meaning."""
    limited = {}
    for split, examples in splits.items():
        shuffled = _shuffled_classes(examples, seed)
        sizes = {label: len(indices) for label, indices in shuffled.items()}
        if split == "train":
            counts = _even_counts(sizes, limit)
        else:
            share = max(limit / len(splits["train"]), _FEWEST_SCORED / max(1, len(examples)))
            counts = {label: max(1, round(share * size)) for label, size in sizes.items()}
        limited[split] = [examples[index] for index in sorted(_first(shuffled, counts))]
    return limited


def _even_counts(sizes: Mapping[str, int], total: int) -> dict[str, int]:
    """Equal shares of `total`. What a small class cannot fill goes to the larger ones."""
    if total < len(sizes):
        raise BadInput(
            f"data.limit: {total} is less than one image for each of {len(sizes)} classes"
        )
    counts: dict[str, int] = {}
    for label in sorted(sizes, key=lambda label: (sizes[label], label)):
        counts[label] = min(sizes[label], total // (len(sizes) - len(counts)))
        total -= counts[label]
    return counts


def _shuffled_classes(examples: list[Example], seed: int) -> dict[str, list[int]]:
    """Each class has its own generator, so that adding a class moves no image of another."""
    by_class = defaultdict(list)
    for index, example in enumerate(examples):
        by_class[example.label].append(index)
    return {
        label: np.random.default_rng([seed, *label.encode()]).permutation(indices).tolist()
        for label, indices in by_class.items()
    }


def _first(shuffled: Mapping[str, list[int]], counts: Mapping[str, int]) -> set[int]:
    return {index for label, indices in shuffled.items() for index in indices[: counts[label]]}
