"""Decoding examples, on all cores, into a part: raw pixels at every size, in the source's order.

A part's file for one split and size is its images end to end. An 8-bit image is RGB bytes. A deep
one stays float32, because its range is chosen only when every shard has been measured.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from resladder.data.database import Decoding, Version, digest
from resladder.data.decode import DamagedImage, decode_all
from resladder.data.depth import Pixels, Range, choose_range, to_bytes
from resladder.data.picture import Source
from resladder.data.sources.summary import Reading
from resladder.data.sources.tree import Example, Found
from resladder.data.workers import in_order, process_pool
from resladder.experiment.data import SPLITS, Split
from resladder.schema import Document

PART = "part.json"
_CHUNK_PIXELS = 2**18
_FETCHES = 16
_READ_BYTES = 2**20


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
    """The deep images, by their places in the split."""
    is_grey: bool
    damaged: list[tuple[str, str]]
    """Each skipped image's name, and the cause."""
    partly_read: list[str] = []
    """The images with further pages, frames or channels."""
    unused: list[str]
    reading: Reading = Reading()
    decoding_version: Version = 1


class _Image(NamedTuple):
    digest: int
    deep: Deep | None
    has_more: bool


class _Chunk(NamedTuple):
    pixels: dict[int, bytes]
    images: list[_Image | str]
    """What is known of each image, or why it was skipped."""
    is_grey: bool


def write_part(
    found: Found,
    classes: tuple[str, ...],
    sizes: Sequence[int],
    decoding: Decoding,
    folder: Path,
    progress: Callable[[int, int], None],
) -> Part:
    index = {name: number for number, name in enumerate(classes)}
    kept: dict[Split, list[tuple[Example, _Image]]] = {split: [] for split in SPLITS}
    damaged, is_grey, done = [], True, 0
    per_chunk = max(_FETCHES, min(256, _CHUNK_PIXELS // max(sizes) ** 2))
    work = partial(_decode_chunk, sizes=sizes, decoding=decoding)
    chunks = [
        (split, found[split][at : at + per_chunk])
        for split in SPLITS
        for at in range(0, len(found[split]), per_chunk)
    ]

    with ExitStack() as stack:
        results = in_order(stack.enter_context(process_pool()), work, (c for _, c in chunks))
        files = {
            (split, size): stack.enter_context((folder / f"{split}-{size}.raw").open("wb"))
            for split in SPLITS
            for size in sizes
        }
        for (split, examples), chunk in zip(chunks, results, strict=True):
            for size in sizes:
                files[split, size].write(chunk.pixels[size])
            for example, image in zip(examples, chunk.images, strict=True):
                if isinstance(image, str):
                    damaged.append((example.name, image))
                else:
                    kept[split].append((example, image))
            is_grey &= chunk.is_grey
            done += len(examples)
            progress(done, sum(len(found[each]) for each in SPLITS))

    part = Part(
        classes=classes,
        names={split: [example.name for example, _ in kept[split]] for split in SPLITS},
        labels={split: [index[example.label] for example, _ in kept[split]] for split in SPLITS},
        digests={split: [image.digest for _, image in kept[split]] for split in SPLITS},
        deep={
            split: {at: image.deep for at, (_, image) in enumerate(kept[split]) if image.deep}
            for split in SPLITS
        },
        is_grey=is_grey,
        damaged=damaged,
        partly_read=[e.name for split in SPLITS for e, image in kept[split] if image.has_more],
        unused=found.unused,
        reading=found.reading,
        decoding_version=decoding.version,
    )
    (folder / PART).write_text(part.model_dump_json(), encoding="utf-8")
    return part


def read_pixels(
    part: Part, locate: Callable[[str], Path], split: Split, size: int, pixel_range: Range | None
) -> Iterator[Pixels]:
    """A split's images in N×H×W×3 pieces, with the deep ones brought to bytes."""
    count, deep, at = len(part.labels.get(split, ())), part.deep.get(split, {}), 0
    if not count:
        return
    most = max(1, _READ_BYTES // (size * size * 3))
    with locate(f"{split}-{size}.raw").open("rb") as file:
        for stop in (*deep, count):
            for start in range(at, stop, most):
                content = file.read(min(most, stop - start) * size * size * 3)
                yield np.frombuffer(content, np.uint8).reshape(-1, size, size, 3)
            if stop < count:
                channels, measured = deep[stop]
                values = np.frombuffer(file.read(size * size * channels * 4), np.float32)
                pixels = to_bytes(values, pixel_range or choose_range(measured, among_bytes=True))
                yield pixels.reshape(1, size, size, channels).repeat(3 // channels, 3)
            at = stop + 1


def _decode_chunk(examples: list[Example], sizes: Sequence[int], decoding: Decoding) -> _Chunk:
    sources: Iterable[Source | DamagedImage] = map(_source, examples)
    if any(example.location and "://" in example.location.root for example in examples):
        with ThreadPoolExecutor(_FETCHES) as fetchers:
            sources = list(fetchers.map(_source, examples))
    records: dict[int, list[bytes]] = {size: [] for size in sizes}
    images: list[_Image | str] = []
    is_grey = True
    for image in decode_all(sources, sizes, decoding):
        if isinstance(image, DamagedImage):
            images.append(str(image))
            continue
        for size in sizes:
            square = image.squares[size] if image.measured else image.pixels(size, None)
            records[size].append(square.tobytes())
        is_grey = is_grey and image.is_grey
        deep = image.measured and Deep(image.squares[sizes[0]].shape[2], image.measured)
        largest = image.squares[max(sizes)] if deep else image.pixels(max(sizes), None)
        images.append(_Image(digest(largest), deep, image.has_more))
    return _Chunk({size: b"".join(records[size]) for size in sizes}, images, is_grey)


def _source(example: Example) -> Source | DamagedImage:
    location = example.location
    if location is None:
        return DamagedImage("it is listed, but there is no such file")
    try:
        content = location.read()
    except OSError as error:
        return DamagedImage(f"it cannot be read: {error.strerror or 'it is gone'}")
    if location.shape:
        return np.frombuffer(content, location.dtype).reshape(location.shape)
    return content
