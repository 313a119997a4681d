"""A run as containers. Every cluster engine starts these same tasks, in its own document."""

import hashlib
import math
import re
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from typing import Any, Literal
from urllib.parse import quote

from pydantic import Field

from resladder import limits
from resladder.engines.request import Opening
from resladder.errors import BadInput
from resladder.experiment.cluster import Cluster, Pod
from resladder.experiment.specs import DatasetSpec, Stage
from resladder.schema import Model
from resladder.store.records import Run

ClusterEngine = Literal["kubernetes", "argo", "kfp"]
Document = dict[str, Any]
COMMAND = ["resladder"]
OPEN, CHECK = "open", "check"
_IMAGES = {"learn": "train", "report": "evaluate"}


class Target(Model):
    """Where on a cluster a run goes, and which images it uses."""

    engine: ClusterEngine = "kubernetes"
    namespace: str = "resladder"
    registry: str = ""
    tag: str = Field(default_factory=lambda: metadata.version("resladder"))
    host: str = ""
    """The address of Kubeflow Pipelines' API."""
    token: str = Field(default="", exclude=True, repr=False)

    @classmethod
    def of(cls, run: Run) -> "Target":
        return cls.model_validate({k: v for k, v in run.placement.items() if k in cls.model_fields})

    def image(self, kind: str) -> str:
        name = f"resladder-{_IMAGES.get(kind, kind)}:{self.tag}"
        return f"{self.registry.rstrip('/')}/{name}" if self.registry else name


def choose_target(
    engine: ClusterEngine,
    namespace: str | None,
    registry: str | None,
    tag: str | None,
    host: str | None = None,
    token: str | None = None,
    like: Run | None = None,
) -> Target:
    """What is not given is as it was for the run `like`, or else the default."""
    given = {"namespace": namespace, "registry": registry, "tag": tag, "host": host, "token": token}
    usual = Target.of(like) if like else Target()
    return usual.replace(engine=engine, **{key: value for key, value in given.items() if value})


@dataclass(frozen=True)
class Task:
    name: str
    image: str
    arguments: list[str]
    pod: Pod
    after: list[str]
    processes: int = 1

    @property
    def environment(self) -> dict[str, str]:
        """torch would start a thread for each of the node's cores, not for each of the pod's."""
        cpu = self.pod.cpu
        cores = float(cpu.removesuffix("m")) / (1000 if cpu.endswith("m") else 1)
        return {"OMP_NUM_THREADS": str(max(1, math.ceil(cores / self.processes)))}


@dataclass(frozen=True)
class Launch:
    run: Run
    store: str
    target: Target
    opening: Opening | None = None
    """Set if the run is not in the store yet, so that its first task must put it there."""

    def __post_init__(self) -> None:
        if not self.store.startswith("s3://"):
            raise BadInput(
                f"the store {self.store} is a local folder, which pods cannot reach. "
                "Pass --store s3://BUCKET/PREFIX, or set RESLADDER_STORE"
            )
        for spec in (stage.spec for stage in self.run.to_run):
            if isinstance(spec, DatasetSpec) and not spec.data.source.startswith(
                ("s3:", "sample:")
            ):
                raise BadInput(
                    f"data.source: {spec.data.source} is a local path, which pods cannot reach. "
                    "Upload it, as with `aws s3 cp --recursive`, and pass --data s3://BUCKET/PREFIX"
                )
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", self.target.namespace):
            raise BadInput(f"--namespace: {self.target.namespace!r} is not a valid namespace")
        if not re.fullmatch(r"[\w.:/-]+:\w[\w.-]*", self.target.image("train"), re.ASCII):
            raise BadInput(
                f"--registry and --tag give no valid image: {self.target.image('train')}"
            )
        if "@" in self.target.host:
            raise BadInput("--host takes no credentials, since it is recorded. Use --token")

    @property
    def series(self) -> str | None:
        return self.opening.series if self.opening else self.run.series

    @property
    def title(self) -> str:
        """The name of the engine's object, or the stem of it."""
        if self.opening:
            return object_name(self.opening.title)
        return self.run.placement["handle"]

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster.model_validate(self.run.experiment.get("cluster", {}))

    def stage_task(self, stage: Stage, run: str) -> Task:
        """`run` is the run's name as a `literal`, or the engine's placeholder for that."""
        pod = self.cluster.pod(stage.kind, stage.name)
        where = f"--store={literal(self.store)}", f"--run={run}", f"--stage={literal(stage.name)}"
        loop = getattr(stage.spec, "loop", None)
        return Task(
            name=task_name(stage.name),
            image=pod.image or self.target.image(stage.kind),
            arguments=["task", "stage", *where],
            pod=pod,
            after=[task_name(name) for name in stage.upstream if name not in self.run.kept],
            processes=loop.processes if loop else 1,
        )

    def light_task(self, name: str, *arguments: str, retries: int = 3) -> Task:
        """One that only reads and writes records, and so runs in the smallest image."""
        shared = self.cluster.pod("all", "all")
        pod = shared.replace(cpu="100m", memory="512Mi", timeout_seconds=None, retries=retries)
        pod = pod.replace(shared_memory=None)
        command = ["task", name, f"--store={literal(self.store)}", *arguments]
        return Task(name, self.target.image("dataset"), command, pod, [])

    def check_task(self) -> Task:
        """It fails on a regression, which a retry would only find again."""
        return self.light_task(CHECK, f"--series={literal(self.series or '')}", retries=0)

    def opening_json(self) -> str:
        """JSON that no engine finds a {{template}} or a $(VARIABLE) in."""
        assert self.opening
        text = self.opening.model_dump_json().replace("$", "\\u0024").replace("{{", "\\u007b" * 2)
        if len(text.encode()) > limits.ARGUMENT_BYTES:
            raise BadInput("the experiment is too long to pass to a container. Use fewer arms")
        return text


def literal(text: str) -> str:
    """Percent-encoded, so that no engine finds a template in it. Tasks decode it."""
    return quote(text, safe="/:")


def object_name(text: str, longest: int = 40) -> str:
    """A valid name in Kubernetes, Argo and KFP. Different texts give different names."""
    plain = "-".join(re.findall("[a-z0-9]+", text.lower()))
    if plain == text and len(plain) <= longest and plain[0].isalpha():
        return plain
    stem = plain if plain[:1].isalpha() else f"x-{plain}"
    return f"{stem[: longest - 9].rstrip('-')}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def task_name(stage: str) -> str:
    return object_name(stage, 63)
