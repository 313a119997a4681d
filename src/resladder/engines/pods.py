"""A task as a pod that meets the `restricted` security standard."""

from resladder.engines.launch import COMMAND, Document, Task

USER = 65532
TASK_LABEL = "resladder/task"
MANAGED = {"app.kubernetes.io/managed-by": "resladder"}
NO_PRIVILEGES = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
S3_KEYS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_ENDPOINT_URL",
    "AWS_DEFAULT_REGION",
)


def pod_spec(task: Task, secret: str) -> Document:
    pod = task.pod
    gpus = {"nvidia.com/gpu": str(pod.gpus)} if pod.gpus else {}
    mounts: dict[str, tuple[str, Document]] = {"scratch": ("/tmp", {})}
    if pod.shared_memory:
        mounts["shared-memory"] = "/dev/shm", {"medium": "Memory", "sizeLimit": pod.shared_memory}
    container = {
        "name": "main",
        "image": task.image,
        "command": list(COMMAND),
        "args": task.arguments,
        "env": [{"name": name, "value": value} for name, value in task.environment.items()],
        "envFrom": [{"secretRef": {"name": secret, "optional": True}}],
        "resources": {
            "requests": {"cpu": pod.cpu, "memory": pod.memory},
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
