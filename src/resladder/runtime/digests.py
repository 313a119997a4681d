"""Digests of the images that a stage reads: a source, or part of a dataset."""

import hashlib
import json
import os
import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from resladder.experiment.data import SAMPLE_DIGITS
from resladder.store.artifacts import Artifact, file_digest
from resladder.store.backends import Entry, open_storage

DESCRIPTION = "dataset.json"
_OF_EACH_IMAGE = ("-labels.npy", "-identities.npy", "-groups.npy")
_SIZED = re.compile(r"[a-z]+-(\d+)\.\w+")


def source_digest(source: str) -> str:
    """Changes with the names and bytes of a source's files, and not with their times or modes.

    The bytes are read only if the listing has changed, which any write does.
    """
    from resladder.data.sources.reading import listing_digest
    from resladder.data.sources.tree import list_source

    listing = listing_digest(source)
    if source == SAMPLE_DIGITS or "://" in source:  # These listings hold digests already.
        return listing
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    cache = open_storage(f"{home}/resladder/sources")
    slot = hashlib.sha256(os.fsencode(os.path.abspath(source))).hexdigest()
    with suppress(OSError, ValueError):
        listed, content = cache.read(slot).decode().split()
        if listed == listing:
            return content

    storage, entries = list_source(source)

    def describe(entry: Entry) -> tuple[str, str]:
        with suppress(OSError):
            return entry.key, file_digest(Path(storage.uri, entry.key)) if entry.size else ""
        return entry.key, "unreadable"

    with ThreadPoolExecutor(4) as pool:
        content = hashlib.sha256(ascii(list(pool.map(describe, entries))).encode()).hexdigest()
    with suppress(OSError):
        cache.write(slot, f"{listing} {content}".encode())
    return content


def dataset_contents(dataset: Artifact, sizes: Collection[int] | None) -> dict[str, object]:
    """What a stage that reads these sizes can see of a dataset. None stands for every size."""
    files = dataset.manifest.files
    size_of = {name: int(match[1]) for name in files if (match := _SIZED.fullmatch(name))}
    stored = {size for name, size in size_of.items() if name.endswith(".lmdb")}
    if sizes is None or not stored.issuperset(sizes):
        sizes = stored
    contents: dict[str, object] = {
        name: file.sha256
        for name, file in files.items()
        if size_of.get(name) in sizes or name.endswith(_OF_EACH_IMAGE)
    }
    description = json.loads(dataset.read(DESCRIPTION))
    return contents | {DESCRIPTION: description | {"sizes": sorted(sizes)}}
