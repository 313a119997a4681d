"""A training stage that spans two nodes, each a process that reaches the other on loopback."""

import os
import re
import signal
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch
from safetensors.torch import load
from support.experiments import LADDER, experiment, until, weights
from support.processes import exit_status, forked

import resladder
from resladder import BadInput
from resladder.errors import ClusterError
from resladder.runs.drafts import new_run
from resladder.runtime import rendezvous, worker
from resladder.runtime.nodes import run_node
from resladder.store import Store
from resladder.store.records import StageRecord

STAGE, CHECKPOINT = "train-ladder-16", "checkpoints/abc"


def plan(source, **loop):
    arms = {"ladder": {"rungs": [{"size": 16, "steps": 400, "solver": {"rate": 0.001}}]}}
    net = LADDER["net"] | {"dropout": 0}  # Each process would draw its own masks.
    return experiment(source, net=net, arms=arms, loop={"precision": "float32", **loop})


@pytest.fixture
def recorded(source):
    """The store, the run as a cluster's engine would record it, and its train stage."""
    store = Store()
    run = new_run(plan(source, nodes=2, checkpoint_every=20), "two").run
    store.runs.create(run := run.replace(engine="kubernetes"))
    return store, run, next(stage for stage in run.stages if stage.name == STAGE)


@pytest.fixture
def start_node():
    with ExitStack() as stack:

        def start(rank):
            command = "task", "stage", "--store=resladder-store", "--run=two", "--stage", STAGE
            variables = {"JOB_COMPLETION_INDEX": str(rank), "RESLADDER_NODE_ADDRESS": "127.0.0.1"}
            return stack.enter_context(
                forked(*command, log=f"node-{rank}.log", variables=variables)
            )

        yield start


def processes_here():
    """The command lines of training processes that work on this test's store."""
    lines = subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True).stdout
    return [line for line in lines.splitlines() if worker.__name__ in line and os.getcwd() in line]


def test_two_nodes_resume_after_either_is_lost_and_match_one_process(source, recorded, start_node):
    store, run, _ = recorded
    alone = resladder.run(plan(source), "one")
    run_node(store, run, run.stages[0], lambda _: None)

    def checkpoints():
        return [path.stat().st_mtime_ns for path in Path(store.uri).glob("checkpoints/*/checkp*")]

    # Neither ending is that of a node which waited out its peer's silence.
    for lost, how, ending in (
        (1, signal.SIGTERM, r"stopped at step \d+ of 400, with a checkpoint$"),
        (0, signal.SIGKILL, r"^resladder: lost contact with node 0$"),
    ):
        before, nodes = checkpoints(), [start_node(0), start_node(1)]
        until(lambda before=before: checkpoints() != before)
        assert len(processes_here()) == 2
        os.kill(nodes[lost].pid, how)
        assert exit_status(nodes[1 - lost]) == 1
        assert re.search(ending, Path(f"node-{1 - lost}.log").read_text().splitlines()[-1])
        assert store.runs.read_stage("two", STAGE).status == "running"
        until(lambda: not processes_here())

    assert [exit_status(node) for node in [start_node(1), start_node(0)]] == [0, 0]
    record = store.runs.read_stage("two", STAGE)
    assert record.status == "done"
    assert record.metrics["resumed_at_step"] > 20
    assert record.metrics["top1"] == alone.state.records[STAGE].metrics["top1"]
    trained = load(store.artifacts.open(record.artifact).read("model.safetensors"))
    torch.testing.assert_close(trained, load(weights(alone)), rtol=1e-3, atol=1e-4)
    assert not [*Path(store.uri).glob("runs/two/rendezvous*")]


@pytest.fixture
def as_node_1(monkeypatch):
    monkeypatch.setenv("RESLADDER_NODE_RANK", "1")
    monkeypatch.setenv("JOB_COMPLETION_INDEX", "0")
    monkeypatch.setattr(rendezvous, "_POLL_SECONDS", 0.01)


def job_of(stage, port):
    where = {"run": "two", "checkpoint": CHECKPOINT, "host": "127.0.0.1", "port": port}
    return rendezvous.Job(work="none:none", spec=stage.spec, inputs={}, **where)


def test_the_other_nodes_succeed_when_the_stage_is_reused(recorded, as_node_1):
    store, run, stage = recorded
    store.runs.write_stage("two", StageRecord(stage=stage, status="reused"))
    assert run_node(store, run, stage, lambda _: None).status == "reused"


def test_the_other_nodes_share_bad_input_and_cancellation(recorded, as_node_1):
    store, run, stage = recorded
    failed = StageRecord(stage=stage, status="failed", message="too few", is_bad_input=True)
    store.runs.write_stage("two", failed)
    with pytest.raises(BadInput, match="too few"):
        run_node(store, run, stage, lambda _: None)
    store.runs.cancel("two")
    with pytest.raises(BadInput, match="cancelled"):
        run_node(store, run, stage, lambda _: None)


def test_an_address_from_an_earlier_try_is_never_used(recorded, as_node_1, monkeypatch):
    store, _, stage = recorded
    store.runs.write_stage("two", StageRecord(stage=stage, status="running", checkpoint=CHECKPOINT))
    store.storage.write("runs/two/rendezvous-abc.json", job_of(stage, port=1).encode())
    with monkeypatch.context() as patch:
        patch.setattr(rendezvous, "WAIT_SECONDS", 0.1)
        with pytest.raises(ClusterError, match="node 0 did not begin"):
            next(rendezvous.invitations(store, "two", STAGE))

    missing = [1]
    node_0 = threading.Thread(
        target=rendezvous.invite, args=(store, job_of(stage, port=2), lambda: missing)
    )
    node_0.start()
    try:
        assert next(rendezvous.invitations(store, "two", STAGE)).port == 2
    finally:
        missing.clear()
        node_0.join()


def test_node_0_names_the_nodes_that_never_came(recorded, as_node_1, monkeypatch):
    store, _, stage = recorded
    monkeypatch.setattr(rendezvous, "WAIT_SECONDS", 0.05)
    with pytest.raises(ClusterError, match=r"node\(s\) \[1\] did not join"):
        rendezvous.invite(store, job_of(stage, port=1), lambda: [1])
    assert not [*Path(store.uri).glob("runs/two/rendezvous*")]


@pytest.mark.parametrize(("rank", "cause"), [("", "has no RESLADDER_NODE_RANK"), ("2", "0 to 1")])
def test_a_pod_without_a_valid_rank_is_refused(recorded, rank, cause, monkeypatch):
    monkeypatch.setenv("RESLADDER_NODE_RANK", rank)
    monkeypatch.delenv("JOB_COMPLETION_INDEX", raising=False)
    with pytest.raises(BadInput, match=cause):
        run_node(*recorded, lambda _: None)
