"""Joining decoded parts into a dataset: grouping the images, splitting them, and writing them."""

import json
from collections.abc import Iterable, Iterator, Sequence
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
from resladder.data.fingerprints import fingerprint
from resladder.data.groups import count_groups, find_groups
from resladder.data.likeness import coarse_colours
from resladder.data.neighbours import Integers
from resladder.data.notes import collect_notes, describe_notes
from resladder.data.parts import Entry, Locate, Parts
from resladder.data.splits import make_splits
from resladder.data.workers import cores
from resladder.errors import BadInput
from resladder.experiment.data import SPLITS, Data, Split
from resladder.experiment.specs import DatasetSpec


def pack(sources: Sequence[Locate], spec: DatasetSpec, out: Path) -> dict[str, Any]:
    """Write the dataset into `out`, and give its counts, groups, reading and warnings."""
    parts, data = Parts(sources), spec.data
    first, images = parts.parts[0], parts.images
    _check_damage(parts, data)
    reading = first.reading.replace(classes=first.classes)
    groups, origins, notices = find_groups(images, data, reading)
    reading = reading.replace(notices=(*reading.notices, *notices))
    rows, drawn, reading = make_splits(
        images, groups, data, reading, _unread(parts), spec.most_scored
    )
    entries = {
        split: [parts.entries[row] for row in rows[split]]
        for split in SPLITS
        if len(rows[split]) or split == "test"
    }
    description = Description(
        classes=first.classes,
        label_sets=first.label_sets,
        channels=1 if all(part.is_grey for part in parts.parts) else 3,
        sizes=first.sizes or spec.sizes,
        aspect=first.aspect,
        counts={split: len(chosen) for split, chosen in entries.items()},
        fit=data.fit,
        decoding_version=max(part.decoding_version for part in parts.parts),
        pixel_range=data.pixel_range or _measured_range(entries),
        held_out=data.holdout > 0,
        drawn=drawn,
        has_names=True,
        has_groups=True,
    )
    for split, chosen in entries.items():
        (out / f"{split}-names.json").write_bytes(Names(names=[e.name for e in chosen]).encode())
        arrays: dict[str, NDArray[Any]] = {
            "labels": images.labels[rows[split]],
            "digests": np.array([entry.digest for entry in chosen], np.int64),
            "identities": images.identities[rows[split]],
            "groups": groups[rows[split]],
            "fingerprints": fingerprint(coarse_colours(images.sketches)[rows[split]]),
        }
        for name, values in arrays.items():
            np.save(out / f"{split}-{name}.npy", values)
    # Reading, summing and LMDB all release the GIL.
    with ThreadPoolExecutor(cores()) as writers:
        writing = [
            writers.submit(_write_pixels, split, size, parts, entries[split], description, out)
            for split, size in product(entries, sorted(description.sizes, reverse=True))
        ]
    for written in writing:
        written.result()
    notes = collect_notes(parts, rows, groups)
    (out / NOTES).write_text(json.dumps({"format": 1, **notes}, indent=1))
    (out / DESCRIPTION).write_bytes(description.encode())

    warnings = [*reading.notices, *describe_notes(notes)]
    if description.pixel_range and not data.pixel_range:
        warnings.append(
            "deep images are read with {:g} as black and {:g} as white. ".format(
                *description.pixel_range
            )
            + "data.pixel_range sets other values"
        )
    used = np.concatenate([*rows.values()])
    return {
        **{split: len(rows[split]) for split in SPLITS},
        "classes": len(description.classes),
        "channels": description.channels,
        "sizes": list(description.sizes),
        "aspect": description.aspect,
        "drawn": list(drawn),
        "groups": count_groups(groups[used], origins).model_dump(mode="json"),
        "damaged": len(notes["damaged"]),
        "decoding_version": description.decoding_version,
        "pixel_range": description.pixel_range and list(description.pixel_range),
        "reading": reading.model_dump(mode="json"),
        "warnings": warnings,
    }


def _check_damage(parts: Parts, data: Data) -> None:
    damaged = [fault for part in parts.parts for fault in part.damaged]
    total = len(damaged) + len(parts.entries)
    listed = "".join(f"\n  {name}: {cause}" for name, cause in damaged[:10])
    if len(damaged) > max(1 if data.max_damaged else 0, data.max_damaged * total):
        raise BadInput(
            f"{len(damaged):,} of {total:,} images are damaged, which is too many. "
            f"Mend them, or raise data.max_damaged from {data.max_damaged:g}:{listed}"
        )
    needed: list[Split] = ["train", "test"] if data.min_classes > 1 else ["train"]
    for split in needed:
        if split not in parts.images.splits and any(part.gaps.get(split) for part in parts.parts):
            raise BadInput(f"every {split} image is damaged, which is too many. Mend them:{listed}")


def _unread(parts: Parts) -> Integers | None:
    """How many training images of each class were not decoded. None if all were tried."""
    offered_K = np.array(parts.parts[0].offered, np.int64)
    read = parts.images.strata[parts.images.splits == "train"]
    if offered_K.sum() <= len(read) + sum(len(p.gaps.get("train", ())) for p in parts.parts):
        return None
    return offered_K - np.bincount(read, minlength=len(offered_K))


def _measured_range(entries: dict[Split, list[Entry]]) -> Range | None:
    """From the training images alone, if any of them is deep."""
    for chosen in entries.values():
        if ranges := [entry.deep.measured for entry in chosen if entry.deep]:
            return choose_range(joined(ranges), among_bytes=2 * len(ranges) <= len(chosen))
    return None


def _write_pixels(
    split: Split, size: int, parts: Parts, entries: list[Entry], description: Description, out: Path
) -> None:
    channels = description.channels
    in_colour = parts.pixels(
        entries, size, images_per_block(size, channels), description.pixel_range
    )
    blocks = (block[..., :channels] for block in in_colour)
    path = out / f"{split}-{size}.lmdb"
    if split != "train":
        write_images(path, blocks)
        return
    summed = np.zeros((size, size, channels), np.int64)
    write_images(path, _summing(blocks, summed))
    mean = (summed / description.counts[split]).astype(np.float32).transpose(2, 0, 1)
    np.save(out / f"mean-{size}.npy", np.ascontiguousarray(mean))


def _summing(blocks: Iterable[Pixels], summed_HWC: NDArray[np.int64]) -> Iterator[Pixels]:
    for block in blocks:
        summed_HWC += block.sum(0, dtype=np.uint16 if len(block) <= 256 else np.uint32)
        yield block
