"""An image's label as one string: a class's name, or a set of names that is packed into one.

Packed sets are equal if they have the same names, so they pass wherever a class's name does.
"""

import json
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

Names = NDArray[np.str_]
_MARK = "\x1f"
"""It comes before each name of a set, and alone is the empty set."""


def packed(names: Iterable[str]) -> str:
    return _MARK + _MARK.join(sorted({name.replace(_MARK, " ") for name in names if name}))


def is_set(label: str) -> bool:
    return label.startswith(_MARK)


def names_in(label: str) -> list[str]:
    return [*filter(None, label.split(_MARK))] if is_set(label) else [label]


def respelled(label: str, name_of: Callable[[str], str | None]) -> str:
    """With each name replaced. One that gets none leaves its set, or leaves empty text."""
    names = [name_of(name) or "" for name in names_in(label)]
    return packed(names) if is_set(label) else names[0]


def shown(label: str) -> str:
    """As a user reads it, and as a table's cell may hold it."""
    names = names_in(label)
    needs_list = is_set(label) and (not names or "|" in label)
    return json.dumps(names, ensure_ascii=False) if needs_list else "|".join(names)


def by_name(labels_N: Names) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    """Each name that occurs, with the images that have it."""
    distinct, places_N = np.unique(labels_N, return_inverse=True)
    holders: dict[str, list[int]] = {}
    for at, label in enumerate(distinct.tolist()):
        for name in names_in(label):
            holders.setdefault(name, []).append(at)
    return ((name, np.isin(places_N, holders[name])) for name in sorted(holders))
