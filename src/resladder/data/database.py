"""A dataset on disk: an LMDB file for each split and size, with labels and mean images.

A record holds as many whole images as fit in `BLOCK_BYTES`. LMDB rounds each large record up to
whole pages, so one 3 KiB image a record would waste a quarter of the file.
"""

import errno
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import lmdb
import numpy as np
from numpy.typing import NDArray

from resladder.data.depth import Pixels, Range
from resladder.data.fingerprints import Fingerprints, fingerprint
from resladder.data.likeness import COARSE
from resladder.data.resize import to_square
from resladder.decoding import Decoding as Decoding
from resladder.errors import BadInput
from resladder.experiment.data import DecodingVersion, Fit, Split
from resladder.labels.sets import LabelSets, label_texts, strata
from resladder.schema import Document

BLOCK_BYTES = 2**20
DESCRIPTION = "dataset.json"
NOTES = "notes.json"
_OF_GROUPS = ("identities", "groups", "fingerprints")


class DecodedDocument(Document):
    """Describes something that is made of decoded images."""

    fit: Fit
    decoding_version: DecodingVersion = 1
    pixel_range: Range | None = None

    @property
    def decoding(self) -> Decoding:
        return Decoding(version=self.decoding_version, fit=self.fit, pixel_range=self.pixel_range)


class Names(Document):
    """A split's images, as the source names them, in the dataset's order."""

    names: list[str]


class Description(DecodedDocument):
    classes: tuple[str, ...]
    label_sets: LabelSets | None = None
    """With several labels an image, what its stored label is the index of."""
    channels: int
    sizes: tuple[int, ...]
    aspect: float = 1.0
    """The usual width over height of images that were long before they were squashed."""
    counts: dict[Split, int]
    held_out: bool = False
    """The test split is a slice of the source's training set."""
    drawn: tuple[Split, ...] = ()
    """The splits that were drawn from the source's training images, and are not its own."""
    has_names: bool = False
    """Each split's names and digests are stored."""
    has_groups: bool = False
    """Each split's identities, groups and fingerprints are stored."""

    @property
    def curve_split(self) -> Split:
        """The split that training is scored on as it goes."""
        return "val" if "val" in self.counts else "test"

    @property
    def has_own_test(self) -> bool:
        """The source came with its test split."""
        return bool(self.counts.get("test")) and "test" not in self.drawn

    @property
    def label_texts(self) -> list[str]:
        return label_texts(self.classes, self.label_sets)

    def files(self) -> set[str]:
        """The name of every file that is written with this description."""
        return {
            DESCRIPTION,
            NOTES,
            *(f"{split}-labels.npy" for split in self.counts),
            *(f"{split}-names.json" for split in self.counts if self.has_names),
            *(f"{split}-digests.npy" for split in self.counts if self.has_names),
            *(f"{s}-{name}.npy" for s in self.counts for name in _OF_GROUPS if self.has_groups),
            *(f"{split}-{size}.lmdb" for split in self.counts for size in self.sizes),
            *(f"mean-{size}.npy" for size in self.sizes),
            *(f"samples-{size}.png" for size in self.sizes),
        }


def digest(square_HWC: NDArray[Any]) -> int:
    """Equal for images that decode to the same square, whatever their files' formats."""
    return int.from_bytes(hashlib.sha256(np.ascontiguousarray(square_HWC).data).digest()[:7])


def images_per_block(size: int, channels: int) -> int:
    return max(1, BLOCK_BYTES // (size * size * channels))


def write_images(path: Path, blocks: Iterable[Pixels]) -> None:
    """Write blocks of `images_per_block` images, growing the map whenever it is full."""
    with lmdb.open(str(path), subdir=False, lock=False, sync=False, map_size=BLOCK_BYTES) as env:
        for index, block in enumerate(blocks):
            while True:
                try:
                    with env.begin(write=True) as transaction:
                        transaction.put(
                            index.to_bytes(8), np.ascontiguousarray(block).data, append=True
                        )
                    break
                except lmdb.MapFullError:
                    env.set_mapsize(2 * env.info()["map_size"])
                except lmdb.Error as error:
                    # LMDB calls a write that only partly fitted an input/output error.
                    if shutil.disk_usage(path.parent).free < block.nbytes:
                        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path) from error
                    raise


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
            none = np.empty((0, *self.shape[1:]), np.uint8)
            return np.concatenate([none, *(self._block(transaction, block) for block in blocks)])

    def blocks(self) -> Iterator[Pixels]:
        """All the images, a few at a time."""
        for start in range(0, self.shape[0], self._per_block):
            yield self.take(range(start, min(start + self._per_block, self.shape[0])))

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
        if split not in described.counts:
            raise BadInput(
                f"the dataset has no {split} split, only {' and '.join(described.counts)}. "
                f"Give the source one, or set data.{split}_share"
            )
        path = self._locate(f"{split}-{size}.lmdb")
        return ImageFile(path, described.counts[split], size, described.channels)

    def labels(self, split: Split) -> NDArray[np.int64]:
        return self._array(split, "labels")

    def strata(self, split: Split) -> NDArray[np.int64]:
        """The class that samples count each image under: its own, or else its rarest label."""
        described = self.description
        return strata(described.label_sets, len(described.classes))[self.labels(split)]

    def names(self, split: Split) -> list[str] | None:
        """Each image's name in the source. None for a dataset of format 1, which kept none."""
        if not self.description.has_names:
            return None
        path = self._locate(f"{split}-names.json")
        return Names.parse(path.read_bytes(), path).names

    def digests(self, split: Split, size: int | None = None) -> list[int]:
        """The `digest` of each image in RGB, by default at the largest size."""
        largest, repeats = max(self.description.sizes), 3 // self.description.channels
        if self.description.has_names and size in (None, largest):
            digests: list[int] = self._array(split, "digests").tolist()
            return digests
        blocks = self.images(split, size or largest).blocks()
        return [digest(square) for block in blocks for square in block.repeat(repeats, 3)]

    def identities(self, split: Split) -> NDArray[np.int64]:
        """Equal for copies of a file, whatever their names, labels or stored sizes.

        Formats 1 and 2 did not keep them, so there the digests stand in.
        """
        if self.description.has_groups:
            return self._array(split, "identities")
        return np.array(self.digests(split), np.int64)

    def groups(self, split: Split) -> NDArray[np.int64]:
        """Equal for related images, and negative if stated. Formats 1 and 2 know only of copies."""
        if self.description.has_groups:
            return self._array(split, "groups")
        return self.identities(split)

    def fingerprints(self, split: Split) -> Fingerprints:
        """A row of bytes for each image, nearly equal for re-encoded and resized copies."""
        if self.description.has_groups:
            return self._array(split, "fingerprints")
        size = max(self.description.sizes)
        blocks = self.images(split, size).blocks()
        coarse = [to_square(block, COARSE, (0, size), (0, size)) for block in blocks]
        none = np.empty((0, COARSE, COARSE, self.description.channels))
        return fingerprint(np.concatenate([none, *coarse]).round().astype(np.uint8))

    def mean(self, size: int) -> NDArray[np.float32]:
        """The training set's mean image, as C×H×W."""
        mean: NDArray[np.float32] = np.load(self._locate(f"mean-{size}.npy"))
        return mean

    def _array(self, split: Split, name: str) -> NDArray[Any]:
        values: NDArray[Any] = np.load(self._locate(f"{split}-{name}.npy"))
        return values
