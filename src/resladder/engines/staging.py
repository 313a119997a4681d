"""Putting into the store what pods cannot reach: local images, and pretrained weights."""

import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from resladder.errors import BadInput
from resladder.experiment.specs import DatasetSpec, Stage
from resladder.runtime.digests import source_digest
from resladder.runtime.runner import run_stage
from resladder.store import Store
from resladder.store.backends import Entry
from resladder.store.records import Run

Say = Callable[[str], None]
_UPLOADS_AT_ONCE = 16


def is_local(source: str) -> bool:
    return not source.startswith(("s3:", "sample:"))


def upload_source(store: Store, source: str, say: Say) -> str:
    """Copy a local folder or archive to sources/DIGEST, and give its address there.

    Files that are there already are skipped, so the same content is sent once, and an upload
    that was cut short goes on.
    """
    from resladder.data.sources.tree import list_source

    local, listing = list_source(source)
    entries = list(listing)
    folder = f"sources/{source_digest(source)[:24]}"
    stored = {entry.key for entry in store.storage.walk(folder)}
    missing = [entry for entry in entries if f"{folder}/{entry.key}" not in stored]
    for entry in missing:
        if entry.key.encode(errors="replace").decode() != entry.key:
            raise BadInput(f"data.source: S3 takes only UTF-8 names. Rename {entry.key!a}")

    def upload(entry: Entry) -> None:
        key, path = f"{folder}/{entry.key}", Path(local.uri, entry.key)
        if entry.size:
            store.storage.upload(key, path)
        else:  # This may be a broken link, which the dataset stage counts as a damaged image.
            store.storage.write(key, b"")

    if missing:
        megabytes = sum(entry.size for entry in missing) / 1e6
        say(f"Uploading {len(missing):,} file(s), {megabytes:,.1f} MB, to {store.uri}/{folder}")
        with ThreadPoolExecutor(_UPLOADS_AT_ONCE) as pool:
            list(pool.map(upload, missing))
    address = f"{store.uri}/{folder}"
    return f"{address}/{entries[0].key}" if Path(source).is_file() else address


def with_uploaded_sources(store: Store, run: Run, say: Say) -> Run:
    """The same run, with each local source that it reads replaced by a copy in the store."""
    specs = [stage.spec for stage in run.to_run if isinstance(stage.spec, DatasetSpec)]
    sources = {spec.data.source for spec in specs if is_local(spec.data.source)}
    copies = {source: upload_source(store, source, say) for source in sources}

    def moved(stage: Stage) -> Stage:
        spec = stage.spec
        if isinstance(spec, DatasetSpec) and spec.data.source in copies:
            data = spec.data.replace(source=copies[spec.data.source])
            return stage.replace(spec=spec.replace(data=data))
        return stage

    experiment, data = run.experiment, run.experiment.get("data", {})
    if data.get("source") in copies:
        experiment = experiment | {"data": data | {"source": copies[data["source"]]}}
    return run.replace(stages=tuple(map(moved, run.stages)), experiment=experiment)


def weights_stages(run: Run) -> list[Stage]:
    return [stage for stage in run.to_run if stage.kind == "weights"]


def store_weights(store: Store, run: Run, stages: list[Stage], say: Say) -> None:
    """Run a recorded run's weights stages on this machine. Its pods then reuse the artifacts."""
    for stage in stages:
        if run_stage(store, run, stage, lambda _: None).status == "done":
            say(f"Stored {stage.name} in {store.uri}")


def store_weights_ahead(store: Store, stages: list[Stage], say: Say) -> None:
    """The same for runs that are yet to be recorded. A stage needs a run, so one is made for it."""
    if not stages:
        return
    run = Run(name=f"weights-{secrets.token_hex(6)}", stages=tuple(stages))
    store.runs.create(run)
    try:
        store_weights(store, run, stages, say)
    finally:
        store.runs.remove(run.name)
