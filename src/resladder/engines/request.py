"""A run that the cluster records by itself, when a compiled document or a schedule starts."""

import hashlib
from dataclasses import replace
from typing import Any

from resladder import limits
from resladder.errors import BadInput
from resladder.experiment.loading import revise
from resladder.runs.drafts import Draft, dated_name, new_run
from resladder.schema import Model
from resladder.store import Store
from resladder.store.records import EngineName, Run

_STEM = 40


class RunRequest(Model):
    """All that is needed to record the run. Schedules in clusters hold it, so its keys stay."""

    experiment: dict[str, Any]
    engine: EngineName
    placement: dict[str, str]
    name: str | None = None
    series: str | None = None
    fresh: bool = False

    @property
    def title(self) -> str:
        return self.name or self.series or str(self.experiment.get("name", "experiment"))

    def as_option(self) -> str:
        """The option of a task, as JSON that no engine finds a {{template}} or $(VARIABLE) in."""
        text = self.model_dump_json().replace("$", "\\u0024").replace("{{", "\\u007b" * 2)
        if len(text.encode()) > limits.ARGUMENT_BYTES:
            raise BadInput("the experiment is too long to pass to a container. Use fewer arms")
        return f"--request={text}"

    def draft(self) -> Draft:
        experiment = revise(self.experiment, {}, "the experiment")
        draft = new_run(experiment, self.name or dated_name(self.title), fresh=self.fresh)
        # A forced weights stage would download again, and pods may have no route to the hub.
        weights = {stage.name for stage in draft.run.stages if stage.kind == "weights"}
        run = draft.run.replace(
            engine=self.engine,
            series=self.series,
            placement=self.placement,
            forced=tuple(name for name in draft.run.forced if name not in weights),
        )
        return replace(draft, run=run)

    def record(self, store: Store, handle: str, uid: str) -> Run:
        """`uid` is the engine's id for this start, by which a later task finds the same run."""
        run_id = hashlib.sha256(uid.encode()).hexdigest()[:12]
        stem = self.name or f"{self.title[:_STEM]}-"
        for name in [name for name in store.runs.names() if name.startswith(stem)][::-1]:
            if (run := store.runs.find(name)) and run.id == run_id:
                return run
        draft = self.draft()
        run = draft.run.replace(id=run_id, placement=self.placement | {"handle": handle})
        return replace(draft, run=run).record(store)
