"""Running one stage. Every engine comes through `run_stage`, in a process or in a container."""

import errno
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from resladder.errors import BadInput, DamagedArtifact, Interrupted, ResladderError, StoreError
from resladder.experiment.specs import Stage
from resladder.stages.context import Context, Outcome
from resladder.stages.keys import libraries, stage_key
from resladder.stages.recorder import Observer, Recorder
from resladder.store import Store
from resladder.store.artifacts import Artifact, Manifest, new_address
from resladder.store.ownership import CHECKPOINT
from resladder.store.records import Run, StageRecord


def run_stage(store: Store, run: Run, stage: Stage, observe: Observer) -> StageRecord:
    """Reuse the stage's artifact or make it, and keep its record in the store up to date."""
    if store.runs.is_cancelled(run.name):
        raise BadInput(f"{run.name!r} was cancelled")
    recorder = Recorder(store, run.name, StageRecord(stage=stage, status="running"), observe)
    try:
        recorder.start()
        with TemporaryDirectory(prefix="resladder-") as scratch:
            artifact = _obtain(store, run, stage, Path(scratch), recorder)
    except BaseException as error:
        failure = _explained(error)
        with suppress(OSError, ResladderError):
            # A cluster starts a pre-empted stage again. If none comes, the record's silence tells.
            is_preempted = isinstance(failure, Interrupted) and run.engine != "local"
            will_return = is_preempted and not store.runs.is_cancelled(run.name)
            recorder.finish(
                status="running" if will_return else "failed",
                artifact=None,
                message=str(failure) or repr(failure),
                is_bad_input=isinstance(failure, BadInput),
            )
        if failure is error:
            raise
        raise failure from error
    made = artifact.manifest
    return recorder.finish(
        status="done" if made.run == run.id else "reused",
        checkpoint=None,
        device=made.device,
        seconds=made.seconds,
        metrics=made.metrics,
        message="",
    )


def _obtain(store: Store, run: Run, stage: Stage, scratch: Path, recorder: Recorder) -> Artifact:
    started = time.perf_counter()
    inputs = {role: _input(store, run, name) for role, name in stage.inputs.items()}
    key = stage_key(stage.spec, inputs)
    # A forced stage may still pick up its own work, after its process was killed.
    is_forced = stage.name in run.forced
    for artifact in store.artifacts.with_key(stage.kind, key):
        if artifact.manifest.run == run.id or not is_forced:
            recorder.write(artifact=artifact.address)
            if artifact.is_whole(scratch):
                return artifact

    address = new_address(stage.kind, key)
    checkpoint = f"checkpoints/{key}-{run.id}" if is_forced else f"checkpoints/{key}"
    recorder.write(artifact=address, checkpoint=checkpoint)
    context = Context(store, run.name, inputs, scratch, checkpoint, recorder.progress)
    context.out.mkdir()
    outcome: Outcome = import_module(f"{__package__}.{stage.kind}").run(stage.spec, context)
    manifest = Manifest(
        spec=stage.spec.model_dump(mode="json"),
        inputs={role: artifact.address for role, artifact in inputs.items()},
        run=run.id,
        libraries=libraries(stage.kind),
        device=outcome.device,
        seconds=time.perf_counter() - started,
        metrics=outcome.metrics,
    )
    artifact = store.artifacts.write(address, context.out, manifest)
    store.storage.unlink(f"{checkpoint}/{CHECKPOINT}")
    return artifact


def _input(store: Store, run: Run, name: str) -> Artifact:
    record = store.runs.read_stage(run.name, name)
    if not (record and record.artifact and record.status in ("done", "reused", "stale")):
        raise BadInput(f"its input {name!r} has no result in run {run.name!r}")
    try:
        return store.artifacts.open(record.artifact)
    except DamagedArtifact as error:
        raise DamagedArtifact(f"its input {name!r} is gone: {error}") from error


def _explained(error: BaseException) -> BaseException:
    if isinstance(error, KeyboardInterrupt):
        return Interrupted("interrupted")
    if isinstance(error, Exception) and (
        getattr(error, "errno", None) == errno.ENOSPC or "No space left on device" in str(error)
    ):
        return StoreError(f"the disk is full ({error}). Free space in the store or in TMPDIR")
    return error
