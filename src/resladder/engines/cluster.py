"""Sending a run, or a schedule, to a cluster."""

import logging
import secrets
from dataclasses import replace

from resladder.engines import staging
from resladder.engines.following import ClusterRun
from resladder.engines.interface import open_engine
from resladder.engines.launch import Launch, Target
from resladder.engines.names import object_name
from resladder.engines.request import RunRequest
from resladder.engines.timetable import Timetable
from resladder.experiment import Experiment
from resladder.experiment.specs import WeightsSpec
from resladder.runs.drafts import Draft, new_run
from resladder.store import DEFAULT_STORE, Store
from resladder.store.records import Run

__all__ = ["ClusterRun", "schedule", "submit", "unrecorded_launch"]
_LOG = logging.getLogger(__name__)


def unrecorded_launch(
    experiment: Experiment,
    store: str | None,
    target: Target,
    name: str | None,
    *,
    fresh: bool = False,
    timetable: Timetable | None = None,
) -> Launch:
    """For a compiled document or a schedule. A scheduled run trains again, under a dated name."""
    request = RunRequest(
        experiment=experiment.written(),
        engine=target.engine,
        placement=target.model_dump(),
        name=None if timetable else name,
        series=(name or experiment.name) if timetable else None,
        fresh=fresh or timetable is not None,
    )
    return Launch(request.draft().run, store or DEFAULT_STORE, target, request, timetable)


def submit(store: Store, draft: Draft, target: Target, say: staging.Say = _LOG.info) -> Run:
    engine = open_engine(target)
    target.check(store.uri)
    handle = f"{object_name(draft.run.name, 30)}-{secrets.token_hex(2)}"
    weights = staging.weights_stages(draft.run)
    # No pod can read a weights file on this machine, so those stages run here alone.
    from_files = [s.name for s in weights if isinstance(s.spec, WeightsSpec) and s.spec.file]
    run = staging.with_uploaded_sources(store, draft.run, say).replace(
        engine=target.engine,
        placement=target.model_dump() | {"handle": handle},
        kept=(*draft.run.kept, *from_files),
    )
    launch = Launch(run, store.uri, target)
    is_new = store.runs.find(run.name) is None
    run = replace(draft, run=run).record(store)
    try:
        staging.store_weights(store, run, weights, say)
        if run.to_run:
            handle = engine.start(replace(launch, run=run))
    except BaseException:
        if is_new:
            store.runs.remove(run.name)
        else:
            store.runs.cancel(run.name)
        raise
    run = run.replace(placement=run.placement | {"handle": handle})
    store.runs.update(run)
    return run


def schedule(
    store: Store,
    experiment: Experiment,
    target: Target,
    name: str | None,
    timetable: Timetable,
    say: staging.Say,
) -> None:
    """Create a schedule, or replace the one of the same name."""
    engine = open_engine(target)
    target.check(store.uri)
    new_run(experiment, name)  # A wrong experiment or name is refused before any upload.
    if staging.is_local(source := experiment.data.source):
        copy = staging.upload_source(store, source, say)
        experiment = experiment.replace(data=experiment.data.replace(source=copy))
        say(f"Every run reads the copy in {copy}. Schedule again when {source} changes.")
    launch = unrecorded_launch(experiment, store.uri, target, name, timetable=timetable)
    staging.store_weights_ahead(store, staging.weights_stages(launch.run), say)
    engine.schedule(launch)
