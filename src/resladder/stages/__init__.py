"""Running one stage. Every engine comes through `run_stage`, in a process or in a container."""

import errno
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from resladder.errors import BadInput, DamagedArtifact, Interrupted, ResladderError, StoreError
from resladder.plan.specs import Stage
from resladder.stages.context import Context, Outcome
from resladder.stages.keys import libraries, stage_key
from resladder.store import Store
from resladder.store.artifacts import Artifact, Manifest, new_address
from resladder.store.runs import HEARTBEAT_SECONDS, Run, StageRecord

Observer = Callable[[StageRecord], None]


def run_stage(store: Store, run: Run, stage: Stage, observe: Observer) -> StageRecord:
    """Reuse the stage's artifact or make it, and keep its record in the store up to date."""
    recorder = _Recorder(store, run.name, StageRecord(stage=stage, status="running"), observe)
    try:
        recorder.start()
        with TemporaryDirectory(prefix="resladder-") as scratch:
            artifact = _obtain(store, run, stage, Path(scratch), recorder)
    except BaseException as error:
        failure = _explained(error)
        with suppress(OSError, ResladderError):
            recorder.finish(status="failed", artifact=None, message=str(failure) or repr(failure))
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


def _obtain(store: Store, run: Run, stage: Stage, scratch: Path, recorder: "_Recorder") -> Artifact:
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
    outcome: Outcome = import_module(f"{__name__}.{stage.kind}").run(stage.spec, context)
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
    store.storage.remove(checkpoint)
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


class _Recorder:
    """Rewrites a running stage's record every few seconds, which shows that it is alive."""

    def __init__(self, store: Store, run: str, record: StageRecord, observe: Observer) -> None:
        self._store, self._run, self._record, self._observe = store, run, record, observe
        self._lock = threading.Lock()
        self._finished = threading.Event()

    def start(self) -> None:
        self.write()
        self._observe(self._record)
        threading.Thread(target=self._beat, daemon=True).start()

    def progress(self, message: str) -> None:
        self._record = self._record.replace(message=message)
        self._observe(self._record)

    def write(self, **changes: Any) -> None:
        with self._lock:
            if changes:
                self._record = self._record.replace(**changes)
            self._store.runs.write_stage(self._run, self._record)

    def finish(self, **changes: Any) -> StageRecord:
        self._finished.set()
        self.write(**changes)
        self._observe(self._record)
        return self._record

    def _beat(self) -> None:
        while not self._finished.wait(HEARTBEAT_SECONDS):
            with suppress(OSError, ResladderError):
                self.write()
