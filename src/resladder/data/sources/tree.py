"""A folder, an S3 prefix or an archive as one list of files."""

import os
import posixpath
import re
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import count
from pathlib import Path
from tempfile import mkstemp
from typing import NamedTuple

from resladder.data.sources.archives import spool_archive
from resladder.data.sources.summary import Reading, counted, listed
from resladder.errors import BadInput
from resladder.experiment.data import Split
from resladder.labels.sets import LabelSets, label_texts, strata, tabulated
from resladder.labels.text import names_in
from resladder.store.backends import Entry, Storage, open_storage

_LITTER = re.compile(
    r"(^|/)(\.|~\$|(__MACOSX|@eaDir|\$RECYCLE\.BIN|__pycache__|resladder-store)/"
    r"|(Thumbs\.db|desktop\.ini|DICOMDIR|Icon\r)$)",
    re.IGNORECASE,
)
_READ_AS_THEY_ARE = (".npz", ".parquet")
"""A source that is one file is an archive, unless it ends in one of these."""
_TABLES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx")


class Location(NamedTuple):
    """Where some bytes lie: a whole file in a storage, or a range of a local spool file."""

    root: str
    key: str
    span: tuple[int, int] | None = None
    shape: tuple[int, int, int] | None = None
    """Set if the bytes are raw H×W×C pixels and not an image file."""
    dtype: str = "uint8"
    """The NumPy type of raw pixels, in this machine's byte order."""
    file_size: int = 0
    """Of a whole file, as it was listed."""

    @property
    def size(self) -> int:
        return self.span[1] if self.span else self.file_size

    def prefetch(self) -> None:
        """Have the disk read a local file in the background. `read` reports any fault."""
        if sys.platform == "linux" and self.span is None and "://" not in self.root:
            with suppress(OSError), open(f"{self.root}/{self.key}", "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)

    def read(self) -> bytes:
        if "://" in self.root:
            return _storage(self.root, os.getpid()).read(self.key)
        if self.span is None:
            with open(f"{self.root}/{self.key}", "rb", buffering=0) as file:
                return file.read()
        with open(self.root, "rb", buffering=0) as file:
            file.seek(self.span[0])
            return file.read(self.span[1])


SKIPPED = Location("", "")
"""Stands for an image that a sampling `Tree` did not unpack."""


class Example(NamedTuple):
    name: str
    label: str
    """A class's name, or a packed set of labels."""
    location: Location | None
    """None if a list names a file that is not there."""
    group: str | None = None
    """The patient, video or the like that the source says it is from. One id is one group."""


@dataclass
class Found:
    train: list[Example]
    test: list[Example]
    unused: list[str] = field(default_factory=list)
    """Files that may be images, and are in no split."""
    val: list[Example] = field(default_factory=list)
    reading: Reading = field(default_factory=Reading)

    def __getitem__(self, split: Split) -> list[Example]:
        return {"train": self.train, "val": self.val, "test": self.test}[split]

    def names(self, split: Split) -> set[str]:
        """Of the classes or labels that a split has."""
        return {name for label in {e.label for e in self[split]} for name in names_in(label)}

    @cached_property
    def label_sets(self) -> LabelSets | None:
        if self.reading.task != "multi-label":
            return None
        trained, others = ([e.label for e in each] for each in (self.train, self.val + self.test))
        return tabulated(trained, others, self.reading.classes)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """The number that each label is stored as."""
        return {
            text: at for at, text in enumerate(label_texts(self.reading.classes, self.label_sets))
        }

    @cached_property
    def strata(self) -> dict[str, int]:
        """Each label's place in `reading.strata`."""
        places = strata(self.label_sets, len(self.reading.classes)).tolist()
        return dict(zip(self.numbers, places, strict=True))


class Tree:
    """Names are relative, composed (NFC) and sorted, and leave out what desktops leave behind."""

    def __init__(self, scratch: Path, *, sampling: bool = False) -> None:
        self.files: dict[str, Location] = {}
        self.notices: list[str] = []
        self.scratch = scratch
        self.sampling = sampling
        """Whether a layout that would copy many images may copy only a sample of them."""
        self._copies: dict[Location, Path] = {}

    @classmethod
    def open(cls, source: str, scratch: Path, *, sampling: bool = False) -> "Tree":
        storage, entries = list_source(source)
        files = {e.key: Location(storage.uri, e.key, file_size=e.size) for e in entries}
        tree = cls(scratch, sampling=sampling)
        if _is_one_file(source, storage) and not source.lower().endswith(_READ_AS_THEY_ARE):
            if source.lower().endswith(_TABLES):
                raise BadInput(
                    f"data.source: {source} is a table. Give the folder that holds both it and "
                    f"the images, and set data.labels={posixpath.basename(source)}"
                )
            spool = tree.new_file()
            spans = spool_archive(tree.local_path(*files.values()), spool, source)
            files = {name: Location(str(spool), "", span) for name, span in spans}
        tree._add(files)
        return tree

    def _add(self, files: dict[str, Location]) -> None:
        """Paths that differ only in Unicode form get one name, so all but one are numbered."""
        named: dict[str, Location] = {}
        twins = []
        for path, location in files.items():
            if not _LITTER.search(name := tidy_path(path)):
                if name in named:
                    twins.append((name, location))
                else:
                    named[name] = location
        for name, location in twins:
            stem, suffix = posixpath.splitext(name)
            numbered = (f"{stem} ({number}){suffix}" for number in count(2))
            named[next(free for free in numbered if free not in named)] = location
        if twins:
            self.notices.append(
                f"{counted(len(twins), 'path')} differ from another only in Unicode form or "
                f"slashes, and are read with (2) added: {listed(name for name, _ in twins)}"
            )
        self.files = dict(sorted(named.items()))

    def text(self, name: str) -> str:
        try:
            text = self.files[name].read().decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise BadInput(f"{name} is not UTF-8 text ({error}). Save it as UTF-8") from None
        except OSError as error:
            raise BadInput(f"{name} cannot be read: {error.strerror or 'it is gone'}") from None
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
        if location in self._copies:
            return self._copies[location]
        path = self._copies[location] = self.new_file()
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
    """One spelling for a path, as any system or list writes it. It is never opened.

    Backslashes divide only the last part, where a Windows archive has its whole path. In a
    folder's name, one is a letter. Bytes that are not UTF-8 are shown as escapes.
    """
    *folders, last = name.split("/")
    path = "/".join(part for part in (*folders, *last.split("\\")) if part not in ("", ".", ".."))
    printable = path.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", printable)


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
