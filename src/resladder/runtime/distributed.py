"""Training in several processes, on one node or several, through torch's elastic launcher.

`nodes` says how an engine starts a stage's pods, and `worker` is what each process runs.
"""

import json
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch.distributed as dist
from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, SignalException, Std
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.launcher.api import LaunchConfig, elastic_launch

from resladder.errors import Interrupted, ResladderError
from resladder.experiment.specs import TrainSpec
from resladder.runtime import liveness, rendezvous, worker
from resladder.runtime.context import Context, Outcome
from resladder.runtime.coordinator import SILENCE_SECONDS, Coordinator
from resladder.runtime.rendezvous import Job
from resladder.store import Store

Work = Callable[[TrainSpec, Context], Outcome]
_PROGRESS_SECONDS = 0.5


def launch(spec: TrainSpec, context: Context, work: Work) -> Outcome:
    """Run `work(spec, context)` in each of `spec.loop.world_size` processes. Gives rank 0's result.

    `work` is a function at the top level of a module. It is called with the process group set up
    (see `training.ranks`), and only rank 0 may write to `context.out` or to the store. The first
    error in any process is raised here, with its kind. A signal is passed on to this node's
    processes, which have 30 s to write a checkpoint. The other nodes come in through `join`.
    """
    loop, store = spec.loop, context.store
    nodes = loop.nodes if _is_one_of_several(spec, context) else 1
    host = rendezvous.own_address() if nodes > 1 else "127.0.0.1"
    coordinator = Coordinator.serve(host)
    job = Job(
        work=f"{work.__module__}:{work.__qualname__}",
        spec=spec,
        run=context.run,
        inputs={role: artifact.address for role, artifact in context.inputs.items()},
        checkpoint=context.checkpoint,
        host=host,
        port=coordinator.store.port,
    )

    def missing() -> list[int]:
        absent = [node for node in range(1, nodes) if not coordinator.read(f"joined/{node}")]
        context.progress(f"{nodes - len(absent)} of {nodes} nodes have joined")
        return absent

    def relay_progress(finished: threading.Event) -> None:
        while not finished.wait(_PROGRESS_SECONDS):
            if message := coordinator.read("progress"):
                context.progress(message)

    if nodes > 1:
        rendezvous.invite(store, job, missing)
        coordinator.report("all joined", "yes")
    with liveness.meanwhile(relay_progress):
        _run_processes(job, 0, nodes, store, context.scratch, coordinator)
    return Outcome(**json.loads(coordinator.store.get("outcome")))


def join(job: Job, node: int, store: Store, scratch: Path) -> None:
    """Run the processes of a node other than 0."""
    try:
        with liveness.node_0_watched(job):
            coordinator = Coordinator.connect(job)
            coordinator.report(f"joined/{node}", "yes")
            while not coordinator.read("all joined"):
                time.sleep(0.2)
            _run_processes(job, node, job.spec.loop.nodes, store, scratch, coordinator)
    except dist.DistError as error:
        raise Interrupted(f"lost contact with node 0 at {job.host}: {error}") from error


def _run_processes(
    job: Job, node: int, nodes: int, store: Store, scratch: Path, coordinator: Coordinator
) -> None:
    processes = job.spec.loop.world_size // nodes
    (scratch / "job.json").write_bytes(job.encode())
    config = LaunchConfig(
        min_nodes=nodes,
        max_nodes=nodes,
        nproc_per_node=processes,
        run_id="train",
        rdzv_backend="static",
        rdzv_endpoint=f"[{job.host}]:{job.port}" if ":" in job.host else f"{job.host}:{job.port}",
        rdzv_configs={"rank": node, "timeout": SILENCE_SECONDS},
        max_restarts=0,
        logs_specs=DefaultLogsSpecs(str(scratch / "logs"), redirects=Std.ALL),
        signals_to_handle="SIGTERM,SIGINT",
    )
    # The path lets a process import a user's net from wherever this one can.
    environment = [f"PYTHONPATH={os.pathsep.join(sys.path)}"]
    if processes > 1 and "OMP_NUM_THREADS" not in os.environ:
        environment.append("OMP_NUM_THREADS=1")
    # Given a function, the launcher would import the user's main script again in each process.
    command = sys.executable, "-m", worker.__name__, str(scratch), store.uri, str(os.getpid())
    try:
        with _launcher_contained():
            elastic_launch(config, "env")(*environment, *command)
    except SignalException:
        failure = coordinator.first_failure()
        message = str(failure) if isinstance(failure, Interrupted) else "interrupted"
        raise Interrupted(message) from None
    except dist.DistError as error:
        raise Interrupted(f"lost contact with another node: {error}") from error
    except ChildFailedError as error:
        raise _cause(error, coordinator, scratch) from None


def _cause(error: ChildFailedError, coordinator: Coordinator, scratch: Path) -> ResladderError:
    failure = coordinator.first_failure()
    if failure and not isinstance(failure, Interrupted):
        return failure
    for rank, ended in error.failures.items():
        if ended.exitcode < 0 and -ended.exitcode != signal.SIGTERM:
            hint = ", which may mean too little memory" if -ended.exitcode == signal.SIGKILL else ""
            return ResladderError(f"process {rank} was ended by {ended.signal_name()}{hint}")
    if failure:
        return failure
    logs = "".join(path.read_text(errors="replace") for path in scratch.glob("logs/**/stderr*"))
    return ResladderError(f"a training process failed:\n{logs[-4000:]}")


def _is_one_of_several(spec: TrainSpec, context: Context) -> bool:
    """Whether this is node 0 on a cluster. Otherwise it runs the processes of all the nodes."""
    if spec.loop.nodes == 1 or rendezvous.node_rank(spec.loop.nodes) is None:
        return False
    run = context.store.runs.find(context.run)
    return run is not None and run.engine != "local"


@contextmanager
def _launcher_contained() -> Iterator[None]:
    """The launcher expects a process to itself: it keeps the signal handlers, and logs freely."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(disabled)
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                signal.signal(number, handler)
