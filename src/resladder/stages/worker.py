"""One process of a training stage that has several. `distributed` starts this module in each.

A process reports through node 0's TCP store, so every node learns the first cause of a failure.
"""

import json
import os
import pkgutil
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

import torch.distributed as dist

from resladder import errors
from resladder.stages.context import Context
from resladder.stages.rendezvous import Job
from resladder.store import Store
from resladder.training import ranks
from resladder.training.device import Device

PROGRESS, OUTCOME, FAILURE = "resladder/progress", "resladder/outcome", "resladder/failure"
SILENCE_SECONDS = 60
"""A process that gives no sign of life for this long is lost."""


def connect(job: Job) -> dist.TCPStore:
    return dist.TCPStore(job.host, job.port, timeout=timedelta(seconds=SILENCE_SECONDS))


def reported(channel: dist.Store, key: str) -> str | None:
    """What was reported under a key. None if nothing was, or if node 0 is gone."""
    with suppress(dist.DistError):
        if channel.check([key]):
            return channel.get(key).decode()
    return None


def first_failure(channel: dist.Store) -> errors.ResladderError | None:
    if text := reported(channel, FAILURE):
        kind, message = json.loads(text)
        failure: errors.ResladderError = getattr(errors, kind)(message)
        return failure
    return None


def _report_failure(channel: dist.Store, error: BaseException) -> None:
    if isinstance(error, errors.ResladderError):
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
        message = str(error)
    elif isinstance(error, KeyboardInterrupt):
        kind, message = errors.Interrupted, "interrupted"
    elif isinstance(error, dist.DistNetworkError) or "gloo/transport" in str(error):
        kind, message = errors.Interrupted, f"lost contact with another process: {error}"
    else:
        trace = "".join(traceback.format_exception(error))
        kind, message = errors.ResladderError, f"process {os.environ['RANK']} failed:\n{trace}"
    with suppress(dist.DistError):
        channel.compare_set(FAILURE, "", json.dumps([kind.__name__, message]))


def _watch(job: Job, launcher: int) -> None:
    """End this process once its launcher or a peer is gone, or a peer has failed.

    A collective would wait for many minutes: NCCL does not notice a dead peer, and nothing closes
    the connections of a machine that vanishes.
    """
    try:
        channel = connect(job)
        beats = dict.fromkeys(range(job.spec.loop.world_size), (0, time.monotonic()))
        while os.getppid() == launcher and not channel.check([FAILURE]):
            channel.add(f"resladder/alive/{os.environ['RANK']}", 1)
            for peer, (count, since) in beats.items():
                if (latest := channel.add(f"resladder/alive/{peer}", 0)) != count:
                    beats[peer] = latest, time.monotonic()
                # A peer that is still starting has no count. init_process_group limits that wait.
                elif count and time.monotonic() - since > SILENCE_SECONDS:
                    _report_failure(channel, errors.Interrupted(f"process {peer} was lost"))
            time.sleep(1)
    finally:
        os._exit(1)


def _work(job: Job, store: Store, scratch: Path, channel: dist.Store) -> None:
    backend = "nccl" if Device.choose(job.spec.loop).torch.type == "cuda" else "gloo"
    dist.init_process_group(backend)

    def progress(message: str) -> None:
        if ranks.rank() == 0:
            channel.set(PROGRESS, message)

    inputs = {role: store.artifacts.open(address) for role, address in job.inputs.items()}
    context = Context(store, job.run, inputs, scratch, job.checkpoint, progress)
    outcome = pkgutil.resolve_name(job.work)(job.spec, context)
    if ranks.rank() == 0:
        channel.set(OUTCOME, json.dumps(asdict(outcome)))
    ranks.barrier()  # A process that ended sooner would look lost.
    dist.destroy_process_group()


def main(scratch: str, store: str, launcher: str) -> None:
    path = Path(scratch, "job.json")
    job = Job.parse(path.read_bytes(), path)
    threading.Thread(target=_watch, args=(job, int(launcher)), daemon=True).start()
    channel = connect(job)
    try:
        _work(job, Store(store), Path(scratch), channel)
    except BaseException as error:
        _report_failure(channel, error)
        traceback.print_exception(error)
        os._exit(1)  # An orderly exit would wait for collectives that will never finish.


if __name__ == "__main__":
    main(*sys.argv[1:])
