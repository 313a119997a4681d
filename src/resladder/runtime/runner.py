"""Running one stage. Every engine comes through `run_stage`, in a process or in a container."""

import errno
import re
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from resladder.errors import BadInput, DamagedArtifact, Interrupted, ResladderError, StoreError
from resladder.experiment.specs import Stage
from resladder.runtime.context import Context, Outcome
from resladder.runtime.deferred import handed_on, resolve
from resladder.runtime.digests import DESCRIPTION
from resladder.runtime.keys import find_user_code, libraries, reads_images, stage_key, user_code
from resladder.runtime.preflight import check_nets
from resladder.runtime.recorder import Observer, Recorder
from resladder.runtime.user_code import changed_code
from resladder.scratch import scratch_folder
from resladder.store import Store
from resladder.store.artifacts import Artifact, Manifest, new_address
from resladder.store.ownership import CHECKPOINT
from resladder.store.records import Run, StageRecord, now

_OUT_OF_MEMORY = re.compile(
    "can't allocate memory|not enough memory|out of memory|size calculation overflowed"
)
"""What torch's allocators say on a CPU and on a GPU. They have no exception type in common."""


def run_stage(store: Store, run: Run, stage: Stage, observe: Observer) -> StageRecord:
    """Reuse the stage's artifact or make it, and keep its record in the store up to date."""
    if store.runs.is_cancelled(run.name):
        raise BadInput(f"{run.name!r} was cancelled")
    earlier = store.runs.read_stage(run.name, stage.name)
    started = (earlier and earlier.started) or now()
    record = StageRecord(stage=stage, status="running", started=started)
    recorder = Recorder(store, run.name, record, observe)
    try:
        if not (resolved := resolve(store, run, stage)):
            return recorder.finish(status="skipped", **handed_on(store, run, stage))
        recorder.start()
        with scratch_folder() as scratch:
            artifact = _obtain(store, run, resolved, scratch, recorder)
    except BaseException as error:
        failure = _explained(error)
        with suppress(OSError, ResladderError):
            # A cluster starts a pre-empted stage again, so it stays `running`. If no new pod
            # comes, the missing heartbeat marks it as failed.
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
    find_user_code(stage.spec, inputs, run.code_folders)
    key = stage_key(stage.spec, inputs)
    # A forced stage may still pick up its own work, after its process was killed.
    is_forced = stage.name in run.forced
    for artifact in store.artifacts.with_key(stage.kind, key):
        if (artifact.manifest.run == run.id or not is_forced) and _saw_same(artifact, inputs):
            recorder.write(artifact=artifact.address)
            if artifact.is_whole(scratch):
                return artifact

    code = user_code(stage.spec, inputs)
    changed = changed_code(inputs["model"]) if code and "model" in inputs else None
    check_nets(run, stage, inputs)
    address = new_address(stage.kind, key)
    checkpoint = f"checkpoints/{key}-{run.id}" if is_forced else f"checkpoints/{key}"
    recorder.write(artifact=address, checkpoint=checkpoint)
    context = Context(store, run.name, inputs, scratch, checkpoint, recorder.progress)
    context.out.mkdir()
    outcome: Outcome = import_module(f"resladder.stages.{stage.kind}").run(stage.spec, context)
    metrics = outcome.metrics
    if changed:
        metrics = metrics | {"warnings": [*metrics.get("warnings", ()), changed]}
    fetched = context.fetched("dataset") if reads_images(stage.spec, inputs) else {}
    manifest = Manifest(
        spec=stage.spec.model_dump(mode="json"),
        inputs={role: artifact.address for role, artifact in inputs.items()},
        run=run.id,
        libraries=libraries(stage.spec, inputs),
        device=outcome.device,
        seconds=time.perf_counter() - started,
        metrics=metrics,
        user_code=code,
        dataset_files={name: digest for name, digest in fetched.items() if name != DESCRIPTION},
    )
    artifact = store.artifacts.write(address, context.out, manifest)
    store.storage.unlink(f"{checkpoint}/{CHECKPOINT}")
    return artifact


def _saw_same(artifact: Artifact, inputs: dict[str, Artifact]) -> bool:
    """A key holds the dataset's files that the spec names. This covers any other that was read."""
    files = inputs["dataset"].manifest.files if "dataset" in inputs else {}
    return all(
        name in files and files[name].sha256 == digest
        for name, digest in artifact.manifest.dataset_files.items()
    )


def _input(store: Store, run: Run, name: str) -> Artifact:
    record = store.runs.read_stage(run.name, name)
    if not (record and record.artifact and (record.is_current or record.status == "stale")):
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
    if isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and _OUT_OF_MEMORY.search(str(error))
    ):
        detail = str(error).partition("\n")[0][:200] or "MemoryError"
        return BadInput(
            "there is not enough memory. Use a narrower net, a smaller size or solver.batch, "
            f"or a machine with more memory ({detail})"
        )
    return error
