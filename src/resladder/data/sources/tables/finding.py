"""Finding the files that name a source's images, and each one's header and column of images."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from resladder.data.sources.naming import (
    common_folder,
    has_image_suffix,
    matches,
    split_of,
    stem,
    suffix,
    words,
)
from resladder.data.sources.tables.cells import SUFFIXES, Grid, Row, grids
from resladder.data.sources.tables.columns import Table
from resladder.data.sources.tables.heads import CLASS_OR_GROUP, group_heads, label_heads, plain_head
from resladder.data.sources.tables.paths import ImageIndex, Resolver
from resladder.data.sources.tree import Tree
from resladder.errors import BadInput
from resladder.experiment.data import Data

_MOST_TRIED = 64
"""Files that are opened to see whether they are tables, the shallowest first."""
_SAMPLED_ROWS = 100
_IMAGE_HEAD = re.compile(r"file|path|image|img|name|photo|picture")
_NOT_LABELS = frozenset(
    "readme license licence submission submit prediction predictions preds results".split()
)
"""Words in the names of files that mention images without labelling them."""
_SPREADSHEETS = (".xls", ".ods", ".mat")

_Scores = dict[int, tuple[bool, int]]
"""For each column that names images: whether by their file names, and how many in a sample."""


@dataclass
class Tables:
    found: list[Table] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    """The cause, for each file that may be a table and could not be read."""
    others: list[str] = field(default_factory=list)
    """Files of a table's format that name no image, or were not opened."""
    ids: dict[str, set[str]] = field(default_factory=dict)
    """The values in each column of patients or the like, by its description."""


def find_tables(tree: Tree, data: Data, images: Sequence[str], image_folder: str) -> Tables:
    stated = stated_tables(tree, data)
    names = [name for name in tree.files if suffix(name) in (*SUFFIXES, *_SPREADSHEETS)]
    if names:  # A file for each image, such as a caption or its boxes, is not a table.
        stems = {stem(posixpath.basename(image)) for image in images}
        names = [name for name in names if stem(posixpath.basename(name)) not in stems]
    names.sort(key=lambda name: (name.count("/"), suffix(name) != ".csv"))
    inputs = [name for name in names if _NOT_LABELS.isdisjoint(words(posixpath.basename(name)))]
    tried = [*dict.fromkeys(stated + inputs[:_MOST_TRIED])] if images and data.labels != () else []

    tables, index = Tables(), ImageIndex(images, image_folder)
    for name in tried:
        try:
            if suffix(name) in _SPREADSHEETS:
                raise BadInput(
                    f"{name} may hold labels, but its format is not read. Save it as CSV or .xlsx"
                )
            resolve = Resolver(index, name, _ids(tree, name))
            grid, scores = _best_grid(tree, name, resolve)
            if table := _read(grid, scores, name, resolve, data):
                tables.found.append(table)
            tables.ids |= _id_columns(name, grid, table)
        except BadInput as error:
            tables.unreadable[name] = str(error)
    known = {table.name for table in tables.found} | tables.unreadable.keys()
    tables.others = [name for name in names if name not in known]
    return tables


def stated_tables(tree: Tree, data: Data) -> list[str]:
    names = []
    for pattern in data.labels or ():
        path = pattern.removeprefix(f"{data.source}/")
        found = [path] if path in tree.files else [n for n in tree.files if matches(n, path)]
        if not (found := [name for name in found if not has_image_suffix(name)]):
            raise BadInput(
                f"data.labels: the source has no file {pattern}. Give its path within the source. "
                "If it lies outside, copy or link it in, or give a folder that holds both"
            )
        names += found
    return names


def _ids(tree: Tree, name: str) -> dict[str, str]:
    """CUB and its relatives number the images in images.txt, and use the numbers elsewhere."""
    listing = posixpath.join(posixpath.dirname(name), "images.txt")
    if listing == name or listing not in tree.files or suffix(name) != ".txt":
        return {}
    pairs = (line.strip().split(maxsplit=1) for line in tree.text(listing).splitlines())
    return {pair[0]: pair[1] for pair in pairs if len(pair) == 2 and has_image_suffix(pair[1])}


def _id_columns(name: str, grid: Grid, table: Table | None) -> dict[str, set[str]]:
    """A bare "id" counts only beside a column of images: elsewhere it may number the classes."""
    heads = table.heads if table else grid.heads or (grid.rows[0].cells if grid.rows else [])
    plain = [*map(plain_head, heads)]
    columns = [at for at in group_heads(heads) if plain[at] not in CLASS_OR_GROUP]
    if table and "id" in plain and plain.index("id") != table.image_column:
        columns.append(plain.index("id"))
    rows = table.rows if table else grid.rows[1:]
    return {f"{heads[at]!r} in {name}": {row.cells[at] for row in rows} for at in columns}


def _read(grid: Grid, scores: _Scores, name: str, resolve: Resolver, data: Data) -> Table | None:
    if not scores:
        return None
    heads, body = _divided(grid, max(scores, key=scores.__getitem__), resolve)
    column = max(scores, key=lambda at: (scores[at][0], _rank(heads[at]), scores[at][1]))
    images = resolve.index.images
    split = split_of(name, data, common_folder([images[0], images[-1], name]))
    table = Table(name, heads, body, column, resolve, split)
    if data.image_column:
        table.image_column = table.stated("image_column", data.image_column)
    elif not (scores[column][0] or data.labels) and _is_coincidence(table):
        return None
    return table


def _best_grid(tree: Tree, name: str, resolve: Resolver) -> tuple[Grid, _Scores]:
    """The way of dividing the file under which most rows name an image, and of equals the first."""
    best: tuple[Grid, _Scores] = Grid([]), {}
    most = -1
    for grid in grids(tree, name):
        scores = _image_scores(grid, resolve)
        if (count := max((count for _, count in scores.values()), default=0)) > most:
            best, most = (grid, scores), count
        if most >= max(2, len(_sample(grid)) - 1):
            break
    return best


def _is_coincidence(table: Table) -> bool:
    """Epochs in a log, and the numbers in a list of classes, also name 0.jpg and 1.jpg."""
    if any(table.heads) and not (
        _rank(table.heads[table.image_column]) or label_heads(table.heads)
    ):
        return len(table.heads) > 1 and all(map(str.isdecimal, table.column(table.image_column)))
    is_short = not table.split and 2 * len(table.rows) < len(table.resolve.index.images)
    distinct = (len(set(table.column(index))) for index in range(len(table.heads)))
    return is_short and len(table.heads) > 1 and min(distinct) == len(table.rows)


def _sample(grid: Grid) -> list[Row]:
    step = max(1, len(grid.rows) // _SAMPLED_ROWS)
    return grid.rows[:_SAMPLED_ROWS] + grid.rows[_SAMPLED_ROWS::step]


def _image_scores(grid: Grid, resolve: Resolver) -> _Scores:
    sample = _sample(grid)
    scores = {}
    for column in range(len(sample[0].cells) if sample else 0):
        cells = [row.cells[column] for row in sample]
        named = [cell for cell in cells if resolve(cell)]
        by_name = any(has_image_suffix(cell) or "/" in cell for cell in named)
        # Any column of small numbers would name 0.jpg and 1.jpg, so ids must name many files.
        enough = min(len(sample), len(resolve.index.images)) / 2
        if by_name or len(set(named)) >= enough:
            scores[column] = by_name, len(set(named))
    return scores


def _rank(head: str) -> int:
    plain = plain_head(head)
    return 2 if _IMAGE_HEAD.search(plain) else int(plain.endswith("id"))


def _divided(grid: Grid, column: int, resolve: Resolver) -> tuple[list[str], list[Row]]:
    """Titles may stand above the header, which is the last full row before the images."""
    if grid.heads is not None:
        return grid.heads, grid.rows
    width = len(grid.rows[0].cells)
    found = next(n for n, row in enumerate(grid.rows) if resolve(row.cells[column]))
    known = grid.rows[found].cells[column]
    shape = _shape(known) if re.search(r"\d", known) else None
    # Rows above the first image that was found may name images whose files are missing.
    cells = (row.cells[column] for row in grid.rows[: found + 1])
    first = next(
        n
        for n, cell in enumerate(cells)
        if cell == known or has_image_suffix(cell) or _shape(cell) == shape
    )
    above = [row.cells for row in grid.rows[:first] if sum(map(bool, row.cells)) >= min(2, width)]
    named = [cells for cells in above if _rank(cells[column])]
    heads = (named[-1:] or above[-1:] or [[""] * width])[0]
    return heads, [row for row in grid.rows[first:] if row.cells not in above]


def _shape(cell: str) -> str:
    """The same for ids of one series: a012 and a7, or two hashes."""
    is_hash = len(cell) >= 8 and re.fullmatch(r"[\da-f-]+", cell)
    return "0" if is_hash else re.sub(r"\d+", "0", cell)
