"""The records of runs: what was asked for, and one small file a stage."""

import re
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from graphlib import TopologicalSorter
from typing import Any, Literal

from pydantic import Field

from resladder.errors import BadInput
from resladder.experiment.specs import Stage
from resladder.schema import Document, Name, UnreadableDocument, check_name, is_name
from resladder.store.backends import Storage, is_draft

EngineName = Literal["local", "kubernetes", "argo", "kfp"]
StageStatus = Literal[
    "pending", "running", "done", "reused", "skipped", "stale", "failed", "cancelled"
]
RunStatus = Literal["pending", "running", "succeeded", "failed", "cancelled"]

HEARTBEAT_SECONDS = 5
SILENCE = timedelta(seconds=90)
"""A running stage that has not written its record for this long has lost its process."""
PROCESS_LOST = "its process was lost"
PAST_DEADLINE = "the run passed its deadline. Raise cluster.deadline_seconds"


def now() -> datetime:
    return datetime.now(UTC)


class Run(Document):
    name: Name
    id: str = Field(default_factory=lambda: secrets.token_hex(6))
    created: datetime = Field(default_factory=now)
    engine: EngineName = "local"
    experiment: dict[str, Any] = {}
    stages: tuple[Stage, ...] = ()
    forced: tuple[str, ...] = ()
    """Stages that run though a result exists."""
    kept: tuple[str, ...] = ()
    """Stages that do not run, because their records come from the parent."""
    parent: str | None = None
    series: str | None = None
    """The schedule that started it."""
    sweep: str | None = None
    """The sweep that it is a round of. Such a run ends before its report."""
    code_folders: tuple[str, ...] = ()
    """Where the modules of its `module:factory` nets were found."""
    placement: dict[str, str] = {}
    """Where on a cluster it went: its target, the engine's name for it, and any deadline."""
    owner: tuple[str, str] | None = None
    """The host of a local run, and the scratch folder that its process holds there while alive."""

    @property
    def is_late(self) -> bool:
        """It is on a cluster, and has passed its deadline."""
        seconds = self.engine != "local" and self.placement.get("deadline_seconds")
        return bool(seconds) and (now() - self.created).total_seconds() > int(seconds or 0)

    @property
    def to_run(self) -> list[Stage]:
        return [stage for stage in self.stages if stage.name not in self.kept]


class StageRecord(Document):
    stage: Stage
    status: StageStatus = "pending"
    updated: datetime = Field(default_factory=now)
    started: datetime | None = None
    """When a process first took the stage up."""
    artifact: str | None = None
    """The address of the result, or of the one being written or checked.

    A skipped stage hands on the model that it was given, if any, and repeats that model's metrics.
    """
    checkpoint: str | None = None
    device: str | None = None
    seconds: float | None = None
    metrics: dict[str, Any] = {}
    message: str = ""
    """Why it waits, its progress while it runs, or the cause if it failed."""
    is_bad_input: bool = False
    """It failed in a way that trying again cannot mend."""

    @property
    def is_current(self) -> bool:
        return self.status in ("done", "reused", "skipped")


@dataclass(frozen=True)
class RunState:
    run: Run
    records: dict[str, StageRecord]
    """Every stage by name, in dependency order."""
    cancelled: bool

    @property
    def is_complete(self) -> bool:
        """Every stage has an up-to-date result: it succeeded, and left nothing stale."""
        return bool(self.records) and all(record.is_current for record in self.records.values())

    def waited(self, stage: str) -> float | None:
        """The seconds between a stage's inputs being ready and its pod starting work."""
        record = self.records[stage]
        if self.run.engine == "local" or stage in self.run.kept or not record.started:
            return None
        ready = [self.run.created, *(self.records[name].updated for name in record.stage.upstream)]
        return max(0.0, (record.started - max(ready)).total_seconds())

    @property
    def waited_seconds(self) -> float | None:
        """How long a run on a cluster has spent with no stage at work, up to its latest stage."""
        if self.run.engine == "local":
            return None
        own = (self.records[stage.name] for stage in self.run.to_run)
        idle, busy_until = 0.0, self.run.created
        for start, end in sorted((r.started, r.updated) for r in own if r.started):
            idle += max(0.0, (start - busy_until).total_seconds())
            busy_until = max(busy_until, end)
        return idle

    @property
    def status(self) -> RunStatus:
        statuses = {record.status for record in self.records.values()}
        if statuses and statuses <= {"done", "reused", "skipped", "stale"}:
            return "succeeded"
        if self.cancelled:
            return "cancelled"
        if "running" in statuses:
            return "running"
        written = (r.updated for r in self.records.values() if r.status != "pending")
        # On a cluster the next pod may wait long for a node, but here a gap means a dead process.
        abandoned = (
            self.run.engine == "local" and now() - max([self.run.created, *written]) > SILENCE
        )
        if "failed" in statuses or abandoned:
            return "failed"
        return "pending" if statuses <= {"pending"} else "running"


class Runs:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def create(self, run: Run) -> None:
        """Raises `FileExistsError` if the name is taken."""
        self.storage.create(f"runs/{run.name}/run.json", run.encode())

    def update(self, run: Run) -> None:
        self.storage.write(f"runs/{run.name}/run.json", run.encode())

    def restart(self, run: Run, earlier: Run | None) -> None:
        """Put a run in the place of `earlier`. Its stages will find their artifacts again.

        Raises `FileExistsError` if another process has taken the place meanwhile.
        """
        key = f"runs/{run.name}/run.json"
        content = self.storage.read(key)
        if (Run.parse(content, key) if content else None) != earlier:
            raise FileExistsError(key)
        self.storage.replace(key, run.encode(), content)
        self._remove_progress(run.name)

    def remove(self, name: str) -> None:
        """Remove a run's records. Any other file in its folder stays."""
        self._remove_progress(name)
        self.storage.unlink(f"runs/{name}/run.json")

    def cancel(self, name: str) -> None:
        self.storage.write(f"runs/{name}/cancelled", b"")

    def is_cancelled(self, name: str) -> bool:
        return self.storage.entry(f"runs/{name}/cancelled") is not None

    def names(self) -> list[str]:
        return self.storage.folders("runs")

    def find(self, name: str) -> Run | None:
        key = f"runs/{check_name(name)}/run.json"
        try:
            content = self.storage.read(key)
        except FileNotFoundError:
            return None
        return Run.parse(content, f"{self.storage.uri}/{key}") if content else None

    def read_stage(self, run: str, stage: str) -> StageRecord | None:
        key = f"runs/{run}/stages/{stage}.json"
        try:
            record = StageRecord.parse(self.storage.read(key), f"{self.storage.uri}/{key}")
        except FileNotFoundError:
            return None
        if record.status == "running" and now() - record.updated > SILENCE:
            if self.is_cancelled(run):
                return record.replace(status="cancelled", message="")
            # An engine starts the stage again, however long that takes, or records that it failed.
            found = self.find(run)
            if found and found.engine != "local" and "handle" in found.placement:
                return record.replace(status="pending", message="waiting for its next pod")
            return record.replace(status="failed", message=PROCESS_LOST)
        return record

    def write_stage(self, run: str, record: StageRecord) -> None:
        key = f"runs/{run}/stages/{record.stage.name}.json"
        self.storage.write(key, record.replace(updated=now()).encode())

    def state(self, name: str) -> RunState:
        run = self.find(name)
        if run is None:
            raise BadInput(f"there is no run {name!r} in {self.storage.uri}. See `resladder runs`")
        records = {stage.name: StageRecord(stage=stage) for stage in run.stages}
        keys = [
            entry.key.removeprefix(f"runs/{name}/") for entry in self.storage.walk(f"runs/{name}")
        ]
        for stage in filter(None, map(_stage_named_by, keys)):
            is_planned = stage in records or not run.stages
            if is_planned and (record := self.read_stage(name, stage)):
                records[stage] = record
        if not run.stages:  # A pipeline that was wired by hand has no plan but its records.
            graph = TopologicalSorter({n: record.stage.upstream for n, record in records.items()})
            records = {n: records[n] for n in graph.static_order() if n in records}
            run = run.replace(stages=tuple(record.stage for record in records.values()))
        if run.is_late and "cancelled" not in keys:
            records = _ended_by_deadline(records)
        return RunState(run, records, cancelled="cancelled" in keys)

    def all(self, *, skip_damaged: bool = True) -> list[RunState]:
        """Every run, oldest first."""
        return list(self.by_folder(skip_damaged=skip_damaged).values())

    def by_folder(self, *, skip_damaged: bool = True) -> dict[str, RunState]:
        """Every run, oldest first. Folders that other programs keep under runs/ are passed over."""

        def read(name: str) -> RunState | None:
            try:
                return self.state(name) if self.find(name) else None
            except UnreadableDocument:
                if skip_damaged or not self._own_records(name):
                    return None
                raise

        names = [name for name in self.names() if is_name(name)]
        with ThreadPoolExecutor(16 if self.storage.uri.startswith("s3://") else 1) as pool:
            found = [(n, s) for n, s in zip(names, pool.map(read, names), strict=True) if s]
        return dict(sorted(found, key=lambda pair: pair[1].run.created))

    def _own_records(self, name: str) -> list[str]:
        """The keys of the stage records in a run's folder, known by what they hold."""
        keys = []
        for entry in self.storage.walk(f"runs/{name}"):
            if stage := _stage_named_by(entry.key.removeprefix(f"runs/{name}/")):
                with suppress(UnreadableDocument):
                    if (record := self.read_stage(name, stage)) and record.stage.name == stage:
                        keys.append(entry.key)
        return keys

    def _remove_progress(self, name: str) -> None:
        keys = [entry.key for entry in self.storage.walk(f"runs/{name}")]
        drafts = [key for key in keys if is_draft(key.rpartition("/")[2])]
        for key in (*self._own_records(name), *drafts):
            self.storage.unlink(key)
        self.storage.unlink(f"runs/{name}/cancelled")


def _ended_by_deadline(records: dict[str, StageRecord]) -> dict[str, StageRecord]:
    """The stages that were next have failed. KFP ends its exit handler too, so none may say so."""

    def is_ended(record: StageRecord) -> bool:
        is_next = all(records[name].is_current for name in record.stage.upstream if name in records)
        return record.status == "pending" and is_next

    return {
        name: record.replace(status="failed", message=PAST_DEADLINE) if is_ended(record) else record
        for name, record in records.items()
    }


def _stage_named_by(key: str) -> str | None:
    """The stage whose record a file would be, by its path within a run's folder."""
    return match[1] if (match := re.fullmatch(r"stages/([^/]+)\.json", key)) else None
