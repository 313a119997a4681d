"""How the nodes of a training stage find node 0: through the store, so that no DNS is needed.

Node 0 rewrites its invitation every second until all have joined. A node trusts only one that it
has seen change, so it never connects to an address left by an earlier try, and compares no clocks.
"""

import os
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from resladder.errors import BadInput, ClusterError
from resladder.experiment.specs import TrainSpec
from resladder.schema import Document
from resladder.store import Store

WAIT_SECONDS = 1800
"""How long a node waits for the others, which may need a new machine and an image first."""
_POLL_SECONDS = 0.5


class Job(Document):
    """All that a process needs in order to take part in one try of a training stage."""

    work: str
    """The function that each process runs, as `module:name`."""
    spec: TrainSpec
    run: str
    inputs: dict[str, str]
    checkpoint: str
    host: str
    port: int
    """Of the TCP store that node 0 serves."""
    heartbeat: int = 0


def node_rank(nodes: int) -> int | None:
    """This pod's place among a stage's nodes, or None if no engine gave it one."""
    for name in ("RESLADDER_NODE_RANK", "JOB_COMPLETION_INDEX"):
        if text := os.environ.get(name):
            if not text.isdecimal() or int(text) >= nodes:
                raise BadInput(f"{name} must be from 0 to {nodes - 1}, not {text!r}")
            return int(text)
    return None


def own_address() -> str:
    """Kubernetes lists a pod's own name in /etc/hosts, so this needs no DNS."""
    name = os.environ.get("RESLADDER_NODE_ADDRESS") or socket.gethostname()
    try:
        return str(socket.getaddrinfo(name, None)[0][4][0])
    except socket.gaierror as error:
        raise ClusterError(
            f"node 0 cannot find its address from {name!r}: {error}. Set RESLADDER_NODE_ADDRESS"
        ) from error


def invite(store: Store, job: Job, missing: Callable[[], list[int]]) -> None:
    """Keep the job published until no node is missing."""
    key, deadline = _key(job.run, job.checkpoint), time.monotonic() + WAIT_SECONDS
    try:
        while absent := missing():
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"node(s) {absent} did not join within {WAIT_SECONDS} s. Check that there "
                    f"is room for {job.spec.loop.nodes} pods at once, and that they can connect"
                )
            job = job.replace(heartbeat=job.heartbeat + 1)
            store.storage.write(key, job.encode())
            time.sleep(2 * _POLL_SECONDS)
    finally:
        store.storage.unlink(key)


def invitations(store: Store, run: str, stage: str) -> Iterator[Job]:
    """Each try that node 0 begins. It ends when the stage has its result, made or reused."""
    seen, deadline = None, time.monotonic() + WAIT_SECONDS
    while not ((record := store.runs.read_stage(run, stage)) and record.is_current):
        if store.runs.is_cancelled(run):
            raise BadInput(f"{run!r} was cancelled")
        if record and record.is_bad_input:
            raise BadInput(record.message)
        job = _read(store, _key(run, record.checkpoint)) if record and record.checkpoint else None
        if job and seen and job != seen:
            yield job
            job, deadline = None, time.monotonic() + WAIT_SECONDS
        elif time.monotonic() > deadline:
            raise ClusterError(f"node 0 did not begin or finish within {WAIT_SECONDS} s")
        seen = job
        time.sleep(_POLL_SECONDS)


def _read(store: Store, key: str) -> Job | None:
    try:
        return Job.parse(store.storage.read(key), f"{store.uri}/{key}")
    except FileNotFoundError:
        return None


def _key(run: str, checkpoint: str) -> str:
    return f"runs/{run}/rendezvous-{PurePosixPath(checkpoint).name}.json"
