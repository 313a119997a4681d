"""What in the store a run still uses, and so keeps from `gc`."""

import hashlib
import re
from collections.abc import Iterable

from resladder.experiment.plan import downstream
from resladder.experiment.specs import DatasetSpec
from resladder.store.records import RunState, StageRecord

_UPLOAD = re.compile(r"sources/[0-9a-f]{24}(?=/|$)")


def used_folders(states: Iterable[RunState]) -> set[str]:
    """These runs' artifacts and checkpoints, and the folder of each model's exports."""
    used = set()
    for state in states:
        outdated = holding_removed_classes(state)
        for record in (r for name, r in state.records.items() if name not in outdated):
            used |= {folder for folder in (record.artifact, record.checkpoint) if folder}
    keys = [hashlib.sha256(address.encode()).hexdigest()[:24] for address in used]
    return used | {f"artifacts/export/{key}" for key in keys}


def unused_among(folders: Iterable[str], used: set[str]) -> set[str]:
    return {folder for folder in folders if used.isdisjoint((folder, folder.rpartition("/")[0]))}


def uploads(state: RunState, store_uri: str) -> set[str]:
    """The folders under sources/ that a run's datasets were read from."""
    specs = (record.stage.spec for record in state.records.values())
    sources = (spec.data.source for spec in specs if isinstance(spec, DatasetSpec))
    within = (s.removeprefix(f"{store_uri}/") for s in sources if s.startswith(f"{store_uri}/"))
    return {match[0] for source in within if (match := _UPLOAD.match(source))}


def holding_removed_classes(state: RunState) -> set[str]:
    """The stages with pixels or vectors of classes that a finished `learn --remove` took out.

    They are all that its model was made from, but for the run's own dataset, which leaves those
    classes out, and what was made of that. The new model needs none of them.
    """
    records = state.records
    if state.status != "succeeded":
        return set()
    clean = {"dataset", *downstream(state.run.stages, "dataset")}
    found: set[str] = set()
    pending = [name for r in records.values() if _removed_classes(r) for name in r.stage.upstream]
    while pending:
        name = pending.pop()
        if name not in found and name != "dataset" and records[name].stage.kind != "weights":
            found.add(name)
            pending += records[name].stage.upstream
    return found - clean


def _removed_classes(record: StageRecord) -> bool:
    """A release before format 3 said so only in the stage's spec."""
    asked = getattr(getattr(record.stage.spec, "refit", None), "remove", ())
    return record.is_current and bool(record.metrics.get("removed", asked))
