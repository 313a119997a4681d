"""Which patient, video or the like each image is from, as far as the source states it.

An id means one group throughout the source, whatever the class or split. Joining two videos that
share a number costs little, while dividing one patient flatters every figure. An image also keeps
its group when it is relabelled.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from resladder.data.labels import is_missing, spelling_key
from resladder.data.sources.candidates import Contents
from resladder.data.sources.naming import common_folder, is_split_name
from resladder.data.sources.source import Source
from resladder.data.sources.summary import counted, listed
from resladder.data.sources.tables.heads import group_columns
from resladder.data.sources.tree import Example
from resladder.errors import BadInput

_FEWEST = 3
"""Two values, such as indoor and outdoor, are conditions that a model must see both of."""

_Proposal = tuple[str, Sequence[str | None]]
"""Where some groups come from, and each example's."""


def assign_groups(contents: Contents, source: Source) -> None:
    """Set each example's group from a pattern, a column or a folder level, and say which."""
    examples = contents.examples()
    origin, ids = _chosen(contents, source) or (None, [None] * len(examples))
    key = cache(lambda id: None if id is None or is_missing(id) else spelling_key(id))
    groups = map(key, ids)
    for members in contents.splits.values():
        members[:] = [Example(e.name, e.label, e.location, next(groups)) for e in members]
    contents.groups_from = origin
    if origin and (lone := [e.name for e in contents.examples() if e.group is None]):
        contents.notices.append(
            f"{origin} gives no group to {counted(len(lone), 'image')}: {listed(lone)}"
        )


def _chosen(contents: Contents, source: Source) -> _Proposal | None:
    data, examples = source.data, contents.examples()
    if data.group_pattern and data.group_column:
        raise BadInput("data.group_pattern and data.group_column both give groups. Remove one")
    if data.group_pattern:
        return _by_pattern(examples, data.group_pattern)
    proposals = [*_by_column(contents, source)]
    if data.group_column:
        if not proposals:
            raise BadInput(
                f"data.group_column: no table or container of {data.source} has a column "
                f"{data.group_column!r} that gives its images a group"
            )
        return proposals[0]
    if data.group_pattern is None:
        proposals += _by_folder(contents)
    return next((each for each in proposals if _are_groups(examples, each[1])), None)


def _are_groups(examples: Sequence[Example], ids: Sequence[str | None]) -> bool:
    """False of ids that only repeat the classes, the splits or a coarser kind of class."""
    by_class = defaultdict(set)
    for example, id in zip(examples, ids, strict=True):
        if id:
            by_class[example.label].add(id)
    names = {id for own in by_class.values() for id in own}
    divides = any(len(own) > 1 for own in by_class.values())
    return divides and len(names) >= _FEWEST and not all(map(is_split_name, names))


def _by_pattern(examples: Sequence[Example], pattern: str) -> _Proposal:
    """A pattern with no slash is tried on the file's name first, and then on its path."""
    search = re.compile(pattern).search

    def group(path: str) -> str | None:
        match = ("/" not in pattern and search(posixpath.basename(path))) or search(path)
        return "/".join(filter(None, match.groups() or [match[0]])) if match else None

    if not any(ids := [group(example.name) for example in examples]):
        names = listed(example.name for example in examples)
        raise BadInput(f"data.group_pattern: {pattern} matches no image's path ({names})")
    return f"the pattern {pattern}", ids


def _by_column(contents: Contents, source: Source) -> Iterator[_Proposal]:
    """A container's own column, and then that of the tables, whether or not they hold labels."""
    examples = contents.examples()
    if contents.groups_from:
        yield contents.groups_from, [example.group for example in examples]
    by_head: dict[str, dict[str, str]] = defaultdict(dict)
    for table in source.tables.found:
        for at in group_columns(table.heads, source.data):
            if at != table.image_column:
                by_head[table.title(at)] |= table.by_file(at)
    for title, groups in by_head.items():
        if any(ids := [groups.get(example.name) for example in examples]):
            yield f"the column {title}", ids


def _by_folder(contents: Contents) -> Iterator[_Proposal]:
    """Each level of folders below the class, the outermost first.

    Names that start again in each class, such as 1, 2 and 3, start again in each split too.
    """
    examples = contents.examples()
    splits = [split for split, members in contents.splits.items() for _ in members]
    classes = {example.label for example in examples}
    folders = [example.name.rpartition("/")[0] for example in examples]
    wrapper = common_folder(f"{folder}/" for folder in set(folders)) if len(classes) > 1 else ""

    def below_class(folder: str) -> list[str]:
        parts = folder.removeprefix(wrapper).split("/")
        start = next((at + 1 for at, part in enumerate(parts) if part in classes), len(parts))
        return [part for part in parts[start:] if not is_split_name(part)]

    below = {folder: below_class(folder) for folder in set(folders)}
    for depth in range(1, 1 + max(map(len, below.values()), default=0)):
        ids = {path: "/".join(parts[:depth]) for path, parts in below.items() if parts[depth - 1 :]}
        groups = [*map(ids.get, folders)]
        uses = {(id, e.label) for id, e in zip(groups, examples, strict=True) if id}
        if len(uses) > 1.5 * len({*ids.values()}):
            pairs = zip(groups, splits, strict=True)
            groups = [f"{split}/{id}" if id and split != "train" else id for id, split in pairs]
        yield "the folders below each class", groups
