"""Temporary folders that do not outlast their process for long, even if it is killed.

A process holds the lock of each folder that it uses. The system releases the locks of a process
that dies, so a folder whose lock is free has been abandoned.
"""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir

from filelock import FileLock, Timeout

_PATTERN = ".resladder-" + "[0-9a-f]" * 16


@contextmanager
def scratch_folder(within: Path | None = None) -> Iterator[Path]:
    """An empty private folder, removed when the block ends. Abandoned ones beside it go first."""
    parent = (within or Path(gettempdir())).absolute()
    for other in parent.glob(_PATTERN):
        with suppress(OSError):  # It may be another user's.
            if not is_in_use(other):
                _remove(other)
    folder = parent / f".resladder-{secrets.token_hex(8)}"
    try:
        with FileLock(_lock_file(folder), thread_local=False):
            folder.mkdir(mode=0o700)
            yield folder
    finally:
        _remove(folder)


def is_in_use(folder: Path) -> bool:
    """Whether a live process on this machine is within this folder's `scratch_folder` block."""
    try:
        if folder.is_dir():
            with FileLock(_lock_file(folder), timeout=0):
                pass
    except (Timeout, PermissionError):
        return True
    return False


def _lock_file(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.lock")


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    _lock_file(folder).unlink(missing_ok=True)
