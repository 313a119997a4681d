"""Removing old runs, and whatever no remaining run uses.

A store may share its folder with a user's own files, so nothing is removed by the folder: each
file that goes is one that `ownership` shows resladder to have written.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from resladder import limits
from resladder.errors import BadInput
from resladder.store import Store, ownership, usage
from resladder.store.artifacts import MANIFEST, PENDING, Pending
from resladder.store.backends import Entry
from resladder.store.records import RunState, now

_SWEEP_PATIENCE = timedelta(days=7)
"""A sweep that has not moved for this long is taken to be abandoned."""


@dataclass(frozen=True)
class Garbage:
    runs: list[str]
    folders: dict[str, int]
    """The bytes in each artifact, checkpoint and uploaded source."""
    spared: dict[str, str]
    """The runs that stay though neither rule keeps them, each with the reason."""


def collect(
    store: Store, *, keep_last: int | None, keep_days: float | None, dry_run: bool = False
) -> Garbage:
    """A run stays if it is active or either rule keeps it. With no rule, every run stays."""
    if keep_days is not None and not 0 <= keep_days <= limits.KEEP_DAYS:
        raise BadInput(
            f"--keep-days must be from 0 to {limits.KEEP_DAYS:,}, not {keep_days}. "
            "To keep every run, leave it out"
        )
    # List before reading the records: a stage records an address before it writes there.
    listed = ownership.candidates(store.storage)
    states = store.runs.by_folder(skip_damaged=False)

    def is_kept(age_rank: int, state: RunState) -> bool:
        return (
            state.status in ("pending", "running")
            or (keep_last is None and keep_days is None)
            or (keep_last is not None and age_rank < keep_last)
            or (keep_days is not None and now() - state.run.created < timedelta(days=keep_days))
        )

    # A run's folder that the user copied, or linked from elsewhere, is the user's.
    own = {
        name: state
        for name, state in reversed(states.items())
        if name == state.run.name and not store.storage.is_linked(f"runs/{name}")
    }
    expired = [name for rank, (name, state) in enumerate(own.items()) if not is_kept(rank, state)]
    named = {run: f"@{name} points at it" for name, run in store.names.targets().items()}
    spared = {name: named[name] for name in expired if name in named}
    spared = _needed(own, set(expired) - set(spared)) | _swept(store, own, expired) | spared
    old = [name for name in expired if name not in spared]
    used = usage.used_folders(state for name, state in states.items() if name not in old)
    unused = {
        folder: files
        for folder in sorted(usage.unused_among(listed, used))
        if (files := ownership.written_by_us(store.storage, folder, listed[folder]))
    }
    uploads = _unused_uploads(store, states, old)
    if not dry_run:
        for file in (file for files in uploads.values() for file in files):
            store.storage.unlink(file.key)
        promoted = set(store.names.targets().values())  # A name may have moved meanwhile.
        old = [name for name in old if name not in promoted]
        for name in old:
            store.runs.remove(name)
        unused = _remove_unless_claimed(store, unused)
    sizes = {name: sum(file.size for file in files) for name, files in (unused | uploads).items()}
    return Garbage(old, sizes, spared)


def _stands_alone(state: RunState) -> bool:
    """Whether a run needs no other. One that removed classes must not keep their images."""
    return state.is_complete or bool(usage.holding_removed_classes(state))


def _needed(newest_first: Mapping[str, RunState], expired: set[str]) -> dict[str, str]:
    """The expired runs whose removal could leave the user without a good model."""
    reasons = {}
    succeeded = [
        name
        for name, state in newest_first.items()
        if state.status == "succeeded" and not state.run.sweep
    ]
    complete = [name for name in succeeded if _stands_alone(newest_first[name])]
    for name in expired & {*succeeded[:1], *complete[:1]}:
        reasons[name] = "it is the newest successful run"
    for name, state in newest_first.items():
        stays = name not in expired or name in reasons
        if stays and not _stands_alone(state) and (parent := state.run.parent) in expired:
            assert parent
            reasons.setdefault(parent, f"{name} began from it, and is not complete")
    return reasons


def _swept(store: Store, states: Mapping[str, RunState], expired: list[str]) -> dict[str, str]:
    """The expired runs on whose rungs a sweep may still build."""
    recent = now() - _SWEEP_PATIENCE
    active = {sweep.name for sweep in store.sweeps.unfinished() if sweep.updated > recent}
    return {
        name: f"the sweep {states[name].run.sweep} is not finished"
        for name in expired
        if states[name].run.sweep in active
    }


def _unused_uploads(
    store: Store, states: Mapping[str, RunState], old: list[str]
) -> dict[str, list[Entry]]:
    """An uploaded source goes with the last run that read it, unless a schedule reads it."""
    storage, read, needed = store.storage, set(), set()
    for name, state in states.items():
        read |= (uploads := usage.uploads(state, store.uri))
        is_scheduled = state.run.series and not state.run.parent
        if is_scheduled or not (name in old or usage.holding_removed_classes(state)):
            needed |= uploads
    return {
        folder: files
        for folder in sorted(read - needed)
        if not storage.entry(f"{folder}.scheduled")
        and (files := [file for file in storage.walk(folder) if not storage.is_linked(file.key)])
    }


def _remove_unless_claimed(store: Store, unused: dict[str, list[Entry]]) -> dict[str, list[Entry]]:
    """Hide, look again, then remove.

    A stage records an artifact and then checks that its manifest is there. So either it sees the
    artifact hidden and rebuilds it, or its record is seen here and the artifact is put back.
    """
    storage, hidden = store.storage, {}
    claimed = set(unused)
    try:
        for folder, files in unused.items():
            if any(file.key == f"{folder}/{MANIFEST}" for file in files):
                with suppress(FileNotFoundError):
                    hidden[folder] = storage.read(f"{folder}/{MANIFEST}")
                    # If this process is killed, the next one can still tell which files are ours.
                    names = tuple(file.key.rpartition("/")[2] for file in files)
                    storage.write(f"{folder}/{PENDING}", Pending(files=names).encode())
                    storage.unlink(f"{folder}/{MANIFEST}")
        used = usage.used_folders(store.runs.all(skip_damaged=False))
        claimed -= usage.unused_among(unused, used)
    finally:
        for folder in claimed & hidden.keys():
            storage.write(f"{folder}/{MANIFEST}", hidden[folder])
            storage.unlink(f"{folder}/{PENDING}")
    removed = {folder: files for folder, files in unused.items() if folder not in claimed}
    for folder, files in removed.items():
        for file in sorted(files, key=lambda file: file.key.endswith(f"/{PENDING}")):
            storage.unlink(file.key)
        if folder in hidden:
            storage.unlink(f"{folder}/{PENDING}")
    return removed
