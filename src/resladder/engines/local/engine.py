"""The local engine: stages one at a time, so that none spoils another's timing."""

from copy import copy
from dataclasses import replace
from pathlib import Path
from socket import gethostname

from resladder.errors import DamagedArtifact, ResladderError
from resladder.runs.drafts import Draft
from resladder.runtime import preflight
from resladder.runtime.recorder import Observer
from resladder.runtime.reuse import settle
from resladder.runtime.runner import run_stage
from resladder.scratch import scratch_folder
from resladder.store import Store
from resladder.store.records import Run
from resladder.threads import limit_spinning


def execute(store: Store, draft: Draft, observe: Observer) -> None:
    limit_spinning()
    preflight.check(draft.run)
    with scratch_folder() as held:
        run = replace(draft, run=draft.run.replace(owner=(gethostname(), str(held)))).record(store)
        try:
            _run_stages(store, run, observe, held)
        except DamagedArtifact:
            # It is marked now, so a second pass rebuilds it and reuses everything before it.
            _run_stages(store, run, observe, held)


def forecast(store: Store, draft: Draft) -> dict[str, str]:
    """Whether each stage would `run`, or be `reused`, `skipped` or `stale`. Nothing is started."""
    preflight.check(draft.run)
    with scratch_folder() as scratch:
        # The store's artifacts, with the records of runs kept aside.
        trial = copy(store)
        trial.runs = Store(scratch).runs
        left = settle(trial, draft.record(trial), lambda _: True)
        records = trial.runs.state(draft.run.name).records
    return {
        name: "run" if record.stage in left else record.status.replace("pending", "skipped")
        for name, record in records.items()
    }


def _run_stages(store: Store, run: Run, observe: Observer, datasets: Path) -> None:
    for stage in run.to_run:
        try:
            run_stage(store, run, stage, observe, datasets)
        except ResladderError as error:
            raise type(error)(f"{stage.name}: {error}") from error
