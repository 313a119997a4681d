"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

_FORMULA = re.compile(r"^(?![-+]?[\d.]+$)(?=[-=+@\t\r])")


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """A spreadsheet would run a cell that looks like a formula, so that gets an apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [_FORMULA.sub("'", cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()
