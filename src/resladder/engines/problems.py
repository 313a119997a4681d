"""What keeps a pod from doing its work, when the stage inside it cannot say."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from resladder.engines.pods import NODE_LABEL, TASK_LABEL, Document

OUT_OF_MEMORY = "it ran out of memory (OOMKilled). Raise `memory` in cluster.pods"
OUT_OF_DISK = "its pod was evicted for lack of disk. Raise `disk` in cluster.pods"
TIMED_OUT = "it ran past its timeout_seconds. Raise that in cluster.pods"
LOST = "its pod was evicted or deleted, and no try is left. Raise `retries` in cluster.pods"
PULL_PATIENCE_SECONDS = 45
"""A registry may be down for a moment."""
DISK_EVICTIONS = 3
"""Kubernetes counts an eviction as a pre-emption, and would start the pod again without end."""
DISK_SIGNS = ("ephemeral", "DiskPressure", "inodes")
"""Words in the message of an eviction for lack of disk."""
_UNPULLABLE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_INDEX_LABEL = "batch.kubernetes.io/job-completion-index"


class Problem(NamedTuple):
    cause: str
    is_fatal: bool = False
    is_waiting: bool = False
    """The pod has not started."""


class PodMonitor:
    """Finds the problems of pods. An unschedulable one is not fatal, since a node may come free."""

    def __init__(self) -> None:
        self._waiting_since: dict[str, float] = {}

    def problems(self, pods: Sequence[Document]) -> dict[str, Problem]:
        """The worst problem of each task. `pods` are oldest first, and a retry replaces a pod."""
        latest = {_place(pod): pod for pod in pods}
        found = [(task, p) for (task, _), pod in latest.items() if (p := self._problem(pod))]
        for (task, _), count in Counter(map(_place, filter(_ran_out_of_disk, pods))).items():
            found.append((task, Problem(OUT_OF_DISK, count >= DISK_EVICTIONS)))
        return {task: p for task, p in sorted(found, key=lambda pair: pair[1].is_fatal) if task}

    def _problem(self, pod: Document) -> Problem | None:
        status = pod.get("status", {})
        if status.get("reason") == "DeadlineExceeded":
            return Problem(TIMED_OUT, is_fatal=True)
        for condition in status.get("conditions", ()):
            if condition.get("reason") == "Unschedulable":
                cause = f"its pod is unschedulable: {condition.get('message', '')}"
                return Problem(cause, is_waiting=True)
        for container in [
            *status.get("initContainerStatuses", ()),
            *status.get("containerStatuses", ()),
        ]:
            if container["state"].get("terminated", {}).get("reason") == "OOMKilled":
                return Problem(OUT_OF_MEMORY, is_fatal=True)
            waiting = container["state"].get("waiting", {})
            if (reason := waiting.get("reason")) in _UNPULLABLE:
                cause = (
                    f"the image {container['image']} cannot be pulled. Check --registry and --tag"
                )
            elif reason == "CreateContainerConfigError":
                cause = f"its container cannot start: {waiting.get('message', '')}"
            else:
                continue
            since = self._waiting_since.setdefault(pod["metadata"]["name"], time.monotonic())
            return Problem(cause, time.monotonic() - since > PULL_PATIENCE_SECONDS, is_waiting=True)
        return None


def _place(pod: Document) -> tuple[str, str]:
    """The pod's task, and which of that task's nodes it is."""
    labels = pod["metadata"]["labels"]
    return labels.get(TASK_LABEL, ""), labels.get(_INDEX_LABEL) or labels.get(NODE_LABEL, "0")


def _ran_out_of_disk(pod: Document) -> bool:
    status = pod.get("status", {})
    message = status.get("message", "")
    return status.get("reason") == "Evicted" and any(sign in message for sign in DISK_SIGNS)
