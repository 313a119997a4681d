"""The Jobs of the kubernetes engine: the driver's, and one for each stage."""

from resladder.engines.client import Kind
from resladder.engines.interface import Status
from resladder.engines.launch import DRIVE, Launch
from resladder.engines.names import object_name
from resladder.engines.pods import (
    DRIVER_LABEL,
    JOB_LABEL,
    MANAGED,
    Document,
    Task,
    field_variable,
    pod_spec,
)
from resladder.engines.resources import KEEP_SECONDS
from resladder.errors import BadInput, RunFailed

JOBS = Kind("batch", "v1", "jobs")
_UID_LABEL = "batch.kubernetes.io/controller-uid"
_DRIVER_GRACE_SECONDS = 600
"""How long the driver outlives the run's deadline, so that it can record why the run failed."""


def job_status(job: Document) -> Status:
    """A failed Job's message begins with its reason, such as DeadlineExceeded."""
    for condition in job.get("status", {}).get("conditions", ()):
        if (condition["type"], condition["status"]) == ("Complete", "True"):
            return Status("succeeded")
        if (condition["type"], condition["status"]) == ("Failed", "True"):
            return Status("failed", f"{condition['reason']}: {condition.get('message', '')}")
    return Status("running")


def driver_spec(launch: Launch) -> Document:
    deadline = launch.deadline_seconds
    options = [launch.run_option, "--handle=$(JOB)", "--uid=$(UID)"]
    options += [f"--deadline={deadline}"] if deadline else []
    task = launch.opening_task(DRIVE, *options, retries=10)
    spec = _job_spec(launch, task, MANAGED, deadline and deadline + _DRIVER_GRACE_SECONDS)
    pod = spec["template"]["spec"]
    pod["serviceAccountName"] = "resladder-driver"
    pod["containers"][0]["env"] += [
        field_variable(name, f"metadata.labels['{label}']")
        for name, label in (("JOB", JOB_LABEL), ("UID", _UID_LABEL))
    ]
    return spec | {"ttlSecondsAfterFinished": KEEP_SECONDS}


def stage_job(
    launch: Launch, task: Task, driver: str, driver_uid: str, seconds_left: int | None
) -> Document:
    """The driver's Job owns it, so removing that removes the whole run from the cluster."""
    labels = {**MANAGED, DRIVER_LABEL: driver, **task.labels}
    timeout = min(filter(None, [task.pod.timeout_seconds, seconds_left]), default=None)
    spec = _job_spec(launch, task, labels, timeout)
    spec["template"]["spec"] |= {
        "serviceAccountName": launch.cluster.service_account or "resladder-stage",
        "automountServiceAccountToken": False,
    }
    longest_name = 63
    if task.nodes > 1:
        # The other pods exit when one is lost, so each loss counts against every index.
        spec |= {
            "completionMode": "Indexed",
            "completions": task.nodes,
            "parallelism": task.nodes,
            "backoffLimit": task.pod.retries * task.nodes,
        }
        longest_name -= len(f"-{task.nodes}")  # A pod's host name is the Job's and its index.
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": object_name(f"{driver}-{task.name}", longest_name),
            "labels": labels,
            "ownerReferences": [
                {"apiVersion": "batch/v1", "kind": "Job", "name": driver, "uid": driver_uid}
            ],
        },
        "spec": spec,
    }


def _job_spec(launch: Launch, task: Task, labels: dict[str, str], timeout: int | None) -> Document:
    final = {"operator": "In", "values": [BadInput.exit_status, RunFailed.exit_status]}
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
            "metadata": {"labels": labels | task.labels},
            "spec": {"restartPolicy": "Never", **pod_spec(task, launch.cluster.secret)},
        },
    }
