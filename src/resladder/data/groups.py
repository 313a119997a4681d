"""Groups of related images: those that the source states, joined with copies and near copies."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from resladder.data.depth import Pixels
from resladder.data.likeness import alike_pairs
from resladder.data.neighbours import Integers
from resladder.data.sources.summary import Reading, counted, listed
from resladder.experiment.data import Data
from resladder.schema import Model

_LIMITS = 0.00625 * 2 ** (np.arange(13) / 2)
"""Differences, in steps of √2. Under the first, images are always linked. Over 0.2, never."""
_JOINS_STATED = 0.015
"""Only copies this close join two groups that the source says are different."""
_SMALL = 12
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Images:
    """What grouping and splitting need to know of N images."""

    splits: NDArray[np.str_]
    """The split that the source puts each one in."""
    labels: Integers
    identities: Integers
    stated: Integers
    """The `stated_key` of each one's group."""
    sketches: Pixels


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


def stated_key(group: str | None) -> int:
    """Negative, so that a stated group gives its number to whatever joins it. Zero for none."""
    return 0 if group is None else -1 - content_key(group.encode(errors="backslashreplace"))


def find_groups(images: Images, data: Data, reading: Reading) -> tuple[Integers, list[str]]:
    """Each image's group, and notices. A group's number is the least key among its images."""
    keys = np.where(images.stated, images.stated, images.identities)
    groups = _joined(keys, _copy_sets(images, data.near_copies))

    # Images that all look alike are not a burst. A small class alone in that state may be one.
    sole = _sole_groups(images, groups)
    are_all_sole = len(sole) == len(reading.classes)
    dissolved = {
        label: group
        for label, group in sole.items()
        if len(np.unique(keys[(groups == group) & (images.labels == label)])) > 1
        and (are_all_sole or np.count_nonzero(groups == group) > _SMALL)
    }
    groups = np.where(np.isin(groups, [*dissolved.values()]), keys, groups)

    notices = []
    if names := [reading.classes[label] for label in dissolved]:
        notices.append(
            f"nearly all the images of {listed(names)} are near copies of each other, so they are "
            "split as if they were unrelated. That is right for parts under a fixed camera, and "
            "data.near_copies=false says so. If they show one scene, the figures are too high"
        )
    if names := [reading.classes[label] for label in _sole_groups(images, groups)]:
        notices.append(
            f"nearly all the images of {listed(names)} are in one group, which cannot be both "
            "learned and tested. Add images of other groups, or change data.group_column, "
            "data.group_pattern or data.near_copies"
        )
    return groups, notices


def count_groups(groups: Integers, stated: Integers, reading: Reading) -> GroupCounts:
    sizes = np.unique(groups, return_counts=True)[1]
    origins = [reading.groups_from or "the source"] if stated.any() else []
    if len(sizes) < len(np.unique(stated[stated != 0])) + np.count_nonzero(stated == 0):
        origins.append("copies and near copies")
    line = (
        f"{counted(len(sizes), 'group')} among {counted(len(groups), 'image')}, from "
        f"{', and '.join(origins)}; the largest has {sizes.max():,}"
    )
    return GroupCounts(
        count=len(sizes),
        images=len(groups),
        grouped=int(sizes[sizes > 1].sum()),
        largest=int(sizes.max()),
        origins=tuple(origins),
        line=line if origins else f"none stated or found among {counted(len(groups), 'image')}",
    )


def _copy_sets(images: Images, near_copies: bool) -> Integers:
    """Equal numbers for copies and near copies.

    Distinct images that look alike, such as handwritten digits, are linked at every degree of
    difference. A burst stands apart: it gains almost no member when the limit is doubled.
    """
    _, rows, image_of = np.unique(images.identities, return_index=True, return_inverse=True)
    if not near_copies:
        return image_of
    sketched = np.flatnonzero(images.sketches.any(1)[rows])
    first, second, difference = alike_pairs(images.sketches[rows[sketched]])
    first, second = sketched[first], sketched[second]
    one, other = images.stated[rows[first]], images.stated[rows[second]]
    may_link = (one == other) | (one == 0) | (other == 0) | (difference < _JOINS_STATED)
    linked = [
        _components(first[link], second[link], len(rows))
        for link in (may_link & (difference < limit) for limit in _LIMITS)
    ]
    sets = linked[0]
    for strict, loose in zip(linked[1:], linked[3:], strict=False):
        stands_apart = np.bincount(strict)[strict] >= _NEARLY_ALL * np.bincount(loose)[loose]
        sets = np.where(stands_apart, strict, sets)
    return sets[image_of]


def _joined(keys: Integers, sets: Integers) -> Integers:
    """For each image, the least key that it can reach through equal keys and equal sets."""
    known, key_of = np.unique(keys, return_inverse=True)
    _, leaders, set_of = np.unique(sets, return_index=True, return_inverse=True)
    return known[_components(key_of, key_of[leaders[set_of]], len(known))[key_of]]


def _components(first: Integers, second: Integers, count: int) -> Integers:
    """For each of `count` nodes, the least node that it is connected to by the given edges."""
    least = np.arange(count)
    while (least[first] != least[second]).any():
        ends = least[first], least[second]
        np.minimum.at(least, np.maximum(*ends), np.minimum(*ends))
        while (least[least] != least).any():
            least = least[least]
    return least


def _sole_groups(images: Images, groups: Integers) -> dict[int, int]:
    """For each class that has one, the group that holds nearly all its several training images."""
    is_train = images.splits == "train"
    known, group_of = np.unique(groups[is_train], return_inverse=True)
    pairs, sizes = np.unique(images.labels[is_train] * len(known) + group_of, return_counts=True)
    labels, group_of = np.divmod(pairs, len(known))
    is_sole = (sizes > 1) & (sizes >= _NEARLY_ALL * np.bincount(labels, sizes)[labels])
    return dict(zip(labels[is_sole].tolist(), known[group_of[is_sole]].tolist(), strict=True))
