"""A run as the spec of a Workflow. Stages whose pods are alike share a template."""

import json
from dataclasses import replace

from resladder import limits
from resladder.engines.argo.failures import RETRY_EXPRESSION
from resladder.engines.argo.nesting import MOST_TASKS, nested
from resladder.engines.gates import FIRST, Gate
from resladder.engines.launch import CHECK, CLOSE, OPEN, Launch
from resladder.engines.names import literal, task_name
from resladder.engines.pods import NO_PRIVILEGES, TASK_LABEL, Document, Task, pod_spec
from resladder.engines.resources import KEEP_SECONDS
from resladder.errors import BadInput
from resladder.experiment.specs import Stage

_MOST_TEMPLATES = 200
_MOST_BYTES = 600_000
"""Argo keeps a Workflow within 1 MiB, and that includes the compressed status of every task."""
_FAILURE_BYTES = 500
"""About the most that one failed try adds to {{workflow.failures}}."""
_CLOSE_SECONDS = 600
_OWN_TASKS = 5
"""The most tasks that are not stages: open, two gates, check and the alarm."""
_ANYWAY = {"failed": True, "error": True}
_IDENTITY = ("--handle={{workflow.name}}", "--uid={{workflow.uid}}")
_RUN, _STAGE, _TASK = ("{{inputs.parameters." + name + "}}" for name in ("run", "stage", "task"))
_ALARM = "alarm"


def workflow_spec(launch: Launch) -> Document:
    run = "{{tasks.open.outputs.parameters.run}}" if launch.request else literal(launch.run.name)
    if sum(len(launch.node_tasks(s, run)) for s in launch.run.to_run) <= MOST_TASKS - _OWN_TASKS:
        tasks, templates = _stages(launch, run)
    else:
        tasks, templates = _nested_stages(launch, run)
    if launch.checks_history:
        awaited = {name for task in tasks for name in task.get("dependencies") or ()}
        last = [task["name"] for task in tasks if task["name"] not in awaited]
        tasks.append({"name": CHECK, "template": CHECK, "dependencies": last})
        templates.append(_template(launch, launch.check_task()))
    if launch.request:
        after_open = (t | {"dependencies": t.get("dependencies") or [OPEN]} for t in tasks)
        tasks = [{"name": OPEN, "template": OPEN}, *after_open]
        task = launch.opening_task(OPEN, launch.run_option, *_IDENTITY)
        templates.append(_with_output(launch, task, "run"))
    if launch.deadline_seconds:
        tasks.append({"name": _ALARM, "template": _ALARM, "continueOn": _ANYWAY})
        templates.append(_alarm_template(launch))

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
        "podSpecPatch": _restricted_executor(launch),
        "ttlStrategy": {"secondsAfterCompletion": KEEP_SECONDS},
        "templates": [_dag("stages", tasks), *templates, _close_template(launch)],
    }
    _check_size(spec)
    return spec


def _stages(launch: Launch, run: str) -> tuple[list[Document], list[Document]]:
    """The tasks of the gates and the stages, and the templates that they use."""
    tasks, templates = _gates(launch, launch.gates, run)
    by_pod = dict[str, Document]()
    for stage in launch.run.to_run:
        for task in launch.node_tasks(stage, _RUN):
            entry = _stage_entry(launch, stage, task, run, by_pod)
            if task.gate:
                entry["dependencies"] = [*task.after, task.gate]
                entry["when"] = _if_listed(task, f"tasks['{task.gate}'].outputs.parameters.left")
            tasks.append(entry)
    return tasks, [*templates, *by_pod.values()]


def _nested_stages(launch: Launch, run: str) -> tuple[list[Document], list[Document]]:
    """The same for a large run. Only the first gate is used, and the parts are given its list."""
    gates = [gate for gate in launch.gates if gate.name == FIRST]
    outer, templates = _gates(launch, gates, run)
    by_pod, entries = dict[str, Document](), []
    for stage in launch.run.to_run:
        for task in launch.node_tasks(stage, _RUN):
            entries.append(_stage_entry(launch, stage, task, _RUN, by_pod))
            if gates and task.gate:
                entries[-1]["when"] = _if_listed(task, "inputs.parameters.left")
    parts, dags = nested(launch.run, entries)
    for part in parts:
        if is_gated := "when" in dags[part["name"]][0]:
            part["dependencies"] = [*part.get("dependencies", ()), FIRST]
        left = "{{tasks." + FIRST + ".outputs.parameters.left}}" if is_gated else ""
        part |= _arguments(run=run, left=left)
    for gate in outer:
        gate["dependencies"] = [p["name"] for p in parts if FIRST not in p.get("dependencies", ())]
    templates += [_dag(name, inner) | _inputs("run", "left") for name, inner in dags.items()]
    return [*outer, *parts], [*templates, *by_pod.values()]


def _stage_entry(
    launch: Launch, stage: Stage, task: Task, run: str, by_pod: dict[str, Document]
) -> Document:
    """The DAG's task for one pod. Its template is added to `by_pod`, unless a like one is there."""
    arguments = [*task.arguments[:-1], f"--stage={_STAGE}"]
    shared = _template(launch, replace(task, name=stage.kind, arguments=arguments))
    shared["metadata"]["labels"][TASK_LABEL] = _TASK
    named = shared | {"name": f"{stage.kind}-{len(by_pod) + 1}"} | _inputs("run", "stage", "task")
    return {
        "name": task_name(stage.name, task.node or 0),
        "template": by_pod.setdefault(json.dumps(shared), named)["name"],
        "dependencies": task.after or None,
        **_arguments(run=run, stage=literal(stage.name), task=task.name),
    }


def _gates(launch: Launch, gates: list[Gate], run: str) -> tuple[list[Document], list[Document]]:
    tasks = [launch.gate_task(gate, _RUN) for gate in gates]
    entries = [
        {"name": t.name, "template": t.name, "dependencies": t.after or None} | _arguments(run=run)
        for t in tasks
    ]
    return entries, [_with_output(launch, task, "left") | _inputs("run") for task in tasks]


def _if_listed(task: Task, left: str) -> str:
    """A gate gives the names of the tasks that are left to run, each between commas."""
    return "{{=" + f"{left} contains ',{task.name},'" + "}}"


def _with_output(launch: Launch, task: Task, name: str) -> Document:
    path = f"/tmp/{name}"
    template = _template(launch, replace(task, arguments=[*task.arguments, f"--out={path}"]))
    return template | {"outputs": {"parameters": [{"name": name, "valueFrom": {"path": path}}]}}


def _alarm_template(launch: Launch) -> Document:
    """A pod that ends at the run's deadline, which makes the controller look at the Workflow.

    While every other pod is waiting, it would look only at its next resync, up to 20 minutes on.
    """
    task = launch.light_task(_ALARM, retries=0)
    template = _template(launch, replace(task, pod=task.pod.replace(cpu="10m", memory="128Mi")))
    template["container"] |= {"command": ["sleep"], "args": [str(launch.deadline_seconds)]}
    return template | {"daemon": True}


def _restricted_executor(launch: Launch) -> str:
    """Argo adds containers of its own to each pod, and they too must be `restricted`."""
    added = {"initContainers": "init", "containers": "wait"}
    if launch.cluster.argo_initless:
        added = {"containers": "supervisor"}
    return json.dumps(
        {key: [{"name": name, "securityContext": NO_PRIVILEGES}] for key, name in added.items()}
    )


def _close_template(launch: Launch) -> Document:
    """The exit handler. The run's deadline does not cover it, so it has a timeout of its own."""
    tasks = (launch.stage_task(stage, "") for stage in launch.run.to_run)
    tries = sum(task.nodes * (task.pod.retries + 2) for task in tasks)
    fits = tries * _FAILURE_BYTES < limits.ARGUMENT_BYTES
    failures = ["--argo-failures={{workflow.failures}}"] if fits else []
    task = launch.close_task(*_IDENTITY, "--elapsed={{workflow.duration}}", *failures, retries=0)
    return _template(launch, task) | {"timeout": f"{_CLOSE_SECONDS}s"}


def _template(launch: Launch, task: Task) -> Document:
    spec, timeout = pod_spec(task, launch.cluster.secret), task.pod.timeout_seconds
    retries = {
        "limit": str(task.pod.retries),
        "retryPolicy": "Always",
        "expression": RETRY_EXPRESSION,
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
        "timeout": timeout and f"{timeout}s",  # This also ends a pod that never starts.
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
