"""Ending a process promptly when another that it needs is lost.

Left alone it would wait for many minutes: NCCL does not notice a dead peer, and nothing closes the
connections of a machine that vanishes. It waits inside C++, where no exception can reach it, so
these threads end it with `os._exit`.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import torch.distributed as dist

from resladder.errors import Interrupted
from resladder.runtime.coordinator import SILENCE_SECONDS, Coordinator
from resladder.runtime.rendezvous import Job


def end_with(parent: int) -> None:
    """End this process when its parent ends, even by SIGKILL."""

    def watch_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(Interrupted.exit_status)

    threading.Thread(target=watch_parent, daemon=True).start()


def peers_watched(job: Job, rank: int) -> AbstractContextManager[None]:
    """Within the block, send heartbeats, and end this process when any has failed or is silent."""

    def watch(finished: threading.Event) -> None:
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
                if finished.wait(1):
                    return
        os._exit(Interrupted.exit_status)

    return meanwhile(watch)


@contextmanager
def node_0_watched(job: Job) -> Iterator[None]:
    """End this launcher if, within the block, node 0 neither answers nor hangs up."""
    answered = threading.Event()

    def ask(finished: threading.Event) -> None:
        with suppress(dist.DistError):
            coordinator = Coordinator.connect(job)
            while not finished.wait(1):
                coordinator.store.num_keys()
                answered.set()

    def watch(finished: threading.Event) -> None:
        silent_seconds = 0
        while not finished.wait(1):
            silent_seconds = 0 if answered.is_set() else silent_seconds + 1
            answered.clear()
            if silent_seconds > SILENCE_SECONDS:
                message = _silence(f"node 0 at {job.host}")
                print("resladder:", message, file=sys.stderr, flush=True)
                os._exit(Interrupted.exit_status)

    with meanwhile(watch), meanwhile(ask):
        yield


@contextmanager
def meanwhile(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """Run `work` in a thread. The block's end sets its event, and waits for it to return.

    A thread that is still in one of torch's calls when Python exits aborts the process.
    """
    finished = threading.Event()
    thread = threading.Thread(target=work, args=[finished], daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _silence(peer: str) -> str:
    return f"lost contact with {peer}, which was silent for {SILENCE_SECONDS} s"
