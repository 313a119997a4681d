"""Removing old runs, and whatever no remaining run uses."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from resladder.store import Store
from resladder.store.artifacts import MANIFEST
from resladder.store.records import RunState, now


@dataclass(frozen=True)
class Garbage:
    runs: list[str]
    folders: dict[str, int]
    """The bytes in each artifact and checkpoint."""


def collect(
    store: Store, *, keep_last: int | None, keep_days: float | None, dry_run: bool = False
) -> Garbage:
    """A run stays if it is active or either rule keeps it. With no rule, every run stays."""
    # List before reading the records: a stage records an address before it writes there.
    sizes: Counter[str] = Counter()
    for top, depth in (("artifacts", 4), ("checkpoints", 2)):
        for entry in store.storage.walk(top):
            sizes["/".join(entry.key.split("/")[:depth])] += entry.size
    states = store.runs.all(skip_damaged=False)

    def is_kept(age_rank: int, state: RunState) -> bool:
        return (
            state.status in ("pending", "running")
            or (keep_last is None and keep_days is None)
            or (keep_last is not None and age_rank < keep_last)
            or (keep_days is not None and now() - state.run.created < timedelta(days=keep_days))
        )

    old = [state.run.name for rank, state in enumerate(states[::-1]) if not is_kept(rank, state)]
    unused = sizes.keys() - _in_use(state for state in states if state.run.name not in old)
    if not dry_run:
        for name in old:
            store.storage.remove(f"runs/{name}")
        unused = _remove_unless_claimed(store, unused)
    return Garbage(old, {folder: sizes[folder] for folder in sorted(unused)})


def _remove_unless_claimed(store: Store, folders: set[str]) -> set[str]:
    """Hide, look again, then remove.

    A stage records an artifact and then checks that its manifest is there. So either it sees the
    artifact hidden and rebuilds it, or its record is seen here and the artifact is put back.
    """
    hidden = {}
    claimed = folders
    try:
        for folder in folders:
            with suppress(FileNotFoundError):
                hidden[folder] = store.storage.read(f"{folder}/{MANIFEST}")
                store.storage.remove(f"{folder}/{MANIFEST}")
        claimed = _in_use(store.runs.all(skip_damaged=False))
    finally:
        for folder in claimed & hidden.keys():
            store.storage.write(f"{folder}/{MANIFEST}", hidden[folder])
    for folder in folders - claimed:
        store.storage.remove(folder)
    return folders - claimed


def _in_use(states: Iterable[RunState]) -> set[str]:
    records = (record for state in states for record in state.records.values())
    return {
        folder for record in records for folder in (record.artifact, record.checkpoint) if folder
    }
