"""What layouts of packed images share: grouping files into sets, and handing over raw pixels."""

import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from resladder.data.sources.candidates import Candidate, Contents, Evidence, setting
from resladder.data.sources.naming import common_folder, is_split_name, split_of
from resladder.data.sources.summary import counted, listed
from resladder.data.sources.tables.rows import missing_labels
from resladder.data.sources.tree import Example, Location
from resladder.experiment.data import SPLITS, Data, Layout, Split

Files = dict[Split, list[str]]
"""The files of one set, by split."""

_SHARD_NUMBER = re.compile(r"[-_.]?(\d{3,}|\d+-of-\d+)([-_.].*)?$|[-_]\d+$")
_SHARD_NAME = re.compile(r"(shard|part|chunk|data|train|val|test|)\d+", re.IGNORECASE)


def each_file(files: Files) -> list[tuple[Split, str]]:
    """Training files first."""
    return [(split, name) for split in SPLITS for name in files.get(split, ())]


def without_shard_number(name: str) -> str:
    folder, file = posixpath.split(name)
    match = _SHARD_NAME.fullmatch(file := file.partition(".")[0])
    return posixpath.join(folder, match[1] if match else _SHARD_NUMBER.sub("", file))


def group_sets(names: dict[str, str], data: Data) -> dict[str, Files]:
    """Files by set and split. `names` maps each file to the part of its path that says those."""
    sets: dict[str, Files] = defaultdict(lambda: defaultdict(list))
    wrapper = common_folder(names)
    for file, name in names.items():
        split = split_of(file, data, wrapper) or ("left out" if data.train else "train")
        if split != "left out":
            parts = (part for part in re.split(r"[\W_]+", name) if part)
            kept = [part for part in parts if not is_split_name(part)]
            sets["-".join(kept)][split].append(file)
    splits = [split for files in sets.values() for split in files]
    if len(splits) == len(set(splits)) > 0:  # No split has a rival, so the names do not matter.
        return {next(iter(sets)): {s: each for files in sets.values() for s, each in files.items()}}
    return {name: files for name, files in sets.items() if "train" in files} or sets


def packed_candidates(
    layout: Layout,
    evidence: Evidence,
    sets: dict[str, Files],
    data: Data,
    size: Callable[[Files], int],
    read: Callable[[Files], Contents],
    container: Callable[[str], str] = str,
) -> Iterator[Candidate]:
    """One for each set, or for those that `data.subset` names.

    `container` gives the file that holds a member of a set, if members are not files.
    """
    if data.subset:
        wanted = "-".join(re.split(r"[\W_]+", data.subset)).lower()
        exact = {name: files for name, files in sets.items() if name.lower() == wanted}
        near = {name: f for name, f in sets.items() if f"-{wanted}-" in f"-{name.lower()}-"}
        if sets and not near:
            cause = f"data.subset: there is no {data.subset!r}, only {listed(sets, 20)}"
            yield Candidate.refused(layout, Evidence.DOUBTFUL, cause)
        sets = exact or near
    for name, files in sets.items():
        choice = setting("subset", name) if len(sets) > 1 else f"data.layout={layout}"
        every = [*dict.fromkeys(container(file) for _, file in each_file(files))]
        load = partial(_read, read, files, every, data)
        yield Candidate(layout, evidence, choice, size(files), load, every, is_packed=True)


def _read(
    read: Callable[[Files], Contents], files: Files, every: list[str], data: Data
) -> Contents:
    contents = read(files)
    missing = missing_labels({example.label for example in contents.examples()}, data)
    for split, examples in contents.splits.items():
        origin = contents.origins.setdefault(split, listed(files.get(split, ()), 2))
        labelled = [example for example in examples if example.label not in missing]
        if unlabelled := len(examples) - len(labelled):
            contents.splits[split] = labelled
            count = counted(unlabelled, "image")
            contents.notices.append(f"left out {count} with no label, from {origin}")
    contents.label_files += every
    return contents


def raw_examples(
    name: str,
    file: Path,
    start: int,
    shape: tuple[int, int, int],
    labels: Iterable[str],
    dtype: str = "uint8",
) -> list[Example]:
    """Images that lie one after another in a file, as H×W×C pixels."""
    size, root = math.prod(shape) * np.dtype(dtype).itemsize, str(file)
    return [
        Example(f"{name}[{i}]", label, Location(root, "", (start + i * size, size), shape, dtype))
        for i, label in enumerate(labels)
    ]
