"""Files in a folder or under an S3 prefix, behind one interface."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol


class Entry(NamedTuple):
    key: str
    size: int
    stamp: str
    """Changes whenever the file is written. It is "missing" for a broken or looping link."""


class Storage(Protocol):
    """Keys are relative and use slashes. A write is seen whole or not at all.

    Reading a key that does not exist raises `FileNotFoundError`.
    """

    uri: str

    def read(self, key: str) -> bytes: ...

    def write(self, key: str, content: bytes) -> None: ...

    def create(self, key: str, content: bytes) -> None:
        """Write, unless the key exists: then raise `FileExistsError`."""

    def replace(self, key: str, content: bytes, expected: bytes) -> None:
        """Write, unless the key no longer holds `expected`: then raise `FileExistsError`.

        Of several processes that replace the same content at once, exactly one succeeds.
        """

    def download(self, key: str, path: Path) -> None: ...

    def upload(self, key: str, path: Path) -> None: ...

    def entry(self, key: str) -> Entry | None: ...

    def walk(self, prefix: str = "") -> Iterator[Entry]:
        """Every file below a folder, in a fixed order."""

    def folders(self, prefix: str) -> list[str]:
        """The names of the folders directly below one, sorted."""

    def unlink(self, key: str) -> None:
        """Remove one file, and never anything below a folder of that name. It need not exist."""

    def is_linked(self, key: str) -> bool:
        """Whether the way to a key goes through a symbolic link."""


def is_draft(name: str) -> bool:
    """Whether a file's name is of the kind that a killed write leaves behind."""
    return bool(re.fullmatch(r"\.draft-[0-9a-f]{12}", name))
