"""What a dataset's `notes.json` lists, and the warnings that point to it."""

from collections.abc import Iterator, Sequence
from typing import Any

from resladder.data.database import NOTES
from resladder.data.parts import Part
from resladder.experiment.data import Split

_NAMED = 3


def collect_notes(parts: Sequence[Part]) -> dict[str, list[Any]]:
    def images(split: Split) -> Iterator[tuple[int, str]]:
        for part in parts:
            yield from zip(part.digests.get(split, ()), part.names.get(split, ()), strict=True)

    trained = dict(images("train"))
    return {
        "damaged": [fault for part in parts for fault in part.damaged],
        "in_both_splits": [(name, trained[d]) for d, name in images("test") if d in trained],
        "in_val_and_train": [(name, trained[d]) for d, name in images("val") if d in trained],
        "partly_read": [name for part in parts for name in part.partly_read],
        "unused": parts[0].unused,
    }


def describe_notes(notes: dict[str, list[Any]], listed_in: str | None = NOTES) -> Iterator[str]:
    for heading, examples in {
        "damaged image(s) skipped": [f"{name} ({cause})" for name, cause in notes["damaged"]],
        "test image(s) also in the training split": [*map(" = ".join, notes["in_both_splits"])],
        "val image(s) also in the training split": [*map(" = ".join, notes["in_val_and_train"])],
        "image(s) with extra pages, frames or channels, which are not used": notes["partly_read"],
        "file(s) not used": notes["unused"],
    }.items():
        if examples:
            rest = f", and more in {listed_in}" if listed_in else ", and more"
            more = rest if len(examples) > _NAMED else ""
            yield f"{len(examples):,} {heading}: {', '.join(examples[:_NAMED])}{more}"
