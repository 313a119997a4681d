"""Running one stage. Every engine comes through `run_stage`, in a process or in a container."""

import errno
import re
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from resladder.errors import BadInput, Interrupted, ResladderError, StoreError
from resladder.experiment.specs import Stage
from resladder.runtime.context import Context, Outcome
from resladder.runtime.deferred import handed_on, resolve
from resladder.runtime.digests import DESCRIPTION
from resladder.runtime.keys import libraries, reads_images, stage_key, user_code
from resladder.runtime.preflight import check_nets
from resladder.runtime.recorder import Observer, Recorder
from resladder.runtime.reuse import earlier_results, inputs_of, result_fields
from resladder.runtime.user_code import changed_code
from resladder.scratch import scratch_folder
from resladder.store import Store
from resladder.store.artifacts import Artifact, Manifest, new_address
from resladder.store.ownership import CHECKPOINT
from resladder.store.records import Run, StageRecord, StageStatus, now

_OUT_OF_MEMORY = re.compile(
    "can't allocate memory|not enough memory|out of memory|size calculation overflowed"
)
"""What torch's allocators say on a CPU and on a GPU. They have no exception type in common."""


def run_stage(
    store: Store, run: Run, stage: Stage, observe: Observer, datasets: Path | None = None
) -> StageRecord:
    """Reuse the stage's artifact or make it, and keep its record in the store up to date.

    Stages that are given one folder as `datasets` fetch each file of a dataset only once.
    """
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
            artifact = _obtain(store, run, resolved, scratch, recorder, datasets)
    except BaseException as error:
        failure = _explained(error)
        with suppress(OSError, ResladderError):
            recorder.finish(
                status=_status_after(failure, store, run),
                artifact=None,
                message=str(failure) or repr(failure),
                is_bad_input=isinstance(failure, BadInput),
            )
        if failure is error:
            raise
        raise failure from error
    return recorder.finish(**result_fields(run, artifact), checkpoint=None, message="")


def _obtain(
    store: Store, run: Run, stage: Stage, scratch: Path, recorder: Recorder, datasets: Path | None
) -> Artifact:
    started = time.perf_counter()
    inputs = inputs_of(store, run, stage)
    key = stage_key(stage.spec, inputs)
    for artifact in earlier_results(store, run, stage, key, inputs):
        recorder.write(artifact=artifact.address)  # This keeps `gc` from removing it meanwhile.
        if artifact.is_whole(scratch):
            return artifact

    code = user_code(stage.spec, inputs)
    changed = changed_code(inputs["model"]) if code and "model" in inputs else None
    check_nets(run, stage, inputs)
    address = new_address(stage.kind, key)
    checkpoint = f"checkpoints/{key}-{run.id}" if stage.name in run.forced else f"checkpoints/{key}"
    recorder.write(artifact=address, checkpoint=checkpoint)
    context = Context(
        store, run.name, inputs, scratch, checkpoint, recorder.progress, now(), datasets
    )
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


def _status_after(failure: BaseException, store: Store, run: Run) -> StageStatus:
    if not isinstance(failure, Interrupted):
        return "failed"
    if store.runs.is_cancelled(run.name):
        return "cancelled"
    # A cluster starts a pre-empted stage again. If no new pod comes, the missing heartbeat marks
    # the stage as failed.
    return "failed" if run.engine == "local" else "running"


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
