"""A run as containers. Every cluster engine starts these same tasks, in its own document."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from typing import Literal

from pydantic import Field

from resladder.engines.gates import PREPARATION, Gate, gates_of
from resladder.engines.names import literal, object_name, task_name
from resladder.engines.pods import Task
from resladder.engines.request import RunRequest
from resladder.engines.staging import is_local
from resladder.engines.timetable import Timetable
from resladder.errors import BadInput
from resladder.experiment.cluster import Cluster
from resladder.experiment.specs import DatasetSpec, DeferredSpec, Stage, WeightsSpec
from resladder.schema import Model
from resladder.store.records import Run

ClusterEngine = Literal["kubernetes", "argo", "kfp"]
OPEN, DRIVE, CHECK, CLOSE = "open", "drive", "check", "close"
"""The tasks that record a run, start its Jobs, look for a regression, and record a failure."""


class Target(Model):
    """Where on a cluster a run goes, and which images it uses."""

    engine: ClusterEngine = "kubernetes"
    namespace: str = "resladder"
    registry: str = ""
    tag: str = Field(default_factory=lambda: metadata.version("resladder"))
    host: str = ""
    """The address of Kubeflow Pipelines' API."""
    token: str = Field(default="", exclude=True, repr=False)
    kfp_version: str = Field(default="", exclude=True)
    """The release to compile for. The default is the server's, or else the oldest supported."""

    @classmethod
    def of(cls, run: Run) -> "Target":
        return cls.model_validate({k: v for k, v in run.placement.items() if k in cls.model_fields})

    def image(self, kind: str) -> str:
        name = f"resladder-{'dataset' if kind in PREPARATION else 'train'}:{self.tag}"
        return f"{self.registry.rstrip('/')}/{name}" if self.registry else name

    def check(self, store: str) -> None:
        """Refuse a target, or a store, that no pod could use."""
        if not store.startswith("s3://"):
            raise BadInput(
                f"the store {store} is a local folder, which pods cannot reach. "
                "Pass --store s3://BUCKET/PREFIX, or set RESLADDER_STORE"
            )
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", self.namespace):
            raise BadInput(f"--namespace: {self.namespace!r} is not a valid namespace")
        if not re.fullmatch(r"[\w.:/-]+:\w[\w.-]*", self.image("train"), re.ASCII):
            raise BadInput(f"--registry and --tag give no valid image: {self.image('train')}")
        if "@" in self.host:
            raise BadInput("--host takes no credentials, since it is recorded. Use --token")


@dataclass(frozen=True)
class Launch:
    run: Run
    store: str
    target: Target
    request: RunRequest | None = None
    """Set if the run is not in the store yet, so that its first task must put it there."""
    timetable: Timetable | None = None
    """Set for a schedule."""

    def __post_init__(self) -> None:
        self.target.check(self.store)
        for spec in (stage.spec for stage in self.run.to_run):
            if isinstance(spec, DatasetSpec) and is_local(spec.data.source):
                raise BadInput(
                    f"data.source: {spec.data.source} is a local path, which pods cannot reach. "
                    "`submit` and `schedule` upload it. To compile, pass --data s3://BUCKET/PREFIX"
                )
            if isinstance(spec, WeightsSpec) and spec.file:
                raise BadInput(
                    f"net.file: {spec.file} is on this machine, where a schedule or a compiled "
                    "document cannot read it. Use `submit`, which stores it first"
                )

    @property
    def series(self) -> str | None:
        return self.request.series if self.request else self.run.series

    @property
    def checks_history(self) -> bool:
        """A scheduled experiment ends with a look for a regression. `learn` has its own gate."""
        return bool(self.series and not self.run.parent)

    @property
    def title(self) -> str:
        """The name of the engine's object, or the stem of it."""
        return object_name(self.request.title) if self.request else self.run.placement["handle"]

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster.model_validate(self.run.experiment.get("cluster", {}))

    @property
    def deadline_seconds(self) -> int | None:
        return int(self.run.placement.get("deadline_seconds", 0)) or None

    @property
    def run_option(self) -> str:
        """The option that tells a task which run this is."""
        return self.request.as_option() if self.request else f"--run={literal(self.run.name)}"

    @cached_property
    def gates(self) -> list[Gate]:
        return gates_of(self.run)

    @cached_property
    def _gate_of(self) -> dict[str, str]:
        return {stage.name: gate.name for gate in self.gates for stage in gate.guards}

    def stage_task(self, stage: Stage, run: str) -> Task:
        """`run` is the run's name as a `literal`, or the engine's placeholder for that."""
        spec = stage.spec
        device = spec.loop.device if isinstance(spec, DeferredSpec) else getattr(spec, "device", "")
        pod = self.cluster.pod(stage.kind, stage.name, needs_gpu=device.startswith("cuda"))
        where = f"--store={literal(self.store)}", f"--run={run}", f"--stage={literal(stage.name)}"
        return Task(
            name=task_name(stage.name),
            image=pod.image or self.target.image(stage.kind),
            arguments=["task", "stage", *where],
            pod=pod,
            after=[task_name(name) for name in stage.upstream if name not in self.run.kept],
            gate=self._gate_of.get(stage.name),
            processes=stage.loop.processes if stage.kind in ("train", "learn", "timing") else 1,
            nodes=stage.nodes,
        )

    def gate_task(self, gate: Gate, run: str) -> Task:
        """It takes the image that most of its stages have. Those that hold GPUs come first."""
        tasks = [self.stage_task(stage, run) for stage in gate.guards]
        tasks = [task for task in tasks if task.pod.gpus] or tasks
        ((image, _),) = Counter(task.image for task in tasks).most_common(1)
        secrets = next(task.pod.pull_secrets for task in tasks if task.image == image)
        pod = self.cluster.pod("report", "report").replace(gpus=0, pull_secrets=secrets)
        options = f"--store={literal(self.store)}", f"--run={run}", f"--image={literal(image)}"
        after = [task_name(name) for name in gate.after]
        return Task(gate.name, image, ["task", "reuse", *options], pod, after)

    def node_tasks(self, stage: Stage, run: str) -> list[Task]:
        """One task for each of a stage's pods, for an engine that has no Indexed Job."""
        task = self.stage_task(stage, run)
        return [replace(task, node=n) for n in range(task.nodes)] if task.nodes > 1 else [task]

    def light_task(self, name: str, *arguments: str, retries: int = 3) -> Task:
        """A task that only reads and writes records, and so runs in the smallest image."""
        pod = self.cluster.pod("all", "all").replace(
            cpu="100m",
            memory="512Mi",
            disk="64Mi",
            gpus=0,
            shared_memory=None,
            timeout_seconds=None,
            retries=retries,
        )
        command = ["task", name, f"--store={literal(self.store)}", *arguments]
        return Task(name, self.target.image("dataset"), command, pod)

    def opening_task(self, name: str, *arguments: str, retries: int = 3) -> Task:
        """The task that records the run. For `learn` it reads the source, as `dataset` does."""
        task = self.light_task(name, *arguments, retries=retries)
        if self.request and self.request.learning:
            needs = self.cluster.pod("dataset", "dataset")
            return replace(task, pod=task.pod.replace(memory=needs.memory, disk=needs.disk))
        return task

    def close_task(self, *arguments: str, retries: int = 3) -> Task:
        deadline = [f"--deadline={self.deadline_seconds}"] if self.deadline_seconds else []
        return self.light_task(CLOSE, self.run_option, *deadline, *arguments, retries=retries)

    def check_task(self) -> Task:
        """It fails on a regression, which a retry would only find again."""
        return self.light_task(CHECK, f"--series={literal(self.series or '')}", retries=0)
