"""Names for numbered classes, from the images' paths or from a list in the source."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress

from resladder.data.labels import distinct_names
from resladder.data.sources.candidates import Contents, same_grouping
from resladder.data.sources.naming import matches, name_prefix, parent_name
from resladder.data.sources.source import Source
from resladder.data.sources.summary import listed
from resladder.data.sources.tables.cells import grids
from resladder.data.sources.tables.heads import label_heads
from resladder.errors import BadInput
from resladder.labels.text import names_in, respelled

_LIST = re.compile(
    r"(?!.*(file|image_?name)).*(class(es)?|labels?|names?|synsets?|categories)"
    r"(.*(map|mapping|list|words|index|indices|idx|ids?|dict))?(\.\w+)?",
    re.IGNORECASE,
)
_HEAD = re.compile(
    r"(class(es)?|labels?|category|name|id|index)([ _,]*(class|label|name|id)s?)*|.*:",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W\d]")
_MOST_LISTS = 8

Names = dict[str, str]
"""Each class's name, by its number as the labels spell it."""


def name_numbered_classes(contents: Contents, source: Source, *, by_paths: bool) -> None:
    """`by_paths` allows the names of folders or files that group the images as the numbers do."""
    stated = source.data.class_names
    numbers = {name for example in contents.examples() for name in names_in(example.label)}
    if stated == "" or not (stated or (numbers and all(map(str.isdecimal, numbers)))):
        return
    if by_paths and not stated and (names := _from_paths(contents)):
        contents.description += ", class names from the paths"
    else:
        files = [name for name in _lists(source) if name not in contents.label_files]
        found = {file: names for file in files if (names := _from_list(source, file, numbers))}
        if stated and not found:
            raise BadInput(
                f"data.class_names: {stated} is no list in the source that names all of the "
                f"classes {listed(sorted(numbers))}. List a name a line, or numbers and names"
            )
        if len({tuple(sorted(names.items())) for names in found.values()}) > 1:
            contents.notices.append(
                f"the classes keep their numbers, since {listed(found)} name them differently. "
                "Choose one with data.class_names"
            )
            return
        file, names = next(iter(found.items()), ("", {}))
        contents.label_files += filter(None, [file])
    for members in contents.splits.values():
        members[:] = [
            e._replace(label=respelled(e.label, lambda n: names.get(n, n))) for e in members
        ]


def _from_paths(contents: Contents) -> Names:
    for naming in (parent_name, name_prefix):
        pairs = {(e.label, naming(e.name)) for e in contents.examples() if e.location}
        if len(pairs) > 1 and same_grouping(pairs) and all(_WORD.search(n) for _, n in pairs):
            return distinct_names(dict(pairs))
    return {}


def _lists(source: Source) -> list[str]:
    if stated := source.data.class_names:
        return [name for name in source.tree.files if matches(name, stated)][:_MOST_LISTS]
    names = source.tables.others
    return [name for name in names if _LIST.fullmatch(posixpath.basename(name))][:_MOST_LISTS]


def _from_list(source: Source, file: str, labels: set[str]) -> Names:
    """The first reading of the file that names every label. Empty if there is none."""
    with suppress(BadInput, ValueError):
        numbers = {label: int(label) for label in labels}
        for names in _readings(source, file, {*numbers.values()}):
            # A file that repeats its names gives each image's label, and not each class's name.
            if all(map(names.get, numbers.values())) and 2 * len({*names.values()}) >= len(names):
                distinct = distinct_names(names)
                return {label: distinct[number] for label, number in numbers.items()}
    return {}


def _readings(source: Source, file: str, numbers: set[int]) -> Iterator[dict[int, str]]:
    """Rows of a number and a name, or else names alone, counted from 0 or from 1."""
    names: list[str] = []
    for order, grid in enumerate(grids(source.tree, file)):
        rows, heads = [row.cells for row in grid.rows], grid.heads
        if rows and heads is None and _is_header(rows[0]):
            heads, *rows = rows
        numbered = [row for row in rows if any(map(str.isdecimal, row))]
        if len(numbered) > max(1, len(rows) / 3):  # The other rows are titles and notes.
            rows = numbered
        columns = [*zip(*rows, strict=True)]
        keys = [column for column in columns if all(map(str.isdecimal, column))]
        texts = [at for at, column in enumerate(columns) if any(map(_WORD.search, column))]
        if texts:
            text = columns[next((at for at in label_heads(heads or ()) if at in texts), texts[0])]
            yield from (dict(zip(map(int, key), text, strict=True)) for key in keys)
            if any(numbers & {*map(int, key)} for key in keys):
                return  # The list has its own numbers, so its order means nothing.
            if not order and (heads or len(columns) == 1):
                names = [*text]
    if 0 in numbers or max(numbers) == len(names) - 1:
        yield dict(enumerate(names))
    elif max(numbers) == len(names):
        yield dict(enumerate(names, 1))


def _is_header(cells: list[str]) -> bool:
    return not any(map(str.isdecimal, cells)) and any(map(_HEAD.fullmatch, cells))
