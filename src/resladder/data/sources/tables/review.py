"""Tidying the examples that tables give, and remarking on what looks wrong in them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from resladder.data.sources.candidates import Contents
from resladder.data.sources.summary import counted, listed
from resladder.experiment.data import Data


def drop_repeats(contents: Contents) -> None:
    """A table of boxes lists an image once for each box."""
    before = len(contents.examples())
    contents.splits |= {split: [*dict.fromkeys(each)] for split, each in contents.splits.items()}
    if repeats := before - len(contents.examples()):
        contents.notices.append(f"left out {counted(repeats, 'row')} that repeat another")


def remarks(contents: Contents, data: Data) -> Iterator[str]:
    examples = contents.examples()
    if missing := [example.name for example in examples if example.location is None]:
        yield f"no file was found for {counted(len(missing), 'row')}: {listed(missing)}"
    if data.task == "multi-label":
        return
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
