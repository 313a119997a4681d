"""Decoding examples into a part, on all cores."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from resladder.data.database import Decoding, digest
from resladder.data.decode import DamagedImage, Decoded, decode_all
from resladder.data.parts import PART, Deep, Part
from resladder.data.picture import Source
from resladder.data.sources.tree import Example, Found
from resladder.data.workers import in_order, process_pool
from resladder.experiment.data import SPLITS, Split

_CHUNK_PIXELS = 2**18
_FETCHES = 16


class _Chunk(NamedTuple):
    split: Split
    first_slot: int
    examples: list[Example]


class _Image(NamedTuple):
    digest: int
    deep: Deep | None
    is_grey: bool
    has_more: bool


class _Result(NamedTuple):
    images: list[_Image | str]
    """What is known of each image, or why it was skipped."""
    deep_values: dict[int, bytes]
    """By size."""


def write_part(
    found: Found,
    classes: tuple[str, ...],
    sizes: Sequence[int],
    decoding: Decoding,
    folder: Path,
    progress: Callable[[int, int], None],
) -> Part:
    per_chunk = max(_FETCHES, min(256, _CHUNK_PIXELS // max(sizes) ** 2))
    chunks = [
        _Chunk(split, at, found[split][at : at + per_chunk])
        for split in SPLITS
        for at in range(0, len(found[split]), per_chunk)
    ]
    for split, size in product(SPLITS, sizes):
        (folder / f"{split}-{size}.raw").write_bytes(b"")
    images: dict[Split, list[_Image | str]] = {split: [] for split in SPLITS}
    work = partial(_decode_chunk, sizes=sizes, decoding=decoding, folder=folder)
    with process_pool() as pool:
        for chunk, result in zip(chunks, in_order(pool, work, chunks), strict=True):
            images[chunk.split] += result.images
            for size, values in result.deep_values.items():
                with (folder / f"{chunk.split}-{size}.deep").open("ab") as file:
                    file.write(values)
            progress(sum(map(len, images.values())), sum(len(found[split]) for split in SPLITS))
    part = _describe(found, classes, images).replace(decoding_version=decoding.version)
    (folder / PART).write_text(part.model_dump_json(), encoding="utf-8")
    return part


def _describe(
    found: Found, classes: tuple[str, ...], images: dict[Split, list[_Image | str]]
) -> Part:
    index = {name: number for number, name in enumerate(classes)}
    kept = {
        split: {
            slot: image for slot, image in enumerate(images[split]) if isinstance(image, _Image)
        }
        for split in SPLITS
    }
    gaps = {s: [slot for slot in range(len(images[s])) if slot not in kept[s]] for s in SPLITS}
    return Part(
        classes=classes,
        names={s: [found[s][slot].name for slot in kept[s]] for s in SPLITS},
        labels={s: [index[found[s][slot].label] for slot in kept[s]] for s in SPLITS},
        digests={s: [image.digest for image in kept[s].values()] for s in SPLITS},
        deep={
            s: {slot: image.deep for slot, image in kept[s].items() if image.deep} for s in SPLITS
        },
        gaps=gaps,
        is_grey=all(image.is_grey for s in SPLITS for image in kept[s].values()),
        damaged=[(found[s][slot].name, str(images[s][slot])) for s in SPLITS for slot in gaps[s]],
        partly_read=[
            found[s][slot].name for s in SPLITS for slot in kept[s] if kept[s][slot].has_more
        ],
        unused=found.unused,
        reading=found.reading,
    )


def _decode_chunk(chunk: _Chunk, sizes: Sequence[int], decoding: Decoding, folder: Path) -> _Result:
    sources: Iterable[Source | DamagedImage] = map(_source, chunk.examples)
    if any(example.location and "://" in example.location.root for example in chunk.examples):
        with ThreadPoolExecutor(_FETCHES) as fetchers:
            sources = list(fetchers.map(_source, chunk.examples))
    images = decode_all(sources, sizes, decoding)
    for size in sizes:
        with (folder / f"{chunk.split}-{size}.raw").open("r+b", buffering=2**16) as file:
            file.seek(chunk.first_slot * size * size * 3)
            for image in images:
                if isinstance(image, Decoded) and not image.measured:
                    file.write(np.ascontiguousarray(image.pixels(size, None)).data)
                else:
                    file.seek(size * size * 3, os.SEEK_CUR)
    deep = [image for image in images if isinstance(image, Decoded) and image.measured]
    return _Result(
        [_summary(image) if isinstance(image, Decoded) else str(image) for image in images],
        {size: b"".join(image.squares[size].tobytes() for image in deep) for size in sizes if deep},
    )


def _summary(image: Decoded) -> _Image:
    size = max(image.squares)
    square = image.squares[size] if image.measured else image.pixels(size, None)
    deep = Deep(square.shape[2], image.measured) if image.measured else None
    return _Image(digest(square), deep, image.is_grey, image.has_more)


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
