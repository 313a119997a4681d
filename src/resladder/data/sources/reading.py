"""Finding the labelled images in whatever a user points at."""

import hashlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from resladder.data.sources import (
    caffe,
    cifar,
    file_names,
    folders,
    idx,
    npz,
    parquet,
    table,
    webdataset,
)
from resladder.data.sources.candidates import Candidate, Evidence, causes, choose
from resladder.data.sources.checks import finish
from resladder.data.sources.class_doubts import class_doubts
from resladder.data.sources.class_names import name_numbered_classes
from resladder.data.sources.groups import assign_groups
from resladder.data.sources.label_sets import is_multi_label, pack_label_sets
from resladder.data.sources.naming import suffix, words
from resladder.data.sources.source import Source
from resladder.data.sources.split_folders import Folder
from resladder.data.sources.split_lists import apply_split_lists
from resladder.data.sources.summary import counted
from resladder.data.sources.tree import Found, Tree, list_source
from resladder.errors import BadInput
from resladder.experiment.data import SAMPLE_DIGITS, Data, Layout

LAYOUTS: dict[Layout, Callable[[Source], Iterator[Candidate]]] = {
    "folders": folders.candidates,
    "names": file_names.candidates,
    "table": table.candidates,
    "parquet": parquet.candidates,
    "webdataset": webdataset.candidates,
    "npz": npz.candidates,
    "cifar": cifar.candidates,
    "idx": idx.candidates,
    "caffe": caffe.candidates,
}
_SETTINGS_APPLY_TO = {
    "labels": {"table"},
    "label_pattern": {"names"},
    "images": {"folders", "table", "names"},
    "subset": {"parquet", "webdataset", "npz", "cifar", "idx", "caffe"},
    "image_column": {"table", "parquet", "webdataset", "npz"},
    "label_column": {"table", "parquet", "webdataset", "npz", "cifar"},
    "split_column": {"folders", "table", "parquet"},
}
"""A setting rules out the layouts that would ignore it."""
_MOST_NAMED = 8
_LABEL_WORDS = frozenset("label labels class classes annotations train val test split".split())


def check_source(source: str) -> None:
    if source == SAMPLE_DIGITS:
        idx.digits_path()
    else:
        next(list_source(source)[1])


def listing_digest(source: str) -> str:
    """Changes when any file of the source is added, removed or written."""
    if source == SAMPLE_DIGITS:
        return hashlib.sha256(idx.digits_path().read_bytes()).hexdigest()
    digest = hashlib.sha256()
    for entry in list_source(source)[1]:
        digest.update(ascii(entry).encode())
    return digest.hexdigest()


def read_source(
    source: str | Data, scratch: Path, *, any_classes: bool = False, sampling: bool = False
) -> Found:
    """The source's examples as it splits them. An unsplit one has only training examples.

    `any_classes` accepts one class alone, or a test split alone. With `sampling`, some packed
    images may be left `SKIPPED`.
    """
    data = source if isinstance(source, Data) else Data(source=source)
    data = data.replace(min_classes=1) if any_classes else data
    if data.source == SAMPLE_DIGITS:
        return finish("sample", idx.read_digits(scratch), data)
    return _read(Tree.open(data.source, scratch, sampling=sampling), data)


def _read(tree: Tree, data: Data) -> Found:
    opened = Source(tree, data)
    candidates = [each for layout in _layouts(data) for each in LAYOUTS[layout](opened)]
    if not candidates:
        stated = [name for name in ("layout", *_SETTINGS_APPLY_TO) if getattr(data, name)]
        raise BadInput(
            f"data.source: {data.source} has no labelled training images"
            + (f" that fit {', '.join(f'data.{name}' for name in stated)}" if stated else "")
            + ". Put each class in a folder of its own, or add a labels.csv"
        )
    chosen, contents = choose(candidates)
    are_folders = chosen.layout == "folders"
    if data.task == "multi-label":
        pack_label_sets(contents, data, are_folders=are_folders)
    elif not (data.task or are_folders) and is_multi_label(contents):
        return _read(tree, data.replace(task="multi-label"))  # Its rows with no label now count.
    if not chosen.is_packed:
        apply_split_lists(contents, opened)
    assign_groups(contents, opened)
    is_free_form = chosen.layout == "table" and chosen.files[0] not in opened.conventional_tables
    name_numbered_classes(contents, opened, by_paths=is_free_form and data.task != "multi-label")
    contents.notices[:0] = opened.tree.notices
    found = finish(chosen.layout, contents, data)
    if cause := next(class_doubts(found, contents.label_head, data), None):
        others = causes(each for each in candidates if each.evidence is Evidence.DOUBTFUL)
        is_short = len(found.reading.classes) < data.min_classes
        raise BadInput("\n".join([f"data.source: {cause}", *(others if is_short else ())]))

    read = {example.name for example in contents.examples()} | {*contents.label_files}
    found.unused = [name for name in opened.images if name not in read]
    ignored = [name for name in _label_files(opened, candidates) if name not in read]
    found.reading = found.reading.replace(
        label_files_ignored=tuple(ignored),
        notices=(*found.reading.notices, *islice(_left_out(opened, found), _MOST_NAMED)),
    )
    return found


def _layouts(data: Data) -> list[Layout]:
    layouts = [data.layout] if data.layout else [*LAYOUTS]
    for name, applies in _SETTINGS_APPLY_TO.items():
        if getattr(data, name) and not (layouts := [each for each in layouts if each in applies]):
            raise BadInput(
                f"data.{name} applies to the layouts {', '.join(sorted(applies))}, "
                "which the other settings rule out. Remove one of them"
            )
    return layouts


def _left_out(source: Source, found: Found) -> Iterator[str]:
    """The outermost folders of which no image is read, such as a test folder with no labels."""
    unused = set(found.unused)
    pending = [Folder.holding(source.images)] if unused else []
    while pending:
        folder = pending.pop(0)
        if not folder.path or not unused.issuperset(folder.images):
            pending += folder.children.values()
            continue
        has_classes = not {*folder.images[0].split("/")}.isdisjoint(found.reading.classes)
        cause = "in no split" if has_classes else "with no label"
        yield f"left out {folder.path}, which has {counted(len(folder.images), 'image')} {cause}"


def _label_files(source: Source, candidates: list[Candidate]) -> list[str]:
    """Every file that labels images, or that a user might expect to."""
    tables = source.tables
    likely = (
        name
        for name in (*tables.others, *tables.unreadable)
        if suffix(name) not in (".txt", ".json") or not _LABEL_WORDS.isdisjoint(words(name))
    )
    rivals = (name for each in candidates if each.layout != "table" for name in each.files)
    return sorted({*(each.name for each in tables.found), *likely, *rivals})
