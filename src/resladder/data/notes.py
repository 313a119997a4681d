"""What a dataset's `notes.json` lists, and the warnings that point to it."""

from collections.abc import Iterator, Mapping
from typing import Any

from resladder.data.database import NOTES
from resladder.data.neighbours import Integers
from resladder.data.parts import Parts
from resladder.experiment.data import Split

_NAMED = 3
RELATED = (
    "test or val image(s) in a group with training images, which figures leave out "
    "(data.group_column, data.group_pattern and data.near_copies make the groups)"
)


def collect_notes(
    parts: Parts, rows: Mapping[Split, Integers], groups: Integers
) -> dict[str, list[Any]]:
    entries = parts.entries

    def shared(split: Split, keys: list[int]) -> dict[str, str]:
        """The split's images that have the key of a training image, each with such an image."""
        trained = {keys[row]: row for row in rows["train"].tolist()}
        both = (row for row in rows[split].tolist() if keys[row] in trained)
        return {entries[row].name: entries[trained[keys[row]]].name for row in both}

    digests = [entry.digest for entry in entries]
    in_test, in_val = shared("test", digests), shared("val", digests)
    related = shared("test", groups.tolist()) | shared("val", groups.tolist())
    return {
        "damaged": [fault for part in parts.parts for fault in part.damaged],
        "in_both_splits": [*in_test.items()],
        "in_val_and_train": [*in_val.items()],
        "related_to_training": [
            pair for pair in related.items() if pair[0] not in in_test and pair[0] not in in_val
        ],
        "partly_read": [name for part in parts.parts for name in part.partly_read],
        "unused": parts.parts[0].unused,
    }


def describe_notes(notes: dict[str, list[Any]]) -> Iterator[str]:
    for heading, examples in {
        "damaged image(s) skipped": [f"{name} ({cause})" for name, cause in notes["damaged"]],
        "test image(s) also in the training split": [*map(" = ".join, notes["in_both_splits"])],
        "val image(s) also in the training split": [*map(" = ".join, notes["in_val_and_train"])],
        RELATED: [*map(" ~ ".join, notes["related_to_training"])],
        "image(s) with extra pages, frames or channels, which are not used": notes["partly_read"],
        "file(s) not used": notes["unused"],
    }.items():
        if examples:
            more = f", and more in {NOTES}" if len(examples) > _NAMED else ""
            yield f"{len(examples):,} {heading}: {', '.join(examples[:_NAMED])}{more}"
