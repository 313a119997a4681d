"""What the head of a column says that it holds. Tables and containers share these rules."""

import re
from collections.abc import Sequence

from resladder.data.sources.naming import words
from resladder.experiment.data import Data

LABEL_HEADS = ("label", "class", "category", "target", "classname", "labels")
"""In order of precedence."""
CLASS_OR_GROUP = ("group", "subject")
"""Heads that name the class where nothing else does."""
_LABEL_LIKE = re.compile(
    r".*(label|class|categor).*|species|breed|diagnosis|dx|y|cls|type|tags?|choices?"
)
_NEVER_LABELS = re.compile(
    r"(image|img|file)?(width|height|size|bytes|format|id|name|path)|[xy](min|max|\d)?|bbox.*|"
    r".*(url|date|time|timestamp|hash|md5|sha\d*|licen[cs]e|fold)|author|photographer|credit|owner|"
    r"source|camera|caption|text|title|description|notes?|comments?|index|unnamed\d*|channels|"
    r"annotator|agreement|(creat|updat)ed(at|by)"
)
_MEASURES = frozenset("age count score rating price weight length days months years".split())
_SPLIT_HEADS = ("split", "set", "subset", "partition")
_ID = "(u?u?ids?|no|num|number|code|name)"
_GROUP_HEADS = [
    *(re.compile(f"{word}s?{_ID}?") for word in "group patient pid subject participant".split()),
    *(re.compile(f"{word}{_ID}") for word in "person case donor".split()),
    *(re.compile(f"{word}s?{_ID}?") for word in "video session".split()),
    *(
        re.compile(f"{word}(instance)?u?id")
        for word in "study exam lesion slide specimen series scan clip seq sequence track".split()
    ),
]
"""In order of precedence, which puts the coarser first: a patient has several sessions."""


def plain_head(head: str) -> str:
    return re.sub(r"[\W_]", "", head.lower())


def column_index(heads: Sequence[str], wanted: str) -> int | None:
    """By its head, or by its number from 1."""
    plain = [*map(plain_head, heads)]
    if wanted in heads or plain_head(wanted) in filter(None, plain):
        return heads.index(wanted) if wanted in heads else plain.index(plain_head(wanted))
    return int(wanted) - 1 if wanted.isdecimal() and 0 < int(wanted) <= len(heads) else None


def label_heads(heads: Sequence[str]) -> list[int]:
    """The columns whose heads best say that they hold the class."""
    plain = [*map(plain_head, heads)]
    for head in filter(plain.__contains__, LABEL_HEADS):
        return [index for index, other in enumerate(plain) if other == head]
    alike = [index for index, head in enumerate(plain) if _LABEL_LIKE.fullmatch(head)]
    return [index for index in alike if plain[index] != "y" or "x" not in plain]


def may_number_classes(head: str, *, is_count: bool) -> bool:
    """Whether whole numbers under a head stand for classes. A count is 0, 1, 2… with no gap."""
    plain = plain_head(head)
    is_class = (_LABEL_LIKE.fullmatch(plain) and plain != "y") or re.search(f"{_ID}$", plain)
    return bool(not head or is_class or (is_count and _MEASURES.isdisjoint(words(head))))


def is_never_label(head: str) -> bool:
    return bool(_NEVER_LABELS.fullmatch(plain_head(head)))


def split_heads(heads: Sequence[str], data: Data) -> list[str]:
    """The heads that are stated or usual for a column of splits."""
    usual = _SPLIT_HEADS if data.split_column is None else [plain_head(data.split_column)]
    return [head for wanted in usual for head in heads if head and plain_head(head) == wanted]


def group_heads(heads: Sequence[str]) -> list[int]:
    """The columns whose heads are usual for groups, the coarsest first."""
    plain = [*map(plain_head, heads)]
    return [at for usual in _GROUP_HEADS for at, head in enumerate(plain) if usual.fullmatch(head)]


def group_columns(heads: Sequence[str], data: Data) -> list[int]:
    """The column of groups that is stated, or else the usual ones."""
    if data.group_column is None:
        return group_heads(heads)
    stated = column_index(heads, data.group_column) if data.group_column else None
    return [] if stated is None else [stated]
