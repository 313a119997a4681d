"""Which of a source's images to decode, and in what order, if not all of them may be needed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from math import inf
from typing import NamedTuple

from resladder.data.groups import content_key
from resladder.data.sources.checks import with_names
from resladder.data.sources.tree import Found
from resladder.data.splits import FEWEST_SCORED
from resladder.errors import BadInput
from resladder.experiment.data import SPLITS, Data, Split

_LONGEST_RUN = 64
"""A larger group is read in turns, so that one long video cannot take all the time."""
_FEWEST_READ = 128
_FEWEST_RUNS = 3
"""However short the time, this many images of a split and runs of a class are read."""
_FEWEST_CANDIDATES = 4_000
_SPARE = 1.25
"""`data.limit` chooses among more images than it keeps, since decoding reveals the groups."""


class Run(NamedTuple):
    """Examples that are decoded together, or not at all."""

    split: Split
    rows: Sequence[int]
    is_needed: bool = True


def usable(found: Found, data: Data) -> Found:
    """The examples that a dataset can hold. A test split of unknown classes is refused."""
    known, reading = set(found.reading.classes), found.reading
    if reading.task == "multi-label" and (
        lone := (found.names("val") | found.names("test")) - known
    ):
        notice = f"labels that no training image has are not scored: {sorted(lone)[:5]}"
        reading = reading.replace(notices=(*reading.notices, notice))
        val, test = (with_names(each, dict.fromkeys(lone, "")) for each in (found.val, found.test))
        found = replace(found, val=val, test=test)
    if unknown := sorted(found.names("test") - known):
        raise BadInput(
            f"data.source: the test split has classes with no training images: {unknown[:5]}. "
            "Give a class the same name in both splits"
        )
    if data.limit and data.limit < len(known):
        raise BadInput(
            f"data.limit: {data.limit} is less than one image for each of {len(known)} classes"
        )
    if unknown := sorted(found.names("val") - known):
        notice = f"val images of classes with no training images are left out: {unknown[:5]}"
        reading = reading.replace(notices=(*reading.notices, notice))
    val = with_names(found.val, dict.fromkeys(unknown, ""))
    counts = {"train": len(found.train), "val": len(val), "test": len(found.test)}
    reading = reading.replace(counts={split: count for split, count in counts.items() if count})
    return replace(found, val=val, test=[] if data.holdout else found.test, reading=reading)


def reading_order(found: Found, data: Data, *, is_timed: bool) -> list[Run]:
    """Runs in such an order that any number of the first ones are a fair sample.

    Training images come evenly from the classes. The other splits keep pace with them, one for
    one until they have enough for a figure, and then in proportion.
    """
    pool = inf
    if data.limit:
        kept = (1 - data.test_share) * (1 - data.val_share) * (1 - data.holdout)
        pool = max(_FEWEST_CANDIDATES, _SPARE * data.limit / kept)
    if not is_timed and len(found.train) <= pool:
        return [Run(split, (row,)) for split in SPLITS for row in range(len(found[split]))]

    paced: list[tuple[float, Run]] = []
    for split in SPLITS:
        runs = list(_runs(found, split, data.split_seed))
        pace = len(found.train) / max(1, len(found[split]))
        before = accumulate((len(run.rows) for run in runs), initial=0)
        for count, run in zip(before, runs, strict=False):
            if run.is_needed or count < _FEWEST_READ:
                paced.append((-1, run._replace(is_needed=True)))
            else:
                paced.append((count * (min(1, pace) if count < FEWEST_SCORED else pace), run))
    return [run for turn, run in sorted(paced, key=lambda pair: pair[0]) if turn < pool]


def _runs(found: Found, split: Split, seed: int) -> Iterator[Run]:
    """A split's stated groups and single images, shuffled in a way that ignores class names."""
    examples = found[split]

    def draw(text: str) -> int:
        return content_key(f"{seed} {text}".encode(errors="backslashreplace"))

    draws = [
        draw(f"{example.name.rpartition('/')[2]} {example.location and example.location.size}")
        for example in examples
    ]
    members: dict[str | int, list[int]] = defaultdict(list)
    for row in sorted(range(len(examples)), key=draws.__getitem__):
        group = examples[row].group
        members[row if group is None else group].append(row)
    shuffled = sorted(
        (at, draw(group) if isinstance(group, str) else draws[group], rows[at : at + _LONGEST_RUN])
        for group, rows in members.items()
        for at in range(0, len(rows), _LONGEST_RUN)
    )
    if split != "train":
        yield from (Run(split, rows, is_needed=False) for _, _, rows in shuffled)
        return

    # A run waits for the turn of whichever of its classes has had the fewest images.
    strata = [found.strata[example.label] for example in examples]
    images: dict[int, int] = defaultdict(int)
    runs: dict[int, int] = defaultdict(int)
    turns = []
    for _, _, rows in shuffled:
        labels = {strata[row] for row in rows}
        is_needed = min(runs[label] for label in labels) < _FEWEST_RUNS
        turns.append((min(images[label] for label in labels), Run(split, rows, is_needed)))
        for label in labels:
            runs[label] += 1
        for row in rows:
            images[strata[row]] += 1
    yield from (run for _, run in sorted(turns, key=lambda pair: pair[0]))
