"""The local engine: stages one at a time, so that none spoils another's timing."""

from dataclasses import replace
from socket import gethostname

from resladder.errors import DamagedArtifact, ResladderError
from resladder.runs.drafts import Draft
from resladder.runtime import preflight
from resladder.runtime.keys import find_user_code, stage_key
from resladder.runtime.recorder import Observer
from resladder.runtime.runner import run_stage
from resladder.scratch import scratch_folder
from resladder.store import Store
from resladder.store.artifacts import Artifact
from resladder.store.records import Run
from resladder.threads import limit_spinning


def execute(store: Store, draft: Draft, observe: Observer) -> None:
    limit_spinning()
    preflight.check(draft.run)
    with scratch_folder() as held:
        run = replace(draft, run=draft.run.replace(owner=(gethostname(), str(held)))).record(store)
        try:
            _run_stages(store, run, observe)
        except DamagedArtifact:
            # It is marked now, so a second pass rebuilds it and reuses everything before it.
            _run_stages(store, run, observe)


def forecast(store: Store, draft: Draft) -> dict[str, str]:
    """Whether each stage would `run`, be `reused` or be left `stale`. Nothing is started."""
    preflight.check(draft.run)
    fates = {record.stage.name: str(record.status) for record in draft.inherited}
    known: dict[str, Artifact] = {
        record.stage.name: store.artifacts.open(record.artifact)
        for record in draft.inherited
        if record.is_current and record.artifact
    }
    with scratch_folder() as scratch:
        for stage in draft.run.to_run:
            fates[stage.name] = "run"
            if stage.name not in draft.run.forced and known.keys() >= set(stage.upstream):
                inputs = {role: known[name] for role, name in stage.inputs.items()}
                find_user_code(stage.spec, inputs, draft.run.code_folders)
                key = stage_key(stage.spec, inputs)
                whole = (
                    a for a in store.artifacts.with_key(stage.kind, key) if a.is_whole(scratch)
                )
                if artifact := next(whole, None):
                    known[stage.name], fates[stage.name] = artifact, "reused"
    return {stage.name: fates[stage.name] for stage in draft.run.stages}


def _run_stages(store: Store, run: Run, observe: Observer) -> None:
    for stage in run.to_run:
        try:
            run_stage(store, run, stage, observe)
        except ResladderError as error:
            raise type(error)(f"{stage.name}: {error}") from error
