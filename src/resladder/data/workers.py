"""A pool of workers, one for each core that may be used, that gives results in order."""

import math
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from resladder.allocator import keep_freed_memory
from resladder.signals import deferred_signals

Task = TypeVar("Task")
Result = TypeVar("Result")

_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])
"""Where versions 2 and 1 of cgroups give a container's CPU time and the period that it is for."""


def cores() -> int:
    """The cores that this process may run on, within its container's CPU limit."""
    count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # With no limit, the quota is "max" or -1.
            quota, period = map(int, " ".join((_CGROUP / n).read_text() for n in names).split())
            count = min(count, math.ceil(quota / period)) if quota > 0 else count
    return count


@contextmanager
def worker_pool() -> Iterator[Executor]:
    """Forked processes that end with their parent, or threads where processes are spawned.

    A spawned process would run a user's script again, unless it has a `__main__` guard.
    """
    if sys.platform != "linux" or multiprocessing.get_start_method(allow_none=True) == "spawn":
        # Decoding silences warnings, and threads may restore each other's filters out of turn.
        with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(cores()) as threads:
            yield threads
        return
    with ProcessPoolExecutor(cores(), multiprocessing.get_context("fork"), _start_worker) as pool:
        # Python drops an exception that is raised during a fork, and so would drop a Ctrl-C.
        with deferred_signals() as signalled:
            pool.submit(int).result()
        if signalled():
            raise KeyboardInterrupt
        yield pool


def _start_worker() -> None:
    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=end_with_parent, daemon=True).start()


def in_order(
    pool: Executor, work: Callable[[Task], Result], tasks: Iterable[Task]
) -> Iterator[Result]:
    """Like `pool.map`, with few results in flight, so that memory does not grow with the data."""
    pending: deque[Future[Result]] = deque()
    most = 3 * cores()
    for task in tasks:
        pending.append(pool.submit(work, task))
        if len(pending) > most:
            yield pending.popleft().result()
    yield from (future.result() for future in pending)
