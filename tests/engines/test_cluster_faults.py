"""On real pods, on each engine, lost work is resumed and every other failure names its cause."""

import re
from datetime import timedelta

import numpy as np
import pytest
from safetensors.numpy import load
from support.cluster import ONE_RUNG, ended, evict, pods, record, running, until
from support.experiments import LADDER, weights, with_status

import resladder
from resladder.engines.following import ClusterRun
from resladder.store import Store

pytestmark = pytest.mark.cluster
STAGE = "train-ladder-8"


def step(run):
    """The step that the stage says it has reached, or 0."""
    found = record(run, STAGE)
    said = found.status == "running" and re.match(r"step ([\d,]+)", found.message)
    return int(said[1].replace(",", "")) if said else 0


def test_an_evicted_training_pod_resumes_with_nobody_waiting(
    on_cluster, engine, written, monkeypatch
):
    arms = {"ladder": {"rungs": [{"size": 8, "steps": 10_000}]}}
    assert on_cluster("submit", written(arms=arms), "--name", "hardy").status == 0
    reached = until(lambda: step("hardy"))
    for pod in running("hardy", STAGE) + running("hardy", "drive"):
        evict(pod)
    # However long the next pod takes, the run must not read as failed meanwhile.
    monkeypatch.setattr("resladder.store.records.SILENCE", timedelta(0))
    results = ended("hardy")
    assert results.status == "succeeded"
    assert results.state.records[STAGE].metrics["resumed_at_step"] >= reached
    if engine == "kubernetes":  # How a stage resumes is the same on every engine.
        assert on_cluster("rerun", "hardy", STAGE, "--name", "calm", "--wait").status == 0
        assert weights(resladder.read_run("calm")) == weights(results)


def test_two_pods_train_as_one_process_and_outlive_the_loss_of_either(cli, on_cluster, written):
    def node_of(pod):
        labels = pod["metadata"]["labels"]
        index = labels.get("batch.kubernetes.io/job-completion-index")
        return index or labels.get("resladder/node", "0")

    # So small a rate that rounding errors do not grow over the many steps.
    file = written(
        arms={"ladder": {"rungs": [{"size": 8, "steps": 3000}]}},
        solver=LADDER["solver"] | {"rate": 1e-5},
        net=LADDER["net"] | {"dropout": 0},  # Each process would draw its own masks.
        loop={"precision": "float32", "checkpoint_every": 100},
    )
    assert on_cluster("submit", file, "--name", "pair", "--set", "loop.nodes=2").status == 0
    single = load(weights(resladder.run(resladder.load_experiment(file), store="local")))
    reached = 0
    for node in "10":
        reached = until(lambda: (now := step("pair")) > reached and now)  # noqa: B023
        evict(next(pod for pod in running("pair", STAGE) if node_of(pod) == node))
        until(lambda: not step("pair"))

    results = ended("pair")
    assert results.status == "succeeded", cli("logs", "pair").out
    assert results.state.records[STAGE].metrics["resumed_at_step"] >= reached
    for name, tensor in load(weights(results)).items():
        np.testing.assert_allclose(tensor, single[name], atol=1e-4)


def test_bad_input_fails_once_and_says_what_to_do(on_cluster, engine, written):
    file = written(arms=ONE_RUNG, solver=LADDER["solver"] | {"rate": 1e6})
    reply = on_cluster("submit", file, "--name", "bad", "--wait")
    assert reply.status == 2
    shown = [line for line in reply.err.splitlines() if line.startswith("  | ")]
    assert shown[-1].startswith("  | resladder: the loss is no longer finite")
    assert all(line.startswith(("  | resladder: ", f"  | {STAGE}: ")) for line in shown)
    assert f"resladder rerun bad {STAGE} --downstream --engine {engine}" in reply.err
    assert (len(pods("bad", STAGE)), resladder.read_run("bad").status) == (1, "failed")


def test_a_memory_kill_and_a_timeout_are_named_with_nobody_waiting(on_cluster, written):
    arms = {name: {"rungs": [{"size": 8, "steps": n}]} for name, n in (("a", 1), ("b", 10**7))}
    troubled = {"train-a-8": {"memory": "128Mi"}, "train-b-8": {"timeout_seconds": 15}}
    assert on_cluster("submit", written(troubled, arms=arms), "--name", "troubled").status == 0
    until(lambda: with_status(resladder.read_run("troubled"), "failed") == troubled.keys())
    until(lambda: "ran past its timeout_seconds" in record("troubled", "train-b-8").message)
    until(lambda: "ran out of memory" in record("troubled", "train-a-8").message)
    assert len(pods("troubled", "train-a-8")) <= 1  # No retry. Our driver removes even the first.


def test_an_image_that_cannot_be_pulled_ends_the_wait(on_cluster, engine, written, monkeypatch):
    monkeypatch.setattr("resladder.engines.problems.PULL_PATIENCE_SECONDS", 0)
    file = written({"dataset": {"image": "localhost/Not-An-Image:1"}}, arms=ONE_RUNG)
    reply = on_cluster("submit", file, "--wait")
    assert reply.status == 1
    assert "\ndataset: the image localhost/Not-An-Image:1 cannot be pulled" in reply.err


def test_a_stage_with_no_node_says_so_and_fails_at_the_deadline(cli, on_cluster, engine, written):
    file = written({"dataset": {"node_selector": {"pool": "absent"}}}, arms=ONE_RUNG)
    assert on_cluster("submit", file, "--name", "stuck").status == 0
    late = ["--name", "late", "--set", "cluster.deadline_seconds=15"]
    assert on_cluster("submit", file, *late).status == 0
    until(lambda: "its pod is unschedulable" in cli("show", "stuck").out)
    assert cli("cancel", "stuck").status == 0
    assert ended("late").status == "failed"
    assert record("late", "dataset").message.startswith("the run passed its deadline")
    if engine != "kfp":  # That would notice only at its controller's next resync.
        following = ClusterRun(Store(), resladder.read_run("late").state.run)
        until(lambda: following.engine.status(following.handle).phase == "failed")
