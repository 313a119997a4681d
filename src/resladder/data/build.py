"""From a source to a dataset in a folder."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from resladder.data.database import Decoding, StoredDataset
from resladder.data.destination import earlier_files, move_into
from resladder.data.montage import save_montage
from resladder.data.pack import pack
from resladder.data.part_writer import write_part
from resladder.data.sources.reading import read_source
from resladder.data.sources.tree import Example, Found
from resladder.data.splits import make_splits
from resladder.errors import BadInput
from resladder.experiment.data import Data, Split
from resladder.experiment.loading import resolve_source
from resladder.experiment.specs import DatasetSpec
from resladder.scratch import scratch_folder

_SAMPLES = 8


def build(
    spec: DatasetSpec, out: Path, scratch: Path, progress: Callable[[str], None]
) -> dict[str, Any]:
    part = scratch / "part"
    part.mkdir()
    decode_part(spec, part, scratch, progress)
    return join_parts(spec, [part.joinpath], out)


def build_from(found: Found, spec: DatasetSpec, out: Path, scratch: Path) -> dict[str, Any]:
    """Write examples that are already read as a dataset in the folder `out`."""
    with scratch_folder(within=scratch) as part:
        decoding = Decoding(version=spec.decoding_version, fit=spec.data.fit)
        found = make_splits(found, spec.data)
        write_part(found, found.reading.classes, spec.sizes, decoding, part, lambda *_: None)
        return join_parts(spec, [part.joinpath], out)


def decode_part(
    spec: DatasetSpec, out: Path, scratch: Path, progress: Callable[[str], None]
) -> None:
    def own(examples: list[Example]) -> list[Example]:
        if spec.shard is None:
            return examples
        start, end = (len(examples) * at // spec.data.shards for at in (spec.shard, spec.shard + 1))
        return examples[start:end]

    def report(done: int, total: int) -> None:
        progress(f"{done:,} of {total:,} images")

    if (given := spec.data.pixel_range) and given[0] >= given[1]:
        raise BadInput(f"data.pixel_range: give black and then a larger white, not {list(given)}")
    found = make_splits(read_source(spec.data, scratch), spec.data)
    classes = found.reading.classes
    found = replace(found, train=own(found.train), val=own(found.val), test=own(found.test))
    decoding = Decoding(version=spec.decoding_version, fit=spec.data.fit)
    write_part(found, classes, spec.sizes, decoding, out, report)


def join_parts(spec: DatasetSpec, parts: list[Callable[[str], Path]], out: Path) -> dict[str, Any]:
    metrics = pack(parts, spec.data, spec.sizes, out)
    stored = StoredDataset(out.joinpath)
    split: Split = "test" if metrics["test"] else "train"
    chosen = np.unique(np.linspace(0, metrics[split] - 1, _SAMPLES, dtype=int)).tolist()
    for size in spec.sizes:
        save_montage(stored.images(split, size).take(chosen), out / f"samples-{size}.png")
    return metrics


def build_dataset(
    data: Data | str | PathLike[str],
    sizes: Sequence[int],
    out: str | PathLike[str],
    progress: Callable[[str], None] = lambda _: None,
) -> dict[str, Any]:
    """Write a dataset that `open_dataset` reads, and give its counts and warnings."""
    data = data if isinstance(data, Data) else Data(source=str(data))
    source, folder = resolve_source(data.source), Path(out).resolve()
    spec = DatasetSpec(data=data.replace(source=source), sizes=tuple(sorted(set(sizes))))
    earlier = earlier_files(folder)
    if folder.is_relative_to(source):
        raise BadInput(f"{out} is inside the source, where it would be taken for a class")
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Built aside, so that a failure leaves an earlier dataset whole.
    with (
        TemporaryDirectory(prefix="resladder-") as scratch,
        TemporaryDirectory(
            prefix=".resladder-", dir=folder if folder.exists() else folder.parent
        ) as aside,
    ):
        summary = build(spec, Path(aside), Path(scratch), progress)
        move_into(folder, Path(aside), earlier)
    return summary
