"""A quick look at a source: how many images it has, how large they are, and how slow to decode."""

import statistics
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from resladder.data.decode import DamagedImage, decode
from resladder.data.picture import open_image
from resladder.data.sources.reading import read_source
from resladder.data.sources.tree import Location
from resladder.experiment.data import SPLITS, Data

_SAMPLES = 12


@dataclass(frozen=True)
class Survey:
    train: int
    images: int
    """In all the splits."""
    side: int
    """The median of the shorter side, or the size asked about if that is smaller."""
    decode_seconds: float
    """For one image, on one core."""


def survey(data: Data, size: int) -> Survey:
    with TemporaryDirectory(prefix="resladder-") as scratch:
        found = read_source(data, Path(scratch))
        sample = found.train[:: max(1, len(found.train) // _SAMPLES)]
        measured = []
        for location in filter(None, (example.location for example in sample)):
            with suppress(DamagedImage, OSError, ValueError):  # The dataset stage names these.
                measured.append(_measure(location, size, data))
    sides, seconds = zip(*measured or [(size, 0.0)], strict=True)
    return Survey(
        train=len(found.train),
        images=sum(len(found[split]) for split in SPLITS),
        side=min(size, int(statistics.median(sides))),
        decode_seconds=statistics.median(seconds),
    )


def _measure(location: Location, size: int, data: Data) -> tuple[int, float]:
    if location.shape:
        return min(location.shape[:2]), 0.0
    content = location.read()
    side = min(open_image(content).size)
    started = time.perf_counter()
    decode(content, min(side, size), data.fit)
    return side, time.perf_counter() - started
