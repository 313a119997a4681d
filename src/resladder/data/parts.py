"""A part: one shard's decoded images at every size, in the source's order.

`SPLIT-SIZE.raw` has a slot of RGB bytes for each example, which the workers fill directly. A deep
image leaves its slot empty and goes to `SPLIT-SIZE.deep` as float32, because its range is chosen
only when every shard has been measured.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from resladder.data.database import images_per_block
from resladder.data.depth import Pixels, Range, to_bytes
from resladder.data.sources.summary import Reading
from resladder.experiment.data import DecodingVersion, Split
from resladder.schema import Document

PART = "part.json"


class Deep(NamedTuple):
    channels: int
    measured: Range


class Part(Document):
    classes: tuple[str, ...]
    names: dict[Split, list[str]]
    labels: dict[Split, list[int]]
    digests: dict[Split, list[int]]
    """Of each image's pixels, to find those that are in two splits."""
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
    reading: Reading = Reading()
    decoding_version: DecodingVersion = 1


def read_pixels(
    part: Part, locate: Callable[[str], Path], split: Split, size: int, pixel_range: Range | None
) -> Iterator[Pixels]:
    """A split's images in N×H×W×3 pieces, with the deep ones brought to bytes."""
    count, deep, gaps = (
        len(part.labels.get(split, ())),
        part.deep.get(split, {}),
        part.gaps.get(split, []),
    )
    if not count:
        return
    slot, slot_bytes, most = 0, size * size * 3, images_per_block(size, 3)
    with ExitStack() as stack:
        raw = stack.enter_context(locate(f"{split}-{size}.raw").open("rb"))
        floats = stack.enter_context(locate(f"{split}-{size}.deep").open("rb")) if deep else raw
        for stop in sorted([*deep, *gaps, count + len(gaps)]):
            raw.seek(slot * slot_bytes)
            for start in range(slot, stop, most):
                content = raw.read(min(most, stop - start) * slot_bytes)
                yield np.frombuffer(content, np.uint8).reshape(-1, size, size, 3)
            if stop in deep:
                assert pixel_range
                channels = deep[stop].channels
                values = np.frombuffer(floats.read(size * size * channels * 4), np.float32)
                pixels = to_bytes(values, pixel_range).reshape(1, size, size, channels)
                yield pixels.repeat(3 // channels, 3)
            slot = stop + 1
