"""Telling whether a source gives its images several labels, and reading each image's set."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from resladder.data.sources.candidates import Contents
from resladder.data.sources.summary import counted, listed
from resladder.data.sources.tables.cells import list_items
from resladder.data.sources.tables.columns import flag
from resladder.data.sources.tree import Example
from resladder.errors import BadInput
from resladder.experiment.data import JOINING_MARKS, LIST_MARKS, Data
from resladder.labels.text import is_set, names_in, packed

_FEWEST, _LEAST_SHARE = 3, 0.01
"""With fewer images that have several labels, those are as likely to be slips."""
_SETS_A_WORD = 2
"""Classes have about as many words as names. Labels have far more combinations than words."""
_CHOOSE = (
    "Set data.task=multi-label if an image may have several labels, "
    "or data.task=single-label if it has one"
)


def is_multi_label(contents: Contents) -> bool:
    """For a source whose task is not stated. It stops where either reading may be right."""
    examples = contents.examples()
    cells = {example.label for example in examples}
    if any(map(is_set, cells)):
        return True
    if lists := {cell for cell in cells if list_items(cell)} or _lists(cells, LIST_MARKS):
        several = [example.name for example in examples if example.label in lists]
        if len(several) >= max(_FEWEST, _LEAST_SHARE * len(examples)):
            return True
        raise BadInput(
            f"data.source: there are several classes for only {counted(len(several), 'image')} "
            f"({listed(several)}). Mend any slip. {_CHOOSE}"
        )
    lists = _lists(cells, JOINING_MARKS)
    words = {word for cell in cells for word in _divided(cell, JOINING_MARKS)}
    if len(words) < len(cells) <= 3 * len(lists):
        if len(cells) >= _SETS_A_WORD * len(words):
            return True
        raise BadInput(f"data.source: {listed(sorted(lists))} may be lists of labels. {_CHOOSE}")
    rows = Counter(name for name, _ in {example[:2] for example in contents.splits["train"]})
    if 4 * len(several := sorted(name for name in rows if rows[name] > 1)) > len(rows):
        raise BadInput(
            f"data.source: many images have rows of several classes ({listed(several)}). {_CHOOSE}"
        )
    return False


def pack_label_sets(contents: Contents, data: Data, *, are_folders: bool) -> None:
    """Give each image one example, whose label is the packed set of all that its rows name."""
    cells = {example.label for example in contents.examples()}
    has_lists = any(is_set(cell) or list_items(cell) is not None for cell in cells)
    mark = "" if has_lists or are_folders else _separator(cells, data.label_separators)
    names = {cell: cell_names(cell, mark) for cell in cells}
    if has_lists and _are_flags(rows := [each for each in names.values() if each]):
        numbers = [*map(str, range(len(rows[0])))]
        names = {
            c: [n for n, on in zip(numbers, each, strict=False) if flag(on)]
            for c, each in names.items()
        }
    contents.separator = mark
    contents.description += f", divided at {mark!r}" if mark else ""
    for examples in contents.splits.values():
        # Where an image with no label has an empty list, an empty cell is one not yet labelled.
        has_blanks = not has_lists and any(example.label for example in examples)
        rows_of: dict[str, list[Example]] = defaultdict(list)
        for example in (example for example in examples if example.label or has_blanks):
            rows_of[example.name].append(example)
        if left := {example.name for example in examples} - rows_of.keys():
            count = counted(len(left), "image")
            contents.notices.append(f"left out {count} not yet labelled: {listed(sorted(left))}")
        examples[:] = [
            own[0]._replace(label=packed(name for row in own for name in names[row.label]))
            for own in rows_of.values()
        ]


def cell_names(cell: str, marks: str) -> list[str]:
    items = names_in(cell) if is_set(cell) else list_items(cell)
    return _divided(cell, marks) if items is None else items


def _divided(cell: str, marks: str) -> list[str]:
    parts = re.split(f"[{re.escape(marks)}]", cell) if marks else [cell]
    return [*filter(None, map(str.strip, parts))]


def _separator(cells: set[str], allowed: str) -> str:
    """The mark that leaves the fewest labels. A joining mark counts only if no other occurs."""
    found = [mark for mark in allowed if any(mark in cell for cell in cells)]
    found = [mark for mark in found if mark not in JOINING_MARKS] or found
    return min(found, key=lambda m: len({n for c in cells for n in _divided(c, m)}), default="")


def _are_flags(lists: Sequence[list[str]]) -> bool:
    """Whether they are the rows of a matrix, such as [0, 1, 1]."""
    is_even = len({*map(len, lists)}) == 1 and len(lists[0]) > 1
    return is_even and all(flag(item) is not None for each in lists for item in each)


def _lists(cells: Iterable[str], marks: str) -> set[str]:
    """The cells that add to another cell only tags that other cells have too."""
    tags = {cell: frozenset(_divided(cell, marks)) for cell in cells}
    known, uses = set(tags.values()), Counter(tag for own in tags.values() for tag in own)
    return {
        cell
        for cell, own in tags.items()
        if any(own - {tag} in known or (len(own) > 1 and frozenset([tag]) in known) for tag in own)
        and (all(uses[tag] > 1 for tag in own) or "|" in cell or ";" in cell)
    }
