"""A task, and its pod, which meets the `restricted` security standard."""

import math
from dataclasses import dataclass, field
from typing import Any

from resladder.experiment.cluster import Pod

Document = dict[str, Any]
COMMAND = ["resladder"]
USER = 65532
TASK_LABEL = "resladder/task"
NODE_LABEL = "resladder/node"
MANAGED = {"app.kubernetes.io/managed-by": "resladder"}
NO_PRIVILEGES = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
S3_KEYS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_ENDPOINT_URL",
    "AWS_DEFAULT_REGION",
)
OWN_PREFIX = "RESLADDER_"
"""With this before them, the S3 variables reach our process and steer nothing else in the pod."""
FINAL = "resladder-final"
"""In a container's termination message, this says that another try would fail alike."""
JOB_LABEL = "batch.kubernetes.io/job-name"
DRIVER_LABEL = "resladder/driver"
RUN_LABELS = {
    "kubernetes": (JOB_LABEL, DRIVER_LABEL),
    "argo": ("workflows.argoproj.io/workflow",),
    "kfp": ("pipeline/runid",),
}
"""By engine, the labels whose value on a pod is its run's handle."""


@dataclass(frozen=True)
class Task:
    """A `resladder task` command, and the pod that it needs."""

    name: str
    image: str
    arguments: list[str]
    pod: Pod
    after: list[str] = field(default_factory=list)
    gate: str | None = None
    """The task that says whether this one is needed."""
    processes: int = 1
    nodes: int = 1
    """How many pods run the command together."""
    node: int | None = None
    """Which of them this is, on an engine that starts each as a task of its own."""

    @property
    def labels(self) -> dict[str, str]:
        return {TASK_LABEL: self.name} | ({NODE_LABEL: str(self.node)} if self.node else {})

    @property
    def environment(self) -> dict[str, str]:
        cpu = self.pod.cpu
        cores = float(cpu.removesuffix("m")) / (1000 if cpu.endswith("m") else 1)
        # torch would start a thread for each of the machine's cores, not for each of the pod's.
        variables = {"OMP_NUM_THREADS": max(1, math.ceil(cores / self.processes))}
        if self.pod.gpus:
            variables["RESLADDER_GPUS"] = self.pod.gpus
        if self.node is not None:
            variables["RESLADDER_NODE_RANK"] = self.node
        return {name: str(value) for name, value in variables.items()}


def selectors(engine: str, handle: str) -> list[str]:
    """The label selectors that find a run's pods."""
    return [f"{label}={handle}" for label in RUN_LABELS[engine]]


def field_variable(name: str, path: str) -> Document:
    """An environment variable that holds one of the pod's own fields."""
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def pod_spec(task: Task, secret: str) -> Document:
    pod = task.pod
    gpus = {"nvidia.com/gpu": str(pod.gpus)} if pod.gpus else {}
    mounts: dict[str, tuple[str, Document]] = {"scratch": ("/tmp", {})}
    if pod.shared_memory:
        mounts["shared-memory"] = "/dev/shm", {"medium": "Memory", "sizeLimit": pod.shared_memory}
    variables: list[Document] = [{"name": k, "value": v} for k, v in task.environment.items()]
    if task.nodes > 1:
        variables.append(field_variable("RESLADDER_NODE_ADDRESS", "status.podIP"))
    container = {
        "name": "main",
        "image": task.image,
        "command": list(COMMAND),
        "args": task.arguments,
        "env": variables,
        "envFrom": [{"secretRef": {"name": secret, "optional": True}}],
        "resources": {
            "requests": {"cpu": pod.cpu, "memory": pod.memory, "ephemeral-storage": pod.disk},
            "limits": {"memory": pod.memory, **gpus},
        },
        "securityContext": {**NO_PRIVILEGES, "readOnlyRootFilesystem": True},
        "volumeMounts": [{"name": name, "mountPath": path} for name, (path, _) in mounts.items()],
    }
    placement = {
        "nodeSelector": dict(pod.node_selector),
        "tolerations": [toleration.model_dump(exclude_none=True) for toleration in pod.tolerations],
        "imagePullSecrets": [{"name": name} for name in pod.pull_secrets],
    }
    return {
        "containers": [container],
        "volumes": [{"name": name, "emptyDir": kind} for name, (_, kind) in mounts.items()],
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER,
            "runAsGroup": USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        **{key: value for key, value in placement.items() if value},
    }
