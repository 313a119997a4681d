"""Groups of related images: those that the source states, joined with copies and near copies."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from resladder.data.depth import Pixels
from resladder.data.likeness import Pairs, alike_pairs
from resladder.data.linking import LIMITS, joined, near_copy_sets
from resladder.data.namesakes import namesakes
from resladder.data.neighbours import Integers
from resladder.data.sources.summary import Reading, counted, listed
from resladder.experiment.data import Data
from resladder.labels.sets import LabelSets, strata
from resladder.schema import Model

_MANY = 0.25
"""Names are consulted if this share of the images resemble an image of another group."""
_SMALL = 12
"""A class that is one group of at most this many images may simply be one burst."""
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Images:
    """What grouping and splitting need to know of N images."""

    splits: NDArray[np.str_]
    """The split that the source puts each one in."""
    names: Sequence[str]
    labels: Integers
    label_sets: LabelSets | None
    classes: int
    identities: Integers
    stated: Integers
    """The `stated_key` of each one's group."""
    sketches: Pixels

    @cached_property
    def strata(self) -> Integers:
        """The class that each one counts under: its own, or else its rarest label."""
        return strata(self.label_sets, self.classes)[self.labels]


class Grouping(NamedTuple):
    groups: Integers
    origins: tuple[str, ...]
    notices: tuple[str, ...]


class GroupCounts(Model):
    count: int
    images: int
    grouped: int
    """The images that have a relative."""
    largest: int
    origins: tuple[str, ...]
    line: str
    """All of this as a sentence."""


def content_key(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:7])


def identity(content: bytes) -> int:
    """A digest of an image's bytes, whose top bits fall as the file grows.

    So a group is numbered after its largest file, and stays put when a smaller copy is added.
    """
    smallness = 127 - min(127, int(4 * math.log2(len(content) or 1)))
    return smallness << 56 | content_key(content)


def stated_key(group: str | None) -> int:
    """Negative, so that a stated group gives its number to whatever joins it. Zero for none."""
    return 0 if group is None else -1 - content_key(group.encode(errors="backslashreplace"))


def find_groups(images: Images, data: Data, reading: Reading) -> Grouping:
    """A group's number is the least key among its images: a stated key, or else an identity."""
    pairs = _pairs(images, data.near_copies)
    origins = [reading.groups_from or "the source"] if images.stated.any() else []
    groups, alike = _grouped(images, pairs)
    if (
        not origins
        and data.group_pattern is None
        and (named := _named(images, groups, pairs)).any()
    ):
        origins.append("file names that start alike")
        images = replace(images, stated=named)
        groups, alike = _grouped(images, pairs)

    notices = []
    if names := [reading.strata[label] for label in alike]:
        notices.append(
            f"nearly all the images of {listed(names)} are near copies of each other, so only the "
            "closest are kept together. That is right for parts under a fixed camera, and "
            "data.near_copies=false says so. If they show one scene, the figures are too high"
        )
    if names := [reading.strata[label] for label in _sole_groups(images, groups)]:
        notices.append(
            f"nearly all the images of {listed(names)} are in one group, which cannot be both "
            "learned and tested. Add images of other groups, or change data.group_column, "
            "data.group_pattern or data.near_copies"
        )
    as_stated = np.where(images.stated, images.stated, np.arange(len(groups)))
    if len(np.unique(groups)) < len(np.unique(as_stated)):
        origins.append("copies and near copies")
    return Grouping(groups, tuple(origins), tuple(notices))


def count_groups(groups: Integers, origins: tuple[str, ...]) -> GroupCounts:
    sizes = np.unique(groups, return_counts=True)[1]
    line = (
        f"{counted(len(sizes), 'group')} among {counted(len(groups), 'image')}, from "
        f"{', and '.join(origins)}; the largest has {sizes.max():,}"
    )
    return GroupCounts(
        count=len(sizes),
        images=len(groups),
        grouped=int(sizes[sizes > 1].sum()),
        largest=int(sizes.max()),
        origins=origins,
        line=line if origins else f"none stated or found among {counted(len(groups), 'image')}",
    )


def _pairs(images: Images, near_copies: bool) -> Pairs:
    """Among the first copies of the images, taken in an order that depends on content alone."""
    rows = np.unique(images.identities, return_index=True)[1]
    rows = rows[(images.sketches.max(1, initial=0)[rows] > 0) & near_copies]
    first, second, difference = alike_pairs(images.sketches[rows])
    return Pairs(rows[first], rows[second], difference)


def _grouped(images: Images, pairs: Pairs) -> tuple[Integers, list[int]]:
    """The groups, and the classes whose images all look alike.

    Such a class is not one burst, so its near copies are judged ever more strictly until it parts.
    """
    keys = np.where(images.stated, images.stated, images.identities)
    exact = joined(keys, images.identities)
    groupings = chain(
        (joined(exact, sets) for sets in near_copy_sets(pairs, images.stated)), [keys]
    )
    groups, alike = next(groupings), set[int]()
    while True:
        sole = _sole_groups(images, groups)
        are_all_sole = len(sole) == len(np.unique(images.strata))
        to_part = {
            label: group
            for label, group in sole.items()
            if len(np.unique(keys[(groups == group) & (images.strata == label)])) > 1
            and (are_all_sole or label in alike or np.count_nonzero(groups == group) > _SMALL)
        }
        if not to_part:
            return groups, sorted(alike)
        alike |= to_part.keys()
        groups = np.where(np.isin(groups, [*to_part.values()]), next(groupings, keys), groups)


def _named(images: Images, groups: Integers, pairs: Pairs) -> Integers:
    """Keys like stated ones for the groups that names suggest, if many images bear them out."""
    order = pairs.difference.argsort()[: np.count_nonzero(pairs.difference < LIMITS[-1])]
    ends = np.stack([pairs.first[order], pairs.second[order]], 1)
    labels, own = images.strata[ends], groups[ends]
    ends = ends[(labels[:, 0] == labels[:, 1]) & (own[:, 0] != own[:, 1])]
    rows, best = np.unique(ends, return_index=True)
    if len(rows) <= _MANY * np.count_nonzero(images.sketches.any(1)):
        return images.stated
    starts = namesakes(images.names, images.strata, groups, rows, ends[:, ::-1].ravel()[best])
    if starts is None:
        return images.stated
    return np.where(np.bincount(starts)[starts] > 1, -1 - joined(images.identities, starts), 0)


def _sole_groups(images: Images, groups: Integers) -> dict[int, int]:
    """For each class that has one, the group that holds nearly all its several training images."""
    is_train = images.splits == "train"
    known, group_of = np.unique(groups[is_train], return_inverse=True)
    pairs, sizes = np.unique(images.strata[is_train] * len(known) + group_of, return_counts=True)
    labels, group_of = np.divmod(pairs, len(known))
    is_sole = (sizes > 1) & (sizes >= _NEARLY_ALL * np.bincount(labels, sizes)[labels])
    return dict(zip(labels[is_sole].tolist(), known[group_of[is_sole]].tolist(), strict=True))
