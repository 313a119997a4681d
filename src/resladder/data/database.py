"""A dataset on disk: an LMDB file for each split and size, with labels and mean images.

A record holds as many whole images as fit in `BLOCK_BYTES`. LMDB rounds each large record up to
whole pages, so one 3 KiB image a record would waste a quarter of the file.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import lmdb
import numpy as np
from numpy.typing import NDArray

from resladder.data.shrink import Pixels
from resladder.errors import BadInput
from resladder.experiment.data import Fit, Split
from resladder.schema import Document

BLOCK_BYTES = 2**20
DESCRIPTION = "dataset.json"
NOTES = "notes.json"


class Description(Document):
    classes: tuple[str, ...]
    channels: int
    sizes: tuple[int, ...]
    counts: dict[Split, int]
    fit: Fit
    held_out: bool = False
    """The test split is a slice of the source's training set."""

    @property
    def curve_split(self) -> Split:
        """The split that training is scored on as it goes."""
        return "val" if "val" in self.counts else "test"

    def files(self) -> set[str]:
        """The name of every file that is written with this description."""
        return {
            DESCRIPTION,
            NOTES,
            *(f"{split}-labels.npy" for split in self.counts),
            *(f"{split}-{size}.lmdb" for split in self.counts for size in self.sizes),
            *(f"mean-{size}.npy" for size in self.sizes),
            *(f"samples-{size}.png" for size in self.sizes),
        }


def images_per_block(size: int, channels: int) -> int:
    return max(1, BLOCK_BYTES // (size * size * channels))


def write_images(path: Path, blocks: Iterable[Pixels]) -> None:
    """Write blocks of `images_per_block` images, growing the map whenever it is full."""
    with lmdb.open(str(path), subdir=False, lock=False, sync=False, map_size=BLOCK_BYTES) as env:
        for index, block in enumerate(blocks):
            while True:
                try:
                    with env.begin(write=True) as transaction:
                        transaction.put(index.to_bytes(8), block.tobytes(), append=True)
                    break
                except lmdb.MapFullError:
                    env.set_mapsize(2 * env.info()["map_size"])


class _Environment:
    """LMDB forbids opening a file twice in one process, so its readers share one of these."""

    _open: WeakValueDictionary[tuple[int, int], "_Environment"] = WeakValueDictionary()

    def __init__(self, path: Path) -> None:
        # Without a lock file it opens on a read-only mount, and stays usable after a fork.
        self.env = lmdb.open(str(path), subdir=False, readonly=True, lock=False, readahead=False)

    @classmethod
    def of(cls, path: Path) -> "_Environment":
        status = os.stat(path)
        key = status.st_dev, status.st_ino
        return cls._open.get(key) or cls._open.setdefault(key, cls(path))


class ImageFile:
    """The N×H×W×C images of one split at one size."""

    def __init__(self, path: Path, count: int, size: int, channels: int) -> None:
        self.path = path
        self.shape = (count, size, size, channels)
        self.nbytes = count * size * size * channels
        self._per_block = images_per_block(size, channels)
        self._environment = _Environment.of(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return ImageFile, (self.path, self.shape[0], self.shape[1], self.shape[3])

    def take(self, indices: Sequence[int]) -> Pixels:
        images = np.empty((len(indices), *self.shape[1:]), np.uint8)
        with self._environment.env.begin(buffers=True) as transaction:
            for row, index in enumerate(indices):
                block, offset = divmod(index, self._per_block)
                images[row] = self._block(transaction, block)[offset]
        return images

    def read(self) -> Pixels:
        blocks = range(-(-self.shape[0] // self._per_block))
        with self._environment.env.begin(buffers=True) as transaction:
            return np.concatenate([self._block(transaction, block) for block in blocks])

    def _block(self, transaction: Any, block: int) -> Pixels:
        record = transaction.get(block.to_bytes(8))
        return np.frombuffer(record, np.uint8).reshape(-1, *self.shape[1:])


class StoredDataset:
    """Reads a dataset through `locate`, which gives the local path of each of its files."""

    def __init__(self, locate: Callable[[str], Path]) -> None:
        self._locate = locate
        path = locate(DESCRIPTION)
        self.description = Description.parse(path.read_bytes(), path)

    def images(self, split: Split, size: int) -> ImageFile:
        described = self.description
        if size not in described.sizes:
            raise BadInput(f"the dataset has sizes {list(described.sizes)}, not {size}")
        path = self._locate(f"{split}-{size}.lmdb")
        return ImageFile(path, described.counts[split], size, described.channels)

    def labels(self, split: Split) -> NDArray[np.int64]:
        labels: NDArray[np.int64] = np.load(self._locate(f"{split}-labels.npy"))
        return labels

    def mean(self, size: int) -> NDArray[np.float32]:
        """The training set's mean image, as C×H×W."""
        mean: NDArray[np.float32] = np.load(self._locate(f"mean-{size}.npy"))
        return mean
