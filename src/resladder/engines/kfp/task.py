"""A stage inside a Kubeflow Pipelines task: its inputs come from KFP, and its outputs go back."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import ValidationError

from resladder.engines.names import literal
from resladder.errors import BadInput, ClusterError, Interrupted, StoreError
from resladder.experiment.specs import ReportSpec, Stage
from resladder.runs.results import Results
from resladder.store import Store
from resladder.store.records import Run, StageRecord, now

_RETRY_WINDOW = timedelta(minutes=10)
BACKOFF_SECONDS = 10


def with_retries(attempt: Callable[[], None], retries: int, say: Callable[[str], None]) -> None:
    """Try again after an outage or the loss of another node, which KFP before 2.18 may not do."""
    for retry in range(retries):
        try:
            return attempt()
        except (StoreError, ClusterError, Interrupted) as error:
            if isinstance(error, Interrupted) and "RESLADDER_NODE_RANK" not in os.environ:
                raise  # With no other node, it is this pod that was told to stop.
            say(f"Trying again: {error}")
        time.sleep(BACKOFF_SECONDS * 2**retry)
    return attempt()


@dataclass(frozen=True)
class KubeflowTask:
    executor_input: dict[str, Any]
    """What KFP puts in place of {{$}}."""

    def parameter(self, name: str) -> str:
        return str(self.executor_input.get("inputs", {}).get("parameterValues", {}).get(name, ""))

    def stage(self, store: Store, run: str, name: str, spec: dict[str, Any]) -> tuple[Run, Stage]:
        """The planned stage, or in a hand-wired pipeline, the one that KFP describes."""
        with suppress(FileExistsError):
            store.runs.create(Run(name=run, engine="kfp"))
        recorded = store.runs.find(run)
        assert recorded
        stage = next((s for s in recorded.stages if s.name == name), None) or self._wired(
            name, spec
        )
        # KFP cannot see the exit status, so it retries bad input too. That retry does no work.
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
        assert record.artifact
        artifact = store.artifacts.open(record.artifact)
        # It comes back inside later tasks' arguments, where KFP looks for templates.
        pointer = {"stage": literal(record.stage.name), "uri": literal(artifact.uri)}
        metrics = {k: v for k, v in record.metrics.items() if isinstance(v, int | float)}
        result.parent.mkdir(parents=True, exist_ok=True)
        if record.stage.kind == "report":
            result.write_bytes(artifact.read("report.html"))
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
        needed: dict[str, list[str]] = {"dataset": [], "weights": []}
        needed |= {kind: ["dataset"] for kind in ("train", "learn", "timing")}
        for role in set(needed.get(stage.kind, ["dataset", "model"])) - inputs.keys():
            raise BadInput(f"{name} needs a {role} input")
        return stage
