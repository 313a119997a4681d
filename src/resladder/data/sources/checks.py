"""From the chosen reading to examples with their final classes."""

from collections.abc import Iterator, Mapping
from functools import cache

from resladder.data.labels import class_order, match_classes, merge_spellings, spelling_key
from resladder.data.sources.candidates import Contents
from resladder.data.sources.naming import stated_splits
from resladder.data.sources.summary import Reading, counted, listed
from resladder.data.sources.tree import Example, Found
from resladder.errors import BadInput
from resladder.experiment.data import SPLITS, Data, Split


def finish(layout: str, contents: Contents, data: Data) -> Found:
    splits = {split: contents.splits.get(split, []) for split in SPLITS}
    origins, notices = dict(contents.origins), list(contents.notices)
    for split, pattern in stated_splits(data).items():
        if pattern and not splits[split]:
            raise BadInput(
                f"data.{split}: {pattern} is no folder, file or value of a split column that has "
                "labelled images. Give its path within the source"
            )
    notices += _correct(splits, data.corrections)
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


def _correct(splits: dict[Split, list[Example]], corrections: Mapping[str, str]) -> Iterator[str]:
    """An image whose corrected label is empty is left out."""
    if not corrections:
        return
    before = {e.name: e.label for examples in splits.values() for e in examples}
    if len(absent := corrections.keys() - before.keys()) == len(corrections):
        raise BadInput(f"data.corrections: the source has none of {listed(corrections)}")
    for split, examples in splits.items():
        corrected = (e._replace(label=corrections.get(e.name, e.label)) for e in examples)
        splits[split] = [example for example in corrected if example.label]
    changed = [new for name, new in corrections.items() if before.get(name, new) != new]
    removed = changed.count("")
    yield f"data.corrections: {len(changed) - removed:,} relabelled, and {removed:,} left out"
    if absent:
        yield f"data.corrections: the source lacks {listed(sorted(absent))}"
    if new := {*changed} - {"", *before.values()}:
        yield f"data.corrections: no other image has the label {listed(sorted(new))}"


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
