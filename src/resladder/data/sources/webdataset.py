"""WebDataset: tar shards in which an image and its label are files with the same stem."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import islice

from resladder.data.sources.archives import index_tar, spool_archive
from resladder.data.sources.candidates import Candidate, Contents, Evidence
from resladder.data.sources.naming import has_image_suffix, stem, suffix
from resladder.data.sources.packed import (
    Files,
    each_file,
    group_sets,
    packed_candidates,
    without_shard_number,
)
from resladder.data.sources.source import Source
from resladder.data.sources.split_folders import split_by_folder
from resladder.data.sources.summary import counted
from resladder.data.sources.tables.cells import as_text
from resladder.data.sources.tables.heads import group_columns, label_heads
from resladder.data.sources.tables.rows import missing_labels
from resladder.data.sources.tree import Example, Location
from resladder.errors import BadInput
from resladder.experiment.data import Data

_SHARDS = (".tar", ".tar.gz", ".tgz")
_LABEL_FIELDS = ("cls", "cls.txt", "class", "label")
_PROBED = 20
_SHORT_BYTES = 1024
_DESCRIPTION = "an image and a label for each sample"

Sample = dict[str, Location]
"""A sample's files, by what follows the first dot in their names."""


def candidates(source: Source) -> Iterator[Candidate]:
    yield from _unpacked(source)
    data = source.data
    names = [name for name in source.tree.files if name.lower().endswith(_SHARDS)]
    sets = group_sets({name: without_shard_number(name) for name in names}, data)
    # An archive beside image files is usually the download that they were unpacked from.
    if len(source.images) > _PROBED and data.layout is None:
        sets = {name: files for name, files in sets.items() if len(files.get("train", ())) > 1}

    @cache
    def samples(name: str) -> dict[str, Sample]:
        path = source.tree.local_path(source.tree.files[name])
        if (spans := index_tar(path, name)) is None:
            packed, path = path, source.tree.new_file()
            spans = spool_archive(packed, path, name)
        return _samples({member: Location(str(path), "", span) for member, span in spans})

    def size(files: Files) -> int:
        first = files.get("train", next(iter(files.values())))[0]
        try:
            found = samples(first) if _is_labelled(samples(first), data) else {}
        except BadInput:
            return 1  # It may be a shard, so reading the set must name it as damaged.
        return len(found) * sum(map(len, files.values()))

    def read(files: Files) -> Contents:
        contents = Contents(_DESCRIPTION)
        for split, name in each_file(files):
            contents.splits[split] += _examples(samples(name), f"{name}/", data, contents)
        return contents

    for candidate in packed_candidates("webdataset", Evidence.PACKED, sets, data, size, read):
        if candidate.size or not candidate.is_packed:
            yield candidate
        else:
            cause = (
                f"{candidate.files[0]} is an archive, but not a shard with a .cls or a .json label "
                "for each image. Give it as the source, unpack it, or set data.label_column"
            )
            yield Candidate.refused("webdataset", Evidence.DOUBTFUL, cause)


def _unpacked(source: Source) -> Iterator[Candidate]:
    """A shard that is itself the source, or the files of one in a folder."""
    suffixes = {suffix(name) for name in source.tree.files}
    if suffixes.isdisjoint({".cls", ".json", f".{source.data.label_column}"}):
        return
    samples = _samples(source.tree.files)
    if not _is_labelled(samples, source.data):
        return

    def read() -> Contents:
        contents = Contents(_DESCRIPTION)
        examples = [*_examples(samples, "", source.data, contents)]
        missing = missing_labels({"", "[]"}, source.data)
        contents.splits["train"] = [example for example in examples if example.label not in missing]
        if unlabelled := len(examples) - len(contents.splits["train"]):
            contents.notices.append(f"left out {counted(unlabelled, 'image')} with no label")
        split_by_folder(contents, source.data)
        return contents

    evidence = Evidence.CONVENTIONAL if ".cls" in suffixes else Evidence.PACKED
    yield Candidate("webdataset", evidence, "data.layout=webdataset", len(samples), read)


def _samples(files: Mapping[str, Location]) -> dict[str, Sample]:
    samples: dict[str, Sample] = defaultdict(dict)
    for name, location in files.items():
        folder, file = posixpath.split(name)
        key, _, field = file.partition(".")
        if key:
            samples[posixpath.join(folder, key)][field] = location
    return {key: sample for key, sample in samples.items() if _image_fields(sample)}


def _image_fields(sample: Sample) -> list[str]:
    return [field for field in sample if has_image_suffix(f"x.{field}")]


def _is_labelled(samples: dict[str, Sample], data: Data) -> bool:
    probed = islice(samples.items(), 0, None, max(1, len(samples) // _PROBED))
    return any(_label(_fields(sample), data) for _, sample in probed if len(sample) > 1)


def _examples(
    samples: dict[str, Sample], shard: str, data: Data, contents: Contents
) -> Iterator[Example]:
    for key, sample in samples.items():
        images = _image_fields(sample)
        if data.image_column:
            images = [field for field in images if data.image_column in (field, stem(field))]
        if len(images) != 1:
            raise BadInput(f"{shard}{key}: set data.image_column to one of {_image_fields(sample)}")
        fields, group = _fields(sample), None
        for at in group_columns(heads := [*fields], data)[:1]:
            group, contents.groups_from = fields[heads[at]], f"the field {heads[at]!r}"
        yield Example(f"{shard}{key}.{images[0]}", _label(fields, data), sample[images[0]], group)


def _fields(sample: Sample) -> dict[str, str]:
    """The values in a sample's .json, and the text of its short files, such as .cls."""
    fields: dict[str, str] = {}
    for field, location in sample.items():
        with suppress(ValueError):
            if field == "json" and isinstance(record := json.loads(location.read()), dict):
                fields = {head: as_text(value) for head, value in record.items()} | fields
            elif location.size <= _SHORT_BYTES and not has_image_suffix(f"x.{field}"):
                fields[field] = location.read().decode("utf-8-sig").strip()
    return fields


def _label(fields: dict[str, str], data: Data) -> str:
    """Empty if there is none."""
    heads = [*fields]
    usual = [*filter(fields.__contains__, _LABEL_FIELDS)][:1] or [
        heads[n] for n in label_heads(heads)
    ]
    named = [data.label_column] if data.label_column else usual
    label = fields.get(named[0], "") if len(named) == 1 else ""
    return "" if label == "-1" else label
