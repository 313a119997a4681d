"""The argo engine: a Workflow with one task a stage. Nightly, it is a CronWorkflow."""

import json
from dataclasses import replace
from typing import Any

from hera.workflows import DAG, CronWorkflow, Workflow
from hera.workflows import Task as Node
from hera.workflows import models as argo

from resladder.engines.client import Kind, Missing
from resladder.engines.interface import Phase
from resladder.engines.launch import OPEN, Document, Launch, Task, literal
from resladder.engines.pods import NO_PRIVILEGES, TASK_LABEL, pod_spec
from resladder.engines.resources import KEEP_SECONDS, ResourceEngine, metadata
from resladder.engines.timetable import LATEST_START_SECONDS, Timetable
from resladder.errors import BadInput

_NAME_FILE = "/tmp/run"
_RESTRICT_EXECUTOR = json.dumps(
    {
        "initContainers": [{"name": "init", "securityContext": NO_PRIVILEGES}],
        "containers": [{"name": "wait", "securityContext": NO_PRIVILEGES}],
    }
)
"""Argo adds two containers of its own to each pod, and they too must be `restricted`."""
_PHASES: dict[str, Phase] = {"Succeeded": "succeeded", "Failed": "failed", "Error": "failed"}


class Argo(ResourceEngine):
    RUNS = Kind("argoproj.io", "v1alpha1", "workflows")
    SCHEDULES = Kind("argoproj.io", "v1alpha1", "cronworkflows")

    def documents(self, launch: Launch, timetable: Timetable | None = None) -> list[Document]:
        tasks = _tasks(launch)
        secrets = dict.fromkeys(name for task in tasks for name in task.pod.pull_secrets)
        settings: dict[str, Any] = {
            **metadata(launch),
            "entrypoint": "stages",
            "templates": [_dag(launch, tasks)],
            "service_account_name": launch.cluster.service_account or "resladder-argo",
            "image_pull_secrets": list(secrets) or None,
            "pod_spec_patch": _RESTRICT_EXECUTOR,
            "ttl_strategy": argo.TTLStrategy(seconds_after_completion=KEEP_SECONDS),
        }
        workflow = (
            CronWorkflow(
                **settings,
                schedules=[timetable.cron],
                timezone=timetable.timezone,
                concurrency_policy="Forbid",
                starting_deadline_seconds=LATEST_START_SECONDS,
            )
            if timetable
            else Workflow(**settings)
        )
        assert isinstance(workflow.templates, list)
        workflow.templates += [_template(launch, task) for task in tasks]
        return [workflow.to_dict()]

    def timetable(self, spec: Document) -> tuple[str, str]:
        return "; ".join(spec["schedules"]), spec.get("timezone", "")

    def phase(self, handle: str) -> Phase:
        try:
            status = self.namespace.get(self.RUNS, handle).get("status", {})
        except Missing:
            return "failed"
        return _PHASES.get(status.get("phase", ""), "running")

    def pod_selectors(self, handle: str) -> list[str]:
        return [f"workflows.argoproj.io/workflow={handle}"]


ENGINE = Argo


def _tasks(launch: Launch) -> list[Task]:
    tasks = [launch.stage_task(stage, "{{inputs.parameters.run}}") for stage in launch.run.to_run]
    if launch.series:
        tasks.append(replace(launch.check_task(), after=[tasks[-1].name]))
    if launch.opening:
        identity = "--handle={{workflow.name}}", "--uid={{workflow.uid}}", f"--out={_NAME_FILE}"
        opener = launch.light_task(OPEN, f"--opening={launch.opening_json()}", *identity)
        tasks = [opener, *(replace(task, after=task.after or [OPEN]) for task in tasks)]
    return tasks


def _dag(launch: Launch, tasks: list[Task]) -> DAG:
    run = "{{tasks.open.outputs.parameters.run}}" if launch.opening else literal(launch.run.name)
    nodes = [
        Node(
            name=task.name,
            template=task.name,
            dependencies=task.after or None,
            arguments=None if task.name == OPEN else {"run": run},
        )
        for task in tasks
    ]
    return DAG(name="stages", tasks=list(nodes), fail_fast=False)


def _template(launch: Launch, task: Task) -> argo.Template:
    spec = pod_spec(task, launch.cluster.secret)
    named = (
        {"name": "run", "valueFrom": {"path": _NAME_FILE}} if task.name == OPEN else {"name": "run"}
    )
    retries = {
        "limit": str(task.pod.retries),
        "retryPolicy": "Always",
        "expression": f'lastRetry.exitCode != "{BadInput.exit_status}"',
        "backoff": {"duration": "10s", "factor": "2"},
    }
    return argo.Template.model_validate(
        {
            "name": task.name,
            "metadata": {"labels": {TASK_LABEL: task.name}},
            "outputs" if task.name == OPEN else "inputs": {"parameters": [named]},
            "container": spec["containers"][0],
            "retryStrategy": retries if task.pod.retries else None,
            "activeDeadlineSeconds": task.pod.timeout_seconds,
            **{
                key: spec.get(key)
                for key in ("volumes", "securityContext", "nodeSelector", "tolerations")
            },
        }
    )
