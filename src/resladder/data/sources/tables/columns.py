"""Which columns of a table hold the classes and the splits, by their heads and their values."""

import posixpath
import re
from dataclasses import dataclass
from functools import lru_cache

from resladder.data.sources.candidates import same_grouping
from resladder.data.sources.naming import (
    Assignment,
    name_prefix,
    named_split,
    parent_name,
    split_of,
    words,
)
from resladder.data.sources.tables.cells import Row
from resladder.data.sources.tables.heads import (
    CLASS_OR_GROUP,
    LABEL_HEADS,
    column_index,
    group_columns,
    group_heads,
    is_never_label,
    label_heads,
    plain_head,
    split_heads,
)
from resladder.data.sources.tables.paths import Resolver
from resladder.errors import BadInput
from resladder.experiment.data import Data

_UNASSIGNED = re.compile("|unassigned", re.IGNORECASE)
"""Such rows join the training rows, from which a missing split is drawn."""
_FLAG_WORDS = {"true": True, "yes": True, "false": False, "no": False, "": False}


class UnclearTable(BadInput):
    """The table names images, and nothing shows whether or where it labels them."""


@dataclass(eq=False)
class Table:
    name: str
    heads: list[str]
    """Empty text for a column that has none."""
    rows: list[Row]
    image_column: int
    resolve: Resolver
    split: Assignment

    def column(self, index: int) -> list[str]:
        return [row.cells[index] for row in self.rows]

    def by_file(self, index: int) -> dict[str, str]:
        """A column's value for each file that a row names beyond doubt."""
        rows = (row.cells for row in self.rows)
        named = ((self.resolve(row[self.image_column], self.split, row=row), row) for row in rows)
        return {files[0]: row[index] for files, row in named if len(files) == 1}

    def title(self, index: int) -> str:
        return repr(self.heads[index]) if self.heads[index] else f"column {index + 1}"

    def stated(self, setting: str, head: str) -> int:
        if (index := column_index(self.heads, head)) is None:
            titles = ", ".join(map(self.title, range(len(self.heads))))
            raise BadInput(f"data.{setting}: {self.name} has no column {head!r}, only {titles}")
        return index


def split_column(table: Table, data: Data) -> tuple[int, dict[str, Assignment]] | None:
    """The column, and the split that each of its values stands for."""
    if data.split_column == "":
        return None
    stated = column_index(table.heads, data.split_column) if data.split_column else None
    if data.split_column and stated is None and table.split is None:
        table.stated("split_column", data.split_column)
    headed = [table.heads.index(head) for head in split_heads(table.heads, data)]
    labels = (at for at, head in enumerate(table.heads) if plain_head(head) in LABEL_HEADS)
    rest = set(range(len(table.heads))) - {table.image_column, *labels, *headed}
    for index in [stated] if stated is not None else [*headed, *sorted(rest)]:
        values = set(table.column(index))
        if (flagged := _flagged_split(table, index)) and None not in map(flag, values):
            return index, {value: flagged[not flag(value)] for value in values}
        if index == stated or index in headed or _are_splits(values):
            named = {value: split_of(value, data) for value in values}
            return index, named | {
                v: named[v] or "train" for v in values if _UNASSIGNED.fullmatch(v)
            }
    return None


def _are_splits(values: set[str]) -> bool:
    named = {named_split(value) for value in values if not _UNASSIGNED.fullmatch(value)}
    has_unassigned = any(map(_UNASSIGNED.fullmatch, values - {""}))
    return None not in named and len(values) <= 6 and (len(named) > 1 or has_unassigned)


def _flagged_split(table: Table, index: int) -> tuple[Assignment, Assignment] | None:
    """The splits of true and of false, in is_valid or in CUB's train_test_split.txt."""
    head = table.heads[index]
    if not head and {"train", "test"} <= {*words(posixpath.basename(table.name))}:
        return ("train", "test") if len(table.heads) == 2 else None
    # A bare "train" or "valid" may be a class in a one-hot table.
    if (split := named_split(head)) and words(head)[0] in ("is", "in", "for"):
        return split, "test" if split == "train" else "train"
    return None


def label_columns(table: Table, data: Data, splits: int | None, *, is_stated: bool) -> list[int]:
    """One column, several of flags or of names, or none. A stated table is known to hold labels."""
    free = [
        index
        for index in range(len(table.heads))
        if index not in (table.image_column, splits) and any(table.column(index))
    ]
    if data.label_column:
        if column_index(table.heads, data.label_column) is None and table.split and not free:
            return []
        return [table.stated("label_column", data.label_column)]
    groups = [
        at for at in group_heads(table.heads) if plain_head(table.heads[at]) not in CLASS_OR_GROUP
    ]
    groups += group_columns(table.heads, data) if data.group_column else []
    free = [index for index in free if index not in groups]
    headed = [index for index in label_heads(table.heads) if index != table.image_column]
    if len(headed) == 1 and plain_head(table.heads[headed[0]]) in LABEL_HEADS:
        return headed if headed[0] in free else []
    flags = flag_columns(table, free)
    one_hot = flags if is_one_hot(table, flags) else []
    possible = [index for index in headed if index in free and index not in one_hot]
    if one_hot and not possible:
        return one_hot
    if not possible:
        possible = [index for index in free if _may_be_classes(table, index)]
    if len(possible) == 1 and not any(table.heads):  # Only an index can be ruled out.
        possible = [at for at in free if len(set(table.column(at))) < len(table.rows)]
    # A scored split may have one image of each class, so that no label repeats.
    is_scored = table.split in ("val", "test")
    if not possible and (len(free) == 1 if is_scored else is_stated):
        possible = free
    if len(possible) > 1:
        possible = _equivalent(table, possible) or _as_in_paths(table, possible) or possible
    varied = [at for at in flags if {*map(flag, table.column(at))} >= {True, False}]
    is_matrix = len(possible) != 1 and {*possible} <= {*flags}
    if len(varied) > 1 and (is_matrix or (data.task == "multi-label" and not headed)):
        return flags
    if len(possible) > 1:
        first, second = ({*table.column(index)} - {""} for index in possible[:2])
        if first & second and data.task == "multi-label":
            return possible
        raise UnclearTable(
            f"{table.name}: cannot tell which column holds the class: "
            f"{' or '.join(map(table.title, possible[:8]))}. Set data.label_column"
            + (", or data.task=multi-label if each holds a label" if first & second else "")
        )
    return possible


@lru_cache(maxsize=256)
def flag(cell: str) -> bool | None:
    """True or false, as a word or as any spelling of 1 and 0. None for anything else."""
    try:
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    except ValueError:
        return _FLAG_WORDS.get(cell.lower())


def _may_be_classes(table: Table, index: int) -> bool:
    values = [value for value in table.column(index) if value]
    repeats = 1 < len(set(values)) <= 0.75 * len(values) and 2 * len(values) >= len(table.rows)
    return repeats and not is_never_label(table.heads[index])


def flag_columns(table: Table, columns: list[int]) -> list[int]:
    # A few odd cells are reported by their lines when the rows are read.
    return [
        index
        for index in columns
        if table.heads[index]
        and [*map(flag, table.column(index))].count(None) <= len(table.rows) // 10
    ]


def is_one_hot(table: Table, flags: list[int]) -> bool:
    single = sum([flag(row.cells[at]) for at in flags].count(True) == 1 for row in table.rows)
    return len(flags) > 1 and single >= 0.75 * len(table.rows)


def _equivalent(table: Table, columns: list[int]) -> list[int]:
    """Of columns that say the same, such as an id and a name, the one that says it in words."""
    first = table.column(columns[0])
    if not all(same_grouping(zip(first, table.column(at), strict=True)) for at in columns[1:]):
        return []
    return [min(columns, key=lambda index: table.rows[0].cells[index].isdecimal())]


def _as_in_paths(table: Table, columns: list[int]) -> list[int]:
    """The column that groups the images as their folders do, or in one folder, their names."""
    paths = table.column(table.image_column)
    groups = [*map(parent_name, paths)]
    if sum(not named_split(folder) for folder in set(groups)) < 2:
        groups = [*map(name_prefix, paths)]
    alike = (at for at in columns if same_grouping(zip(groups, table.column(at), strict=True)))
    return [*alike][:1] if len(set(groups)) > 1 else []
