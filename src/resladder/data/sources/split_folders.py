"""Which folders are splits, whatever they are called and however they are wrapped."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache

from resladder.data.sources.candidates import Contents
from resladder.data.sources.naming import (
    SPLIT_WORDS,
    Assignment,
    common_folder,
    is_split_name,
    named_split,
    other_words,
    split_of,
    stated_splits,
)
from resladder.data.sources.tree import Example
from resladder.experiment.data import Data, Split


class Folder:
    """A folder with the images in and below it."""

    def __init__(self, path: str = "") -> None:
        self.path = path
        """With a final slash, unless it is the whole source."""
        self.name = path[:-1].rpartition("/")[2]
        self.children: dict[str, Folder] = {}
        self.images: list[str] = []
        """Those at any depth, in the source's order."""
        self.own_count = 0

    @classmethod
    def holding(cls, names: Iterable[str]) -> "Folder":
        root = cls()
        for name in names:
            folder = root
            folder.images.append(name)
            for part in name.split("/")[:-1]:
                if part not in folder.children:
                    folder.children[part] = cls(f"{folder.path}{part}/")
                folder = folder.children[part]
                folder.images.append(name)
            folder.own_count += 1
        return root

    def at(self, path: str) -> "Folder":
        folder = self
        for part in filter(None, path.split("/")):
            folder = folder.children.get(part) or Folder(path)
        return folder

    @property
    def only_child(self) -> "Folder | None":
        return next(iter(self.children.values())) if len(self.children) == 1 else None


def sibling_splits(names: Collection[str]) -> dict[Split, list[str]]:
    """The names that are splits, the plainest first.

    cars_train is one beside cars_test, but bullet_train beside test_tube is a class.
    """
    named = {name: split for name in names if (split := named_split(name))}
    found = defaultdict(list)
    for name, split in named.items():
        others = (other for other in named if named[other] != split)
        is_paired = any(other_words(other) == other_words(name) for other in others)
        if is_split_name(name) or is_paired or len(names) <= min(3, len({*named.values()})):
            found[split].append(name)
    for options in found.values():
        options.sort(key=lambda name: name.lower() not in SPLIT_WORDS)
    # Beside a test folder, "eval" is for validation.
    evaluation = [name for name in found.get("test", [])[1:] if name.lower().startswith("eval")]
    if evaluation and "val" not in found:
        found["test"].remove(evaluation[0])
        found["val"] = evaluation[:1]
    return dict(found)


def split_by_folder(contents: Contents, data: Data) -> None:
    """Divide an unsplit reading, if each of its images lies in a split's folder."""

    wrapper = common_folder(example.name for example in contents.examples() if example.location)

    @cache
    def split_and_folder(folder: str, label: str) -> tuple[Assignment, str]:
        parts = folder.split("/")
        for depth in range(len(parts), 0, -1):
            path = "/".join(parts[:depth])
            if parts[depth - 1] != label and (split := split_of(path, data, wrapper)):
                above = "/".join(parts[: depth - 1])
                if split_of(above, data, wrapper) != split:
                    return split, f"{path}/"
        return None, ""

    splits: dict[Split, list[Example]] = defaultdict(list)
    origins = {}
    stated = stated_splits(data)
    for example in contents.examples():
        split, folder = split_and_folder(example.name.rpartition("/")[0], example.label)
        if split is None and example.location and not stated:
            return
        if split != "left out" and (split or "train" not in stated):
            splits[split or "train"].append(example)
            if split:
                origins[split] = folder
    if splits.get("train") and (len(splits) > 1 or stated):
        contents.splits, contents.origins = splits, origins
