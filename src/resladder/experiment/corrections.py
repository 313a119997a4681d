"""Reading corrected labels from a CSV such as the report's wrong-labels.csv."""

import csv
import io
import re
import unicodedata
from pathlib import Path

_ESCAPE = re.compile(r"^'(?=[-=+@\t\r])")
"""The report puts an apostrophe before a cell that a spreadsheet would run as a formula."""


def read_corrections(path: Path) -> dict[str, str]:
    """The column `label` by the column `file`. A ValueError says what is wrong."""
    try:
        text = unicodedata.normalize("NFC", path.expanduser().read_text("utf-8-sig"))
        tables = [[*csv.reader(io.StringIO(text), delimiter=mark)] for mark in ",;\t"]
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f"{path} cannot be read as a UTF-8 CSV: {error}") from None
    for table in tables:
        rows = ([_ESCAPE.sub("", cell.strip()) for cell in row] for row in table if any(row))
        headers = ([*map(str.lower, row)] for row in rows)
        if heads := next((heads for heads in headers if {"file", "label"} <= {*heads}), None):
            labels: dict[str, str] = {}
            for row in (dict(zip(heads, row, strict=False)) for row in rows):
                file, label = row.get("file", ""), row.get("label", "")
                if file and labels.setdefault(file, label) != label:
                    raise ValueError(f"{path} gives {file} both {labels[file]!r} and {label!r}")
            return labels
    raise ValueError(f"{path} needs the columns file and label, as wrong-labels.csv has")
