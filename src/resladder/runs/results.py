"""Reading a run from the store, whichever engine ran it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from resladder.analysis.comparison import Comparison, compare, trials_of
from resladder.analysis.packing import PACKED
from resladder.analysis.result import ArmResult
from resladder.errors import BadInput
from resladder.experiment import Experiment
from resladder.experiment.specs import Trial
from resladder.store import Store
from resladder.store.artifacts import Artifact
from resladder.store.records import RunState, RunStatus, StageRecord


@dataclass(frozen=True, repr=False)
class Results:
    store: Store
    state: RunState

    @classmethod
    def read(cls, store: Store, run: str) -> "Results":
        """`run` is a run's name, or @NAME for the run that a name points at."""
        is_pointer = run.startswith("@") and not store.runs.find(run)
        return cls(store, store.runs.state(store.names.resolve(run[1:]) if is_pointer else run))

    def __repr__(self) -> str:
        return f"<Results {self.name!r}, {self.status}, with arms {list(self.arms)}>"

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        from resladder.report.rendering import render

        return render("notebook.html", results=self)

    @property
    def name(self) -> str:
        return self.state.run.name

    @property
    def status(self) -> RunStatus:
        return self.state.status

    @property
    def arms(self) -> dict[str, ArmResult]:
        return {arm.name: arm for arm in self.comparison.arms}

    @cached_property
    def comparison(self) -> Comparison:
        return compare(self.state)

    @property
    def report(self) -> str | None:
        """The address of report.html, if it is up to date."""
        reports = (
            r for r in self.state.records.values() if r.stage.kind == "report" and r.is_current
        )
        return next((f"{self.uri(record)}/report.html" for record in reports), None)

    def report_html(self) -> bytes:
        if self.report is None:
            raise BadInput(f"{self.name!r} has no up-to-date report")
        address = self.report.removeprefix(f"{self.store.uri}/").rpartition("/")[0]
        return self.store.artifacts.open(address).read("report.html")

    def uri(self, record: StageRecord) -> str | None:
        has_result = record.artifact and record.status in ("done", "reused", "stale")
        return f"{self.store.uri}/{record.artifact}" if has_result else None

    @property
    def has_model(self) -> bool:
        records = self.state.records
        return any(records[trial.model].is_current for trial in trials_of(records))

    def model_artifact(self, arm: str | None = None) -> Artifact:
        address = self.state.records[self.trial(arm).model].artifact
        assert address
        return self.store.artifacts.open(address)

    def trial(self, arm: str | None = None) -> Trial:
        """An arm's first seed with a finished model. The default is `comparison.default_arm`."""
        records = self.state.records
        trials = [t for t in trials_of(records) if records[t.model].is_current]
        names = list(dict.fromkeys(trial.arm for trial in trials))
        if not names:
            raise BadInput(f"{self.name!r} has no finished model")
        arm = arm or self.comparison.default_arm or names[0]
        if arm not in names:
            raise BadInput(f"{self.name!r} has no finished arm {arm!r}. It has: {', '.join(names)}")
        return next(trial for trial in trials if trial.arm == arm)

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
                "waited_seconds": self.state.waited(name),
                "metrics": {k: v for k, v in own_metrics(record).items() if k not in PACKED},
                "device": None if record.status == "skipped" else record.device,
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
            "waited_seconds": self.state.waited_seconds,
            "stages": stages,
            **self.comparison.model_dump(mode="json"),
            "report": self.report,
            "experiment": run.experiment,
        }


def own_metrics(record: StageRecord) -> dict[str, Any]:
    """A skipped stage has none: its record only repeats those of the model that it hands on."""
    return {} if record.status == "skipped" else record.metrics


def dotted_settings(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting within nested mappings, with its dotted path."""
    is_nested = isinstance(value, list) and any(isinstance(item, dict) for item in value)
    if not (is_nested or isinstance(value, dict)):
        yield path, value
        return
    for key, item in enumerate(value) if is_nested else value.items():
        yield from dotted_settings(item, f"{path}.{key}" if path else str(key))


def differing_settings(runs: Sequence[Results]) -> dict[str, list[Any]]:
    """Each run's value of every setting that they do not all share, by its dotted path."""

    def settings(written: dict[str, Any]) -> dict[str, Any]:
        """With defaults filled in, except in the arms, where a missing value is inherited."""
        filled = Experiment.model_validate(written).model_dump(mode="json") if written else {}
        return dict(dotted_settings(filled | {"arms": written.get("arms", {})}))

    each = [settings(run.state.run.experiment) for run in runs]
    rows = {path: [other.get(path) for other in each] for one in each for path in one}
    return {path: row for path, row in rows.items() if any(value != row[0] for value in row)}
