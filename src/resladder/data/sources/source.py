"""What every layout looks at: a source's files, and the user's settings."""

import re
from functools import cached_property

from resladder.data.sources.naming import (
    SPLIT_WORDS,
    has_image_suffix,
    is_document,
    is_packed,
    matches,
    named_split,
    stated_splits,
)
from resladder.data.sources.tables.finding import Tables, find_tables, stated_tables
from resladder.data.sources.tables.rows import Listing, read_rows
from resladder.data.sources.tree import Example, Tree
from resladder.errors import BadInput
from resladder.experiment.data import Data

# labels.txt is usually a list of class names.
_CONVENTIONAL = re.compile(
    rf"(.*/)?(({'|'.join(SPLIT_WORDS)})\.(txt|csv|tsv)|labels\.[ct]sv)", re.IGNORECASE
)


class Source:
    def __init__(self, tree: Tree, data: Data) -> None:
        self.tree, self.data = tree, data

    @cached_property
    def image_folder(self) -> str:
        """What `data.images` names, with a final slash. Empty for the whole source."""
        return self.folder("images", self.data.images) if self.data.images else ""

    @cached_property
    def images(self) -> list[str]:
        """Anything but a document or a container may be an image, whatever its name says."""
        names = (name for name in self.tree.files if name.startswith(self.image_folder))
        return [name for name in names if not (is_document(name) or is_packed(name))]

    @cached_property
    def tables(self) -> Tables:
        return find_tables(self.tree, self.data, self.images, self.image_folder)

    @cached_property
    def conventional_tables(self) -> list[str]:
        """labels.csv, train.txt and their like, in a folder that also holds every image."""
        names = [name for name in self.tree.files if _CONVENTIONAL.fullmatch(name)]
        folder = min((name[: name.rfind("/") + 1] for name in names), key=len, default="")
        names = [name for name in names if name[: name.rfind("/") + 1] == folder]
        outside = (name for name in self.images if not name.startswith(folder))
        has_lead = any(named_split(name[len(folder) :]) in (None, "train") for name in names)
        return names if has_lead and not any(map(has_image_suffix, outside)) else []

    @cached_property
    def listings(self) -> dict[str, Listing | BadInput]:
        """What each table says of the images, or why that cannot be told."""
        trusted = stated_tables(self.tree, self.data) or self.conventional_tables
        listings: dict[str, Listing | BadInput] = {}
        for table in self.tables.found:
            try:
                listings[table.name] = read_rows(table, self.data, is_stated=table.name in trusted)
            except BadInput as error:
                listings[table.name] = error
        return listings

    def ending_in(self, *suffixes: str) -> list[str]:
        return [name for name in self.tree.files if name.lower().endswith(suffixes)]

    def example(self, name: str, label: str) -> Example:
        return Example(name, label, self.tree.files.get(name))

    def check_stated_splits(self) -> None:
        """For a reading whose splits can only be folders or lists."""
        for split, pattern in stated_splits(self.data).items():
            if pattern.strip("./") and not any(matches(name, pattern) for name in self.tree.files):
                raise BadInput(
                    f"data.{split}: {pattern} is no folder or file in the source, nor a value of "
                    "a split column. Give its path within the source"
                )

    def folders_matching(self, pattern: str) -> list[str]:
        """The outermost folders that a setting names, each with a final slash."""
        parents = {name.rpartition("/")[0] for name in self.tree.files}
        above = {"/".join(p.split("/")[: n + 1]) for p in parents for n in range(p.count("/") + 1)}
        named = [folder for folder in above if folder and matches(folder, pattern)]
        depth = min((folder.count("/") for folder in named), default=0)
        return sorted(f"{folder}/" for folder in named if folder.count("/") == depth)

    def folder(self, setting: str, pattern: str) -> str:
        if pattern.strip("/") == ".":
            return ""
        folders = self.folders_matching(pattern)
        if len(folders) != 1:
            cause = f"could be any of {folders[:5]}" if folders else "is not a folder in the source"
            raise BadInput(f"data.{setting}: {pattern} {cause}. Give its path within the source")
        return folders[0]
