"""Joining decoded parts into a dataset."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resladder.data.database import (
    DESCRIPTION,
    NOTES,
    Description,
    Names,
    images_per_block,
    write_images,
)
from resladder.data.depth import Pixels, Range, choose_range, joined
from resladder.data.notes import collect_notes, describe_notes
from resladder.data.parts import PART, Part, read_pixels
from resladder.data.workers import cores
from resladder.errors import BadInput
from resladder.experiment.data import SPLITS, Data, Split

Locate = Callable[[str], Path]


def pack(sources: Sequence[Locate], data: Data, sizes: Sequence[int], out: Path) -> dict[str, Any]:
    """Write the dataset into `out`, and give its counts, its reading and its warnings."""
    parts = [Part.parse(locate(PART).read_bytes(), locate(PART)) for locate in sources]
    notes = collect_notes(parts)
    counts = _counts(parts, notes["damaged"], data)
    has_deep = any(deep for part in parts for deep in part.deep.values())
    description = Description(
        classes=parts[0].classes,
        channels=1 if all(part.is_grey for part in parts) else 3,
        sizes=tuple(sizes),
        counts=counts,
        fit=data.fit,
        decoding_version=max(part.decoding_version for part in parts),
        pixel_range=data.pixel_range or (_measured_range(parts, counts) if has_deep else None),
        held_out=data.holdout > 0,
        has_names=True,
    )
    for split in counts:
        _write_lists(split, parts, out)
    located = list(zip(parts, sources, strict=True))
    # Reading, summing and LMDB all release the GIL.
    with ThreadPoolExecutor(cores()) as writers:
        writing = [
            writers.submit(_write_pixels, split, size, located, description, out)
            for split, size in product(counts, sorted(sizes, reverse=True))
        ]
    for written in writing:
        written.result()
    (out / NOTES).write_text(json.dumps({"format": 1, **notes}, indent=1))
    (out / DESCRIPTION).write_bytes(description.encode())

    warnings = [*parts[0].reading.notices, *describe_notes(notes)]
    if description.pixel_range and not data.pixel_range:
        warnings.append(
            "deep images are read with {:g} as black and {:g} as white. ".format(
                *description.pixel_range
            )
            + "data.pixel_range sets other values"
        )
    return {
        **{split: counts.get(split, 0) for split in SPLITS},
        "classes": len(description.classes),
        "channels": description.channels,
        "damaged": len(notes["damaged"]),
        "decoding_version": description.decoding_version,
        "pixel_range": description.pixel_range and list(description.pixel_range),
        "reading": parts[0].reading.model_dump(mode="json"),
        "warnings": warnings,
    }


def _counts(parts: list[Part], damaged: list[tuple[str, str]], data: Data) -> dict[Split, int]:
    """The size of each split that the dataset has, unless too much of it is damaged."""
    counts = {split: sum(len(part.labels.get(split, ())) for part in parts) for split in SPLITS}
    total = len(damaged) + sum(counts.values())
    listed = "".join(f"\n  {name}: {cause}" for name, cause in damaged[:10])
    if len(damaged) > max(1 if data.max_damaged else 0, data.max_damaged * total):
        raise BadInput(
            f"{len(damaged):,} of {total:,} images are damaged, which is too many. "
            f"Mend them, or raise data.max_damaged from {data.max_damaged:g}:{listed}"
        )
    needed: list[Split] = (
        ["train", "test"] if data.min_classes > 1 and data.test_share else ["train"]
    )
    if empty := [split for split in needed if not counts[split]]:
        raise BadInput(f"every {empty[0]} image is damaged, which is too many. Mend them:{listed}")
    return {split: count for split, count in counts.items() if count or split == "test"}


def _measured_range(parts: list[Part], counts: dict[Split, int]) -> Range:
    """From the training images alone, if any of them is deep."""
    ranges = {
        split: [image.measured for part in parts for image in part.deep.get(split, {}).values()]
        for split in counts
    }
    split = next(split for split in counts if ranges[split])
    return choose_range(joined(ranges[split]), among_bytes=2 * len(ranges[split]) <= counts[split])


def _write_lists(split: Split, parts: list[Part], out: Path) -> None:
    labels = [label for part in parts for label in part.labels.get(split, ())]
    digests = [digest for part in parts for digest in part.digests.get(split, ())]
    names = [name for part in parts for name in part.names.get(split, ())]
    np.save(out / f"{split}-labels.npy", np.array(labels, np.int64))
    np.save(out / f"{split}-digests.npy", np.array(digests, np.int64))
    (out / f"{split}-names.json").write_bytes(Names(names=names).encode())


def _write_pixels(
    split: Split, size: int, parts: list[tuple[Part, Locate]], description: Description, out: Path
) -> None:
    channels = description.channels
    pieces = (
        piece[..., :channels]
        for part, locate in parts
        for piece in read_pixels(part, locate, split, size, description.pixel_range)
    )
    blocks = _in_blocks(pieces, images_per_block(size, channels))
    path = out / f"{split}-{size}.lmdb"
    if split != "train":
        write_images(path, blocks)
        return
    summed = np.zeros((size, size, channels), np.int64)
    write_images(path, _summing(blocks, summed))
    mean = (summed / description.counts[split]).astype(np.float32).transpose(2, 0, 1)
    np.save(out / f"mean-{size}.npy", np.ascontiguousarray(mean))


def _in_blocks(pieces: Iterable[Pixels], per_block: int) -> Iterator[Pixels]:
    """The same images, `per_block` at a time. A piece that is a whole block is not copied."""
    held: list[Pixels] = []
    room = per_block
    for piece in pieces:
        while len(piece) >= room:
            yield np.concatenate([*held, piece[:room]]) if held else piece[:room]
            held, piece, room = [], piece[room:], per_block
        if len(piece):
            held.append(piece)
            room -= len(piece)
    if held:
        yield np.concatenate(held)


def _summing(blocks: Iterable[Pixels], summed_HWC: NDArray[np.int64]) -> Iterator[Pixels]:
    for block in blocks:
        summed_HWC += block.sum(0, dtype=np.uint16 if len(block) <= 256 else np.uint32)
        yield block
