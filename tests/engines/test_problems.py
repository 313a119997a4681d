"""What is made of the states of pods."""

from datetime import timedelta

import pytest
from support.experiments import experiment

from resladder.engines.failures import record_failure
from resladder.engines.following import ClusterRun, explain_waits
from resladder.engines.interface import Status
from resladder.engines.logs import own_lines
from resladder.engines.problems import LOST, PodMonitor
from resladder.runs.drafts import new_run
from resladder.store import Store
from resladder.store.records import PAST_DEADLINE, StageRecord, now

EVICTED = {"reason": "Evicted", "message": "The node was low on resource: ephemeral-storage."}
OUT_OF_MEMORY = {"containerStatuses": [{"state": {"terminated": {"reason": "OOMKilled"}}}]}


def pod(status, node="0"):
    labels = {"resladder/task": "train", "batch.kubernetes.io/job-completion-index": node}
    return {"metadata": {"name": "pod", "labels": labels}, "status": status}


def test_an_image_that_cannot_be_pulled_is_given_up_on_in_time(monkeypatch):
    waiting = {"image": "absent:1", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    pods, monitor = [pod({"containerStatuses": [waiting]})], PodMonitor()
    assert not monitor.problems(pods)["train"].is_fatal
    monkeypatch.setattr("resladder.engines.problems.PULL_PATIENCE_SECONDS", -1)
    assert monitor.problems(pods)["train"].is_fatal


def test_the_third_eviction_for_disk_is_the_last():
    twice = [pod(EVICTED), pod(EVICTED), pod({})]
    assert not PodMonitor().problems(twice)["train"].is_fatal
    cause, is_fatal, _ = PodMonitor().problems([pod(EVICTED), *twice])["train"]
    assert (is_fatal, "Raise `disk`" in cause) == (True, True)


def test_a_retry_hides_a_problem_and_another_node_does_not():
    assert PodMonitor().problems([pod(OUT_OF_MEMORY), pod({})]) == {}
    assert PodMonitor().problems([pod(OUT_OF_MEMORY), pod({}, node="1")])["train"].is_fatal


LAUNCHER_LOG = """\
I1230 01:16:18.165535      14 main.go:67] Setting log level to: '1'
dataset: running
I1230 01:16:34.136399      14 launcher_v2.go:1230] ExecutorOutput: {
  "artifacts": {
  }
}
F1230 01:16:34.138140      14 main.go:58] failed to execute component: CAUSE
time=2026-12-30T01:16:35.001Z level=INFO msg="sub-process exited" argo=true
Error: exit status 1
"""


def test_a_launchers_lines_are_shown_only_if_it_failed_itself():
    assert own_lines(LAUNCHER_LOG.replace("CAUSE", "exit status 2")) == "dataset: running\n"
    assert own_lines(LAUNCHER_LOG).splitlines() == [
        "dataset: running",
        "KFP's launcher failed: failed to execute component: CAUSE",
    ]


def test_a_task_that_failed_after_its_stage_is_blamed_and_not_the_next(source):
    store = Store()
    run = new_run(experiment(source), "run").record(store)
    store.runs.write_stage("run", StageRecord(stage=run.stages[0], status="done"))
    record_failure(store, "run", {"dataset": "the upload failed"}, "it ended")
    records = store.runs.state("run").records.values()
    failed = [(r.stage.name, r.message) for r in records if r.status == "failed"]
    assert failed == [("dataset", "the upload failed")]


def test_a_run_past_its_deadline_has_failed_though_no_pod_said_so(source):
    store, run = Store(), new_run(experiment(source), "run").run
    placed = run.replace(engine="kfp", placement={"deadline_seconds": "60"})
    store.runs.create(placed)
    assert store.runs.state("run").status == "pending"
    store.runs.update(placed.replace(created=run.created - timedelta(seconds=61)))
    state = store.runs.state("run")
    assert (state.status, state.records["dataset"].message) == ("failed", PAST_DEADLINE)


@pytest.fixture
def silent(source, monkeypatch):
    """A store with a run on a cluster, whose second stage has stopped writing its record."""
    store, run = Store(), new_run(experiment(source), "run").run
    store.runs.create(run.replace(engine="argo", placement={"engine": "argo", "handle": "run-1"}))
    for stage, status in ((run.stages[0], "done"), (run.stages[1], "running")):
        store.runs.write_stage("run", StageRecord(stage=stage, status=status, started=now()))
    monkeypatch.setattr("resladder.store.records.SILENCE", timedelta(0))
    return store


def test_a_stage_waits_for_its_next_pod_until_the_engine_gives_up(silent):
    state = silent.runs.state("run")
    assert (state.status, state.records["train-ladder-8"].status) == ("running", "pending")
    record_failure(silent, "run", {}, "it ended")
    state = silent.runs.state("run")
    assert (state.status, state.records["train-ladder-8"].message) == ("failed", LOST)


@pytest.mark.parametrize("phase", ["running", "failed"])
def test_show_asks_the_engine_whether_a_next_pod_will_come(silent, monkeypatch, phase):
    monkeypatch.setattr(ClusterRun, "problems", lambda _: {})
    monkeypatch.setattr("resladder.engines.argo.engine.Argo.status", lambda *_: Status(phase))
    assert explain_waits(silent, silent.runs.state("run")).status == phase
