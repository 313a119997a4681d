"""A series of `learn` runs on a source that grows. Each takes the files that none before it did."""

import csv
import posixpath
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from resladder.data.sources.reading import read_source
from resladder.data.sources.tree import Example, list_source
from resladder.errors import BadInput
from resladder.experiment.data import Data
from resladder.runs.drafts import Draft
from resladder.runs.learning import LearningRequest
from resladder.runs.ledger import Ledger, fingerprint, read_ledger
from resladder.runs.results import Results
from resladder.store import Store

MOST_FILES = 20_000
"""In one run. The rest wait for the next."""
_FETCHES = 16
_STAGED = {
    "layout": "table",
    "labels": ["labels.csv"],
    "image_column": "image",
    "label_column": "label",
    "missing_labels": [],
}
_ABOUT_DECODING = ("max_damaged", "pixel_range", "merge_labels")
_LEAVE_IMAGES_OUT = ("limit", "test_share", "val_share", "holdout")


def newest(store: Store, series: str, first: str) -> Results:
    """The series' newest successful run, or the run `first` if it has none."""
    states = (state for state in reversed(store.runs.all()) if state.run.series == series)
    state = next((state for state in states if state.status == "succeeded"), None)
    if state and not state.run.parent:
        raise BadInput(f"{series!r} is the name of an experiment's schedule. Choose another")
    return Results(store, state) if state else Results.read(store, first)


@contextmanager
def next_in_series(
    parent: Results, request: LearningRequest, name: str | None = None
) -> Iterator[Draft | None]:
    """The run that learns what is new, or None if nothing is. It must be run within the block.

    Only the new files are fetched, into a local folder that becomes the run's source.
    """
    draft = request.draft(parent.state, name, parent.store)
    if not request.source:
        yield draft
        return
    if given := [key for key in _LEAVE_IMAGES_OUT if f"data.{key}" in request.settings]:
        raise BadInput(f"--set data.{given[0]}: a series learns every new file, so drop it")
    trial = request.trials(parent.state)[0]
    data = request.resolved(parent.state, trial).data
    with TemporaryDirectory(prefix="resladder-") as scratch:
        new = _new_examples(data, read_ledger(parent.model_artifact(trial.arm)), Path(scratch))
        if not new:
            yield None
            return
        _copy(new, folder := Path(scratch, "batch"))
        staged = _STAGED | {key: getattr(data, key) for key in _ABOUT_DECODING}
        settings = {path: v for path, v in request.settings.items() if path.startswith("loop.")}
        settings |= {f"data.{key}": value for key, value in staged.items()}
        request = replace(request, source=str(folder), settings=settings, files=tuple(new))
        yield request.draft(parent.state, name, parent.store)


def _new_examples(data: Data, ledger: Ledger, scratch: Path) -> dict[str, Example]:
    """By fingerprint. A listed image whose file has not arrived waits for a later run."""
    stamps = {entry.key: entry.stamp for entry in list_source(data.source)[1]}
    learned = set(ledger.files)
    new: dict[str, Example] = {}
    for example in read_source(data, scratch).train:
        if location := example.location:
            if location.span or location.shape:
                raise BadInput(
                    f"--series needs a file for each image, and those of {data.source} are packed"
                )
            if location.key in stamps:
                mark = fingerprint(example.name, example.label, stamps[location.key])
                if mark not in learned and len(new) < MOST_FILES:
                    new[mark] = example
    return new


def _copy(examples: dict[str, Example], folder: Path) -> None:
    def fetch(mark: str) -> tuple[str, str]:
        example = examples[mark]
        assert example.location
        name = f"images/{mark}/{posixpath.basename(example.name)}"
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_bytes(example.location.read())
        return name, example.label

    with ThreadPoolExecutor(_FETCHES) as pool:
        rows = list(pool.map(fetch, examples))
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("image", "label"), *rows])
