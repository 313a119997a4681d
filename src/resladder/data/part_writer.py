"""Decoding examples into a part, on all cores."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import numpy as np

from resladder.data.database import digest
from resladder.data.decode import Decoded
from resladder.data.examples import FETCHES, decode_examples
from resladder.data.groups import stated_key
from resladder.data.parts import PART, Deep, Part
from resladder.data.selection import Run
from resladder.data.sources.tree import Example, Found
from resladder.data.workers import in_order, worker_pool
from resladder.decoding import Decoding
from resladder.experiment.data import SPLITS, Split
from resladder.experiment.specs import DatasetSpec

_CHUNK_PIXELS = 2**18
_CHUNK_FILE_BYTES = 2**23


class _Chunk(NamedTuple):
    split: Split
    first_slot: int
    examples: list[Example]


class _Image(NamedTuple):
    identity: int
    digest: int
    deep: Deep | None
    is_grey: bool
    has_more: bool


class _Result(NamedTuple):
    split: Split
    images: list[_Image | str]
    """What is known of each image, or why it was skipped."""
    appended: dict[str, bytes]
    """What to add to the part's files, by their names."""


def write_part(
    found: Found,
    runs: Sequence[Run],
    spec: DatasetSpec,
    folder: Path,
    progress: Callable[[str], None],
    aspect: float,
) -> None:
    """Decode the runs in their order, and stop once those begun will use up `spec.seconds`."""
    rows: dict[Split, list[int]] = {split: [] for split in SPLITS}
    images: dict[Split, list[_Image | str]] = {split: [] for split in SPLITS}
    started, total = monotonic(), sum(len(run.rows) for run in runs)

    def chunks() -> Iterator[_Chunk]:
        for run in _joined(found, runs, max(spec.sizes)):
            begun, done = (sum(map(len, each.values())) for each in (rows, images))
            expected = (monotonic() - started) * begun / done if done else 0
            if spec.seconds and expected > spec.seconds and not run.is_needed:
                continue
            slot = len(rows[run.split])
            rows[run.split] += run.rows
            yield _Chunk(run.split, slot, [found[run.split][row] for row in run.rows])

    for split, size in product(SPLITS, spec.sizes):
        (folder / f"{split}-{size}.raw").write_bytes(b"")
    decoding = Decoding(version=spec.decoding_version, fit=spec.data.fit)
    work = partial(_decode_chunk, sizes=spec.sizes, decoding=decoding, folder=folder)
    with worker_pool() as pool:
        for result in in_order(pool, work, chunks()):
            images[result.split] += result.images
            for name, content in result.appended.items():
                with (folder / name).open("ab") as file:
                    file.write(content)
            progress(f"{sum(map(len, images.values())):,} of {total:,} images")
    part = _describe(found, rows, images)
    part = part.replace(sizes=spec.sizes, aspect=aspect, decoding_version=spec.decoding_version)
    (folder / PART).write_text(part.model_dump_json(), encoding="utf-8")


def _joined(found: Found, runs: Sequence[Run], size: int) -> Iterator[Run]:
    """The runs of each split joined into pieces that are worth sending to a worker."""
    most = max(FETCHES, min(256, _CHUNK_PIXELS // size**2))
    waiting: dict[tuple[Split, bool], list[int]] = {}
    file_bytes = Counter[tuple[Split, bool]]()
    for split, rows, is_needed in runs:
        kind, examples = (split, is_needed), found[split]
        waiting.setdefault(kind, []).extend(rows)
        file_bytes[kind] += sum(at.size for row in rows if (at := examples[row].location))
        if len(waiting[kind]) >= most or file_bytes[kind] >= _CHUNK_FILE_BYTES:
            del file_bytes[kind]
            yield Run(split, waiting.pop(kind), is_needed)
    yield from (Run(split, rows, is_needed) for (split, is_needed), rows in waiting.items())


def _describe(
    found: Found, rows: dict[Split, list[int]], images: dict[Split, list[_Image | str]]
) -> Part:
    offered = Counter(found.strata[example.label] for example in found.train)
    tried = {s: [*zip(rows[s], images[s], strict=True)] for s in SPLITS}
    kept = {
        s: [(row, found[s][row], image) for row, image in tried[s] if isinstance(image, _Image)]
        for s in SPLITS
    }
    slots = {s: [*enumerate(images[s])] for s in SPLITS}
    return Part(
        classes=found.reading.classes,
        label_sets=found.label_sets,
        names={s: [example.name for _, example, _ in kept[s]] for s in SPLITS},
        labels={s: [found.numbers[example.label] for _, example, _ in kept[s]] for s in SPLITS},
        digests={s: [image.digest for _, _, image in kept[s]] for s in SPLITS},
        keys={s: [(row, i.identity, stated_key(e.group)) for row, e, i in kept[s]] for s in SPLITS},
        deep={
            s: {at: i.deep for at, i in slots[s] if isinstance(i, _Image) and i.deep}
            for s in SPLITS
        },
        gaps={s: [at for at, image in slots[s] if isinstance(image, str)] for s in SPLITS},
        is_grey=all(image.is_grey for s in SPLITS for _, _, image in kept[s]),
        damaged=[
            (found[s][row].name, i) for s in SPLITS for row, i in tried[s] if isinstance(i, str)
        ],
        partly_read=[e.name for s in SPLITS for _, e, image in kept[s] if image.has_more],
        unused=found.unused,
        offered=[offered[at] for at in range(len(found.reading.strata))],
        reading=found.reading,
    )


def _decode_chunk(chunk: _Chunk, sizes: Sequence[int], decoding: Decoding, folder: Path) -> _Result:
    images, identities, sketches = decode_examples(chunk.examples, sizes, decoding)
    appended = {f"{chunk.split}.sketches": sketches.tobytes()}
    for size in sizes:
        with (folder / f"{chunk.split}-{size}.raw").open("r+b", buffering=2**16) as file:
            file.seek(chunk.first_slot * size * size * 3)
            for image in images:
                if isinstance(image, Decoded) and not image.measured:
                    file.write(np.ascontiguousarray(image.pixels(size, None)).data)
                else:
                    file.seek(size * size * 3, os.SEEK_CUR)
        if deep := [i.squares[size] for i in images if isinstance(i, Decoded) and i.measured]:
            appended[f"{chunk.split}-{size}.deep"] = b"".join(square.tobytes() for square in deep)
    summaries = [
        _summary(image, identity, max(sizes)) if isinstance(image, Decoded) else str(image)
        for image, identity in zip(images, identities, strict=True)
    ]
    return _Result(chunk.split, summaries, appended)


def _summary(image: Decoded, identity: int, size: int) -> _Image:
    square = image.squares[size] if image.measured else image.pixels(size, None)
    deep = Deep(square.shape[2], image.measured) if image.measured else None
    return _Image(identity, digest(square), deep, image.is_grey, image.has_more)
