"""Keeping a running stage's record up to date."""

import _thread
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from resladder.errors import ResladderError
from resladder.store import Store
from resladder.store.records import HEARTBEAT_SECONDS, StageRecord

Observer = Callable[[StageRecord], None]


class Recorder:
    """Rewrites the record every few seconds as a heartbeat, and stops a cancelled stage."""

    def __init__(self, store: Store, run: str, record: StageRecord, observe: Observer) -> None:
        self._store, self._run, self._record, self._observe = store, run, record, observe
        self._lock = threading.Lock()
        self._finished = threading.Event()

    def start(self) -> None:
        self.write()
        self._observe(self._record)
        threading.Thread(target=self._beat, daemon=True).start()

    def progress(self, message: str) -> None:
        with self._lock:
            self._record = self._record.replace(message=message)
        self._observe(self._record)

    def write(self, **changes: Any) -> None:
        with self._lock:
            if changes:
                self._record = self._record.replace(**changes)
            self._store.runs.write_stage(self._run, self._record)

    def finish(self, **changes: Any) -> StageRecord:
        self._finished.set()
        self.write(**changes)
        self._observe(self._record)
        return self._record

    def _beat(self) -> None:
        while not self._finished.wait(HEARTBEAT_SECONDS):
            with suppress(OSError, ResladderError):
                self.write()
                if self._store.runs.is_cancelled(self._run) and not self._finished.is_set():
                    _thread.interrupt_main(signal.SIGTERM)
