"""What is made of the states of pods."""

from resladder.engines.problems import PodMonitor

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
    cause, is_fatal = PodMonitor().problems([pod(EVICTED), *twice])["train"]
    assert (is_fatal, "Raise `disk`" in cause) == (True, True)


def test_a_retry_hides_a_problem_and_another_node_does_not():
    assert PodMonitor().problems([pod(OUT_OF_MEMORY), pod({})]) == {}
    assert PodMonitor().problems([pod(OUT_OF_MEMORY), pod({}, node="1")])["train"].is_fatal
