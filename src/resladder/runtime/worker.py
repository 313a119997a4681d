"""One process of a training stage that has several. `distributed` starts this module in each."""

import json
import os
import pkgutil
import sys
import traceback
from dataclasses import asdict
from pathlib import Path

import torch.distributed as dist

from resladder import errors
from resladder.runtime import liveness
from resladder.runtime.context import Context
from resladder.runtime.coordinator import Coordinator
from resladder.runtime.rendezvous import Job
from resladder.store import Store
from resladder.training import ranks
from resladder.training.device import Device


def _report_failure(coordinator: Coordinator, error: BaseException) -> None:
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
    coordinator.report_failure(kind(message))


def _work(job: Job, store: Store, scratch: Path, coordinator: Coordinator) -> None:
    backend = "nccl" if Device.choose(job.spec.loop).torch.type == "cuda" else "gloo"
    dist.init_process_group(backend)

    def progress(message: str) -> None:
        if ranks.rank() == 0:
            coordinator.report("progress", message)

    inputs = {role: store.artifacts.open(address) for role, address in job.inputs.items()}
    context = Context(store, job.run, inputs, scratch, job.checkpoint, progress)
    outcome = pkgutil.resolve_name(job.work)(job.spec, context)
    if ranks.rank() == 0:
        coordinator.report("outcome", json.dumps(asdict(outcome)))
    ranks.barrier()  # A process that ended sooner would look lost.
    dist.destroy_process_group()


def main(scratch: str, store: str, launcher: str) -> None:
    path = Path(scratch, "job.json")
    job = Job.parse(path.read_bytes(), path)
    liveness.end_with(int(launcher))
    coordinator = Coordinator.connect(job)
    with liveness.peers_watched(job, int(os.environ["RANK"])):
        try:
            _work(job, Store(store), Path(scratch), coordinator)
        except BaseException as error:
            _report_failure(coordinator, error)
            traceback.print_exception(error)
            os._exit(1)  # An orderly exit would wait for collectives that will never finish.


if __name__ == "__main__":
    main(*sys.argv[1:])
