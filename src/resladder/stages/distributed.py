"""Training in several processes: the stage starts torchrun, which runs this module in each."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

import torch.distributed as dist

from resladder import errors
from resladder.experiment.specs import TrainSpec
from resladder.signals import deferred_signals
from resladder.stages.context import Context, Outcome
from resladder.store import Store
from resladder.training.device import Device


def launch(spec: TrainSpec, context: Context) -> Outcome:
    Device.choose(spec.loop)  # Too few GPUs is refused here, before any process starts.
    scratch = context.scratch
    job = {
        "spec": spec.model_dump(mode="json"),
        "store": context.store.uri,
        "run": context.run,
        "inputs": {role: artifact.address for role, artifact in context.inputs.items()},
        "checkpoint": context.checkpoint,
    }
    (scratch / "job.json").write_text(json.dumps(job))
    (scratch / "progress").touch()
    command = [
        *(sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={spec.loop.processes}"),
        *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
        *("-m", __name__, str(scratch)),
    ]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with (
        deferred_signals() as signalled,
        (scratch / "log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=environment) as torchrun,
    ):
        while torchrun.poll() is None and not signalled():
            with suppress(subprocess.TimeoutExpired):
                torchrun.wait(0.5)
            context.progress((scratch / "progress").read_text())
        torchrun.terminate()

    if (scratch / "outcome.json").exists():
        return Outcome(**json.loads((scratch / "outcome.json").read_text()))
    for path in scratch.glob("failure-*.json"):
        kind, message = json.loads(path.read_text())
        raise getattr(errors, kind, errors.BadInput)(message)
    if signalled():
        raise errors.Interrupted("interrupted")
    raise errors.ResladderError(f"torchrun failed:\n{(scratch / 'log').read_text()[-4000:]}")


def _work(scratch: Path) -> None:
    job = json.loads((scratch / "job.json").read_text())
    spec, store = TrainSpec.model_validate(job["spec"]), Store(job["store"])
    dist.init_process_group("nccl" if Device.choose(spec.loop).torch.type == "cuda" else "gloo")
    rank = dist.get_rank()

    def progress(message: str) -> None:
        if rank == 0:
            (scratch / "progress").write_text(message)

    try:
        inputs = {role: store.artifacts.open(address) for role, address in job["inputs"].items()}
        context = Context(store, job["run"], inputs, scratch, job["checkpoint"], progress)
        outcome = import_module("resladder.stages.train").run(spec, context)
    except errors.ResladderError as error:
        (scratch / f"failure-{rank}.json").write_text(
            json.dumps([type(error).__name__, str(error)])
        )
        raise
    if rank == 0:
        (scratch / "outcome.json").write_text(json.dumps(asdict(outcome)))
    dist.destroy_process_group()


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
