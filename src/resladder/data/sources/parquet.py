"""Parquet files that hold encoded images, as Hugging Face's datasets do."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from resladder.data.labels import distinct_names
from resladder.data.sources.candidates import Candidate, Contents, Evidence
from resladder.data.sources.naming import split_of
from resladder.data.sources.packed import (
    Files,
    each_file,
    group_sets,
    packed_candidates,
    without_shard_number,
)
from resladder.data.sources.source import Source
from resladder.data.sources.tables.cells import as_text
from resladder.data.sources.tables.heads import group_columns, label_heads, split_heads
from resladder.data.sources.tree import SKIPPED, Example, Location
from resladder.errors import BadInput

_ROWS_AT_ONCE = 64
_BUFFER_BYTES = 2**22
_SAMPLED_BYTES = 2**28


def candidates(source: Source) -> Iterator[Candidate]:
    names = {name: without_shard_number(name) for name in source.ending_in(".parquet")}
    first_shards = {group: name for name, group in reversed(names.items())}
    rows = {}
    for group, name in first_shards.items():
        try:
            with _open(source, name) as file:
                if _image_columns(file.schema_arrow):
                    rows[group] = file.metadata.num_rows
        except BadInput:
            rows[group] = 0  # It may hold images, so reading the set must name it as damaged.
    names = {name: group for name, group in names.items() if group in rows}

    def size(files: Files) -> int:
        return sum(rows[names[name]] for members in files.values() for name in members)

    sets = group_sets(names, source.data)
    return packed_candidates(
        "parquet", Evidence.PACKED, sets, source.data, size, lambda files: _read(source, files)
    )


@contextmanager
def _open(source: Source, name: str) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    path = source.tree.local_path(source.tree.files[name])
    try:
        # Without a buffer, a whole row group is read at once, and may be the whole file.
        with pq.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            yield file
    except pa.ArrowException as error:
        raise BadInput(
            f"{name} is not a whole Parquet file ({error}). If it was cloned, run `git lfs pull`"
        ) from None


def _image_columns(schema: Any) -> list[str]:
    """Those of bytes, or of Hugging Face's Image, which is bytes and a path."""
    types = {field.name: str(field.type) for field in schema}
    return [
        name
        for name, kind in types.items()
        if kind in ("binary", "large_binary") or (kind.startswith("struct") and "bytes: " in kind)
    ]


def _class_names(schema: Any) -> dict[str, list[str]]:
    """The names of each column of a ClassLabel, or of a list of them."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        items = {
            n: f[0] if isinstance(f, list) else f.get("feature", f) for n, f in features.items()
        }
        return {name: each["names"] for name, each in items.items() if "names" in each}
    return {}


def _one_of(
    options: list[str], stated: str | None, setting: str, name: str, every: list[str]
) -> str:
    if stated in every or (stated is None and len(options) == 1):
        return stated or options[0]
    cause = f"has no column {stated!r}" if stated else "does not show which column to use"
    raise BadInput(
        f"{name} {cause}. Set data.{setting} to one of {(options[1:] and options) or every}"
    )


def _read(source: Source, files: Files) -> Contents:
    data, contents = source.data, Contents("")
    shards = each_file(files)
    label = None
    for split, name in shards:
        with _open(source, name) as file:
            schema = file.schema_arrow
            heads, images, named = schema.names, _image_columns(schema), _class_names(schema)
            usual = [head for head in images if head in ("image", "img")]
            image = _one_of(usual or images, data.image_column, "image_column", name, images)
            if label is None:
                plain = [head for head in heads if head not in images]
                options = [plain[at] for at in label_heads(plain)] or [*named]
                label = _one_of(options, data.label_column, "label_column", name, plain)
                contents.label_head = "" if label in named else label
                contents.description = f"images in {image!r}, classes in {label!r}"
            count = file.metadata.num_rows
            labels = (
                _labels(file, name, label, named.get(label)) if label in heads else [""] * count
            )
            budget = _SAMPLED_BYTES // len(shards) if source.tree.sampling else None
            locations = _spool(source, file, image, budget if any(labels) else 0)
            column = next(iter(split_heads(heads, data)), None)
            values = file.read([column])[column].to_pylist() if column else [None] * count
            group = next((heads[at] for at in group_columns(heads, data) if heads[at] != label), "")
            groups = file.read([group])[group].to_pylist() if group else [None] * count
            contents.groups_from = f"the column {group!r}" if group else contents.groups_from
        for row, (text, value) in enumerate(zip(labels, values, strict=True)):
            own = split if column is None else split_of(as_text(value), data)
            if own is None:
                raise BadInput(
                    f"{name}, row {row}: the split {value!r} is not train, val or test. Name the "
                    "values in data.train, data.val and data.test, or set data.split_column=''"
                )
            if own != "left out":
                location = locations[row] if row < len(locations) else SKIPPED
                contents.splits[own].append(
                    Example(f"{name}[{row}]", text, location, as_text(groups[row]))
                )
                contents.origins |= {own: name} if column else {}
    return contents


def _labels(file: Any, name: str, column: str, classes: list[str] | None) -> list[str]:
    values = file.read([column])[column].to_pylist()
    if any(isinstance(value, dict) and len(value) > 1 for value in values):
        raise BadInput(f"{name}: {column!r} holds records, not labels. Set data.label_column")
    if classes is None:
        return [""] * len(values) if values == [-1] * len(values) else [*map(as_text, values)]
    by_number = {None: "", -1: ""} | distinct_names(dict(enumerate(map(as_text, classes))))
    lists = [value if isinstance(value, list) else [value] for value in values]
    if unnamed := {number for numbers in lists for number in numbers} - by_number.keys():
        raise BadInput(f"{name}: the label {unnamed.pop()} is not one of {len(classes)} classes")
    return [as_text([by_number[number] for number in numbers]) for numbers in lists]


def _spool(source: Source, file: Any, column: str, budget: int | None) -> list[Location | None]:
    """Copy the images out, a few at a time, until `budget` bytes are written."""
    locations: list[Location | None] = []
    path = source.tree.new_file()
    with path.open("wb") as spool:
        for batch in file.iter_batches(_ROWS_AT_ONCE, columns=[column], use_threads=False):
            if budget is not None and spool.tell() >= budget:
                break
            for cell in batch.column(0).to_pylist():
                fields = cell if isinstance(cell, dict) else {"bytes": cell}
                if content := fields.get("bytes"):
                    locations.append(Location(str(path), "", (spool.tell(), len(content))))
                    spool.write(content)
                else:
                    locations.append(source.tree.files.get(fields.get("path") or ""))
    return locations
