"""From a source to a dataset in a folder."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from resladder.data.database import StoredDataset
from resladder.data.destination import earlier_files, move_into
from resladder.data.examples import usual_shape
from resladder.data.montage import save_montage
from resladder.data.pack import pack
from resladder.data.part_writer import write_part
from resladder.data.parts import Locate
from resladder.data.selection import reading_order, usable
from resladder.data.sources.reading import read_source
from resladder.data.sources.tree import Found
from resladder.errors import BadInput
from resladder.experiment.data import Data, Split
from resladder.experiment.loading import resolve_source
from resladder.experiment.specs import DatasetSpec
from resladder.scratch import scratch_folder

Progress = Callable[[str], None]

_SAMPLES = 8
_LONG = 1.6
_LEAST_SHRUNK_SIZE = 32
_LARGE_SIZES, _MOST_PIXELS = (640, 448, 320), 320e6
"""A larger size is stored only if the dataset then stays under a gigabyte."""


def build(spec: DatasetSpec, out: Path, scratch: Path, progress: Progress) -> dict[str, Any]:
    return build_from(*listed(spec, scratch), out, scratch, progress)


def listed(spec: DatasetSpec, scratch: Path) -> tuple[Found, DatasetSpec]:
    """The source's examples, and the spec with only those seconds that are for decoding.

    Grouping and storing many images take about as long again as listing them. Decoding keeps half
    of the time, however slow the listing is.
    """
    started, found = monotonic(), read_source(spec.data, scratch)
    if not spec.seconds:
        return found, spec
    left = spec.seconds - 2 * (monotonic() - started)
    return found, spec.replace(seconds=max(left, spec.seconds / 2))


def build_from(
    found: Found, spec: DatasetSpec, out: Path, scratch: Path, progress: Progress = lambda _: None
) -> dict[str, Any]:
    """Write examples that are already read as a dataset in the folder `out`."""
    with scratch_folder(within=scratch) as part:
        decode_part(found, spec, part, progress)
        return join_parts(spec, [part.joinpath], out)


def decode_part(found: Found, spec: DatasetSpec, out: Path, progress: Progress) -> None:
    """Decode `spec.shard`, or everything if that is None."""
    if (given := spec.data.pixel_range) and given[0] >= given[1]:
        raise BadInput(f"data.pixel_range: give black and then a larger white, not {list(given)}")
    found = usable(found, spec.data)
    aspect = 1.0
    if spec.shrink and (shape := usual_shape(found.train)):
        side, aspect = shape[0], _if_long(shape[1]) if spec.data.fit == "squash" else 1.0
        images = sum(found.reading.counts.values())
        spec = spec.replace(sizes=_fitting_sizes(spec, side * max(aspect, 1 / aspect), images))
    runs = reading_order(found, spec.data, is_timed=spec.seconds is not None)
    if spec.shard is not None:
        runs = runs[spec.shard :: spec.data.shards]
    write_part(found, runs, spec, out, progress, aspect)


def _if_long(aspect: float) -> float:
    """Ordinary photographs lose nothing by being squashed, so they count as square."""
    return aspect if max(aspect, 1 / aspect) >= _LONG else 1.0


def _fitting_sizes(spec: DatasetSpec, side: float, images: int) -> tuple[int, ...]:
    """The spec's sizes, for this many images that have `side` pixels a side."""
    own = max(_LEAST_SHRUNK_SIZE, int(side) // 8 * 8)
    *lower, top = spec.sizes
    large = (min(size, own) for size in _LARGE_SIZES if size <= (spec.largest or 0))
    top = max([top, *(size for size in large if images * size**2 <= _MOST_PIXELS)])
    return tuple(sorted({min(size, own) if side < size else size for size in (*lower, top)}))


def join_parts(spec: DatasetSpec, parts: list[Locate], out: Path) -> dict[str, Any]:
    metrics = pack(parts, spec, out)
    stored = StoredDataset(out.joinpath)
    split: Split = "test" if metrics["test"] else "train"
    chosen = np.unique(np.linspace(0, metrics[split] - 1, _SAMPLES, dtype=int)).tolist()
    for size in stored.description.sizes:
        save_montage(stored.images(split, size).take(chosen), out / f"samples-{size}.png")
    return metrics


def build_dataset(
    data: Data | str | PathLike[str],
    sizes: Sequence[int],
    out: str | PathLike[str],
    progress: Progress = lambda _: None,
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
    beside = folder if folder.exists() else folder.parent
    with scratch_folder() as scratch, scratch_folder(within=beside) as aside:
        summary = build(spec, aside, scratch, progress)
        move_into(folder, aside, earlier)
    return summary
