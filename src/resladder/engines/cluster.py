"""Sending a run, or a schedule, to a cluster."""

import logging
import secrets
from dataclasses import asdict, replace
from typing import Any

from resladder.engines import staging
from resladder.engines.following import ClusterRun
from resladder.engines.interface import open_engine
from resladder.engines.launch import Launch, Target
from resladder.engines.names import object_name
from resladder.engines.request import Learning, RunRequest
from resladder.engines.timetable import Timetable
from resladder.errors import BadInput
from resladder.experiment import Experiment
from resladder.runs.drafts import Draft, new_run
from resladder.runs.learning import LearningRequest
from resladder.runs.results import Results
from resladder.store import DEFAULT_STORE, Store
from resladder.store.records import Run, now

__all__ = [
    "ClusterRun",
    "experiment_launch",
    "learning_launch",
    "schedule",
    "schedule_launch",
    "submit",
]
_LOG = logging.getLogger(__name__)


def experiment_launch(
    experiment: Experiment,
    store: str | None,
    target: Target,
    name: str | None,
    timetable: Timetable | None,
    *,
    fresh: bool = False,
) -> Launch:
    """For a compiled document or a schedule. A scheduled run trains again, under a dated name."""
    request = RunRequest(
        experiment=experiment.written(),
        engine=target.engine,
        placement=_placement(target, experiment.written(), timetable),
        name=None if timetable else name,
        series=(name or experiment.name) if timetable else None,
        fresh=fresh or timetable is not None,
    )
    return Launch(request.draft().run, store or DEFAULT_STORE, target, request, timetable)


def learning_launch(
    store: Store,
    parent: str,
    learning: LearningRequest,
    target: Target,
    name: str | None,
    timetable: Timetable | None,
) -> Launch:
    """The same for `learn`. The document has the stages that the next run would have."""
    if timetable and (name or not learning.series):
        raise BadInput("a scheduled `learn` is named by --series NAME, and takes no --name")
    if learning.source and staging.is_local(learning.source):
        raise BadInput(f"pods cannot watch {learning.source}. Pass --data s3://BUCKET/PREFIX")
    draft = learning.draft(Results.read(store, parent).state, name, store)
    stages = tuple(stage.name for stage in draft.run.to_run)
    request = RunRequest(
        learning=Learning(parent=parent, fields=asdict(learning), stages=stages),
        engine=target.engine,
        placement=_placement(target, draft.run.experiment, timetable),
        name=name,
        series=learning.series,
    )
    return Launch(request.placed(draft).run, store.uri, target, request, timetable)


def submit(store: Store, draft: Draft, target: Target, say: staging.Say = _LOG.info) -> Run:
    engine = open_engine(target)
    target.check(store.uri)
    handle = f"{object_name(draft.run.name, 30)}-{secrets.token_hex(2)}"
    # These run here, since pods may have no route to a hub, and cannot read a local file.
    weights = staging.weights_stages(draft.run)
    run = staging.with_uploaded_sources(store, draft.run, say).replace(
        engine=target.engine,
        created=now(),  # The deadline and the time spent waiting leave the upload out.
        placement=_placement(target, draft.run.experiment, None) | {"handle": handle},
        kept=(*draft.run.kept, *(stage.name for stage in weights)),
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
    open_engine(target)
    target.check(store.uri)
    new_run(experiment, name)  # A wrong experiment or name is refused before any upload.
    if staging.is_local(source := experiment.data.source):
        copy = staging.upload_source(store, source, say)
        # While this file is there, `gc` keeps the copy.
        folder = "/".join(copy.removeprefix(f"{store.uri}/").split("/")[:2])
        store.storage.write(f"{folder}.scheduled", b"")
        experiment = experiment.replace(data=experiment.data.replace(source=copy))
        say(f"Every run reads the copy in {copy}. Schedule again when {source} changes.")
    schedule_launch(store, experiment_launch(experiment, store.uri, target, name, timetable), say)


def schedule_launch(store: Store, launch: Launch, say: staging.Say) -> None:
    staging.store_weights_ahead(store, staging.weights_stages(launch.run), say)
    open_engine(launch.target).schedule(launch)


def _placement(
    target: Target, experiment: dict[str, Any], timetable: Timetable | None
) -> dict[str, str]:
    """A scheduled run always has a deadline, since a run that hangs would hold back the next."""
    seconds = experiment.get("cluster", {}).get("deadline_seconds")
    seconds = seconds or (timetable and timetable.deadline_seconds)
    return target.model_dump() | ({"deadline_seconds": str(seconds)} if seconds else {})
