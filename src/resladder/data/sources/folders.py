"""Class folders, with or without split folders above them."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator

from resladder.data.sources.candidates import Candidate, Contents, Evidence, setting
from resladder.data.sources.folder_doubts import doubt, may_be_parts, patient_doubt, remarks
from resladder.data.sources.naming import (
    SPLIT_WORDS,
    is_document,
    is_packed,
    is_untagged,
    named_split,
    stated_splits,
)
from resladder.data.sources.source import Source
from resladder.data.sources.split_folders import Folder, sibling_splits, split_by_folder
from resladder.data.sources.tables.rows import Listing
from resladder.data.sources.tree import Example
from resladder.errors import BadInput
from resladder.experiment.data import Split

_TINY_IMAGENET = "val_annotations.txt"
_NO_CLASS = re.compile(r"images?|imgs?|data|all|unknown|unlabell?ed|.*pred.*", re.IGNORECASE)
_SEARCH_DEPTH = 3


def candidates(source: Source) -> Iterator[Candidate]:
    # In a folder of images, any other file but a document is reported as a damaged image.
    parents = {name.rpartition("/")[0] for name in source.images}
    names = (name for name in source.tree.files if name.rpartition("/")[0] in parents)
    whole = Folder.holding(name for name in names if not is_document(name))
    if all(map(is_packed, whole.images)):
        return
    root = _unwrapped(whole.at(source.image_folder))
    sets = [root] if source.data.train else [*_sets(root, _SEARCH_DEPTH)] or [root]
    for folder in sets:
        choice = setting("images", folder.path[:-1]) if sets[1:] else "data.layout=folders"
        try:
            yield _candidate(source, whole, folder, choice)
        except BadInput as error:
            size = len(folder.images)
            yield Candidate.refused("folders", Evidence.DOUBTFUL, str(error), size=size)


def _unwrapped(folder: Folder) -> Folder:
    """Below the folders that hold everything, as archives have. Stray files do not count."""
    while (child := folder.only_child) and child.children:
        if named_split(child.name) == "train" and len(sibling_splits(child.children)) < 2:
            break
        if (inner := child.only_child) and not inner.children and _NO_CLASS.fullmatch(inner.name):
            break  # One class, as cat/images/.
        folder = child
    return folder


def _sets(folder: Folder, depth: int) -> Iterator[Folder]:
    """The outermost folders that hold a training folder of class folders."""
    # With images directly inside, "train" is a class of vehicle.
    trains = sibling_splits(folder.children).get("train", [])
    held = (folder.children[name].children for name in trains)
    if any(names and len(sibling_splits(names)) < 2 for names in held):
        yield folder
    elif depth:
        inner = [each for child in folder.children.values() for each in _sets(child, depth - 1)]
        if 2 * sum(len(each.images) for each in inner) > len(folder.images):
            yield from inner


def _candidate(source: Source, whole: Folder, root: Folder, choice: str) -> Candidate:
    contents = Contents("a folder for each class")
    folders = _split_folders(source, whole, root)
    train = _class_holder(folders.pop("train", root), ())
    held = tuple(folder.path for folder in folders.values())
    classes = [child for child in train.children.values() if child.path not in held]
    classes = _tagged(source, classes)
    contents.splits["train"] = _by_class(source, classes)
    contents.origins["train"] = train.path or "the source's folders"
    names = {child.name for child in classes}

    for split, folder in folders.items():
        holder = _class_holder(folder, names)
        examples, table = _annotated(source, folder, names)
        if not examples and _has_classes(holder, names):
            examples = _by_class(source, _tagged(source, holder.children.values()))
        if examples:
            contents.splits[split], contents.origins[split] = examples, table or holder.path
            contents.label_files += [table] if table else []
    if train is root and not folders and all(sibling_splits(child.children) for child in classes):
        split_by_folder(contents, source.data)

    is_stated = source.data.layout == "folders"
    if not classes:
        raise BadInput(
            f"data.source: {source.data.source} has no labelled training images. "
            "Put each class in a folder of its own, or add a labels.csv"
        )
    if not is_stated and (
        cause := doubt(root, train, classes, is_split=contents.split_count > 1)
        or patient_doubt(classes, source.tables.ids)
    ):
        raise BadInput(f"data.source: {cause}. If they are the classes, set data.layout=folders")
    contents.notices += remarks(classes) if contents.split_count == 1 else []
    is_slight = len(classes) == 1 or may_be_parts(classes)
    evidence = Evidence.SLIGHT if is_slight else Evidence.LIKELY
    return Candidate.of("folders", evidence, choice, contents)


def _split_folders(source: Source, whole: Folder, root: Folder) -> dict[Split, Folder]:
    source.check_stated_splits()
    stated = stated_splits(source.data)
    folders = {
        split: whole.at(source.folder(split, pattern))
        for split, pattern in stated.items()
        if pattern and source.folders_matching(pattern)
    }
    if "train" in folders:
        root = whole.at(posixpath.dirname(folders["train"].path[:-1]))
    elif next(_sets(root, 0), None) is None:
        return folders
    taken = {folder.path for folder in folders.values()}
    for split, names in sibling_splits(root.children).items():
        options = [root.children[name] for name in names if root.children[name].path not in taken]
        options = [folder for folder in options if folder.children] or options[:1]
        if split in stated or not options:
            continue
        plain = [folder for folder in options if folder.name.lower() in SPLIT_WORDS] or options
        if len(plain) > 1:
            raise BadInput(
                f"data.source: {[folder.path for folder in plain]} both look like the {split} "
                f"split. Choose one, as in {setting(split, plain[0].path[:-1])}"
            )
        folders[split] = plain[0]
    return folders


def _class_holder(folder: Folder, classes: Collection[str]) -> Folder:
    """Below wrappers within a split, as in seg_train/seg_train/."""
    while (child := folder.only_child) and child.children and child.name not in classes:
        if len(child.children) == 1 and not _is_no_class(child.name):
            break
        folder = child
    return folder


def _is_no_class(name: str) -> bool:
    return bool(_NO_CLASS.fullmatch(name) or named_split(name))


def _has_classes(folder: Folder, classes: Collection[str]) -> bool:
    return any(name in classes or not _is_no_class(name) for name in folder.children)


def _tagged(source: Source, folders: Iterable[Folder]) -> list[Folder]:
    """Without those such as no_label/, which the reading then names as left out."""
    stated = source.data.missing_labels
    is_missing = is_untagged if stated is None else stated.__contains__
    return [folder for folder in folders if not is_missing(folder.name)]


def _by_class(source: Source, folders: Collection[Folder]) -> list[Example]:
    return [source.example(name, folder.name) for folder in folders for name in folder.images]


def _annotated(source: Source, folder: Folder, classes: set[str]) -> tuple[list[Example], str]:
    """The labels of a split that has no class folders, and the table that gives them."""
    if (name := folder.path + _TINY_IMAGENET) in source.tree.files:
        return [*_tiny_imagenet(source, folder.path)], name
    for name, listing in [] if _has_classes(folder, classes) else source.listings.items():
        if isinstance(listing, Listing) and listing.is_labelled:
            inside = [entry for entry in listing.entries if entry.name.startswith(folder.path)]
            if inside and {entry.label for entry in inside} <= classes:
                return [source.example(entry.name, entry.label) for entry in inside], name
    return [], ""


def _tiny_imagenet(source: Source, folder: str) -> Iterator[Example]:
    for number, line in enumerate(source.tree.text(folder + _TINY_IMAGENET).splitlines(), 1):
        match line.split():
            case [file, label, *_]:
                # Users often move the images into class folders and leave the list behind.
                parts = ("images/", f"{label}/", f"{label}/images/")
                places = (f"{folder}{part}{file}" for part in parts)
                name = next((place for place in places if place in source.tree.files), file)
                yield source.example(name, label)
            case [_]:
                raise BadInput(
                    f"{folder}{_TINY_IMAGENET}, line {number}: expected a file and a class"
                )
