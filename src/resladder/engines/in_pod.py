"""What a task does inside its pod, on every engine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from resladder.analysis.gate import Refused
from resladder.engines.launch import Launch, Target
from resladder.engines.pods import FINAL, OWN_PREFIX, S3_KEYS, Task
from resladder.errors import BadInput, RunFailed
from resladder.experiment.specs import DeferredSpec, Stage
from resladder.runtime.nodes import run_node
from resladder.runtime.recorder import Observer
from resladder.runtime.reuse import settle
from resladder.runtime.runner import run_stage
from resladder.store import Store
from resladder.store.records import Run, StageRecord

_TERMINATION_LOG = Path("/dev/termination-log")


def adopt_own_settings() -> None:
    """Take the S3 settings that were given under our own prefix, in place of the pod's.

    KFP's launcher reads the pod's AWS_* variables to reach its own bucket, so ours cannot use them.
    """
    own = {key: os.environ[name] for key in S3_KEYS if (name := OWN_PREFIX + key) in os.environ}
    if "AWS_ACCESS_KEY_ID" in own:  # These would belong to the pod's own keys.
        for key in ("AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
            os.environ.pop(key, None)
    os.environ.update(own)


@contextmanager
def final_failures() -> Iterator[None]:
    """Tell the engine, by exit status and termination message, of what a retry cannot mend."""
    try:
        yield
    except (BadInput, Refused) as error:
        if _TERMINATION_LOG.exists():
            with suppress(OSError):
                _TERMINATION_LOG.write_text(f"{FINAL}: {str(error)[:200]}", errors="replace")
        if isinstance(error, Refused):
            raise RunFailed(str(error)) from error
        raise


def is_spare(store: Store, name: str, stage: str) -> bool:
    """A scheduled `learn` has one document for every night, and a night may need fewer stages.

    One that has nothing new to learn needs none, and its tasks are given an empty name.
    """
    if not (name and (run := store.runs.find(name))):
        return not name
    return bool(run.series and run.parent) and all(s.name != stage for s in run.to_run)


def planned_stage(store: Store, name: str, stage: str) -> tuple[Run, Stage]:
    run = store.runs.find(name)
    for planned in run.stages if run else ():
        if run and planned.name == stage:
            return run, planned
    raise BadInput(f"{store.uri} has no run {name!r} with a stage {stage!r}")


def carry_out(store: Store, run: Run, stage: Stage, observe: Observer) -> StageRecord:
    """Run a stage, unless a gate has settled it. Then record the skipped stages that it held up."""
    record = store.runs.read_stage(run.name, stage.name)
    if stage in run.stages and record and record.is_current:
        observe(record)
    else:
        record = run_node(store, run, stage, observe)
    if any(isinstance(planned.spec, DeferredSpec) for planned in run.to_run):
        settle(store, run)
    return record


def pass_gate(store: Store, name: str, image: str) -> list[Task]:
    """Settle the stages that would run in this pod's image, and give the tasks that are left."""
    run = store.runs.state(name).run
    launch = Launch(run, store.uri, Target.of(run))

    def is_like_us(stage: Stage) -> bool:
        return launch.stage_task(stage, "").image == image

    left = settle(store, run, is_like_us)
    # A report that names its run is never reused. It is too little work for a pod of its own.
    if [stage.kind for stage in left] == ["report"] and is_like_us(left[0]):
        run_stage(store, run, left.pop(), lambda _: None)
    return [launch.stage_task(stage, "") for stage in left]
