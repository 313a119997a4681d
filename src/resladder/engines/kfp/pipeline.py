"""A run as a Kubeflow pipeline, with only the fields that a given release of KFP knows.

The API server refuses a spec that has any field which it does not know.
"""

import json
import re
from contextlib import ExitStack
from functools import cache
from typing import Any

import yaml
from kfp import compiler, dsl, kubernetes
from kfp.dsl.structures import ResourceSpec

from resladder.engines.gates import FIRST, PREPARATION, Gate
from resladder.engines.kfp import components
from resladder.engines.kfp.cluster_side import SETS_RETRY_POLICY
from resladder.engines.launch import OPEN, Launch
from resladder.engines.names import literal, task_name
from resladder.engines.pods import OWN_PREFIX, S3_KEYS, USER, Document, Task
from resladder.errors import BadInput
from resladder.experiment.specs import Stage
from resladder.scratch import scratch_folder

Version = tuple[int, int]
OLDEST: Version = (2, 15)
SECURITY_CONTEXT: Version = (2, 16)
RUN_DEADLINE: Version = (2, 17)
RETRY_POLICY: Version = (2, 18)
_LONGEST_ARGUMENT = 128 * 1024
"""KFP's driver gets each DAG and each container as one argument, and Linux limits that."""
_YEAR = 365 * 24 * 3600


def parse_version(text: str) -> Version | None:
    match = re.match(r"v?(\d+)\.(\d+)", text)
    return (int(match[1]), int(match[2])) if match else None


def pipeline_specs(launch: Launch, version: Version) -> tuple[Document, Document]:
    """The pipeline spec, and the platform spec that holds its Kubernetes settings."""

    def stages():  # type: ignore[no-untyped-def]  # KFP takes any annotation for an output.
        _Builder(launch, version).build()

    deadline = launch.deadline_seconds if version >= RUN_DEADLINE else None
    config = dsl.PipelineConfig(active_deadline_seconds=deadline) if deadline else None
    pipeline = dsl.pipeline(name=launch.title, pipeline_config=config)(stages)
    with scratch_folder() as folder:
        path = folder / "pipeline.yaml"
        compiler.Compiler().compile(pipeline, str(path))
        spec, platform = yaml.safe_load_all(path.read_bytes())
    for part in (*spec["components"].values(), *spec["deploymentSpec"]["executors"].values()):
        _check_size(len(json.dumps(part, separators=(",", ":"))))
    return spec, platform


def _check_size(size: int) -> None:
    if size >= _LONGEST_ARGUMENT:
        raise BadInput(
            f"KFP passes a pipeline as one argument of under {_LONGEST_ARGUMENT:,} bytes, which "
            "holds about 130 stages. Use fewer arms or seeds, or --engine kubernetes or argo"
        )


class _Builder:
    def __init__(self, launch: Launch, version: Version) -> None:
        self.launch, self.version = launch, version
        self.component = cache(components.stage_component)
        self.is_night = bool(launch.series and launch.run.parent)
        self.run: Any = literal(launch.run.name)
        """The run's name, or the output that will hold it."""
        self.steps: dict[str, Any] = {}
        """KFP's tasks, by the names of ours."""

    def build(self) -> None:
        launch, uid = self.launch, dsl.PIPELINE_JOB_ID_PLACEHOLDER
        # The SDK is slow on a large pipeline, so refuse one that is clearly too large first.
        _check_size(500 * len(launch.run.to_run))
        task = launch.close_task()
        closer = components.close_component(task.image, task.arguments)(uid=uid)
        with dsl.ExitHandler(self._placed(closer, task), name="stages"), ExitStack() as blocks:
            if launch.request:
                task = launch.opening_task(OPEN, launch.run_option)
                opener = components.open_component(task.image, task.arguments)(uid=uid)
                self.run = self._placed(opener, task, is_first=True).outputs["run"]
            gates = {gate.name: gate for gate in launch.gates}
            # The preparation comes first, so that all else may lie within one condition.
            for stage in sorted(launch.run.to_run, key=lambda s: s.kind not in PREPARATION):
                if (gate := launch.stage_task(stage, "").gate) and gate not in self.steps:
                    left = self._add_gate(gates[gate]).outputs["left"]
                    if gate == FIRST:
                        blocks.enter_context(dsl.If(left != ",", name="work"))
                self._add_stage(stage)
            if launch.checks_history:
                task = launch.check_task()
                checker = components.check_component(task.image, task.arguments)()
                awaited = {task_name(n) for stage in launch.run.to_run for n in stage.upstream}
                last = (step for name, step in self.steps.items() if name not in awaited)
                self._placed(checker.after(*last), task)

    def _add_gate(self, gate: Gate) -> Any:
        task = self.launch.gate_task(gate, "")
        guarded = (self.launch.stage_task(stage, "") for stage in gate.guards)
        fixed = [word for word in task.arguments if word != "--run="]
        component = components.gate_component(
            task.image, fixed, [t.name for t in guarded if t.pod.gpus]
        )
        is_first = not (self.launch.request or task.after)
        self.steps[gate.name] = self._placed(component(run=self.run), task, is_first=is_first)
        return self.steps[gate.name]

    def _add_stage(self, stage: Stage) -> None:
        where = {"store": literal(self.launch.store), "run": self.run, "stage": literal(stage.name)}
        first, *others = self.launch.node_tasks(stage, "")
        component = self.component(stage.kind, first.image)
        declared = component.component_spec.inputs
        # The spec and the source come from the run's record. KFP 2.17 fills in no defaults.
        given = {name: declared[name].default for name in ("spec", "source") if name in declared}
        # These only draw the lineage in KFP's UI. A night of `learn` may lack some stages.
        for role, name in () if self.is_night else stage.inputs.items():
            if role in declared and task_name(name) in self.steps:
                given[role] = self.steps[task_name(name)].outputs["result"]
        is_first = not (self.launch.request or first.after or first.gate)
        self.steps[first.name] = self._placed(component(**where, **given), first, is_first=is_first)
        for task in others:
            self._placed(components.node_component(task.image)(**where), task)

    def _placed(self, step: Any, task: Task, *, is_first: bool = False) -> Any:
        """Give a KFP task our order and pod settings. `is_first` says that it waits for nothing."""
        step.after(*(self.steps[name] for name in [*task.after, task.gate] if name))
        pod = task.pod
        step.set_display_name(f"{task.name} node {task.node}" if task.node else task.name)
        step.set_caching_options(False)
        # The SDK's setters for a container each inspect the whole call stack, which is slow.
        container = step.container_spec
        container.resources = ResourceSpec(
            cpu_request=pod.cpu, memory_request=pod.memory, memory_limit=pod.memory
        )
        step.set_retry(
            pod.retries,
            backoff_duration="10s",
            # This ends all tries, a running one too, so long after the first began.
            backoff_max_duration=f"{pod.timeout_seconds or _YEAR}s",
            policy="Always" if self.version >= RETRY_POLICY else None,
        )
        gpus, nodes = pod.gpus, pod.node_selector
        if gpus and task.gate:
            # KFP cannot skip one task of a chain. One that has nothing to do runs with no GPU.
            needs = self.steps[task.gate].outputs
            gpus = needs[components.need("gpus", task.name)]
            step.register_pipeline_channels([gpus])
            kubernetes.add_node_selector_json(step, needs[components.need("nodes", task.name)])
            nodes = {}
        if pod.gpus:
            step.set_accelerator_type("nvidia.com/gpu").set_accelerator_limit(gpus)
        own = {SETS_RETRY_POLICY: "1"} if is_first else {}
        container.env = (container.env or {}) | task.environment | own
        for name, value in task.labels.items():
            kubernetes.add_pod_label(step, name, value)
        if self.version >= SECURITY_CONTEXT:
            kubernetes.set_security_context(step, USER, USER, run_as_non_root=True)
        keys = {key: OWN_PREFIX + key for key in S3_KEYS}
        kubernetes.use_secret_as_env(step, self.launch.cluster.secret, keys, optional=True)
        for key, value in nodes.items():
            kubernetes.add_node_selector(step, key, value)
        for toleration in pod.tolerations:
            kubernetes.add_toleration(step, **toleration.model_dump())
        if pod.pull_secrets:
            kubernetes.set_image_pull_secrets(step, list(pod.pull_secrets))
        if memory := pod.shared_memory:
            kubernetes.empty_dir_mount(step, "shared-memory", "/dev/shm", "Memory", memory)
        if pod.timeout_seconds:
            kubernetes.set_timeout(step, pod.timeout_seconds)
        return step
