"""How much of its time a run has taken, and ending its work early on Ctrl-C."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from resladder.runtime.context import Context
from resladder.store.records import RunState, now

_INTERRUPTED = "interrupted"


class Deadline:
    """The moment at which the run has taken `until` seconds. An interrupted run has passed it."""

    def __init__(self, context: Context, until: float) -> None:
        state = context.store.runs.state(context.run)
        left = 0.0 if was_interrupted(state) else until - seconds_taken(state, context)
        self._end = time.monotonic() + left

    @property
    def left(self) -> float:
        return self._end - time.monotonic()


def seconds_taken(state: RunState, context: Context) -> float:
    """Up to this stage. Downloading weights and waiting for a cluster's pods do not count."""
    done = {name: record for name, record in state.records.items() if record.status == "done"}
    seconds = {name: record.seconds or 0.0 for name, record in done.items()}
    fetches = [name for name in done if done[name].stage.kind == "weights"]
    searches = [stage for stage in state.run.stages if stage.kind == "select"]
    if state.run.engine == "local" and len(searches) == 1:
        # The rest of such a stage is loading torch, which a run with no download does too.
        downloads: float = sum(done[name].metrics.get("fetch_seconds", 0) for name in fetches)
        return (now() - state.run.created).total_seconds() - downloads
    # Stages may have run side by side, so it is the longest chain that leads here.
    ends: dict[str, float] = {}
    for name, record in state.records.items():
        start = max((ends[earlier] for earlier in record.stage.upstream), default=0.0)
        if record.checkpoint == context.checkpoint:
            return start + (now() - context.started).total_seconds()
        ends[name] = start + (0.0 if name in fetches else seconds.get(name, 0.0))
    return 0.0


def was_interrupted(state: RunState) -> bool:
    return any(r.status == "done" and r.metrics.get(_INTERRUPTED) for r in state.records.values())


def interruption(happened: bool) -> dict[str, Any]:
    """The metrics that tell the user, and the run's later stages, that Ctrl-C ended this one."""
    warning = "the search was interrupted, so this is the best model so far"
    return {_INTERRUPTED: True, "warnings": [warning]} if happened else {}


@contextmanager
def ctrl_c_noted(*, enabled: bool = True) -> Iterator[Callable[[], bool]]:
    """The first Ctrl-C is only noted. A second one, or SIGTERM, does what it otherwise would."""
    noted = threading.Event()
    if not enabled or threading.current_thread() is not threading.main_thread():
        yield noted.is_set
        return

    def note(*_: object) -> None:
        noted.set()
        signal.signal(signal.SIGINT, before)

    before = signal.signal(signal.SIGINT, note)
    try:
        yield noted.is_set
    finally:
        signal.signal(signal.SIGINT, before)
