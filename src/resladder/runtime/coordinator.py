"""The TCP store that node 0 serves, through which a stage's processes report to its launchers."""

import json
import socket
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import torch.distributed as dist
from torch.distributed import TCPStore  # type: ignore[attr-defined]

from resladder import errors
from resladder.runtime.rendezvous import Job

SILENCE_SECONDS = 60
"""A process or node that gives no sign of life for this long is lost."""


@dataclass(frozen=True)
class Coordinator:
    """Once node 0 is gone, a call raises `dist.DistError`."""

    store: TCPStore

    @classmethod
    def serve(cls, host: str) -> Self:
        """Listen on a free port of that address alone. torch's launcher shares the store."""
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, 0), family=family)
        port, handle = listener.getsockname()[1], listener.detach()
        return cls(TCPStore(host, port, is_master=True, multi_tenant=True, master_listen_fd=handle))

    @classmethod
    def connect(cls, job: Job) -> Self:
        return cls(TCPStore(job.host, job.port, timeout=timedelta(seconds=SILENCE_SECONDS)))

    def report(self, key: str, text: str) -> None:
        self.store.set(key, text)

    def read(self, key: str) -> str | None:
        return self.store.get(key).decode() if self.store.check([key]) else None

    def report_failure(self, failure: errors.ResladderError) -> None:
        """Only the first is kept, since it is the cause of the later ones."""
        report = json.dumps([type(failure).__name__, str(failure)])
        with suppress(dist.DistError):
            self.store.compare_set("failure", "", report)

    def first_failure(self) -> errors.ResladderError | None:
        try:
            report = self.read("failure")
        except dist.DistError:
            return errors.Interrupted("lost contact with node 0")
        if report is None:
            return None
        kind, message = json.loads(report)
        failure: errors.ResladderError = getattr(errors, kind)(message)
        return failure
