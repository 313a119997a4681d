"""A stage inside a Kubeflow Pipelines task: its inputs come from KFP, and its outputs go back."""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import ValidationError

from resladder.engines.kfp.kinds import KINDS
from resladder.engines.names import literal
from resladder.engines.pods import Task
from resladder.errors import BadInput
from resladder.experiment.cluster import Pod
from resladder.experiment.specs import ReportSpec, Stage
from resladder.runs.results import Results
from resladder.store import Store
from resladder.store.records import Run, StageRecord, now

_RETRY_WINDOW = timedelta(minutes=10)


@dataclass(frozen=True)
class KubeflowTask:
    executor_input: dict[str, Any]
    """What KFP puts in place of {{$}}."""

    def parameter(self, name: str) -> str:
        return str(self.executor_input.get("inputs", {}).get("parameterValues", {}).get(name, ""))

    def stage(
        self, store: Store, run: str, name: str, kind: str, spec: str, source: str
    ) -> tuple[Run, Stage]:
        """The planned stage, or in a hand-wired pipeline, the one that KFP describes."""
        with suppress(FileExistsError):
            store.runs.create(Run(name=run, engine="kfp"))
        recorded = store.runs.find(run)
        assert recorded
        planned = next((stage for stage in recorded.stages if stage.name == name), None)
        stage = planned or self._wired(name, self._spec(kind, spec, source))
        # KFP cannot see the exit status, so it may retry bad input. That retry does no work.
        last = store.runs.read_stage(run, name)
        if (
            last
            and last.is_bad_input
            and last.stage == stage
            and now() - last.updated < _RETRY_WINDOW
        ):
            raise BadInput(last.message)
        return recorded, stage

    def publish(self, store: Store, run: str, record: StageRecord, result: Path) -> None:
        """The report itself, or for other stages a pointer into the store, and the metrics."""
        uri = f"{store.uri}/{record.artifact}" if record.artifact else ""
        # It comes back inside later tasks' arguments, where KFP looks for templates.
        pointer = {"stage": literal(record.stage.name), "uri": literal(uri)}
        metrics = {k: v for k, v in record.metrics.items() if isinstance(v, int | float)}
        result.parent.mkdir(parents=True, exist_ok=True)
        if record.stage.kind == "report" and record.artifact:
            result.write_bytes(store.artifacts.open(record.artifact).read("report.html"))
            for arm in Results.read(store, run).comparison.arms:
                metrics[f"{arm.name} seconds"] = arm.train_seconds
                metrics |= {} if arm.top1 is None else {f"{arm.name} top1": arm.top1}
                metrics |= {f"{arm.name} speed-up": arm.speed_up.factor} if arm.speed_up else {}
        else:
            result.write_text(json.dumps(pointer))

        outputs = self.executor_input.get("outputs", {})
        for name, metadata in (("result", pointer), ("metrics", metrics)):
            for output in outputs.get("artifacts", {}).get(name, {}).get("artifacts", ()):
                output["metadata"] = metadata
        if path := outputs.get("outputFile"):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(json.dumps({"artifacts": outputs.get("artifacts", {})}))

    def publish_needs(self, left: list[Task]) -> None:
        """A gate's outputs: the GPUs and the nodes that each task needs, if it has to run."""
        pods = {task.name: task.pod for task in left}
        for name, output in self.executor_input["outputs"].get("parameters", {}).items():
            need, _, task = name.replace("_", "-").partition("-")
            pod = pods.get(task, Pod())
            if value := {"gpus": str(pod.gpus), "nodes": json.dumps(pod.node_selector)}.get(need):
                Path(output["outputFile"]).parent.mkdir(parents=True, exist_ok=True)
                Path(output["outputFile"]).write_text(value)

    def _spec(self, kind: str, text: str, source: str) -> dict[str, Any]:
        try:
            spec = {**json.loads(text or self.parameter("spec") or "{}"), "kind": kind}
        except (ValueError, TypeError) as error:
            raise BadInput(f"the spec is not a JSON object: {error}") from None
        source = source or unquote(self.parameter("source"))
        return spec | ({"data": {**spec.get("data", {}), "source": source}} if source else {})

    def _wired(self, name: str, spec: dict[str, Any]) -> Stage:
        given = self.executor_input.get("inputs", {}).get("artifacts", {})
        inputs = {
            role: unquote(artifact.get("metadata", {}).get("stage", ""))
            for role, listed in given.items()
            for artifact in listed.get("artifacts", ())
        }
        try:
            stage = Stage.model_validate({"name": name, "spec": spec, "inputs": inputs})
        except ValidationError as error:
            raise BadInput(f"the spec or the inputs of {name} are not valid: {error}") from None
        if isinstance(stage.spec, ReportSpec):
            return stage.replace(inputs=stage.spec.inputs)
        for role in set(KINDS[stage.kind].needed) - inputs.keys():
            raise BadInput(f"{name} needs a {role} input")
        return stage
