"""A part: one shard's decoded images at every size, under the splits that the source gives them.

`SPLIT-SIZE.raw` has a slot of RGB bytes for each example, which the workers fill directly. A deep
image leaves its slot empty and goes to `SPLIT-SIZE.deep` as float32, because its range is chosen
only when every shard has been measured. `SPLIT.sketches` has a sketch of each readable image.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from resladder.data.depth import Pixels, Range, to_bytes
from resladder.data.groups import Images
from resladder.data.likeness import SKETCH_BYTES
from resladder.data.sources.summary import Reading
from resladder.experiment.data import SPLITS, DecodingVersion, Split
from resladder.labels.sets import LabelSets
from resladder.schema import Document

PART = "part.json"
Locate = Callable[[str], Path]


class Deep(NamedTuple):
    channels: int
    measured: Range


class Part(Document):
    classes: tuple[str, ...]
    label_sets: LabelSets | None = None
    sizes: tuple[int, ...] = ()
    aspect: float = 1.0
    names: dict[Split, list[str]]
    labels: dict[Split, list[int]]
    digests: dict[Split, list[int]]
    """Of each image's pixels at the largest size."""
    keys: dict[Split, list[tuple[int, int, int]]] = {}
    """Each image's place in the source, identity and stated group. Format 3 added them."""
    deep: dict[Split, dict[int, Deep]] = {}
    """The deep images, by slot."""
    gaps: dict[Split, list[int]] = {}
    """The slots of damaged images."""
    is_grey: bool
    damaged: list[tuple[str, str]]
    """Each skipped image's name, and the cause."""
    partly_read: list[str] = []
    """The images with further pages, frames or channels."""
    unused: list[str]
    offered: list[int] = []
    """The source's number of training images in each stratum, whether or not they were decoded."""
    reading: Reading = Reading()
    decoding_version: DecodingVersion = 1


class Entry(NamedTuple):
    """One readable image of a part."""

    place: int
    identity: int
    stated: int
    name: str
    label: int
    digest: int
    split: Split
    part: int
    slot: int
    deep: Deep | None
    deep_channels_before: int


class Parts:
    """The images of all the shards, in the source's order."""

    def __init__(self, sources: Sequence[Locate]) -> None:
        self._sources = sources
        self.parts = [Part.parse(locate(PART).read_bytes(), locate(PART)) for locate in sources]
        pieces = [(split, part) for split in SPLITS for part in range(len(sources))]
        entries = [entry for piece in pieces for entry in self._entries(*piece)]
        order = np.argsort([entry.place for entry in entries], kind="stable")
        self.entries = [entries[row] for row in order]
        self.images = Images(
            splits=np.array([entry.split for entry in self.entries]),
            names=[entry.name for entry in self.entries],
            labels=np.array([entry.label for entry in self.entries], np.int64),
            label_sets=self.parts[0].label_sets,
            classes=len(self.parts[0].classes),
            identities=np.array([entry.identity for entry in self.entries], np.int64),
            stated=np.array([entry.stated for entry in self.entries], np.int64),
            sketches=np.concatenate([self._sketches(*piece) for piece in pieces])[order],
        )

    def pixels(
        self, entries: Sequence[Entry], size: int, per_block: int, pixel_range: Range | None
    ) -> Iterator[Pixels]:
        """N×H×W×3 blocks of these images, with the deep ones brought to bytes."""
        with ExitStack() as stack:

            @cache
            def opened(part: int, split: Split, kind: str) -> BinaryIO:
                path = self._sources[part](f"{split}-{size}.{kind}")
                return stack.enter_context(path.open("rb", buffering=0))

            for start in range(0, len(entries), per_block):
                chosen = entries[start : start + per_block]
                block = np.empty((len(chosen), size, size, 3), np.uint8)
                for square, entry in zip(block, chosen, strict=True):
                    file = opened(entry.part, entry.split, "deep" if entry.deep else "raw")
                    if entry.deep:
                        assert pixel_range
                        file.seek(entry.deep_channels_before * size * size * 4)
                        content = file.read(entry.deep.channels * size * size * 4)
                        values = np.frombuffer(content, np.float32).reshape(size, size, -1)
                        square[:] = to_bytes(values, pixel_range)
                    else:
                        file.seek(entry.slot * square.nbytes)
                        square.data.cast("B")[:] = file.read(square.nbytes)
                yield block

    def _entries(self, split: Split, number: int) -> Iterator[Entry]:
        part = self.parts[number]
        digests, gaps = part.digests.get(split, []), set(part.gaps.get(split, ()))
        keys = part.keys.get(split) or [(0, digest, 0) for digest in digests]
        slots = (slot for slot in range(len(digests) + len(gaps)) if slot not in gaps)
        deep_by_slot, channels = part.deep.get(split, {}), 0
        for row, slot in enumerate(slots):
            described = part.names[split][row], part.labels[split][row], digests[row]
            deep = deep_by_slot.get(slot)
            yield Entry(*keys[row], *described, split, number, slot, deep, channels)
            channels += deep.channels if deep else 0

    def _sketches(self, split: Split, number: int) -> Pixels:
        part = self.parts[number]
        if not part.keys.get(split):
            return np.zeros((len(part.labels.get(split, ())), SKETCH_BYTES), np.uint8)
        path = self._sources[number](f"{split}.sketches")
        return np.fromfile(path, np.uint8).reshape(-1, SKETCH_BYTES)
