"""A table's cells, from CSV, plain lists, JSON, JSON Lines, Parquet or an Excel workbook."""

import ast
import csv
import io
import json
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from resladder.data.sources.naming import has_image_suffix, named_split, suffix
from resladder.data.sources.tables.records import flat_records, listed_records, questions
from resladder.data.sources.tree import Tree
from resladder.errors import BadInput

SUFFIXES = (
    ".csv",
    ".tsv",
    ".txt",
    ".lst",
    ".jsonl",
    ".ndjson",
    ".json",
    ".parquet",
    ".xlsx",
    ".names",
)
_CAFFE_LINE = re.compile(r"\s*(.+?)\s+(\d+)\s*")
_NUMBER = re.compile(r"-?[\d.]+")
_LIST = re.compile(r'(?:\{"choices": ?)?(\[.*\])\}?')
_SEPARATORS = ",;\t|"


class Row(NamedTuple):
    line: int
    cells: list[str]


class Grid(NamedTuple):
    rows: list[Row]
    heads: list[str] | None = None
    """None if the format does not set a header apart from the rows."""


def grids(tree: Tree, name: str) -> Iterator[Grid]:
    """The ways in which the file may divide into cells, the likeliest first."""
    match suffix(name):
        case ".parquet":
            yield _parquet(tree, name)
        case ".xlsx":
            yield from _workbook(tree, name)
        case ".json":
            yield _json(tree.text(name), name)
        case ".jsonl" | ".ndjson":
            yield _json_lines(tree.text(name), name)
        case ".txt" | ".lst" | ".names":
            yield from _plain(tree.text(name), name)
        case _:
            text = tree.text(name)
            yield from _delimited(text, name)
            yield _even([Row(n, [line.strip('",; ')]) for n, line in _lines(text)])


def as_text(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        return as_text(value[0])
    return "" if value is None else unicodedata.normalize("NFC", str(value).strip())


def list_items(cell: str) -> list[str] | None:
    """The items of a list as Python, JSON or Label Studio writes it. None for any other cell."""
    if not (match := _LIST.fullmatch(cell)):
        return None
    try:
        return [*map(as_text, ast.literal_eval(match[1]))]
    except (ValueError, SyntaxError, TypeError):
        return [*map(str.strip, match[1][1:-1].split(","))] if "," in cell else None


def _lines(text: str) -> list[tuple[int, str]]:
    stripped = enumerate(map(str.strip, text.splitlines()), 1)
    return [(number, line) for number, line in stripped if line and not line.startswith("#")]


def _even(rows: list[Row], heads: list[str] | None = None) -> Grid:
    """Without empty rows, and with short ones filled out."""
    width = max((len(row.cells) for row in rows), default=0)
    filled = (row for row in rows if any(row.cells))
    return Grid([Row(n, cells + [""] * (width - len(cells))) for n, cells in filled], heads)


def _delimited(text: str, name: str) -> Iterator[Grid]:
    for separator in filter(text.__contains__, _SEPARATORS):
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
        )
        try:
            rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise BadInput(f"{name}, line {reader.line_num}: {error}") from None
        # A separator that divides only a stray row is part of that row's text.
        if 2 * sum(len(row.cells) > 1 for row in rows) >= sum(any(row.cells) for row in rows):
            yield _even(rows)


def _plain(text: str, name: str) -> Iterator[Grid]:
    """A path and a label may each hold spaces, so only the files can show where a line divides."""
    lines = _lines(text)
    yield _even([Row(number, [line.strip('"')]) for number, line in lines])
    if all(pairs := [_CAFFE_LINE.fullmatch(line) for _, line in lines]):
        rows = zip(lines, filter(None, pairs), strict=True)
        yield _even([Row(n, [m[1].strip('"'), str(int(m[2]))]) for (n, _), m in rows])
    yield from _delimited(text, name)
    divided = [Row(number, line.split()) for number, line in lines]
    if len({len(row.cells) for row in divided}) == 1 and _are_columns(divided):
        yield Grid(divided)
    yield _even([Row(number, line.split(maxsplit=1)) for number, line in lines])
    yield _even([Row(number, line.rsplit(maxsplit=1)) for number, line in lines])


def _are_columns(rows: list[Row]) -> bool:
    """Whether the words after the first are separate cells, and not a label such as Boeing 707."""
    columns = [*zip(*(row.cells[1:] for row in rows[1:]), strict=True)]
    return (
        not {"label", "class"}.isdisjoint(map(str.lower, rows[0].cells))
        or any(all(map(named_split, column)) for column in columns)
        or all(all(map(_NUMBER.fullmatch, column)) for column in columns)
        or any(map(has_image_suffix, rows[-1].cells[1:]))
    )


def _json_lines(text: str, name: str) -> Grid:
    records = []
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if line.strip():
                records.append((number, json.loads(line)))
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{name}, line {number} is not JSON: {error}") from None
    return _records(records)


def _json(text: str, name: str) -> Grid:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return _json_lines(text, name)
    return _records([*enumerate(listed_records(document), 1)])


def _records(records: list[tuple[int, Any]]) -> Grid:
    if not all(isinstance(record, dict) for _, record in records):
        listed = ((n, record if isinstance(record, list) else [record]) for n, record in records)
        return _even([Row(number, [*map(as_text, cells)]) for number, cells in listed])
    asked = questions(record for _, record in records)
    records = [(number, flat) for number, record in records for flat in flat_records(record, asked)]
    heads = [*dict.fromkeys(key for _, record in records for key in record)]
    return _even([Row(n, [as_text(record.get(h)) for h in heads]) for n, record in records], heads)


def _workbook(tree: Tree, name: str) -> Iterator[Grid]:
    """Sheets that begin with the same row are one table, in which a column names the sheet."""
    import openpyxl

    alike: dict[tuple[str, ...], dict[str, Grid]] = defaultdict(dict)
    try:
        content = io.BytesIO(tree.files[name].read())
        with warnings.catch_warnings(action="ignore"):
            for sheet in openpyxl.load_workbook(content, read_only=True, data_only=True):
                sheet.reset_dimensions()  # Some programs state them wrongly.
                rows = enumerate(sheet.iter_rows(values_only=True), 1)
                if (grid := _even([Row(n, [*map(as_text, cells)]) for n, cells in rows])).rows:
                    alike[tuple(grid.rows[0].cells)][sheet.title] = grid
    except Exception as error:  # openpyxl passes on the errors of zip and XML readers.
        raise BadInput(f"{name} is not a whole Excel workbook: {error}") from None
    for first, sheets in alike.items():
        rest = [Row(n, [*cells, title]) for title, g in sheets.items() for n, cells in g.rows[1:]]
        yield Grid([Row(1, [*first, "sheet"]), *rest]) if len(sheets) > 1 else sheets.popitem()[1]


def _parquet(tree: Tree, name: str) -> Grid:
    """Its columns, except vectors such as embeddings. A file of images is another layout's."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(tree.local_path(tree.files[name]))
        types = {field.name: field.type for field in file.schema_arrow}
        if any("binary" in str(kind) for kind in types.values()):
            return Grid([])
        plain = [
            column
            for column, kind in types.items()
            if not re.search("float|double", str(kind)) or not pa.types.is_nested(kind)
        ]
        return _records([*enumerate(file.read(plain).to_pylist(), 1)])
    except (pa.ArrowException, OSError) as error:
        raise BadInput(f"{name} is not a whole Parquet file: {error}") from None
