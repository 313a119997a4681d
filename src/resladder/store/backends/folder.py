"""Storage in a local folder."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from resladder.errors import BadInput
from resladder.store.backends.storage import Entry


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().resolve()
        self.uri = str(self.root)

    def read(self, key: str) -> bytes:
        return (self.root / key).read_bytes()

    def write(self, key: str, content: bytes) -> None:
        with self._replacing(key) as draft:
            draft.write_bytes(content)

    def create(self, key: str, content: bytes) -> None:
        path = self.root / key
        with self._replacing(key) as draft:
            draft.write_bytes(content)
            path.touch(exist_ok=False)

    def download(self, key: str, path: Path) -> None:
        shutil.copyfile(self.root / key, path)

    def upload(self, key: str, path: Path) -> None:
        with self._replacing(key) as draft:
            shutil.copyfile(path, draft)

    def entry(self, key: str) -> Entry | None:
        path = self.root / key
        return _entry(key, path.stat()) if path.is_file() else None

    def walk(self, prefix: str = "") -> Iterator[Entry]:
        return self._walk(prefix, frozenset())

    def folders(self, prefix: str) -> list[str]:
        return [child.name for child in self._children(prefix) if child.is_dir()]

    def remove(self, key: str) -> None:
        path = self.root / key
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def _walk(self, prefix: str, above: frozenset[str]) -> Iterator[Entry]:
        real = os.path.realpath(self.root / prefix)
        if real in above:  # A link leads back to a folder that holds it.
            return
        for child in self._children(prefix):
            key = f"{prefix}/{child.name}" if prefix else child.name
            if child.is_dir():
                yield from self._walk(key, above | {real})
                continue
            try:
                yield _entry(key, child.stat())
            except FileNotFoundError:  # A broken link, or a file that was just removed.
                yield Entry(key, 0, "missing")

    def _children(self, prefix: str) -> list[os.DirEntry[str]]:
        try:
            return sorted(os.scandir(self.root / prefix), key=lambda child: child.name)
        except FileNotFoundError:
            return []
        except NotADirectoryError:
            raise BadInput(f"{self.root} is a file, where a folder is needed") from None

    @contextmanager
    def _replacing(self, key: str) -> Iterator[Path]:
        path = self.root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".draft-{secrets.token_hex(6)}")
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _entry(key: str, status: os.stat_result) -> Entry:
    # A copy can keep a file's modification time, but nothing can set its change time.
    return Entry(key, status.st_size, f"{status.st_mtime_ns}-{status.st_ctime_ns}")
