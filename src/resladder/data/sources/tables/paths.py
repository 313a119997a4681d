"""Which of a source's files a cell of a table means."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import dropwhile
from urllib.parse import unquote

from resladder.data.sources.naming import has_image_suffix, is_mask, named_split, stem
from resladder.data.sources.tree import tidy_path

_NUMBER = re.compile(r"0*(\d+?)(\.0+)?")
_AROUND_PATH = re.compile(r"(^.*\?d=)|\?.*")
"""Label Studio gives a local file's path after ?d=, and a signed URL ends in a query."""
_UPLOAD_PREFIX = re.compile(r"(?<=/)[\da-f]{8}-(?=[^/]+$)")


class ImageIndex:
    """Looks images up by path, in any case, with or without the extension."""

    def __init__(self, images: Sequence[str], folder: str) -> None:
        self.images, self.folder = images, folder

    @cached_property
    def exact(self) -> frozenset[str]:
        return frozenset(self.images)

    @cached_property
    def by_path(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in self.images:
            for key in _keys(name):
                found[key].append(name)
        return dict(found)

    @cached_property
    def by_tail(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = defaultdict(list)
        for key, names in self.by_path.items():
            while key := key.partition("/")[2]:
                found[key] += names
        return dict(found)

    @cached_property
    def folder_names(self) -> frozenset[str]:
        parents = {posixpath.dirname(name) for name in self.images}
        return frozenset(part for parent in parents for part in parent.casefold().split("/"))

    @cached_property
    def splits(self) -> frozenset[str | None]:
        return frozenset(map(named_split, self.folder_names))


class Resolver:
    """Paths may start at the table, a folder named like it, images/, or any other folder."""

    def __init__(self, index: ImageIndex, table: str, ids: dict[str, str] | None = None) -> None:
        self.index = index
        self.ids = ids or {}
        """The path of each id, for a set whose tables name images by their number in a list."""
        self.folder = table[: table.rfind("/") + 1]
        roots = index.folder, self.folder, f"{stem(table)}/", f"{self.folder}images/"
        self.roots = [*dict.fromkeys(roots if index.folder else (*roots[1:], ""))]

    def __call__(
        self, cell: str, split: str | None = None, label: str = "", row: Collection[str] = ()
    ) -> list[str]:
        """The files that it may mean. The split, label and other cells decide among namesakes."""
        spellings = _spellings(self.ids.get(cell, cell))
        return next(filter(None, (self._files(each, split, label, row) for each in spellings)), [])

    def _files(self, cell: str, split: str | None, label: str, row: Collection[str]) -> list[str]:
        if not (path := tidy_path(cell.replace("\\", "/"))):
            return []
        for name in self._rooted(path, cell):
            if name in self.index.exact:
                return [name]
            if found := _look_up(self.index.by_path, name):
                return found
        found = _look_up(self.index.by_tail, path)
        if not found and _is_absolute(cell):  # Its first folders are another machine's.
            *folders, file = path.split("/")
            known = dropwhile(lambda name: name.casefold() not in self.index.folder_names, folders)
            found = _look_up(self.index.by_tail, "/".join([*known, file]))
        if split == "test" and split in self.index.splits:
            found = [name for name in found if split in _splits(name)] or (
                [name for name in found if not _splits(name)]
            )
        for fits in (
            lambda name: not is_mask(name),
            lambda name: name.startswith(self.folder),
            lambda name: label in _folders(name),
            lambda name: any(folder in row for folder in _folders(name)[-1:]),
            lambda name: any(folder in row for folder in _folders(name)[-2:-1]),
            lambda name: (split or "train") in _splits(name),
        ):
            if len(found) > 1:
                found = [*filter(fits, found)] or found
        return found

    def _rooted(self, path: str, cell: str) -> Iterator[str]:
        yield from (root + path for root in self.roots)
        # A path from another machine starts with unknown folders, so its longest tail counts.
        first, *rest = path.split("/")
        is_absolute = _is_absolute(cell)
        if rest and (is_absolute or first.casefold() not in self.index.folder_names):
            last = len(rest) if is_absolute else max(1, len(rest) - 1)
            for start in range(last):
                yield from (root + "/".join(rest[start:]) for root in self.roots)


def _is_absolute(cell: str) -> bool:
    return bool(re.match(r"(\w+:)?[/\\]", cell))


def _spellings(cell: str) -> Iterator[str]:
    """As it stands, as the path in a URL, and without the prefix that an upload was given."""
    yield cell
    if (path := unquote(_AROUND_PATH.sub(lambda m: "/" * bool(m[1]), cell))) != cell:
        yield path
    if (original := _UPLOAD_PREFIX.sub("", path)) != path:
        yield original


def _folders(name: str) -> list[str]:
    return name.split("/")[:-1]


def _splits(name: str) -> set[str]:
    return {split for folder in _folders(name) if (split := named_split(folder))}


def _keys(name: str) -> set[str]:
    folded = name.casefold().replace("\\", "/")
    return (
        {folded, stem(folded), _plain_number(stem(folded))} if has_image_suffix(name) else {folded}
    )


def _look_up(table: dict[str, list[str]], path: str) -> list[str]:
    key = path.casefold()
    found = table.get(key) or table.get(_plain_number(key), [])
    if len(found) > 1:  # 7 means 7.jpg rather than 007.jpg, if there are both.
        return [name for name in found if f"/{stem(name).casefold()}".endswith(f"/{key}")] or found
    return found


def _plain_number(path: str) -> str:
    """Spreadsheets turn the id 007 into 7, and pandas into 7.0."""
    folder, slash, last = path.rpartition("/")
    return folder + slash + match[1] if (match := _NUMBER.fullmatch(last)) else path
