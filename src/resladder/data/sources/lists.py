"""Label files: Caffe's `path label` lists, and CSV as spreadsheets save it."""

import csv
import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable

from resladder.data.sources.folders import has_image_suffix
from resladder.data.sources.tree import SPLIT_WORDS, Example, Found, Tree, scored_split, tidy_path
from resladder.errors import BadInput

_LABEL_FILE = re.compile(
    rf"((?:[^/]+/)*?)({'|'.join(SPLIT_WORDS)}|labels)\.(txt|csv|tsv)", re.IGNORECASE
)
_LABEL_HEADS = ("label", "class", "category", "target", "classname", "labels")
_SPLIT_HEADS = ("split", "set", "subset")

Resolve = Callable[[str], str | None]
Row = tuple[str, str, str]
"""A path, a label, and a split or nothing."""


def read_lists(tree: Tree) -> Found | None:
    matches = [match for name in tree.files if (match := _LABEL_FILE.fullmatch(name))]
    # labels.txt is usually a list of class names, and a list deep in a class folder is a note.
    matches = [m for m in matches if (m[2].lower(), m[3].lower()) != ("labels", "txt")]
    folder = min((match[1] for match in matches), key=len, default="")
    lists = {SPLIT_WORDS.get(m[2].lower(), ""): m[0] for m in matches if m[1] == folder}
    outside = (name for name in tree.files if not name.startswith(folder))
    if not {"train", ""} & lists.keys() or any(map(has_image_suffix, outside)):
        return None
    if "train" in lists:
        lists.pop("", None)

    splits: dict[str, list[Example]] = defaultdict(list)
    for split, name in lists.items():
        resolve = _resolver(tree, folder, posixpath.splitext(name)[0])
        text = tree.text(name)
        is_caffe = name.lower().endswith(".txt")
        rows = _caffe_rows(text, name) if is_caffe else _csv_rows(text, name, resolve)
        for path, label, own_split in rows:
            file = resolve(path)
            example = Example(file or path, label, tree.use(file) if file else None)
            splits[own_split or split or "train"].append(example)
    scored = scored_split(set(splits))
    return Found(splits["train"], splits[scored] if scored else [])


def _resolver(tree: Tree, folder: str, own_folder: str) -> Resolve:
    """Paths may be relative to the list, to a folder named like it, or to images/."""
    folded = {name.casefold(): name for name in tree.files}
    roots = (folder, f"{own_folder}/", f"{folder}images/")

    def resolve(path: str) -> str | None:
        parts = tidy_path(path).split("/")
        is_absolute = path.startswith(("/", "\\")) or parts[0].endswith(":")
        # An absolute path may be from another machine, so its longest known tail counts.
        for start in range(len(parts) if is_absolute else 1):
            for root in roots:
                name = root + "/".join(parts[start:])
                if found := name if name in tree.files else folded.get(name.casefold()):
                    return found
        return None

    return resolve


def _caffe_rows(text: str, name: str) -> list[Row]:
    rows = []
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            if not (match := re.fullmatch(r"\s*(.+?)\s+(\d+)\s*", line)):
                raise BadInput(f"{name}, line {number}: expected `path label`, with a whole number")
            rows.append((match[1].strip('"'), str(int(match[2])), ""))
    return rows


def _csv_rows(text: str, name: str, resolve: Resolve) -> list[Row]:
    table, paths = _table(text, name, resolve)
    first = next(n for n, row in table if resolve(row[paths]) or has_image_suffix(row[paths]))
    # Titles may stand above the header, which is the last row before the images.
    above = [row for number, row in table if number < first and sum(map(bool, row)) > 1]
    heads = [re.sub(r"[\W_]", "", cell.lower()) for cell in above[-1]] if above else []
    body = [(number, row) for number, row in table if number >= first and row not in above]

    splits = next((heads.index(head) for head in _SPLIT_HEADS if head in heads), None)
    filled = {index for _, row in body for index, cell in enumerate(row) if cell}
    named = [heads.index(head) for head in _LABEL_HEADS if head in heads]
    others = named[:1] or sorted(filled - {paths, splits})
    if len(others) != 1:
        raise BadInput(f"{name}: cannot tell which column holds the class. Head it `label`")

    rows = []
    for number, row in body:
        label, split = row[others[0]], "" if splits is None else row[splits].lower()
        if not (row[paths] and label):
            raise BadInput(f"{name}, line {number}: a row needs both a path and a label")
        if splits is not None and split not in SPLIT_WORDS:
            raise BadInput(f"{name}, line {number}: the split {split!r} is not train, val or test")
        if heads and any(
            cell and not head for cell, head in zip(row[paths:], heads[paths:], strict=True)
        ):
            raise BadInput(
                f"{name}, line {number}: more cells than the header has. Quote the label"
            )
        rows.append((row[paths], label, SPLIT_WORDS.get(split, "")))
    return rows


def _table(text: str, name: str, resolve: Resolve) -> tuple[list[tuple[int, list[str]]], int]:
    """The filled rows, split at the separator that makes one column name files, and that column."""
    for separator in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
        )
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise BadInput(f"{name}, line {reader.line_num}: {error}") from None
        width = max((len(row) for _, row in rows), default=0)
        table = [(number, row + [""] * (width - len(row))) for number, row in rows if any(row)]
        for column in range(width if width > 1 else 0):
            if any(resolve(row[column]) for _, row in table[:100]):
                return table, column
    raise BadInput(f"{name}: expected a column of image paths, relative to it, and one of labels")
