"""Signs that some folders are not classes."""

import re
from collections.abc import Iterator, Mapping, Sequence

from resladder.data.sources.candidates import setting
from resladder.data.sources.naming import is_mask, named_split
from resladder.data.sources.split_folders import Folder, sibling_splits
from resladder.data.sources.summary import listed

_STRUCTURE = re.compile(r"images|imgs|jpe?g(images)?|png|annotations?|data(set)?", re.IGNORECASE)
_PART = re.compile(r"(.*[\W_])?(fold|shard|chunk|images(_part)?)[\W_]*\d+", re.IGNORECASE)
_PART_OR_CLASS = re.compile(r"(.*[\W_])?(part|batch)[\W_]*\d+", re.IGNORECASE)
_PATIENT = re.compile(r"(patient|participant|case|study|video|session)[\W_]*(id)?[\W_]*\d+", re.I)
_CLASS = re.compile(r"\D+|((class|grade)_?)?\d", re.IGNORECASE)
_VERSION = re.compile(
    r"colou?r|gr[ae]yscale|segmented|raw|(pre)?processed|original|augmented|resized|v\d+", re.I
)
_MANY_SHARED = 5


def doubt(root: Folder, holder: Folder, classes: Sequence[Folder], *, is_split: bool) -> str | None:
    """Why the folders in `holder` are probably not classes, and what to set instead."""
    names = [folder.name for folder in classes]
    total = sum(len(folder.images) for folder in classes)
    largest = max(classes, key=lambda folder: (not is_mask(folder.path), len(folder.images)))
    found = f"the classes would be {listed(names, 5)}"

    splits = sibling_splits(names)
    # "train" may be a vehicle and "valid" a verdict, but not beside another split's name.
    others = len(names) - sum(map(len, splits.values()))
    if not others or (len(splits) > 1 and others <= 2):
        return (
            f"{found}, which are the names of splits. Give each split a folder for each class, "
            "or set data.labels or data.label_pattern"
        )
    for folder in classes:
        if _STRUCTURE.fullmatch(folder.name) and 4 * len(folder.images) >= total:
            return f"{found}, which name kinds of file. {_advice(largest)}"
    if all(_PART.fullmatch(name) for name in names):
        return f"{found}, which name parts of a set. Set data.labels or data.label_pattern"
    for folder in classes:
        if len(folder.children) > 1 and folder.children.keys() == set(names) - {folder.name}:
            return f"{found}, but {folder.path} holds the others again. {_advice(folder)}"
    if is_split:
        return None

    flat = [folder for folder in classes if not folder.children]
    is_lopsided = len(largest.images) > 0.9 * total and len(flat) == len(classes) - 1 > 0
    if is_lopsided and len(largest.children) > 1:
        return (
            f"{found}, but nearly every image is in a folder of {largest.path}. {_advice(largest)}"
        )
    if shared := _shared_subfolders(classes):
        sizes = sorted(len(folder.images) for folder in classes)
        if (
            (len(classes) <= 3 <= len(shared) and sizes[-1] >= 2 * sizes[0])
            or len(shared) >= max(_MANY_SHARED, len(classes) + 1)
            or any(_VERSION.fullmatch(name) or named_split(name) for name in names)
        ):
            return (
                f"{found}, but each holds the folders {listed(shared)}, as splits or versions of "
                f"a set do. Set data.train and data.test, or {setting('images', largest.path[:-1])}"
            )
    beside = [
        child.name
        for child in root.children.values()
        if child.children and not named_split(child.name) and not holder.path.startswith(child.path)
    ]
    if holder is not root and len(beside) > 1 and 2 * total < len(root.images):
        return (
            f"{found}, from {holder.path}, which may itself be a class beside {listed(beside)}. "
            f"If so, set {setting('train', root.path[:-1] or '.')}"
        )
    return None


def patient_doubt(classes: Sequence[Folder], ids: Mapping[str, set[str]]) -> str | None:
    """Why the folders are probably patients or the like. `ids` has the tables' columns of them."""
    names = [folder.name for folder in classes]
    found = f"the classes would be {listed(names, 5)}"
    inner = sorted({name for folder in classes for name in folder.children})
    is_numbered = all(re.search(r"\d", name) for name in names)
    is_nested = not any(folder.own_count or sibling_splits(folder.children) for folder in classes)
    if (
        is_numbered
        and is_nested
        and 2 < 2 * len(inner) <= len(names)
        and all(map(_CLASS.fullmatch, inner))
    ):
        return (
            f"{found}, which hold only the folders {listed(inner)}, as patients hold classes. For "
            f"those, set {setting('label_pattern', '([^/]+)/[^/]+$')} and "
            f"{setting('group_pattern', '([^/]+)/[^/]+/[^/]+$')}"
        )
    advice = "Give each image's class in a table, and name its column in data.label_column"
    if all(map(_PATIENT.fullmatch, names)):
        return f"{found}, which name groups of images. {advice}"
    for column, values in ids.items():
        known = {value.lstrip("0") for value in values}
        if 2 * sum(name.lstrip("0") in known for name in names) > max(len(names), len(known)):
            return f"{found}, which are the ids under {column}. {advice}"
    return None


def may_be_parts(classes: Sequence[Folder]) -> bool:
    return all(_PART_OR_CLASS.fullmatch(folder.name) for folder in classes)


def remarks(classes: Sequence[Folder]) -> Iterator[str]:
    if may_be_parts(classes):
        yield "if the classes are only parts of the set, set data.labels or data.label_pattern"
    if shared := _shared_subfolders(classes):
        yield (
            f"every class holds the folders {listed(shared)}. If those are the classes, "
            "set data.images, or data.train and data.test"
        )


def _advice(folder: Folder) -> str:
    while folder.only_child and not folder.own_count:
        folder = folder.only_child
    if len(folder.children) > 1:
        return f"To read the folders in {folder.path}, set {setting('images', folder.path[:-1])}"
    return "Say where the labels are, with data.labels or data.label_pattern"


def _shared_subfolders(classes: Sequence[Folder]) -> list[str]:
    """Names that divide every one of them. Dates and numbered batches are common in classes."""
    shared = set.intersection(*(set(folder.children) for folder in classes))
    names = sorted(name for name in shared if not re.search(r"\d$", name) and not named_split(name))
    return names if len(names) > 1 and len(classes) > 1 else []
