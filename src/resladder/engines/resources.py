"""What Kubernetes and Argo share: a run is one object in the cluster, and a schedule another."""

from abc import ABC, abstractmethod
from typing import ClassVar

from resladder.engines.client import Kind, Namespace, Taken
from resladder.engines.interface import Schedule
from resladder.engines.launch import Launch, Target
from resladder.engines.names import object_name
from resladder.engines.pods import MANAGED, Document
from resladder.engines.timetable import LATEST_START_SECONDS
from resladder.errors import BadInput

SERIES = "resladder/series"
KEEP_SECONDS = 7 * 24 * 3600
"""How long a finished run's pods, and so its logs, stay in the cluster."""
SCHEDULE_POLICY = {
    "concurrencyPolicy": "Forbid",
    "startingDeadlineSeconds": LATEST_START_SECONDS,
    # The defaults, 3 and 1, would remove a nightly run's pods long before KEEP_SECONDS.
    "successfulJobsHistoryLimit": 50,
    "failedJobsHistoryLimit": 50,
}
"""These fields are the same in a CronJob and a CronWorkflow."""


def metadata(launch: Launch) -> Document:
    named = {"annotations": {SERIES: launch.series}} if launch.request and launch.series else {}
    return {
        "name": launch.title,
        "namespace": launch.target.namespace,
        "labels": {**MANAGED},
        **named,
    }


class ResourceEngine(ABC):
    RUNS: ClassVar[Kind]
    SCHEDULES: ClassVar[Kind]

    def __init__(self, target: Target) -> None:
        self.namespace = Namespace(target.namespace)

    @abstractmethod
    def documents(self, launch: Launch) -> list[Document]: ...

    @abstractmethod
    def timetable(self, spec: Document) -> tuple[str, str]:
        """The cron fields and the time zone in a schedule's spec."""

    def start(self, launch: Launch) -> str:
        self.namespace.create(self.RUNS, *self.documents(launch))
        return launch.title

    def schedule(self, launch: Launch) -> None:
        (body,) = self.documents(launch)
        try:
            self.namespace.create(self.SCHEDULES, body)
        except Taken:
            old = self._schedule(launch.series or "")
            body["spec"]["suspend"] = old["spec"].get("suspend", False)
            self.namespace.replace(self.SCHEDULES, old | {"spec": body["spec"]})

    def schedules(self) -> list[Schedule]:
        return [
            Schedule(name, *self.timetable(body["spec"]), body["spec"].get("suspend", False))
            for name, body in self._by_name().items()
        ]

    def suspend(self, name: str, *, suspended: bool) -> None:
        body = self._schedule(name)
        body["spec"]["suspend"] = suspended
        self.namespace.replace(self.SCHEDULES, body)

    def unschedule(self, name: str) -> None:
        """A run in progress goes on, and earlier runs keep their pods."""
        own_name = self._schedule(name)["metadata"]["name"]
        self.namespace.delete(self.SCHEDULES, own_name, with_dependents=False)

    def _by_name(self) -> dict[str, Document]:
        found = self.namespace.find(self.SCHEDULES, ",".join(map("=".join, MANAGED.items())))
        return {
            body["metadata"].get("annotations", {}).get(SERIES, body["metadata"]["name"]): body
            for body in found
            if "deletionTimestamp" not in body["metadata"]
        }

    def _schedule(self, name: str) -> Document:
        if body := self._by_name().get(name):
            return body
        raise BadInput(
            f"resladder has no schedule {name!r} (object {object_name(name)}) in namespace "
            f"{self.namespace.name!r}. See `resladder schedule --list`"
        )
