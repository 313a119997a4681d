"""The kubernetes engine. A run is the driver's Job, and a schedule is a CronJob."""

from contextlib import suppress

from resladder.engines.client import Kind, Missing
from resladder.engines.interface import Status
from resladder.engines.kubernetes.jobs import JOBS, driver_spec, job_status
from resladder.engines.launch import Launch
from resladder.engines.pods import Document
from resladder.engines.resources import SCHEDULE_POLICY, ResourceEngine, metadata


class Kubernetes(ResourceEngine):
    RUNS = JOBS
    SCHEDULES = Kind("batch", "v1", "cronjobs")

    def documents(self, launch: Launch) -> list[Document]:
        kind, spec = "Job", driver_spec(launch)
        if timetable := launch.timetable:
            when = {"schedule": timetable.cron, "timeZone": timetable.timezone}
            kind, spec = "CronJob", {**when, **SCHEDULE_POLICY, "jobTemplate": {"spec": spec}}
        return [
            {"apiVersion": "batch/v1", "kind": kind, "metadata": metadata(launch), "spec": spec}
        ]

    def timetable(self, spec: Document) -> tuple[str, str]:
        return spec["schedule"], spec.get("timeZone", "")

    def status(self, handle: str) -> Status:
        try:
            return job_status(self.namespace.get(JOBS, handle))
        except Missing:
            return Status("failed", "its Job has been removed")

    def stop(self, handle: str) -> None:
        with suppress(Missing):
            self.namespace.delete(JOBS, handle)


ENGINE = Kubernetes
