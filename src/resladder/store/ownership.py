"""Telling the artifacts and checkpoints that resladder wrote from a user's files among them."""

import re
from collections import defaultdict
from contextlib import suppress

from resladder.schema import UnreadableDocument
from resladder.store.artifacts import DAMAGED, MANIFEST, PENDING, SEAL, Manifest, Pending
from resladder.store.backends import Entry, Storage, is_draft

CHECKPOINT = "checkpoint.safetensors"
_FOLDER = re.compile(
    r"artifacts/[a-z]+/[0-9a-f]{24}/\d{8}T\d{12}-[0-9a-f]{6}|checkpoints/[0-9a-f]{24}(-[\w-]+)?"
)
_FEATURES_PIECE = re.compile(r"piece-[0-9a-f]{64}\.npy")
_FORMAT_1_FILE = re.compile(
    r"(train|test)-(\d+\.(lmdb|raw)|labels\.npy)|mean-\d+\.npy|samples-\d+\.png|filters\.png"
    r"|(dataset|notes|part|model|curve|evaluation|report)\.json|(model|momentum)\.safetensors"
    r"|report\.html|experiment\.yaml|events\.out\.tfevents\..+"
)
"""Format 1 kept no list of a half-written artifact's files, so they are known by name."""


def candidates(storage: Storage) -> dict[str, list[Entry]]:
    """The files in each folder that is named as an artifact's or a checkpoint's is."""
    found = defaultdict(list)
    for top in {"artifacts", "checkpoints"}.intersection(storage.folders("")):
        for entry in storage.walk(top):
            if _FOLDER.fullmatch(folder := entry.key.rpartition("/")[0]):
                found[folder].append(entry)
    return found


def written_by_us(storage: Storage, folder: str, files: list[Entry]) -> list[Entry]:
    """Whatever lies behind a link is left out, since it may belong to another store."""
    by_name = {f.key.rpartition("/")[2]: f for f in files if not storage.is_linked(f.key)}
    if folder.startswith("checkpoints/"):
        has_checkpoint = CHECKPOINT in by_name and _is_checkpoint(storage, by_name[CHECKPOINT].key)
        ours = {CHECKPOINT} if has_checkpoint else set()
        ours.update(filter(_FEATURES_PIECE.fullmatch, by_name))
    else:
        ours = {MANIFEST, SEAL, DAMAGED, PENDING, *_artifact_files(storage, folder, set(by_name))}
    return [file for name, file in by_name.items() if name in ours or is_draft(name)]


def _artifact_files(storage: Storage, folder: str, present: set[str]) -> set[str]:
    for name, document in ((MANIFEST, Manifest), (PENDING, Pending)):
        if name in present:
            with suppress(FileNotFoundError, UnreadableDocument):
                key = f"{folder}/{name}"
                return set(document.parse(storage.read(key), f"{storage.uri}/{key}").files)
    return set(filter(_FORMAT_1_FILE.fullmatch, present))


def _is_checkpoint(storage: Storage, key: str) -> bool:
    """Ours are safetensors files that hold the stage's position and their own digest."""
    try:
        content = storage.read(key)
    except FileNotFoundError:
        return False
    header = content[8 : 8 + int.from_bytes(content[:8], "little")]
    return b'"position"' in header and b'"sha256"' in header
