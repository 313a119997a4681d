"""What a KFP task asks of Kubernetes itself, with the permissions that KFP gives its pods."""

import os
from datetime import datetime
from pathlib import Path

from resladder.engines.argo.failures import RETRY_EXPRESSION
from resladder.engines.client import WORKFLOWS, Namespace
from resladder.engines.logs import own_lines
from resladder.engines.pods import TASK_LABEL, Document, selectors
from resladder.engines.problems import LOST, PodMonitor
from resladder.store.records import now

SETS_RETRY_POLICY = "RESLADDER_SET_RETRY_POLICY"
"""The variable that tells a task to call `set_retry_policy`."""
PID_FILE = Path("/tmp/resladder-task.pid")
"""Where a task leaves its process id for the hook below."""
_STOP_TASK = f"task=$(cat {PID_FILE}) && kill $task && while kill -0 $task; do sleep 0.2; done"
_LOG_LINES = 30


def set_retry_policy() -> None:
    """Make this pod's Workflow resume a task whose pod is evicted, and give up on bad input.

    Before 2.18 a pipeline cannot ask to retry both failed and lost pods, and an eviction may count
    as either. KFP's launcher also ends the container as soon as it is told to stop, so a hook tells
    our process first, and waits for its checkpoint. Only tasks that ask for retries are changed.
    """
    namespace = Namespace.of_this_pod()
    name = namespace.pod(os.environ["KFP_POD_NAME"])["metadata"]["ownerReferences"][0]["name"]
    templates = namespace.get(WORKFLOWS, name)["spec"]["templates"]
    for template in templates:
        if "container" in template and "retryStrategy" in template:
            template["retryStrategy"] |= {"retryPolicy": "Always", "expression": RETRY_EXPRESSION}
            hook = {"exec": {"command": ["sh", "-c", _STOP_TASK]}}
            template["container"]["lifecycle"] = {"preStop": hook}
    namespace.patch(WORKFLOWS, name, {"spec": {"templates": templates}})


def examine(handle: str) -> tuple[dict[str, str], float]:
    """Why each of a run's unfinished tasks ended, and the seconds since its first pod was made."""
    namespace = Namespace.of_this_pod()
    pods = namespace.pods(selectors("kfp", handle))
    causes = {task: problem.cause for task, problem in PodMonitor().problems(pods).items()}
    for task, pod in {_task(pod): pod for pod in pods}.items():
        if task not in causes and pod["status"].get("phase") == "Failed":
            log = own_lines(namespace.log(pod["metadata"]["name"], _LOG_LINES))
            is_killed = _exit_status(pod) in (137, 143) or not log
            causes[task] = LOST if is_killed else log.splitlines()[-1]
    began = min(
        (datetime.fromisoformat(p["metadata"]["creationTimestamp"]) for p in pods), default=now()
    )
    return causes, (now() - began).total_seconds()


def _task(pod: Document) -> str:
    """Our name for the pod's task. The pods of KFP's driver have only Argo's."""
    about = pod["metadata"]
    node = about["annotations"]["workflows.argoproj.io/node-name"]
    return str(about["labels"].get(TASK_LABEL) or node.rpartition(".")[2].partition("(")[0])


def _exit_status(pod: Document) -> int | None:
    mains = (c for c in pod["status"].get("containerStatuses", ()) if c["name"] == "main")
    return next((c["state"].get("terminated", {}).get("exitCode") for c in mains), None)
