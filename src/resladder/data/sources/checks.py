"""From the chosen reading to examples with their final classes."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from resladder.data.labels import class_order, match_classes, merge_spellings, spelling_key
from resladder.data.sources.candidates import Contents
from resladder.data.sources.label_sets import cell_names
from resladder.data.sources.naming import stated_splits
from resladder.data.sources.summary import Reading, counted, listed
from resladder.data.sources.tree import Example, Found
from resladder.errors import BadInput
from resladder.experiment.data import SPLITS, Data, Split
from resladder.labels.text import names_in, packed, respelled


def finish(layout: str, contents: Contents, data: Data) -> Found:
    splits = {split: contents.splits.get(split, []) for split in SPLITS}
    origins, notices = dict(contents.origins), list(contents.notices)
    for split, pattern in stated_splits(data).items():
        if pattern and not splits[split]:
            raise BadInput(
                f"data.{split}: {pattern} is no folder, file or value of a split column that has "
                "labelled images. Give its path within the source"
            )
    corrections = data.corrections
    if data.task == "multi-label":
        marks = f"|{contents.separator}"
        corrections = {
            name: cell and packed(cell_names(cell, marks)) for name, cell in corrections.items()
        }
    notices += _correct(splits, corrections)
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
        task=data.task or "single-label",
        classes=class_order(_names(splits["train"])),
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
    known = {name for label in {*before.values()} for name in names_in(label)}
    if new := {name for label in changed for name in names_in(label)} - {"", *known}:
        yield f"data.corrections: no other image has the label {listed(sorted(new))}"


def _leave_out(splits: dict[Split, list[Example]], data: Data) -> Iterator[str]:
    """A class that does not occur is no error, since a later batch of the data may lack it."""
    key = cache(spelling_key) if data.merge_labels else str
    for name in data.leave_out:
        gone = [
            each
            for examples in splits.values()
            for each in _names(examples)
            if key(each) == key(name)
        ]
        _respell(splits, dict.fromkeys(gone, ""))
        count = counted(len(gone), "image")
        if data.task == "multi-label":
            yield f"data.leave_out: took {name!r} from {count}"
        else:
            yield f"data.leave_out: left out {count} of {name!r}"


def _merge_spellings(splits: dict[Split, list[Example]]) -> list[str]:
    """The training split's spellings are the classes' names."""
    names, notices = merge_spellings(_names(splits["train"]))
    scored = {*_names(splits["val"] + splits["test"])} - names.keys()
    matched, more = match_classes(sorted(scored), names.values())
    _respell(splits, {old: new for old, new in (names | matched).items() if old != new})
    return notices + more


def _names(examples: Iterable[Example]) -> Iterator[str]:
    return (name for example in examples for name in names_in(example.label))


def _respell(splits: dict[Split, list[Example]], renamed: Mapping[str, str]) -> None:
    for split, examples in splits.items() if renamed else ():
        splits[split] = with_names(examples, renamed)


def with_names(examples: Iterable[Example], renamed: Mapping[str, str]) -> list[Example]:
    """A name that becomes empty text leaves its set of labels, or takes its class's images out."""
    label_of = cache(lambda label: respelled(label, lambda name: renamed.get(name, name)))
    return [e._replace(label=label) for e in examples if (label := label_of(e.label))]
