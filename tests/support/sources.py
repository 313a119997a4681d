"""Sources in any layout, and what reading them gives. No image is decoded."""

from collections import Counter
from pathlib import Path
from tempfile import mkdtemp

from resladder.data.sources.reading import read_source
from resladder.experiment.data import SPLITS, Data
from support.images import write

PETS = ("cat", "dog")


def class_folders(folder, count, classes=PETS):
    return [f"{folder}{name}/{number}.jpg" for name in classes for number in range(count)]


def flat(folder, count, start=0):
    return [f"{folder}{number}.jpg" for number in range(start, start + count)]


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


def make(images=(), files=None):
    """Each image's content is its own path, so that a test can tell which one was read."""
    return write(Path(mkdtemp(dir=".")).resolve(), {name: name for name in images} | (files or {}))


def read(source, **settings):
    return read_source(Data(source=str(source), **settings), Path(mkdtemp(dir=".")))


def counts(found):
    return {split: Counter(e.label for e in found[split]) for split in SPLITS if found[split]}


def each(classes=PETS, **per_class):
    return {split: dict.fromkeys(classes, count) for split, count in per_class.items()}


def said(found):
    return "\n".join(found.reading.lines())
