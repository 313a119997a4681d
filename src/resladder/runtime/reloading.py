"""Keeping a user's loaded modules equal to their files, as a key assumes that they are."""

import os
import sys
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from importlib import import_module
from importlib.util import cache_from_source
from pathlib import Path

from resladder.errors import BadInput

_checked: dict[Path, int] = {}
"""Each file's change time when its module was last known to match it."""


def reload_if_stale(modules: Mapping[str, Path], data: Collection[Path]) -> None:
    """Import all of them anew if any may have been edited since it was loaded, as in a notebook."""
    changed = {file: file.stat().st_ctime_ns for file in (*modules.values(), *data)}
    for file in modules.values():
        _drop_outdated_bytecode(file, changed[file])
    loaded = {n: sys.modules[n] for n in modules if n in sys.modules and n != "__main__"}
    is_stale = any(
        at != _checked[file] if file in _checked else at >= _process_start_ns()
        for file, at in changed.items()
    )
    is_elsewhere = any(Path(m.__file__ or "").absolute() != modules[n] for n, m in loaded.items())
    if loaded and (is_stale or is_elsewhere):
        _reload([name for name in loaded if modules[name].suffix == ".py"])
    _checked.update(changed)


def _reload(names: list[str]) -> None:
    # importlib.reload would leave `from a import b` bound to the old b, unless the order is right.
    old = {name: sys.modules.pop(name) for name in names}
    try:
        new = {name: import_module(name) for name in old}
    except Exception as error:
        sys.modules.update(old)
        raise BadInput(
            f"net: {', '.join(names)} may have changed since being imported, and cannot be "
            f"imported again ({error!r}). Mend that, or restart Python"
        ) from error
    # The user's own references stay valid, and show the new code.
    for name, module in old.items():
        if module.__file__ == new[name].__file__:
            vars(module).update(vars(new[name]))
            sys.modules[name] = module


def _drop_outdated_bytecode(file: Path, changed_ns: int) -> None:
    """Python trusts bytecode after an edit that keeps the file's size and its second."""
    with suppress(OSError):
        if (bytecode := Path(cache_from_source(file))).stat().st_mtime_ns <= changed_ns:
            bytecode.unlink()


def _process_start_ns() -> int:
    """A little before this process began, or zero where the system does not say."""
    if sys.platform != "linux":
        return 0
    ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return time.time_ns() - int((age + 0.1) * 1e9)
