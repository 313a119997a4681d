"""Reading the arrays in .npy and .npz files, whole or in blocks, with nothing unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from resladder import limits
from resladder.data.sources.naming import stem, suffix
from resladder.data.sources.tree import Tree
from resladder.errors import BadInput

_BYTES_AT_ONCE = 2**24


@dataclass(frozen=True)
class Array:
    file: str
    path: Path
    key: str
    """Empty in a .npy file."""
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]

    @property
    def name(self) -> str:
        return f"{self.file}/{self.key}" if self.key else self.file

    @property
    def own_name(self) -> str:
        return self.key or stem(self.file.rpartition("/")[2])


@contextmanager
def _open(file: str, path: Path, key: str) -> Iterator[IO[bytes]]:
    try:
        if key:
            with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as member:
                yield member
        else:
            with path.open("rb") as plain:
                yield plain
    except BadInput:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise BadInput(f"{file} is damaged or cut short: {error}") from None


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    is_old = npy.read_magic(stream) == (1, 0)
    return npy.read_array_header_1_0(stream) if is_old else npy.read_array_header_2_0(stream)


def list_arrays(tree: Tree, file: str) -> Iterator[Array]:
    """From their headers alone."""
    path, keys = tree.local_path(tree.files[file]), [""]
    if suffix(file) == ".npz":
        with _open(file, path, "") as stream, zipfile.ZipFile(stream) as archive:
            keys = [stem(name) for name in archive.namelist() if suffix(name) == ".npy"]
    for key in keys:
        with _open(file, path, key) as stream:
            yield Array(file, path, key, *_header(stream))


def load(array: Array) -> Any:
    if array.dtype.hasobject:
        raise BadInput(
            f"{array.name} is an array of objects, which is pickled, and so is not read. "
            "Save it as numbers, or as text with .astype(str)"
        )
    room = max(limits.ARCHIVE_ALLOWANCE, limits.ARCHIVE_EXPANSION * array.path.stat().st_size)
    if math.prod(array.shape) * array.dtype.itemsize > room:
        raise BadInput(f"{array.name} claims the shape {array.shape}, which its file cannot hold")
    with _open(array.file, array.path, array.key) as stream:
        return npy.read_array(stream, allow_pickle=False)


def blocks(array: Array) -> Iterator[Any]:
    """Its values in order, some whole images at a time."""
    if array.is_fortran:  # An image's pixels are spread over the whole file.
        yield load(array)
        return
    image_bytes = math.prod(array.shape[1:]) * array.dtype.itemsize
    step = max(1, _BYTES_AT_ONCE // image_bytes)
    with _open(array.file, array.path, array.key) as stream:
        _header(stream)
        for start in range(0, array.shape[0], step):
            wanted = min(step, array.shape[0] - start) * image_bytes
            if len(content := stream.read(wanted)) < wanted:
                raise EOFError("it ends before its last image")
            yield np.frombuffer(content, array.dtype)
