"""Suggestions as a CSV to fill in, and as tasks that Label Studio imports."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from resladder.errors import BadInput
from resladder.report.csv_text import as_csv

if TYPE_CHECKING:
    from resladder.labelling.suggestions import Suggestion


def destinations(out: Path) -> tuple[Path, Path]:
    """The CSV and the JSON file. Neither is written over, since it may hold someone's labels."""
    paths = out.with_suffix(".csv"), out.with_suffix(".json")
    if taken := [path for path in paths if path.exists()]:
        raise BadInput(f"{taken[0]} exists, and may hold labels. Give another --out")
    return paths


def write(suggestions: Sequence["Suggestion"], pool: Path, out: Path) -> tuple[Path, Path]:
    """Images are named by their paths within the pool."""
    table, tasks = destinations(out)
    names = [each.path.relative_to(pool).as_posix() for each in suggestions]
    rows = [
        [name, "", each.guess, "" if each.confidence is None else f"{each.confidence:.4f}"]
        for name, each in zip(names, suggestions, strict=True)
    ]
    out.parent.mkdir(parents=True, exist_ok=True)
    table.write_bytes(as_csv([["file", "label", "guess", "confidence"], *rows]).encode())
    folder = pool.resolve().name
    listed = [
        _task(f"{folder}/{name}", each) for name, each in zip(names, suggestions, strict=True)
    ]
    tasks.write_text(json.dumps(listed, indent=1), encoding="utf-8")
    return table, tasks


def _task(name: str, suggestion: "Suggestion") -> dict[str, Any]:
    """For Label Studio's image classification template, with the pool as its local storage."""
    task: dict[str, Any] = {"data": {"image": f"/data/local-files/?d={quote(name)}"}}
    if suggestion.labels:
        result = {"from_name": "choice", "to_name": "image", "type": "choices"}
        guess = result | {"value": {"choices": suggestion.labels}}
        task["predictions"] = [{"score": suggestion.confidence, "result": [guess]}]
    return task
