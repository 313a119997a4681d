"""Finding the stages that need no work: those whose results exist, and those that are skipped."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from resladder.errors import BadInput, DamagedArtifact
from resladder.experiment.specs import DeferredSpec, Stage
from resladder.runtime.deferred import handed_on, resolve
from resladder.runtime.keys import find_user_code, stage_key
from resladder.scratch import scratch_folder
from resladder.store import Store
from resladder.store.artifacts import Artifact
from resladder.store.records import Run, StageRecord, now


def inputs_of(store: Store, run: Run, stage: Stage) -> dict[str, Artifact]:
    """The stage's input artifacts by role. A skipped stage that hands nothing on is left out."""
    inputs = {}
    for role, name in stage.inputs.items():
        record = store.runs.read_stage(run.name, name)
        if record and record.status == "skipped" and not record.artifact:
            continue
        if not (record and record.artifact and _has_ended(record)):
            raise BadInput(f"its input {name!r} has no result in run {run.name!r}")
        try:
            inputs[role] = store.artifacts.open(record.artifact)
        except DamagedArtifact as error:
            raise DamagedArtifact(f"its input {name!r} is gone: {error}") from error
    find_user_code(stage.spec, inputs, run.code_folders)
    return inputs


def earlier_results(
    store: Store, run: Run, stage: Stage, key: str, inputs: dict[str, Artifact]
) -> Iterator[Artifact]:
    """The artifacts that the stage may reuse, if they are whole.

    A forced stage may still pick up its own work, after its process was killed.
    """
    for artifact in store.artifacts.with_key(stage.kind, key):
        is_allowed = artifact.manifest.run == run.id or stage.name not in run.forced
        if is_allowed and _saw_same(artifact, inputs):
            yield artifact


def result_fields(run: Run, artifact: Artifact) -> dict[str, Any]:
    """What a stage's record says once this is its result."""
    made = artifact.manifest
    return {
        "status": "done" if made.run == run.id else "reused",
        "artifact": artifact.address,
        "device": made.device,
        "seconds": made.seconds,
        "metrics": made.metrics,
    }


def settle(
    store: Store, run: Run, may_reuse: Callable[[Stage], bool] = lambda _: False
) -> list[Stage]:
    """Record each stage that can be skipped or reused now, and give those that may have to run.

    A key depends on the code and the libraries at hand, so `may_reuse` must hold only for stages
    that would run with this process's own.
    """
    records, left = store.runs.state(run.name).records, []
    for stage in run.to_run:
        is_ready = all(_has_ended(records[name]) for name in stage.upstream)
        if is_ready and records[stage.name].status == "pending":
            # The stage meets any such error again when it runs, and reports it as its own.
            with suppress(BadInput, DamagedArtifact), scratch_folder() as scratch:
                if fields := _without_work(store, run, stage, may_reuse(stage), scratch):
                    records[stage.name] = StageRecord(stage=stage, started=now(), **fields)
                    store.runs.write_stage(run.name, records[stage.name])
        if not (records[stage.name].is_current or _will_be_skipped(stage, records)):
            left.append(stage)
    return left


def _without_work(
    store: Store, run: Run, stage: Stage, may_reuse: bool, scratch: Path
) -> dict[str, Any] | None:
    if not (resolved := resolve(store, run, stage)):
        return {"status": "skipped", **handed_on(store, run, stage)}
    if may_reuse:
        inputs = inputs_of(store, run, resolved)
        key = stage_key(resolved.spec, inputs)
        for artifact in earlier_results(store, run, resolved, key, inputs):
            if artifact.is_whole(scratch):
                return result_fields(run, artifact)
    return None


def _will_be_skipped(stage: Stage, records: dict[str, StageRecord]) -> bool:
    """`select` decides that, but the record must wait for the model that it hands on."""
    if not isinstance(stage.spec, DeferredSpec):
        return False
    select = records[stage.inputs["select"]]
    return select.is_current and select.metrics["specs"].get(stage.spec.deferred) is None


def _has_ended(record: StageRecord) -> bool:
    return record.is_current or record.status == "stale"


def _saw_same(artifact: Artifact, inputs: dict[str, Artifact]) -> bool:
    """A key holds the dataset's files that the spec names. This covers any other that was read."""
    files = inputs["dataset"].manifest.files if "dataset" in inputs else {}
    return all(
        name in files and files[name].sha256 == digest
        for name, digest in artifact.manifest.dataset_files.items()
    )
