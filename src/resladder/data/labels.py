"""Class names: their order, and which spellings name the same class."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

_Id = TypeVar("_Id", int, str)
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_MISSING = re.compile(r"|#N/A|#[A-Z/0]+[!?]|(?i:n/a|<na>)|nan|NaN|NULL|null")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff"))
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_SYMBOL_LENGTH = 2
"""In a name this short, case has a meaning: the letters a and A, the genotypes Aa and aa."""


def class_order(names: Iterable[str]) -> tuple[str, ...]:
    """Numerical if every name is a number, and otherwise by code point."""
    distinct = set(names)
    numbered = all(name.isdecimal() for name in distinct)
    return tuple(sorted(distinct, key=lambda name: (int(name) if numbered else 0, name)))


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or holds what spreadsheets and databases write for no value."""
    return bool(_MISSING.fullmatch(cell))


def distinct_names(names: Mapping[_Id, str]) -> dict[_Id, str]:
    """Numbered classes that share a name stay apart, as "crane (134)" and "crane (517)"."""
    uses = Counter(map(spelling_key, names.values()))
    return {id: f"{n} ({id})" if uses[spelling_key(n)] > 1 else n for id, n in names.items()}


def merge_spellings(labels: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """Map each label to its class's name, which is the commonest tidy spelling. Gives warnings."""
    counts = Counter(labels)
    groups = defaultdict(list)
    for label in sorted(counts, key=lambda label: (label != _tidy(label), -counts[label], label)):
        groups[spelling_key(label)].append(label)
    mapping = {label: group[0] for group in groups.values() for label in group}
    merged = [f"{label!r} as {name!r}" for label, name in mapping.items() if label != name]
    warnings = [_merged(merged)] if merged else []
    return mapping, warnings + _differing_by_case(mapping.values(), mapping.values())


def match_classes(
    new_names: Iterable[str], known_names: Iterable[str]
) -> tuple[dict[str, str], list[str]]:
    """Map each new name to the known class that it spells, or else to itself. Gives warnings.

    Names match if they differ only by case, spaces, Unicode form, or as 1 does from 1.0.
    """
    known = defaultdict(list)
    for name in dict.fromkeys(known_names):
        known[spelling_key(name)].append(name)
    mapping, warnings, unmatched = {}, [], []
    for name in dict.fromkeys(new_names):
        alike = known.get(spelling_key(name), [])
        mapping[name] = alike[0] if len(alike) == 1 else name
        if not alike:
            unmatched.append(name)
        elif len(alike) > 1 and name not in alike:
            warnings.append(f"{name!r} is a class of its own, since it could be any of {alike}")
    if merged := [f"{new!r} as {name!r}" for new, name in mapping.items() if new != name]:
        warnings.insert(0, _merged(merged))
    every_known = [name for group in known.values() for name in group]
    return mapping, warnings + _differing_by_case(unmatched, every_known)


def _tidy(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", name).translate(_INVISIBLE).split())
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(name)) else name


def spelling_key(name: str) -> str:
    """The same for all spellings of one name."""
    name = _tidy(name.translate(_FULL_WIDTH))
    return name.casefold() if len(name) > _SYMBOL_LENGTH else name


def _merged(pairs: list[str]) -> str:
    more = f", and {len(pairs) - 5:,} more" if len(pairs) > 5 else ""
    return f"labels that differ only in spelling are one class: read {', '.join(pairs[:5])}{more}"


def _differing_by_case(names: Iterable[str], others: Iterable[str]) -> list[str]:
    folded = defaultdict(set)
    for other in others:
        folded[other.casefold()].add(other)
    groups = {tuple(sorted({name} | folded[name.casefold()])) for name in names}
    pairs = [" and ".join(map(repr, group)) for group in sorted(groups) if len(group) > 1]
    if not pairs:
        return []
    more = ", …" if len(pairs) > 3 else ""
    return [f"short labels that differ only by case stay apart: {', '.join(pairs[:3])}{more}"]
