"""The record of a sweep: one file, which is all that it takes to resume it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from resladder.experiment.sweep import Sweep
from resladder.schema import Document, Model, Name, UnreadableDocument, check_name, is_name
from resladder.store.backends import Storage
from resladder.store.records import now


class SweepTrial(Model):
    """One choice of settings, and how far it climbed."""

    number: int
    settings: dict[str, Any]
    status: Literal["climbing", "stopped", "finished", "failed"] = "climbing"
    scores: tuple[float, ...] = ()
    """Its validation top-1 after each round."""
    runs: tuple[str, ...] = ()
    message: str = ""


class SweepRecord(Document):
    name: Name
    updated: datetime = Field(default_factory=now)
    experiment: dict[str, Any]
    sweep: Sweep
    data_digest: str | None = None
    """Of its images and labels. Scores on other data could not be compared with these."""
    trials: tuple[SweepTrial, ...] = ()
    seconds: dict[str, float] = {}
    """The training time of each artifact that a trial used, by address, so each counts once."""
    best_run: str | None = None
    """The whole run of the best trial. It is set when the sweep is finished."""


class Sweeps:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def write(self, record: SweepRecord) -> None:
        self.storage.write(_key(record.name), record.replace(updated=now()).encode())

    def find(self, name: str) -> SweepRecord | None:
        try:
            content = self.storage.read(_key(name))
        except FileNotFoundError:
            return None
        return SweepRecord.parse(content, f"{self.storage.uri}/{_key(name)}")

    def unfinished(self) -> list[SweepRecord]:
        """Newest first. Folders that other programs keep under sweeps/ are passed over."""
        found = []
        has_any = "sweeps" in self.storage.folders("")
        for name in filter(is_name, self.storage.folders("sweeps") if has_any else ()):
            try:
                record = self.find(name)
            except UnreadableDocument:
                continue
            if record and not record.best_run:
                found.append(record)
        return sorted(found, key=lambda record: record.updated, reverse=True)


def _key(name: str) -> str:
    return f"sweeps/{check_name(name)}/sweep.json"
