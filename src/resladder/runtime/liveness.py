"""Ending a process promptly when another that it needs is lost.

Left alone it would wait for many minutes: NCCL does not notice a dead peer, and nothing closes the
connections of a machine that vanishes. It waits inside C++, where no exception can reach it, so
these threads end it with `os._exit`.
"""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch.distributed as dist

from resladder.errors import Interrupted
from resladder.runtime.coordinator import SILENCE_SECONDS, Coordinator
from resladder.runtime.rendezvous import Job


def end_with(parent: int) -> None:
    """End this process when its parent ends, even by SIGKILL."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(Interrupted.exit_status)

    threading.Thread(target=watch, daemon=True).start()


def watch_peers(job: Job, rank: int) -> None:
    """Send a heartbeat every second, and end this process when any has failed or is silent."""

    def watch() -> None:
        # Silence is counted in rounds, so that a stage may be suspended and continued.
        peers = range(job.spec.loop.world_size)
        beats, silent_rounds = [0 for _ in peers], [0 for _ in peers]
        with suppress(dist.DistError):
            coordinator = Coordinator.connect(job)
            while not coordinator.first_failure():
                for peer in peers:
                    count = coordinator.store.add(f"heartbeats/{peer}", int(peer == rank))
                    # A peer that is still starting has none. init_process_group limits that wait.
                    silent_rounds[peer] = silent_rounds[peer] + 1 if 0 < count == beats[peer] else 0
                    beats[peer] = count
                    if silent_rounds[peer] > SILENCE_SECONDS:
                        coordinator.report_failure(Interrupted(_silence(f"process {peer}")))
                time.sleep(1)
        os._exit(Interrupted.exit_status)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def node_0_watched(job: Job) -> Iterator[None]:
    """End this launcher if, within the block, node 0 neither answers nor hangs up."""
    answered, finished = threading.Event(), threading.Event()

    def ask() -> None:
        with suppress(dist.DistError):
            coordinator = Coordinator.connect(job)
            while not finished.wait(1):
                coordinator.store.num_keys()
                answered.set()

    def watch() -> None:
        while answered.wait(SILENCE_SECONDS) and not finished.is_set():
            answered.clear()
        if not finished.is_set():
            print("resladder:", _silence(f"node 0 at {job.host}"), file=sys.stderr, flush=True)
            os._exit(Interrupted.exit_status)

    for target in (ask, watch):
        threading.Thread(target=target, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _silence(peer: str) -> str:
    return f"lost contact with {peer}, which was silent for {SILENCE_SECONDS} s"
