"""A folder, an S3 prefix or an archive as one list of files."""

import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from tempfile import mkstemp
from typing import NamedTuple

from resladder.data.sources.archives import spool_archive
from resladder.data.sources.summary import Reading
from resladder.errors import BadInput
from resladder.experiment.data import Split
from resladder.store.backends import Entry, Storage, open_storage

_LITTER = re.compile(
    r"(^|/)(\.|~\$|(__MACOSX|@eaDir|\$RECYCLE\.BIN|__pycache__|resladder-store)/"
    r"|(Thumbs\.db|desktop\.ini|Icon\r)$)",
    re.IGNORECASE,
)
SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "test": "test",
    "testing": "test",
    "t10k": "test",
    "val": "val",
    "valid": "val",
    "validation": "val",
}


class Location(NamedTuple):
    """Where some bytes lie: a whole file in a storage, or a range of a local spool file."""

    root: str
    key: str
    span: tuple[int, int] | None = None
    shape: tuple[int, int, int] | None = None
    """Set if the bytes are raw H×W×C pixels and not an image file."""
    dtype: str = "uint8"
    """The NumPy type of raw pixels, in this machine's byte order."""

    def read(self) -> bytes:
        if self.span is None:
            return _storage(self.root, os.getpid()).read(self.key)
        with open(self.root, "rb", buffering=0) as file:
            file.seek(self.span[0])
            return file.read(self.span[1])


class Example(NamedTuple):
    name: str
    label: str
    location: Location | None
    """None if a list names a file that is not there."""


@dataclass
class Found:
    train: list[Example]
    test: list[Example]
    unused: list[str] = field(default_factory=list)
    """Files that may be images, are in no split, and that no notice accounts for."""
    val: list[Example] = field(default_factory=list)
    reading: Reading = field(default_factory=Reading)

    def __getitem__(self, split: Split) -> list[Example]:
        return {"train": self.train, "val": self.val, "test": self.test}[split]


def scored_split(present: set[str]) -> str | None:
    """A source's val is its test split when it has no other."""
    return next((split for split in ("test", "val") if split in present), None)


class Tree:
    """Names are relative, composed (NFC) and sorted, and leave out what desktops leave behind."""

    def __init__(self, files: dict[str, Location], scratch: Path) -> None:
        self.files = dict(sorted(files.items()))
        self.scratch = scratch
        self._untouched = set(files)

    @classmethod
    def open(cls, source: str, scratch: Path) -> "Tree":
        storage, entries = list_source(source)
        files = {entry.key: Location(storage.uri, entry.key) for entry in entries}
        tree = cls({}, scratch)
        if _is_one_file(source, storage):
            spool = tree.new_file()
            spans = spool_archive(tree.local_path(*files.values()), spool, source)
            files = {name: Location(str(spool), "", span) for name, span in spans}
        named = {tidy_path(name): location for name, location in files.items()}
        return cls({name: at for name, at in named.items() if not _LITTER.search(name)}, scratch)

    def use(self, name: str) -> Location:
        self._untouched.discard(name)
        return self.files[name]

    def unused(self) -> list[str]:
        return sorted(self._untouched)

    def text(self, name: str) -> str:
        try:
            text = self.use(name).read().decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise BadInput(f"{name} is not UTF-8 text ({error}). Save it as UTF-8") from None
        if "\0" in text:
            raise BadInput(f"{name} is not UTF-8 text: it holds zero bytes. Save it as UTF-8")
        return unicodedata.normalize("NFC", text)

    def new_file(self) -> Path:
        descriptor, name = mkstemp(dir=self.scratch)
        os.close(descriptor)
        return Path(name)

    def local_path(self, location: Location) -> Path:
        if location.span is None and "://" not in location.root:
            return Path(location.root, location.key)
        path = self.new_file()
        if location.span is None:
            open_storage(location.root).download(location.key, path)
        else:
            start, length = location.span
            with path.open("wb") as copy:
                for offset in range(0, length, 2**24):
                    part = start + offset, min(2**24, length - offset)
                    copy.write(location._replace(span=part).read())
        return path


def tidy_path(name: str) -> str:
    """One spelling for a path, as any system or list writes it. It is never opened."""
    printable = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    parts = name.replace("\\", "/").split("/") if printable == name else printable.split("/")
    return unicodedata.normalize("NFC", "/".join(p for p in parts if p not in ("", ".", "..")))


def list_source(source: str) -> tuple[Storage, Iterator[Entry]]:
    parent, _, last = source.rstrip("/").rpartition("/")
    if parent != "s3:/":
        holder = open_storage(parent or ("/" if source.startswith("/") else "."))
        if entry := holder.entry(last):
            return holder, iter([entry])
    storage = open_storage(source)

    def entries() -> Iterator[Entry]:
        entry = None
        for entry in (entry for entry in storage.walk() if not _LITTER.search(entry.key)):
            yield entry
        if entry is None:
            raise BadInput(f"data.source: {source} does not exist, or is empty")

    return storage, entries()


def _is_one_file(source: str, listed: Storage) -> bool:
    return listed.uri != open_storage(source).uri


@lru_cache(maxsize=8)
def _storage(uri: str, _process: int) -> Storage:
    """One a process, since connections do not survive a fork."""
    return open_storage(uri)
