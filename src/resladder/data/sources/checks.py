"""From the chosen reading to examples with tidy classes, and the checks that these must pass."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from resladder.data.labels import class_order, match_classes, merge_spellings, spelling_key
from resladder.data.sources.candidates import Contents
from resladder.data.sources.naming import is_split_name, stated_splits
from resladder.data.sources.summary import Reading, counted, listed
from resladder.data.sources.tree import Example, Found
from resladder.errors import BadInput
from resladder.experiment.data import SPLITS, Data, Split

_ENOUGH_TO_JUDGE = 10
_FRACTION = re.compile(r"-?\d*[.,]\d+(e-?\d+)?")


def finish(layout: str, contents: Contents, data: Data) -> Found:
    splits = {split: contents.splits.get(split, []) for split in SPLITS}
    origins, notices = dict(contents.origins), list(contents.notices)
    for split, pattern in stated_splits(data).items():
        if pattern and not splits[split]:
            raise BadInput(
                f"data.{split}: {pattern} is no folder, file or value of a split column that has "
                "labelled images. Give its path within the source"
            )
    notices += _leave_out(splits, data)

    def move(split: Split, to: Split) -> None:
        splits[to], splits[split] = splits[split], []
        origins[to] = origins.pop(split, f"its {split} split")

    if splits["val"] and not splits["test"]:
        move("val", "test")
    if splits["test"] and not splits["train"] and data.min_classes == 1:
        move("test", "train")
    if not splits["train"]:
        only = f", only test images from {origins.get('test')}" if splits["test"] else ""
        raise BadInput(
            f"data.source: {data.source} has no labelled training images{only}. "
            "Put each class in a folder of its own, add a labels.csv, or set data.train"
        )
    if data.merge_labels:
        notices += _merge_spellings(splits)

    counts = {split: len(examples) for split, examples in splits.items() if examples}
    reading = Reading(
        layout=layout,
        description=contents.description,
        classes=class_order(example.label for example in splits["train"]),
        counts=counts,
        origins={split: origins[split] for split in counts if origins.get(split)},
        groups_from=contents.groups_from,
        label_files_used=tuple(dict.fromkeys(contents.label_files)),
        notices=tuple(notices),
    )
    return Found(splits["train"], splits["test"], [], splits["val"], reading)


def _leave_out(splits: dict[Split, list[Example]], data: Data) -> Iterator[str]:
    """A class that does not occur is no error, since a later batch of the data may lack it."""
    key = cache(spelling_key) if data.merge_labels else str
    for name in data.leave_out:
        before = sum(map(len, splits.values()))
        for split, examples in splits.items():
            splits[split] = [example for example in examples if key(example.label) != key(name)]
        count = counted(before - sum(map(len, splits.values())), "image")
        yield f"data.leave_out: left out {count} of {name!r}"


def _merge_spellings(splits: dict[Split, list[Example]]) -> list[str]:
    """The training split's spellings are the classes' names."""
    names, notices = merge_spellings(example.label for example in splits["train"])
    scored = {example.label for example in splits["val"] + splits["test"]} - names.keys()
    matched, more = match_classes(sorted(scored), names.values())
    if renamed := {old: new for old, new in (names | matched).items() if old != new}:
        for split, examples in splits.items():
            splits[split] = [e._replace(label=renamed.get(e.label, e.label)) for e in examples]
    return notices + more


def check_classes(found: Found, data: Data, doubts: Sequence[str]) -> None:
    """Stop at classes that are probably not what the user meant. `doubts` may say what is."""
    classes = found.reading.classes
    counts = Counter(example.label for example in found.train)
    is_stated = data.layout or data.label_column or data.label_pattern
    is_inferred_column = found.reading.layout != "folders" and not is_stated
    singles = sum(count == 1 for count in counts.values())
    if len(classes) < data.min_classes:
        cause = (
            f"it has only {'one class' if len(classes) == 1 else f'{len(classes)} classes'} "
            f"({listed(classes)}). Give each class a folder, or say where the labels are with "
            f"data.labels or data.label_pattern. If that is right, "
            f"set data.min_classes={len(classes)}"
        )
    elif is_inferred_column and len(classes) > 1 and all(map(is_split_name, classes)):
        cause = f"its classes ({listed(classes)}) are the names of splits. Set data.label_column"
    elif (
        is_inferred_column
        and len(classes) >= _ENOUGH_TO_JUDGE
        and (
            (singles == len(classes) and not found.test and data.min_classes > 1)
            or (2 * singles > len(classes) and 2 * _fractions(classes) > len(classes))
        )
    ):
        cause = (
            f"{singles:,} of its {len(classes):,} classes ({listed(classes)}) have one image, as "
            "ids or measurements would. Set data.label_column to the column of classes"
        )
    else:
        return
    raise BadInput("\n".join([f"data.source: {cause}", *doubts]))


def _fractions(classes: Sequence[str]) -> int:
    return sum(bool(_FRACTION.fullmatch(name)) for name in classes)
