"""One pod's part in a stage, which may span several.

For a train stage with `loop.nodes: N`, an engine starts N pods with the same command, each with
its rank, 0 to N - 1, in RESLADDER_NODE_RANK (or JOB_COMPLETION_INDEX, as in an Indexed Job).
They need the store and TCP connections to each other, but no Service or DNS. Node 0 is reached at
RESLADDER_NODE_ADDRESS, or else at the address of its own host name. When one pod is lost, the
others exit with status 1. The engine starts them again, together or one by one and in any order.
"""

from importlib import import_module

from resladder.errors import BadInput, Interrupted
from resladder.experiment.specs import Stage
from resladder.runtime import rendezvous
from resladder.runtime.recorder import Observer
from resladder.runtime.runner import run_stage
from resladder.scratch import scratch_folder
from resladder.store import Store
from resladder.store.records import Run, StageRecord


def run_node(store: Store, run: Run, stage: Stage, observe: Observer) -> StageRecord:
    """`run_stage` for any pod of any stage. Every node returns the finished stage's record.

    Only node 0 writes to the store. The others stay until it has recorded the result, since it
    would need them again if it were lost before that.
    """
    nodes = stage.nodes
    rank = rendezvous.node_rank(nodes) if nodes > 1 else 0
    if rank is None:
        raise BadInput(
            f"loop.nodes is {nodes}, and this pod has no RESLADDER_NODE_RANK. "
            "Start it through an engine that runs several nodes, or unset loop.nodes"
        )
    if rank == 0:
        return run_stage(store, run, stage, observe)
    # By name, as stages are, since it imports torch and the engines that come here must not.
    distributed = import_module("resladder.runtime.distributed")

    try:
        for job in rendezvous.invitations(store, run.name, stage.name):
            with scratch_folder() as scratch:
                distributed.join(job, rank, store, scratch)
    except KeyboardInterrupt:
        raise Interrupted("interrupted") from None
    record = store.runs.read_stage(run.name, stage.name)
    assert record
    observe(record)
    return record
