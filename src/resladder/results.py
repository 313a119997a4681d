"""Reading a run from the store, whichever engine ran it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from resladder.errors import BadInput
from resladder.report.comparison import Comparison, compare, trials_of
from resladder.store import Store
from resladder.store.artifacts import Artifact
from resladder.store.runs import RunState, StageRecord


@dataclass(frozen=True)
class Results:
    store: Store
    state: RunState

    @classmethod
    def read(cls, store: Store, run: str) -> "Results":
        return cls(store, store.runs.state(run))

    @property
    def name(self) -> str:
        return self.state.run.name

    @cached_property
    def comparison(self) -> Comparison:
        return compare(trials_of(self.state.records), self.state.records)

    @property
    def report(self) -> str | None:
        """The address of report.html, if it is up to date."""
        reports = (r for r in self.state.records.values() if r.stage.kind == "report" and r.is_current)
        return next((f"{self.uri(record)}/report.html" for record in reports), None)

    def uri(self, record: StageRecord) -> str | None:
        has_result = record.artifact and record.status in ("done", "reused", "stale")
        return f"{self.store.uri}/{record.artifact}" if has_result else None

    def model_artifact(self, arm: str | None = None) -> Artifact:
        """The final model of an arm's first seed. The default is the ensemble or the best ladder."""
        records = self.state.records
        trials = [t for t in trials_of(records) if records[t.stages[-2]].is_current]
        names = list(dict.fromkeys(trial.arm for trial in trials))
        if not names:
            raise BadInput(f"{self.name!r} has no finished model")
        best = self.comparison.best
        arm = arm or (best.name if best else names[0])
        if arm not in names:
            raise BadInput(f"{self.name!r} has no finished arm {arm!r}. It has: {', '.join(names)}")
        address = next(records[t.stages[-2]].artifact for t in trials if t.arm == arm)
        assert address
        return self.store.artifacts.open(address)

    def document(self) -> dict[str, Any]:
        """What `show --json` prints."""
        run = self.state.run
        stages = [
            {
                "name": name,
                "kind": record.stage.kind,
                "status": record.status,
                "inputs": record.stage.upstream,
                "uri": self.uri(record),
                "seconds": record.seconds,
                "metrics": record.metrics,
                "device": record.device,
                "message": record.message,
            }
            for name, record in self.state.records.items()
        ]
        return {
            "name": run.name,
            "status": self.state.status,
            "created": run.created.isoformat(),
            "engine": run.engine,
            "parent": run.parent,
            "stages": stages,
            **self.comparison.model_dump(mode="json"),
            "report": self.report,
            "experiment": run.experiment,
        }
