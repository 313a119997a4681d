"""What keeps a pod from doing its work, when the stage inside it cannot say."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from resladder.engines.launch import Document
from resladder.engines.pods import TASK_LABEL

PULL_PATIENCE_SECONDS = 45
"""A registry may be down for a moment."""
_UNPULLABLE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")


class Trouble(NamedTuple):
    cause: str
    is_final: bool = False


class Troubles:
    """A pod that finds no node is named but waited for, since a node may yet come free."""

    def __init__(self) -> None:
        self._waiting_since: dict[str, float] = {}

    def among(self, pods: Iterable[Document]) -> dict[str, Trouble]:
        """By task. `pods` are oldest first, and only a task's latest counts."""
        latest = {pod["metadata"]["labels"].get(TASK_LABEL, ""): pod for pod in pods}
        return {
            task: trouble for task, pod in latest.items() if task and (trouble := self._of(pod))
        }

    def _of(self, pod: Document) -> Trouble | None:
        status = pod.get("status", {})
        for condition in status.get("conditions", ()):
            if condition.get("reason") == "Unschedulable":
                return Trouble(f"its pod is unschedulable: {condition.get('message', '')}")
        for container in [
            *status.get("initContainerStatuses", ()),
            *status.get("containerStatuses", ()),
        ]:
            if container["state"].get("terminated", {}).get("reason") == "OOMKilled":
                return Trouble(
                    "it ran out of memory (OOMKilled). Raise `memory` in cluster.pods", True
                )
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
            return Trouble(cause, time.monotonic() - since > PULL_PATIENCE_SECONDS)
        return None
