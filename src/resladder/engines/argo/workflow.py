"""A run as the spec of a Workflow. Stages whose pods are alike share a template."""

import json
from dataclasses import replace

from resladder import limits
from resladder.engines.argo.nesting import MOST_TASKS, nested
from resladder.engines.launch import CHECK, CLOSE, OPEN, Launch
from resladder.engines.names import literal, task_name
from resladder.engines.pods import NO_PRIVILEGES, TASK_LABEL, Document, Task, pod_spec
from resladder.engines.resources import KEEP_SECONDS
from resladder.errors import BadInput

_MOST_TEMPLATES = 200
_MOST_BYTES = 600_000
"""Argo keeps a Workflow within 1 MiB, and that includes the compressed status of every task."""
_FAILURE_BYTES = 500
"""About the most that one failed try adds to {{workflow.failures}}."""
_CLOSE_SECONDS = 600
_NAME_FILE = "/tmp/run"
_IDENTITY = ("--handle={{workflow.name}}", "--uid={{workflow.uid}}")
_RUN, _STAGE, _TASK = ("{{inputs.parameters." + name + "}}" for name in ("run", "stage", "task"))
_RESTRICT_EXECUTOR = json.dumps(
    {
        "initContainers": [{"name": "init", "securityContext": NO_PRIVILEGES}],
        "containers": [{"name": "wait", "securityContext": NO_PRIVILEGES}],
    }
)
"""Argo adds two containers of its own to each pod, and they too must be `restricted`."""


def workflow_spec(launch: Launch) -> Document:
    run = "{{tasks.open.outputs.parameters.run}}" if launch.request else literal(launch.run.name)
    is_large = sum(len(launch.node_tasks(s, run)) for s in launch.run.to_run) > MOST_TASKS - 2
    tasks, templates = _stages(launch, _RUN if is_large else run)
    if is_large:
        tasks, dags = nested(launch.run, tasks, _arguments(run=run))
        templates += [_dag(name, inner) | _inputs("run") for name, inner in dags.items()]
    if launch.series:
        tasks.append({"name": CHECK, "template": CHECK, "dependencies": [tasks[-1]["name"]]})
        templates.append(_template(launch, launch.check_task()))
    if launch.request:
        tasks = [{"name": OPEN, "template": OPEN}, *({"dependencies": [OPEN]} | t for t in tasks)]
        templates.append(_open_template(launch))

    pods = [launch.stage_task(stage, run).pod for stage in launch.run.to_run]
    pods.append(launch.light_task(CLOSE).pod)
    secrets = dict.fromkeys(name for pod in pods for name in pod.pull_secrets)
    spec = {
        "entrypoint": "stages",
        "onExit": CLOSE,
        "activeDeadlineSeconds": launch.deadline_seconds,
        "archiveLogs": False,
        "serviceAccountName": launch.cluster.service_account or "resladder-argo",
        "imagePullSecrets": [{"name": name} for name in secrets] or None,
        "podSpecPatch": _RESTRICT_EXECUTOR,
        "ttlStrategy": {"secondsAfterCompletion": KEEP_SECONDS},
        "templates": [_dag("stages", tasks), *templates, _close_template(launch)],
    }
    _check_size(spec)
    return spec


def _stages(launch: Launch, run: str) -> tuple[list[Document], list[Document]]:
    """A DAG task for each pod of each stage, and the templates that they use."""
    tasks, templates = [], dict[str, Document]()
    for stage in launch.run.to_run:
        for task in launch.node_tasks(stage, _RUN):
            arguments = [*task.arguments[:-1], f"--stage={_STAGE}"]
            shared = _template(launch, replace(task, name=stage.kind, arguments=arguments))
            shared["metadata"]["labels"][TASK_LABEL] = _TASK
            name = f"{stage.kind}-{len(templates) + 1}"
            named = shared | {"name": name} | _inputs("run", "stage", "task")
            tasks.append(
                {
                    "name": task_name(stage.name, task.node or 0),
                    "template": templates.setdefault(json.dumps(shared), named)["name"],
                    **({"dependencies": task.after} if task.after else {}),
                    **_arguments(run=run, stage=literal(stage.name), task=task.name),
                }
            )
    return tasks, list(templates.values())


def _open_template(launch: Launch) -> Document:
    task = launch.light_task(OPEN, launch.run_option, *_IDENTITY, f"--out={_NAME_FILE}")
    outputs = {"parameters": [{"name": "run", "valueFrom": {"path": _NAME_FILE}}]}
    return _template(launch, task) | {"outputs": outputs}


def _close_template(launch: Launch) -> Document:
    """The exit handler. The run's deadline does not cover it, so it has a timeout of its own.

    Argo applies `timeout` to a pod that never starts only if the template has no retries.
    """
    tasks = (launch.stage_task(stage, "") for stage in launch.run.to_run)
    tries = sum(task.nodes * (task.pod.retries + 2) for task in tasks)
    fits = tries * _FAILURE_BYTES < limits.ARGUMENT_BYTES
    failures = ["--argo-failures={{workflow.failures}}"] if fits else []
    task = launch.light_task(CLOSE, launch.run_option, *_IDENTITY, *failures, retries=0)
    return _template(launch, task) | {"timeout": f"{_CLOSE_SECONDS}s"}


def _template(launch: Launch, task: Task) -> Document:
    spec, timeout = pod_spec(task, launch.cluster.secret), task.pod.timeout_seconds
    retries = {
        "limit": str(task.pod.retries),
        "retryPolicy": "Always",
        "expression": f'lastRetry.exitCode != "{BadInput.exit_status}"'
        ' && !(lastRetry.message contains "OOMKilled")',
        # activeDeadlineSeconds bounds the first try, and maxDuration all of them together.
        "backoff": {"duration": "10s", "factor": "2", "maxDuration": timeout and f"{timeout}s"},
    }
    shared = ("volumes", "securityContext", "nodeSelector", "tolerations")
    return {
        "name": task.name,
        "metadata": {"labels": task.labels},
        "container": spec["containers"][0],
        "retryStrategy": retries if task.pod.retries else None,
        "activeDeadlineSeconds": timeout,
        **{key: spec.get(key) for key in shared},
    }


def _dag(name: str, tasks: list[Document]) -> Document:
    return {"name": name, "dag": {"failFast": False, "tasks": tasks}}


def _inputs(*names: str) -> Document:
    return {"inputs": {"parameters": [{"name": name} for name in names]}}


def _arguments(**values: str) -> Document:
    return {"arguments": {"parameters": [{"name": k, "value": v} for k, v in values.items()]}}


def _check_size(spec: Document) -> None:
    advice = "Use fewer arms or seeds, fewer stages in cluster.pods, or --engine kubernetes"
    if (count := len(spec["templates"])) > _MOST_TEMPLATES:
        raise BadInput(f"this needs {count} templates, and Argo takes {_MOST_TEMPLATES}. {advice}")
    if (size := len(json.dumps(spec, separators=(",", ":")))) > _MOST_BYTES:
        raise BadInput(
            f"this Workflow has {size:,} bytes, and over {_MOST_BYTES:,} leave Argo no room for "
            f"its status. {advice}"
        )
