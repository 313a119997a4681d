"""Artifacts: immutable sets of files, each checked against its manifest."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from resladder.errors import DamagedArtifact
from resladder.schema import Document, Model, UnreadableDocument
from resladder.store.backends import Storage

MANIFEST = "manifest.json"
SEAL = "manifest.sha256"
DAMAGED = "damaged"
PENDING = "pending.json"


class File(Model):
    size: int
    sha256: str
    stamp: str
    """The storage's stamp just after the upload. While it stands, reuse need not read the file."""


class UserCode(Model):
    """What a `module:factory` net was built from."""

    folders: tuple[str, ...]
    """Where its module was imported from."""
    parts: dict[str, str]
    """The digest of each local module or file, and the version of each installed library."""


class Manifest(Document):
    spec: dict[str, Any]
    inputs: dict[str, str]
    """The address of each input artifact, by role."""
    run: str
    """The id of the run that made it."""
    libraries: dict[str, str]
    device: str
    seconds: float
    metrics: dict[str, Any]
    files: dict[str, File] = {}
    user_code: dict[str, UserCode] = {}
    """By factory."""
    dataset_files: dict[str, str] = {}
    """The digest of each file that the stage fetched from its dataset, but for the description."""


class Pending(Document):
    """The files of an artifact that has no manifest, because it is being written or removed."""

    files: tuple[str, ...]


@dataclass(frozen=True)
class Artifact:
    storage: Storage
    address: str
    """Its folder within the store. No two artifacts share one, so this is its identity."""
    manifest: Manifest

    @property
    def uri(self) -> str:
        return f"{self.storage.uri}/{self.address}"

    def fetch(self, name: str, folder: Path) -> Path:
        """A checked, local copy of one file. LMDB must never map a file on a bucket mount."""
        path = folder / name
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            draft = folder / f".{name}.{secrets.token_hex(4)}"
            with suppress(FileNotFoundError):
                self.storage.download(f"{self.address}/{name}", draft)
            self._check(name, file_digest(draft) if draft.exists() else None)
            draft.replace(path)
        return path

    def read(self, name: str) -> bytes:
        try:
            content = self.storage.read(f"{self.address}/{name}")
        except FileNotFoundError:
            content = None
        self._check(name, None if content is None else hashlib.sha256(content).hexdigest())
        assert content is not None
        return content

    def is_whole(self, scratch: Path) -> bool:
        present = {entry.key.rpartition("/")[2]: entry for entry in self.storage.walk(self.address)}
        try:
            for name, file in self.manifest.files.items():
                if name not in present or present[name][1:] != (file.size, file.stamp):
                    self.fetch(name, scratch).unlink()
        except DamagedArtifact:
            return False
        return MANIFEST in present and DAMAGED not in present

    def _check(self, name: str, sha256: str | None) -> None:
        if sha256 == self.manifest.files[name].sha256:
            return
        cause = f"{name} is missing" if sha256 is None else f"{name} does not match its digest"
        # A disk can flip a bit without changing the stamp, so leave a mark that reuse will see.
        with suppress(OSError):
            self.storage.write(f"{self.address}/{DAMAGED}", cause.encode())
        raise DamagedArtifact(f"{self.uri}: {cause}. Run the experiment again to rebuild it")


class Artifacts:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def open(self, address: str) -> Artifact:
        origin = f"{self.storage.uri}/{address}"
        try:
            content = self.storage.read(f"{address}/{MANIFEST}")
            manifest = Manifest.parse(content, origin)
            if self.storage.read(f"{address}/{SEAL}") == _seal(content):
                return Artifact(self.storage, address, manifest)
        except (FileNotFoundError, UnreadableDocument):
            pass
        raise DamagedArtifact(
            f"{origin} has no valid manifest. Run the experiment again to rebuild it"
        )

    def with_key(self, kind: str, key: str) -> Iterator[Artifact]:
        """Oldest first, so that forcing one stage does not orphan all that was built on it."""
        folder = f"artifacts/{kind}/{key}"
        for name in self.storage.folders(folder):
            with suppress(DamagedArtifact):
                yield self.open(f"{folder}/{name}")

    def write(self, address: str, folder: Path, manifest: Manifest) -> Artifact:
        files, paths = {}, sorted(folder.iterdir())
        pending = Pending(files=tuple(path.name for path in paths))
        self.storage.write(f"{address}/{PENDING}", pending.encode())
        for path in paths:
            key = f"{address}/{path.name}"
            self.storage.upload(key, path)
            entry = self.storage.entry(key)
            stamp = entry.stamp if entry else ""
            files[path.name] = File(size=path.stat().st_size, sha256=file_digest(path), stamp=stamp)
        manifest = manifest.replace(files=files)
        self.storage.write(f"{address}/{SEAL}", _seal(manifest.encode()))
        self.storage.write(f"{address}/{MANIFEST}", manifest.encode())
        self.storage.unlink(f"{address}/{PENDING}")
        return Artifact(self.storage, address, manifest)


def new_address(kind: str, key: str) -> str:
    return f"artifacts/{kind}/{key}/{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(3)}"


def _seal(manifest: bytes) -> bytes:
    return hashlib.sha256(manifest).hexdigest().encode()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
