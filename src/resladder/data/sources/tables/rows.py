"""From a table's rows to images with their classes and splits."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from resladder.data.labels import distinct_names, is_missing
from resladder.data.sources.candidates import setting
from resladder.data.sources.naming import Assignment, has_image_suffix, is_untagged
from resladder.data.sources.summary import counted, listed
from resladder.data.sources.tables.cells import Row, list_items
from resladder.data.sources.tables.columns import (
    Table,
    UnclearTable,
    flag,
    flag_columns,
    is_one_hot,
    label_columns,
    split_column,
)
from resladder.data.sources.tables.heads import plain_head
from resladder.errors import BadInput
from resladder.experiment.data import Data
from resladder.labels.text import packed

_MISSING_OR_CLASS = ("NA", "?", "-")
"""These are classes among others of their length, such as EU or +."""
_ID_ENDS = ("id", "idx", "index")
_SUMMARY = re.compile(r"#.*|(grand |sub)?totals?\b.*|sum|count", re.IGNORECASE)


class Entry(NamedTuple):
    name: str
    """The file, or the cell if there is no such file."""
    label: str
    """Empty in a table that has no labels."""
    split: Assignment


@dataclass
class Listing:
    table: Table
    description: str = ""
    is_labelled: bool = False
    label_head: str = ""
    entries: list[Entry] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def missing_labels(labels: set[str], data: Data) -> set[str]:
    if data.task == "multi-label":
        labels = labels - {""}  # It is the set of no labels.
    if data.missing_labels is not None:
        return labels & {"", *data.missing_labels}
    lengths = {len(label) for label in labels - {*_MISSING_OR_CLASS} if not label.isdecimal()}
    unlike = {marker for marker in _MISSING_OR_CLASS if len(marker) not in lengths}
    unlike.update(() if data.task == "multi-label" else ["[]"])
    return {label for label in labels if is_missing(label) or is_untagged(label) or label in unlike}


def read_rows(table: Table, data: Data, *, is_stated: bool = False) -> Listing:
    table, left_out = _without_remarks(table)
    split_at, splits = split_column(table, data) or (None, {})
    columns = label_columns(table, data, split_at, is_stated=is_stated)
    labels = [*_labels(table, columns, data)]
    missing = missing_labels(set(labels), data)
    labels = _kept_apart(table, columns, labels, missing)
    listing = Listing(table, _description(table, columns, split_at), any({*labels} - missing))
    listing.label_head = table.heads[columns[0]] if columns else ""

    for row, label in zip(table.rows, labels, strict=True):
        place = f"{table.name}, line {row.line}"
        if listing.is_labelled and label in missing:
            left_out["with no label"].append(f"{row.line}" + (f" ({label})" if label else ""))
            continue
        split = table.split if split_at is None else splits[row.cells[split_at]]
        if split_at is not None and split is None:
            raise BadInput(
                f"{place}: the split {row.cells[split_at]!r} is not train, val or test. Name the "
                "values in data.train, data.val and data.test, or set data.split_column=''"
            )
        _check_width(table, row, place)
        cell = row.cells[table.image_column]
        files = table.resolve(cell, split, label, row.cells)
        if len(files) > 1:
            raise (BadInput if listing.is_labelled else UnclearTable)(
                f"{place}: {cell} could be {' or '.join(files[:3])}. Give whole paths, "
                f"or set {setting('images', posixpath.dirname(files[0]) or '.')}"
            )
        listing.entries.append(Entry(files[0] if files else cell, label, split))

    listing.notices = [
        f"{table.name}: left out {counted(len(lines), 'row')} {cause}, at line {listed(lines, 5)}"
        for cause, lines in left_out.items()
    ]
    return listing


def _without_remarks(table: Table) -> tuple[Table, dict[str, list[str]]]:
    """Totals, notes and comments are not images whose files went missing."""
    cells = table.column(table.image_column)
    has_suffixes = 2 * sum(map(has_image_suffix, cells)) > len(cells)
    rows, left_out = [], defaultdict(list)
    for row, cell in zip(table.rows, cells, strict=True):
        if has_suffixes:
            is_remark = not has_image_suffix(cell) or cell.startswith("#")
        else:
            is_remark = not cell or " " in cell or bool(_SUMMARY.fullmatch(cell))
        if is_remark and not table.resolve(cell):
            left_out["with no image"].append(f"{row.line}" + (f" ({cell[:30]})" if cell else ""))
        else:
            rows.append(row)
    kept = Table(table.name, table.heads, rows, table.image_column, table.resolve, table.split)
    return kept, left_out


def _kept_apart(
    table: Table, columns: list[int], labels: list[str], missing: set[str]
) -> list[str]:
    """Beside "class", the column "class_id" tells classes of one name apart."""
    head = plain_head(table.heads[columns[0]]).removesuffix("name") if len(columns) == 1 else ""
    heads = [*map(plain_head, table.heads)]
    at = next((heads.index(head + end) for end in _ID_ENDS if head and head + end in heads), None)
    if at is None:
        return labels
    pairs = [*zip(table.column(at), labels, strict=True)]
    names = {id: label for id, label in pairs if id and label not in missing}
    if 2 * len({*names.values()}) <= len(names):  # It numbers the rows, or finer classes.
        return labels
    distinct = distinct_names(names)
    return [distinct[id] if names.get(id) == label else label for id, label in pairs]


def _labels(table: Table, columns: list[int], data: Data) -> Iterator[str]:
    """A set that is beyond doubt is packed. Any other is left as a list, to be weighed later."""
    if len(columns) < 2:
        yield from (
            _in_one_cell(table, row, columns[0], data) if columns else "" for row in table.rows
        )
        return
    are_flags = flag_columns(table, columns) == columns
    is_certain = data.task == "multi-label" if data.task else not is_one_hot(table, columns)
    for row in table.rows:
        cells = [row.cells[at] for at in columns]
        names = (
            _flagged(table, row, columns) if are_flags else [c for c in cells if not is_missing(c)]
        )
        if is_certain:
            yield packed(names)
        elif len(names) > 1 and data.task:
            raise BadInput(
                f"{table.name}, line {row.line}: the image has several classes ({listed(names)}). "
                "Mend the row, or set data.task=multi-label"
            )
        else:
            yield str(names) if len(names) > 1 else "".join(names)


def _flagged(table: Table, row: Row, columns: list[int]) -> list[str]:
    cells = {table.heads[index]: row.cells[index] for index in columns}
    for head, cell in cells.items():
        if flag(cell) is None and not is_missing(cell):
            raise BadInput(f"{table.name}, line {row.line}: {head} is {cell!r}, not 0 or 1")
    return [head for head, cell in cells.items() if flag(cell)]


def _in_one_cell(table: Table, row: Row, column: int, data: Data) -> str:
    cell = row.cells[column]
    if "\n" in cell and any(map(has_image_suffix, re.split("[,;\n]", cell))):
        raise BadInput(f"{table.name}, line {row.line}: a quote is left open above. Close it")
    items = None if data.task else list_items(cell)
    return "".join(items) if items is not None and len(items) < 2 else cell


def _check_width(table: Table, row: Row, place: str) -> None:
    start = table.image_column
    pairs = zip(row.cells[start:], table.heads[start:], strict=True)
    if any(table.heads) and any(cell and not head for cell, head in pairs):
        raise BadInput(
            f"{place}: more cells than the header has. Quote the label, "
            "or put all of a multi-label image's labels in one cell, as in rust|scab"
        )


def _description(table: Table, labels: list[int], splits: int | None) -> str:
    parts = [f"images in {table.title(table.image_column)}"]
    if labels:
        parts.append(
            f"classes in {f'{len(labels):,} columns' if labels[1:] else table.title(labels[0])}"
        )
    if splits is not None:
        parts.append(f"splits in {table.title(splits)}")
    return ", ".join(parts)
