"""The binary batches of CIFAR-10 and CIFAR-100. The pickled ones are refused."""

import posixpath
import re
from collections.abc import Iterator

import numpy as np

from resladder.data.sources.candidates import Candidate, Contents, Evidence
from resladder.data.sources.packed import (
    Files,
    each_file,
    group_sets,
    packed_candidates,
    raw_examples,
)
from resladder.data.sources.source import Source
from resladder.errors import BadInput

_BATCH = re.compile(r"(.*/)?(data_batch_\d+|test_batch|train|test)\.bin")
_PICKLED = re.compile(r"(.*/)?data_batch_\d+|(.*/)?cifar-100-python/train")
_PLANES = 3, 32, 32
_PIXELS = 3 * 32 * 32
_RECORDS_AT_ONCE = 4096


def candidates(source: Source) -> Iterator[Candidate]:
    files = source.tree.files
    names = [name for name in source.ending_in(".bin") if _BATCH.fullmatch(name)]
    sets = group_sets({name: posixpath.dirname(name) for name in names}, source.data)

    def size(batches: Files) -> int:
        paths = (source.tree.local_path(files[name]) for each in batches.values() for name in each)
        return sum(path.stat().st_size // _PIXELS for path in paths)

    yield from packed_candidates(
        "cifar", Evidence.PACKED, sets, source.data, size, lambda each: _read(source, each)
    )
    pickled = [name for name in files if _PICKLED.fullmatch(name)]
    pickled += (name for name in ("train", "test") if name in files and "meta" in files)
    if pickled and not names:
        cause = (
            f"{pickled[0]} is from the Python version of CIFAR, which is pickled. Opening a pickle "
            "can run any code, so it is not read. Download the binary version "
            "(cifar-10-binary.tar.gz or cifar-100-binary.tar.gz), and give that"
        )
        yield Candidate.refused("cifar", Evidence.PACKED, cause, pickled)


def _read(source: Source, files: Files) -> Contents:
    """A record is a label, or a coarse and a fine one, and then the red, green and blue planes."""
    first = next(iter(files.values()))[0]
    is_ten = "_batch" in posixpath.basename(first)
    columns = ["label"] if is_ten else ["coarse", "fine"]
    column = (source.data.label_column or columns[-1]).removesuffix("_label")
    if column not in columns:
        raise BadInput(f"data.label_column: {first} has only {' and '.join(columns)}")
    contents = Contents("CIFAR-10's batches" if is_ten else f"CIFAR-100's batches, {column} labels")
    names_file = "batches.meta.txt" if is_ten else f"{column}_label_names.txt"
    names_file = posixpath.join(posixpath.dirname(first), names_file)
    classes = [str(number) for number in range(10 if is_ten else 100)]
    if names_file in source.tree.files:
        classes = source.tree.text(names_file).split()
        contents.label_files.append(names_file)

    width = len(columns) + _PIXELS
    for split, name in each_file(files):
        path, spool = source.tree.local_path(source.tree.files[name]), source.tree.new_file()
        if path.stat().st_size % width or not path.stat().st_size:
            raise BadInput(f"{name} is cut short, or is not CIFAR: a record has {width:,} bytes")
        records = np.memmap(path, np.uint8, "r").reshape(-1, width)
        numbers = records[:, columns.index(column)].tolist()
        if max(numbers) >= len(classes):
            raise BadInput(f"{name} has the label {max(numbers)}, of only {len(classes)} classes")
        with spool.open("wb") as file:
            for start in range(0, len(records), _RECORDS_AT_ONCE):
                planes = records[start : start + _RECORDS_AT_ONCE, len(columns) :]
                file.write(planes.reshape(-1, *_PLANES).transpose(0, 2, 3, 1).tobytes())
        labels = (classes[number] for number in numbers)
        contents.splits[split] += raw_examples(name, spool, 0, (32, 32, 3), labels)
    return contents
