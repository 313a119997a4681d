"""Which files a model has learned from, so that a series of runs reads each of them once."""

import hashlib
from collections.abc import Iterable
from typing import Self

from resladder.schema import Document
from resladder.store.artifacts import Artifact

LEDGER = "learned-files.json"


class Ledger(Document):
    files: tuple[str, ...] = ()
    """Each file's `fingerprint`, from which its name cannot be read."""

    def with_files(self, files: Iterable[str]) -> Self:
        return self.replace(files=tuple(dict.fromkeys([*self.files, *files])))


def fingerprint(name: str, label: str, stamp: str) -> str:
    """A file that is written again, moved or given another label counts as a new one."""
    return hashlib.sha256(ascii((name, label, stamp)).encode()).hexdigest()[:16]


def read_ledger(model: Artifact) -> Ledger:
    if LEDGER not in model.manifest.files:
        return Ledger()
    return Ledger.parse(model.read(LEDGER), f"{model.uri}/{LEDGER}")
