"""Tidying the examples that tables give, and remarking on what looks wrong in them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from resladder.data.sources.candidates import Contents, same_grouping
from resladder.data.sources.naming import (
    name_prefix,
    parent_name,
)
from resladder.data.sources.summary import counted, listed


def drop_repeats(contents: Contents) -> None:
    """A table of boxes lists an image once for each box."""
    before = len(contents.examples())
    contents.splits |= {split: [*dict.fromkeys(each)] for split, each in contents.splits.items()}
    if repeats := before - len(contents.examples()):
        contents.notices.append(f"left out {counted(repeats, 'row')} that repeat another")


def name_numbered_classes(contents: Contents) -> None:
    """Numbers take the names of the folders or files, if these group the images in the same way."""
    examples = [example for example in contents.examples() if example.location]
    labels = [example.label for example in examples]
    if not all(map(str.isdecimal, labels)) or len(set(labels)) < 2:
        return
    for naming in (parent_name, name_prefix):
        pairs = {(example.label, naming(example.name)) for example in examples}
        if same_grouping(pairs) and all(re.search(r"[^\W\d]", name) for _, name in pairs):
            names = dict(pairs)
            for members in contents.splits.values():
                members[:] = [e._replace(label=names.get(e.label, e.label)) for e in members]
            contents.description += ", class names from the paths"
            return


def remarks(contents: Contents) -> Iterator[str]:
    examples = contents.examples()
    if missing := [example.name for example in examples if example.location is None]:
        yield f"no file was found for {counted(len(missing), 'row')}: {listed(missing)}"
    sizes = Counter(example.label for example in examples)
    if (lone := [label for label in sizes if sizes[label] == 1]) and 2 * len(lone) < len(sizes):
        yield f"{counted(len(lone), 'label')} used only once, perhaps mistyped: {listed(lone)}"
    tags = {label: frozenset(re.split(r"[ ,;|]+", label)) for label in sizes}
    known = set(tags.values())
    joined = [label for label, own in tags.items() if any(own - {tag} in known for tag in own)]
    if len(joined) > 1 and 3 * len(joined) >= len(sizes):
        yield f"some labels look like lists of classes, and each is read as one: {listed(joined)}"
    labels = defaultdict(set)
    for example in examples:
        labels[example.name].add(example.label)
    if several := [name for name, classes in labels.items() if len(classes) > 1]:
        yield f"{counted(len(several), 'image')} listed with several labels: {listed(several)}"
    elif repeats := [name for name, n in Counter(e.name for e in examples).items() if n > 1]:
        yield f"{counted(len(repeats), 'image')} listed more than once: {listed(repeats)}"
