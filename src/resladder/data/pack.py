"""Joining decoded parts into a dataset."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resladder.data.database import DESCRIPTION, NOTES, Description, images_per_block, write_images
from resladder.data.parts import PART, Part
from resladder.data.shrink import Pixels
from resladder.errors import BadInput
from resladder.experiment.data import SPLITS, Data

Locate = Callable[[str], Path]


def pack(sources: Sequence[Locate], data: Data, sizes: Sequence[int], out: Path) -> dict[str, Any]:
    """Write the dataset into `out`, and give its counts and warnings."""
    parts = [Part.parse(locate(PART).read_bytes(), locate(PART)) for locate in sources]
    labels = {split: [n for part in parts for n in part.labels[split]] for split in SPLITS}
    damaged = [fault for part in parts for fault in part.damaged]
    counts = {split: len(labels[split]) for split in SPLITS}
    if not counts["val"]:
        del counts["val"]
    total = len(damaged) + sum(counts.values())
    if (
        len(damaged) > max(1 if data.max_damaged else 0, data.max_damaged * total)
        or 0 in counts.values()
    ):
        listed = "".join(f"\n  {name}: {cause}" for name, cause in damaged[:10])
        raise BadInput(
            f"{len(damaged):,} of {total:,} images are damaged, which is too many. "
            f"Mend them, or raise data.max_damaged from {data.max_damaged:g}:{listed}"
        )

    channels = 1 if all(part.is_grey for part in parts) else 3
    for split in counts:
        np.save(out / f"{split}-labels.npy", np.array(labels[split], np.int64))
        for size in sizes:
            summed = np.zeros((size, size, channels), np.int64)
            raw = [locate(f"{split}-{size}.raw") for locate in sources]
            write_images(out / f"{split}-{size}.lmdb", _blocks(raw, summed))
            if split == "train":
                mean = (summed / counts[split]).astype(np.float32).transpose(2, 0, 1)
                np.save(out / f"mean-{size}.npy", np.ascontiguousarray(mean))

    trained = {
        d: n for p in parts for d, n in zip(p.digests["train"], p.names["train"], strict=True)
    }
    tested = (pair for p in parts for pair in zip(p.digests["test"], p.names["test"], strict=True))
    both = [(name, trained[digest]) for digest, name in tested if digest in trained]
    notes: dict[str, list[Any]] = {
        "damaged": damaged,
        "in_both_splits": both,
        "unused": parts[0].unused,
    }
    (out / NOTES).write_text(json.dumps({"format": 1, **notes}, indent=1))
    description = Description(
        classes=parts[0].classes,
        channels=channels,
        sizes=tuple(sizes),
        counts=counts,
        fit=data.fit,
        held_out=data.holdout > 0,
    )
    (out / DESCRIPTION).write_bytes(description.encode())
    summary = {"classes": len(description.classes), "channels": channels, "damaged": len(damaged)}
    return {
        "train": counts["train"],
        "val": counts.get("val", 0),
        "test": counts["test"],
        **summary,
        "warnings": list(_warnings(**notes)),
    }


def _blocks(raw_files: Sequence[Path], summed_HWC: NDArray[np.int64]) -> Iterator[Pixels]:
    """Full blocks across the files' boundaries, each added to `summed_HWC` on its way."""
    size, _, channels = summed_HWC.shape
    block_bytes = images_per_block(size, channels) * size * size * 3

    def finished(content: bytes) -> Pixels:
        block = np.frombuffer(content, np.uint8).reshape(-1, size, size, 3)[..., :channels]
        np.add(summed_HWC, block.sum(0, dtype=np.uint32), out=summed_HWC)
        return block

    pending = b""
    for path in raw_files:
        with path.open("rb") as file:
            while len(pending := pending + file.read(block_bytes - len(pending))) == block_bytes:
                yield finished(pending)
                pending = b""
    if pending:
        yield finished(pending)


def _warnings(damaged: list[Any], in_both_splits: list[Any], unused: list[Any]) -> Iterator[str]:
    for heading, examples in (
        ("damaged image(s) skipped", [f"{name} ({cause})" for name, cause in damaged]),
        ("test image(s) also in the training split", [f"{a} = {b}" for a, b in in_both_splits]),
        ("file(s) not used", unused),
    ):
        if examples:
            more = f", and more in {NOTES}" if len(examples) > 3 else ""
            yield f"{len(examples):,} {heading}: {', '.join(examples[:3])}{more}"
