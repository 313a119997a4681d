"""A run as containers. Every cluster engine starts these same tasks, in its own document."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from typing import Literal

from pydantic import Field

from resladder.engines.names import literal, object_name, task_name
from resladder.engines.pods import Task
from resladder.engines.request import RunRequest
from resladder.engines.staging import is_local
from resladder.engines.timetable import Timetable
from resladder.errors import BadInput
from resladder.experiment.cluster import Cluster
from resladder.experiment.specs import DatasetSpec, Stage, WeightsSpec
from resladder.schema import Model
from resladder.store.records import Run

ClusterEngine = Literal["kubernetes", "argo", "kfp"]
OPEN, CHECK, CLOSE = "open", "check", "close"
"""The tasks that record a run, look for a regression, and record a failure."""
_IMAGES = {"weights": "dataset", "learn": "train", "timing": "train", "report": "evaluate"}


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
        name = f"resladder-{_IMAGES.get(kind, kind)}:{self.tag}"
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


def choose_target(
    engine: ClusterEngine,
    namespace: str | None,
    registry: str | None,
    tag: str | None,
    host: str | None = None,
    token: str | None = None,
    like: Run | None = None,
) -> Target:
    """Options left unset are copied from the run `like`, or else take their defaults."""
    given = {"namespace": namespace, "registry": registry, "tag": tag, "host": host, "token": token}
    usual = Target.of(like) if like else Target()
    return usual.replace(engine=engine, **{key: value for key, value in given.items() if value})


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
    def title(self) -> str:
        """The name of the engine's object, or the stem of it."""
        return object_name(self.request.title) if self.request else self.run.placement["handle"]

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster.model_validate(self.run.experiment.get("cluster", {}))

    @property
    def deadline_seconds(self) -> int | None:
        """A scheduled run always has one, since a run that hangs would hold back the next."""
        default = self.timetable.deadline_seconds if self.timetable else None
        return self.cluster.deadline_seconds or default

    @property
    def run_option(self) -> str:
        """The option that tells a task which run this is."""
        return self.request.as_option() if self.request else f"--run={literal(self.run.name)}"

    def stage_task(self, stage: Stage, run: str) -> Task:
        """`run` is the run's name as a `literal`, or the engine's placeholder for that."""
        needs_gpu = getattr(stage.spec, "device", "").startswith("cuda")
        pod = self.cluster.pod(stage.kind, stage.name, needs_gpu=needs_gpu)
        where = f"--store={literal(self.store)}", f"--run={run}", f"--stage={literal(stage.name)}"
        loop = getattr(stage.spec, "loop", None)
        return Task(
            name=task_name(stage.name),
            image=pod.image or self.target.image(stage.kind),
            arguments=["task", "stage", *where],
            pod=pod,
            after=[task_name(name) for name in stage.upstream if name not in self.run.kept],
            processes=loop.processes if loop else 1,
            nodes=stage.nodes,
        )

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

    def check_task(self) -> Task:
        """It fails on a regression, which a retry would only find again."""
        return self.light_task(CHECK, f"--series={literal(self.series or '')}", retries=0)
