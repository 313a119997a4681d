"""The kubernetes engine: a driver Job, which starts one Job a stage. Nightly, it is a CronJob."""

from resladder.engines.client import Kind, Missing
from resladder.engines.interface import Phase
from resladder.engines.launch import Document, Launch, Task, literal, object_name
from resladder.engines.pods import MANAGED, TASK_LABEL, pod_spec
from resladder.engines.resources import KEEP_SECONDS, ResourceEngine, metadata
from resladder.engines.timetable import LATEST_START_SECONDS, Timetable
from resladder.errors import BadInput, RunFailed

JOBS = Kind("batch", "v1", "jobs")
DRIVER_LABEL = "resladder/driver"
_JOB_LABELS = {"JOB": "batch.kubernetes.io/job-name", "UID": "batch.kubernetes.io/controller-uid"}


class Kubernetes(ResourceEngine):
    RUNS = JOBS
    SCHEDULES = Kind("batch", "v1", "cronjobs")

    def documents(self, launch: Launch, timetable: Timetable | None = None) -> list[Document]:
        job = _driver_spec(launch)
        if timetable is None:
            return [
                {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata(launch), "spec": job}
            ]
        spec = {
            "schedule": timetable.cron,
            "timeZone": timetable.timezone,
            "concurrencyPolicy": "Forbid",
            "startingDeadlineSeconds": LATEST_START_SECONDS,
            "jobTemplate": {"spec": job},
        }
        return [
            {
                "apiVersion": "batch/v1",
                "kind": "CronJob",
                "metadata": metadata(launch),
                "spec": spec,
            }
        ]

    def timetable(self, spec: Document) -> tuple[str, str]:
        return spec["schedule"], spec.get("timeZone", "")

    def phase(self, handle: str) -> Phase:
        try:
            return job_phase(self.namespace.get(JOBS, handle))[0]
        except Missing:
            return "failed"

    def pod_selectors(self, handle: str) -> list[str]:
        return [f"{_JOB_LABELS['JOB']}={handle}", f"{DRIVER_LABEL}={handle}"]


ENGINE = Kubernetes


def job_phase(job: Document) -> tuple[Phase, str]:
    """With the reason, if it failed."""
    for condition in job.get("status", {}).get("conditions", ()):
        if condition["status"] == "True" and condition["type"] in ("Complete", "Failed"):
            return "succeeded" if condition["type"] == "Complete" else "failed", condition["reason"]
    return "running", ""


def stage_job(launch: Launch, task: Task, driver: str, driver_uid: str) -> Document:
    """The driver's Job owns it, so removing that removes the whole run from the cluster."""
    labels = {**MANAGED, DRIVER_LABEL: driver, TASK_LABEL: task.name}
    spec = _job_spec(launch, task, labels)
    spec["template"]["spec"] |= {
        "serviceAccountName": launch.cluster.service_account or "resladder-stage",
        "automountServiceAccountToken": False,
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": object_name(f"{driver}-{task.name}", 63),
            "labels": labels,
            "ownerReferences": [
                {"apiVersion": "batch/v1", "kind": "Job", "name": driver, "uid": driver_uid}
            ],
        },
        "spec": spec,
    }


def _driver_spec(launch: Launch) -> Document:
    run = (
        f"--opening={launch.opening_json()}"
        if launch.opening
        else f"--run={literal(launch.run.name)}"
    )
    task = launch.light_task("drive", run, "--handle=$(JOB)", "--uid=$(UID)", retries=10)
    spec = _job_spec(launch, task, {**MANAGED, TASK_LABEL: task.name})
    pod = spec["template"]["spec"]
    pod["serviceAccountName"] = "resladder-driver"
    pod["containers"][0]["env"] += [
        {"name": name, "valueFrom": {"fieldRef": {"fieldPath": f"metadata.labels['{label}']"}}}
        for name, label in _JOB_LABELS.items()
    ]
    return spec | {"ttlSecondsAfterFinished": KEEP_SECONDS}


def _job_spec(launch: Launch, task: Task, labels: dict[str, str]) -> Document:
    final = {"operator": "In", "values": [BadInput.exit_status, RunFailed.exit_status]}
    timeout = task.pod.timeout_seconds
    return {
        "backoffLimit": task.pod.retries,
        **({"activeDeadlineSeconds": timeout} if timeout else {}),
        "podFailurePolicy": {
            "rules": [
                {
                    "action": "Ignore",
                    "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}],
                },
                {"action": "FailJob", "onExitCodes": final},
            ]
        },
        "template": {
            "metadata": {"labels": labels},
            "spec": {"restartPolicy": "Never", **pod_spec(task, launch.cluster.secret)},
        },
    }
