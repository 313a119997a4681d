"""A run that the cluster records by itself, when a compiled document or a schedule starts."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from resladder import limits
from resladder.engines.staging import with_uploaded_sources
from resladder.errors import BadInput
from resladder.experiment.loading import revise
from resladder.runs.drafts import Draft, dated_name, new_run
from resladder.runs.learning import LearningRequest
from resladder.runs.results import Results
from resladder.schema import Model
from resladder.store import Store
from resladder.store.records import EngineName, Run

_STEM = 40


class Learning(Model):
    """A `learn` run. In a series, its parent and its files are chosen when it starts."""

    parent: str
    fields: dict[str, Any]
    """Those of a `LearningRequest`."""
    stages: tuple[str, ...]
    """The stages that the engine's document has tasks for."""


class RunRequest(Model):
    """All that is needed to record the run. Schedules in clusters hold it, so its keys stay."""

    experiment: dict[str, Any] = {}
    learning: Learning | None = None
    engine: EngineName
    placement: dict[str, str]
    name: str | None = None
    series: str | None = None
    fresh: bool = False

    @property
    def title(self) -> str:
        usual = "learn" if self.learning else str(self.experiment.get("name", "experiment"))
        return self.name or self.series or usual

    def as_option(self) -> str:
        """The option of a task, as JSON that no engine finds a {{template}} or $(VARIABLE) in."""
        text = self.model_dump_json(exclude=set() if self.learning else {"learning"})
        text = text.replace("$", "\\u0024").replace("{{", "\\u007b" * 2)
        if len(text.encode()) > limits.ARGUMENT_BYTES:
            raise BadInput("the experiment is too long to pass to a container. Use fewer arms")
        return f"--request={text}"

    def draft(self) -> Draft:
        """The run of the experiment."""
        experiment = revise(self.experiment, {}, "the experiment")
        return self.placed(new_run(experiment, self._new_name(), fresh=self.fresh))

    def placed(self, draft: Draft) -> Draft:
        run = draft.run.replace(engine=self.engine, series=self.series, placement=self.placement)
        return replace(draft, run=run)

    def find(self, store: Store, uid: str) -> Run | None:
        """The run that an earlier task recorded. `uid` is the engine's id for this start."""
        stem = self.name or f"{self.title[:_STEM]}-"
        runs = (store.runs.find(name) for name in store.runs.names()[::-1] if name.startswith(stem))
        return next((run for run in runs if run and run.id == _run_id(uid)), None)

    def record(self, store: Store, handle: str, uid: str) -> Run | None:
        """Gives None if a series has nothing new to learn."""
        with self._drafted(store) as draft:
            if draft is None:
                return None
            run = with_uploaded_sources(store, draft.run, lambda _: None)
        run = run.replace(id=_run_id(uid), placement=self.placement | {"handle": handle})
        return replace(draft, run=run).record(store)

    @contextmanager
    def _drafted(self, store: Store) -> Iterator[Draft | None]:
        if not self.learning:
            yield self.draft()
            return
        request = LearningRequest(**self.learning.fields)
        with learning_draft(store, self.learning.parent, request, self._new_name()) as (_, draft):
            needed = {stage.name for stage in draft.run.to_run} if draft else set()
            if self.engine != "kubernetes" and (absent := needed - set(self.learning.stages)):
                raise BadInput(
                    f"this run needs {', '.join(sorted(absent))}, which its document lacks. "
                    "Compile or schedule it again"
                )
            yield draft and self.placed(draft)

    def _new_name(self) -> str:
        return self.name or dated_name(self.title)


@contextmanager
def learning_draft(
    store: Store, first: str, request: LearningRequest, name: str | None
) -> Iterator[tuple[Results, Draft | None]]:
    """The parent of a `learn` run and the run, whose source may exist only within the block."""
    from resladder.runs.series import newest, next_in_series  # It imports the readers of sources.

    if not request.series:
        parent = Results.read(store, first)
        yield parent, request.draft(parent.state, name, store)
        return
    parent = newest(store, request.series, first)
    with next_in_series(parent, request, name) as draft:
        yield parent, draft


def _run_id(uid: str) -> str:
    return hashlib.sha256(uid.encode()).hexdigest()[:12]
