"""Storage in a local folder."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from resladder.errors import BadInput
from resladder.store.backends.storage import Entry

_LEADS_NOWHERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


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

    def replace(self, key: str, content: bytes, expected: bytes) -> None:
        from filelock import FileLock  # Only here, since it is slow to import.

        with FileLock(self.root / ".lock"):
            if self.read(key) != expected:
                raise FileExistsError(f"{self.uri}/{key}")
            self.write(key, content)

    def download(self, key: str, path: Path) -> None:
        shutil.copyfile(self.root / key, path)

    def upload(self, key: str, path: Path) -> None:
        with self._replacing(key) as draft:
            shutil.copyfile(path, draft)

    def entry(self, key: str) -> Entry | None:
        path = self.root / key
        return _entry(key, path.stat()) if path.is_file() else None

    def walk(self, prefix: str = "") -> Iterator[Entry]:
        return self._walk(prefix, ())

    def folders(self, prefix: str) -> list[str]:
        return [child.name for child in self._children(prefix) if os.path.isdir(child)]

    def unlink(self, key: str) -> None:
        if os.path.isdir(self.root / key):
            return
        (self.root / key).unlink(missing_ok=True)
        # As on S3, a folder goes with its last file. Those at the top may be the user's own.
        with suppress(OSError):
            for folder in Path(key).parents[:-2]:
                (self.root / folder).rmdir()

    def is_linked(self, key: str) -> bool:
        return Path(os.path.realpath(self.root / key)) != self.root / key

    def _walk(self, prefix: str, above: tuple[Path, ...]) -> Iterator[Entry]:
        above = (*above, Path(os.path.realpath(self.root / prefix)))
        for child in self._children(prefix):
            key = f"{prefix}/{child.name}" if prefix else child.name
            try:
                status = child.stat()
            except OSError as error:
                if error.errno not in _LEADS_NOWHERE:
                    raise
                yield Entry(key, 0, "missing")  # A broken link, or a file that was just removed.
                continue
            if not child.is_dir():
                yield _entry(key, status)
            elif child.is_symlink() and _holds_any(os.path.realpath(child), above):
                yield Entry(key, 0, "missing")
            else:
                yield from self._walk(key, above)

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
        draft = path.with_name(f".draft-{secrets.token_hex(6)}")
        for tries_left in reversed(range(5)):
            # Another process may remove the folder while it is still empty.
            with suppress(*[FileNotFoundError] if tries_left else []):
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.touch()
                break
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _holds_any(target: str, folders: tuple[Path, ...]) -> bool:
    return any(folder.is_relative_to(target) for folder in folders)


def _entry(key: str, status: os.stat_result) -> Entry:
    # A copy can keep a file's modification time, but nothing can set its change time.
    return Entry(key, status.st_size, f"{status.st_mtime_ns}-{status.st_ctime_ns}")
