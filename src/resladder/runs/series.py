"""A series of `learn` runs on a source that grows. Each takes the files that none before it did.

A night that the gate refused, or whose promotion was undone, is set aside: later nights neither
build on its model nor learn its files.
"""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from resladder.data.labels import match_classes
from resladder.data.sources.reading import read_source
from resladder.data.sources.tree import Example, list_source
from resladder.errors import BadInput, DamagedArtifact
from resladder.experiment.data import Data
from resladder.runs.drafts import Draft
from resladder.runs.learning import LearningRequest
from resladder.runs.ledger import LEDGER, fingerprint, read_ledger
from resladder.runs.results import Results
from resladder.schema import Document, check_name
from resladder.scratch import scratch_folder
from resladder.store import Store

_FETCHES = 16
_STAGED = {
    "layout": "table",
    "task": "single-label",
    "labels": ["labels.csv"],
    "image_column": "image",
    "label_column": "label",
    "missing_labels": [],
    "group_pattern": "",
}
_ABOUT_DECODING = ("max_damaged", "pixel_range", "merge_labels", "near_copies")
_LEAVE_IMAGES_OUT = ("limit", "test_share", "val_share", "holdout")


class SetAside(Document):
    run: str
    run_id: str
    reason: str
    names: tuple[str, ...]
    """The night's files, as the source names them."""
    files: tuple[str, ...]
    """Their fingerprints."""


def newest(store: Store, series: str, first: str) -> Results:
    """The series' newest good run, or else the run `first`.

    A run is good if it succeeded and is not set aside, or if a name points at it.
    """
    undone = {night.run_id for night in _set_aside(store, series)}
    named = set(store.names.targets().values())
    good = (
        state
        for state in reversed(store.runs.all())
        if state.run.series == series
        and (
            state.run.name in named or (state.status == "succeeded" and state.run.id not in undone)
        )
    )
    state = next(good, None)
    if state and not state.run.parent:
        raise BadInput(f"{series!r} is the name of an experiment's schedule. Choose another")
    return Results(store, state) if state else Results.read(store, first)


@contextmanager
def next_in_series(
    parent: Results, request: LearningRequest, name: str | None = None
) -> Iterator[Draft | None]:
    """The run that learns what is new, or None if nothing is. It must be started within the block.

    Only the new files are fetched, into a local folder that becomes the run's source.
    """
    assert request.series
    draft = request.draft(parent.state, name, parent.store)
    if not request.source:
        yield draft
        return
    if given := [key for key in _LEAVE_IMAGES_OUT if f"data.{key}" in request.settings]:
        raise BadInput(f"--set data.{given[0]}: a series learns every new file, so drop it")
    trial = request.trials(parent.state)[0]
    data, model = request.resolved(parent.state, trial).data, parent.model_artifact(trial.arm)
    known = set(read_ledger(model).files)
    known.update(*(night.files for night in _set_aside(parent.store, request.series)))
    with scratch_folder() as scratch:
        new = _new_examples(data, known, request.remove, scratch)
        if not new:
            classes = json.loads(model.read("model.json"))["blueprint"]["classes"]
            is_changed = not {*request.rename, *request.remove}.isdisjoint(classes)
            without_images = replace(request, source=None)
            yield without_images.draft(parent.state, name, parent.store) if is_changed else None
            return
        _copy(new.values(), folder := scratch / "batch")
        staged = _STAGED | {key: getattr(data, key) for key in _ABOUT_DECODING}
        staged["group_column"] = "group" if any(e.group for e in new.values()) else ""
        settings = {path: v for path, v in request.settings.items() if not path.startswith("data.")}
        settings |= {f"data.{key}": value for key, value in staged.items()}
        request = replace(request, source=str(folder), settings=settings, files=tuple(new))
        yield request.draft(parent.state, name, parent.store)


def is_night(results: Results) -> bool:
    """Whether a run is one of a `learn --series`."""
    run = results.state.run
    return bool(run.series and run.parent and LEDGER in results.model_artifact().manifest.files)


def set_aside(night: Results, reason: str) -> str:
    """Keep later nights from this run and its files. Gives the address of the list of them."""
    run, model = night.state.run, night.model_artifact()
    files, names = read_ledger(model).files, []
    try:
        parent = night.store.artifacts.open(model.manifest.inputs["model"])
        files = tuple(sorted(set(files) - set(read_ledger(parent).files)))
        if dataset := night.state.records["dataset"].artifact:
            names = json.loads(night.store.artifacts.open(dataset).read("train-names.json"))[
                "names"
            ]
    except DamagedArtifact:
        pass  # The whole ledger will do, since the parent has learned the rest of it.
    listed = SetAside(run=run.name, run_id=run.id, reason=reason, names=tuple(names), files=files)
    key = f"series/{run.series}/{run.name}.{run.id}.json"
    night.store.storage.write(key, listed.encode())
    return f"{night.store.uri}/{key}"


def _set_aside(store: Store, series: str) -> list[SetAside]:
    keys = (entry.key for entry in store.storage.walk(f"series/{check_name(series)}"))
    return [
        SetAside.parse(store.storage.read(key), f"{store.uri}/{key}")
        for key in keys
        if key.endswith(".json")
    ]


def _new_examples(
    data: Data, known: set[str], removed: Sequence[str], scratch: Path
) -> dict[str, Example]:
    """By fingerprint. A listed image whose file has not arrived waits for a later run."""
    stamps = {entry.key: entry.stamp for entry in list_source(data.source)[1]}
    new: dict[str, Example] = {}
    examples = read_source(data, scratch).train
    class_of = match_classes({example.label for example in examples}, removed)[0]
    for example in examples:
        label = class_of[example.label] if data.merge_labels else example.label
        if (location := example.location) and label not in removed:
            if location.span or location.shape:
                raise BadInput(
                    f"--series needs a file for each image, and those of {data.source} are packed"
                )
            if location.key in stamps:
                mark = fingerprint(example.name, example.label, stamps[location.key])
                if mark not in known:
                    new[mark] = example
    return new


def _copy(examples: Iterable[Example], folder: Path) -> None:
    """Each file keeps its path, so that reports name it as the source does."""

    def fetch(example: Example) -> tuple[str, str, str]:
        assert example.location
        name = example.location.key
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(example.location.read())
        return name, example.label, example.group or ""

    with ThreadPoolExecutor(_FETCHES) as pool:
        rows = list(pool.map(fetch, examples))
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("image", "label", "group"), *rows])
