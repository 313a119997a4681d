"""Class folders, with or without split folders above them, and Tiny ImageNet's variant."""

import posixpath
from collections import defaultdict
from functools import cache

from PIL import Image

from resladder.data.sources.tree import SPLIT_WORDS, Example, Found, Tree, scored_split
from resladder.errors import BadInput

_ANNOTATIONS = "val_annotations.txt"
_DOCUMENTS = frozenset(
    ".txt .csv .tsv .json .xml .yaml .yml .md .html .pdf .ini .db .log .py .ipynb .sh .xmp .aae "
    ".zip .lnk .url .docx .xlsx".split()
)


@cache
def _image_suffixes() -> frozenset[str]:
    return frozenset(Image.registered_extensions()) - _DOCUMENTS


def has_image_suffix(name: str) -> bool:
    return posixpath.splitext(name)[1].lower() in _image_suffixes()


def is_document(name: str) -> bool:
    return posixpath.splitext(name)[1].lower() in _DOCUMENTS


def read_folders(tree: Tree) -> Found:
    # Anything but a plain document may be an image, whatever its name says.
    names = [name for name in tree.files if not is_document(name)]
    root = _wrapper(names)
    inside = [name for name in names if name.startswith(root)]

    split_folders: dict[str, set[str]] = defaultdict(set)
    for name in inside:
        top, *rest = name[len(root) :].split("/")
        # With images directly inside, "train" is a class of vehicle and "test" has no labels.
        if len(rest) > 1 and top.lower() in SPLIT_WORDS:
            split_folders[SPLIT_WORDS[top.lower()]].add(f"{root}{top}/")
    if "train" not in split_folders:
        return Found(_by_class(tree, inside, root), [])
    for split, folders in split_folders.items():
        if len(folders) > 1:
            raise BadInput(f"data.source: {sorted(folders)} both look like the {split} split")
    folder = {split: folders.pop() for split, folders in split_folders.items()}

    train = _by_class(tree, inside, folder["train"])
    if "val" in folder and folder["val"] + _ANNOTATIONS in tree.files:
        return Found(train, _annotated(tree, folder["val"]))
    scored = scored_split(set(folder))
    return Found(train, _by_class(tree, inside, folder[scored]) if scored else [])


def _wrapper(names: list[str]) -> str:
    """The folders that hold everything, as archives have. Stray files beside them do not count."""
    root = ""
    while True:
        below = [name[len(root) :].split("/", 2) for name in names if name.startswith(root)]
        tops = {parts[0] for parts in below if len(parts) > 1}
        if len(tops) != 1 or not any(len(parts) > 2 for parts in below):
            return root
        if (top := tops.pop()).lower() in SPLIT_WORDS:
            return root
        root += f"{top}/"


def _by_class(tree: Tree, names: list[str], folder: str) -> list[Example]:
    labels: dict[str, str] = {}
    examples = []
    for name in names:
        label, slash, _ = name[len(folder) :].partition("/")
        if slash and name.startswith(folder):
            examples.append(Example(name, labels.setdefault(label, label), tree.use(name)))
    return examples


def _annotated(tree: Tree, folder: str) -> list[Example]:
    examples = []
    for number, line in enumerate(tree.text(folder + _ANNOTATIONS).splitlines(), 1):
        match line.split():
            case [file, label, *_]:
                # Users often move the images into class folders and leave the list behind.
                places = (
                    f"{folder}{part}{file}" for part in ("images/", f"{label}/", f"{label}/images/")
                )
                name = next((place for place in places if place in tree.files), None)
                examples.append(Example(name or file, label, tree.use(name) if name else None))
            case [_]:
                raise BadInput(
                    f"{folder}{_ANNOTATIONS}, line {number}: expected a file and a class"
                )
    return examples
