"""Stages whose specs come from the run's `select` stage. Only records are read, and no torch."""

from typing import Any

from resladder.errors import BadInput
from resladder.experiment.specs import DeferredSpec, Stage
from resladder.runtime.budget import was_interrupted
from resladder.store import Store
from resladder.store.records import Run, StageRecord


def resolve(store: Store, run: Run, stage: Stage) -> Stage | None:
    """The stage as it will run, or None if the choice does not need it.

    A deferred spec is replaced by the chosen one, and inputs that were skipped are left out.
    """
    if not isinstance(stage.spec, DeferredSpec):
        return stage
    records = {role: _record(store, run, name) for role, name in stage.inputs.items()}
    choice = records["select"].metrics
    chosen = choice["specs"].get(stage.spec.deferred)
    is_optional = stage.spec.deferred in choice["optional"]
    if chosen is None or (is_optional and was_interrupted(store.runs.state(run.name))):
        return None
    # The stages `select` and `after` are waited for and not read, so they are not in the key.
    read = [role for role in records if records[role].artifact and role not in ("select", "after")]
    inputs = {role: stage.inputs[role] for role in read}
    # How the stage computes is the plan's to say, so that `rerun --set loop...` takes effect.
    loop = stage.spec.loop
    how = {"loop": loop} if "loop" in chosen else {"device": loop.device}
    return Stage.model_validate({"name": stage.name, "spec": chosen | how, "inputs": inputs})


def handed_on(store: Store, run: Run, skipped: Stage) -> dict[str, Any]:
    """The fields of a skipped stage's record, which pass its input model on to later stages."""
    if "model" not in skipped.inputs:
        return {}
    record = _record(store, run, skipped.inputs["model"])
    return {"artifact": record.artifact, "metrics": record.metrics, "device": record.device}


def _record(store: Store, run: Run, name: str) -> StageRecord:
    record = store.runs.read_stage(run.name, name)
    if not (record and (record.is_current or record.status == "stale")):
        raise BadInput(f"its input {name!r} has no result in run {run.name!r}")
    return record
