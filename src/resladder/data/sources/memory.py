"""Sources that are Python objects. Each becomes a folder with a table, which stages can read."""

import csv
import hashlib
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from resladder.data.labels import distinct_names
from resladder.data.sources.naming import has_image_suffix
from resladder.data.sources.tables.cells import as_text
from resladder.errors import BadInput
from resladder.scratch import scratch_folder

_ROWS_AT_ONCE = 64

Row = dict[str, Any]


def as_source(source: object) -> str:
    """The path of a source, which may also be a DataFrame, pairs, or a Hugging Face dataset.

    Those are laid out in the user's cache, under a name that depends only on what they hold.
    Files are linked, and images in memory are written.
    """
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "resladder/tables")
    cache.mkdir(parents=True, exist_ok=True)
    with scratch_folder(within=cache) as scratch:
        (folder := scratch / "source").mkdir()
        table = _lay_out(_rows(source), folder)
        (folder / "labels.csv").write_bytes(table)
        final = cache / hashlib.sha256(table).hexdigest()[:16]
        try:
            folder.rename(final)
        except OSError:
            if not final.is_dir():  # Otherwise the same rows were laid out before.
                raise
    return str(final)


def _rows(source: Any) -> Iterator[Row]:
    if hasattr(source, "features") and hasattr(source, "with_format"):
        yield from _hugging_face_rows(source)
    elif isinstance(source, Mapping) and all(hasattr(s, "features") for s in source.values()):
        for split, dataset in source.items():
            yield from (row | {"split": split} for row in _hugging_face_rows(dataset))
    elif hasattr(source, "columns") and hasattr(source, "to_dict"):
        for row in source.to_dict("records"):
            yield {str(head): value for head, value in row.items()}
    else:
        for pair in source if isinstance(source, Iterable) else [source]:
            if not (isinstance(pair, tuple | list) and len(pair) == 2):
                raise BadInput(
                    "a source is a path, a DataFrame, a Hugging Face dataset or a list of "
                    f"(image, label) pairs, and {pair!r:.60} is none of these"
                )
            yield {"image": pair[0], "label": pair[1]}


def _hugging_face_rows(dataset: Any) -> Iterator[Row]:
    """With its images as they are stored, and its ClassLabel numbers as names."""
    items = {head: getattr(each, "feature", each) for head, each in dataset.features.items()}
    names = {
        head: distinct_names(dict(enumerate(item.names))) | {-1: ""}
        for head, item in items.items()
        if hasattr(item, "names")
    }

    def named(head: str, value: Any) -> Any:
        return [*map(names[head].get, value)] if isinstance(value, list) else names[head].get(value)

    for batch in dataset.with_format("arrow").iter(_ROWS_AT_ONCE):
        for row in batch.to_pylist():
            yield row | {head: named(head, row[head]) for head in names}


def _lay_out(rows: Iterable[Row], folder: Path) -> bytes:
    """Put each image into the folder, and give the CSV that names them."""
    table = [{head: _cell(value, folder) for head, value in row.items()} for row in rows]
    if not any(folder.iterdir()):
        first = f": its first row is {table[0]!s:.200}" if table else ""
        raise BadInput(f"the source has no images, nor paths of files that exist{first}")
    heads = [*dict.fromkeys(head for row in table for head in row)]
    csv.writer(text := io.StringIO()).writerows([heads, *(map(row.get, heads) for row in table)])
    return text.getvalue().encode(errors="backslashreplace")


def _cell(value: Any, folder: Path) -> str:
    """An image becomes its name within the folder, and anything else becomes text."""
    if isinstance(value, dict) and value.keys() == {"bytes", "path"}:
        value = value["bytes"] or value["path"]
    if getattr(value, "ndim", None) in (0, 1):
        value = value.tolist()
    if isinstance(value, list | tuple | set | frozenset):
        # Even a list of one stays a list, so that its name is never divided.
        return str([*map(as_text, value if isinstance(value, list | tuple) else sorted(value))])
    if hasattr(value, "ndim") or isinstance(value, Image.Image):
        value = _encoded(value)
    if isinstance(value, bytes):
        name = f"{hashlib.sha256(value).hexdigest()[:24]}.png"
        (folder / name).write_bytes(value)
        return name
    is_path = isinstance(value, os.PathLike) or (isinstance(value, str) and has_image_suffix(value))
    if not (is_path and os.path.isfile(path := os.path.abspath(os.path.expanduser(value)))):
        return as_text(value)
    # The whole path is kept, for the report and for data.group_pattern. Hidden folders are skipped
    # when a source is listed, so they lose their dots.
    name = "/".join(part.lstrip(".") for part in Path(path).parts[1:])
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (folder / name).symlink_to(path)
    return name


def _encoded(image: Any) -> bytes:
    """Without loss. TIFF holds the modes that PNG does not, such as floats."""
    try:
        picture = image if isinstance(image, Image.Image) else Image.fromarray(np.asarray(image))
    except (TypeError, ValueError) as error:
        raise BadInput(f"an array is not an H×W or H×W×C image: {error}") from None
    form = "PNG" if picture.mode in ("1", "L", "LA", "P", "RGB", "RGBA") else "TIFF"
    picture.save(file := io.BytesIO(), form, exif=picture.getexif())
    return file.getvalue()
