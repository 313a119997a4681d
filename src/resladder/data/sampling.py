"""Looking at as many of a source's images as a few seconds allow. Samples are seeded."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np

from resladder.data.database import Decoding
from resladder.data.decode import DamagedImage, decode_all
from resladder.data.picture import Source, open_image
from resladder.data.sources.tree import Location

_T = TypeVar("_T")
_SIDE = 32
_FETCHES = 16


class Seen(NamedTuple):
    size: tuple[int, int]
    """Its width and height, as stored."""
    digest: bytes
    has_more: bool


class _Budget(NamedTuple):
    images: int
    size: int


_DECODED = _Budget(3_000, 2**26)
_COMPARED = _Budget(100_000, 2**29)
_FETCHED = _Budget(1_000, 2**26)
"""In place of either, for images on S3."""


def compare_bytes(places: Mapping[int, Location]) -> tuple[dict[int, bytes], int]:
    """Digests of the images that may have a copy, and how many images that settles.

    Only images of equal length can be copies, so most photographs are never opened.
    """
    by_size = defaultdict(list)
    for at, location in places.items():
        by_size[location.size].append(at)
    groups = [group for group in by_size.values() if len(group) > 1]
    chosen = _within(_COMPARED, groups, places)
    digests = {at: digest for at, digest in _each(_digest, chosen, places).items() if digest}
    return digests, len(places) - sum(map(len, groups)) + len(chosen)


def decode_sample(places: Mapping[int, Location]) -> dict[int, Seen | str]:
    """What each sampled image is, or why it is damaged."""
    return _each(_look, _within(_DECODED, [[at] for at in places], places), places)


def _is_remote(places: Mapping[int, Location]) -> bool:
    return any("://" in location.root for location in places.values())


def _within(budget: _Budget, groups: list[list[int]], places: Mapping[int, Location]) -> list[int]:
    """The members of groups that are drawn at random, until the budget is spent."""
    budget = _FETCHED if _is_remote(places) else budget
    chosen: list[int] = []
    size = 0
    for index in np.random.default_rng(0).permutation(len(groups)).tolist():
        for at in groups[index]:
            if len(chosen) >= budget.images or size >= budget.size:
                return sorted(chosen)
            chosen.append(at)
            size += places[at].size
    return sorted(chosen)


def _each(
    work: Callable[[Location], _T], chosen: Sequence[int], places: Mapping[int, Location]
) -> dict[int, _T]:
    if not _is_remote(places):
        return {at: work(places[at]) for at in chosen}
    with ThreadPoolExecutor(_FETCHES) as pool:
        return dict(zip(chosen, pool.map(work, (places[at] for at in chosen)), strict=True))


def _digest(location: Location) -> bytes | None:
    with suppress(OSError):
        return hashlib.sha256(content).digest() if (content := location.read()) else None
    return None


def _look(location: Location) -> Seen | str:
    try:
        content = location.read()
    except OSError as error:
        return f"it cannot be read: {error.strerror or 'it is gone'}"
    source: Source = content
    if location.shape:
        source = np.frombuffer(content, location.dtype).reshape(location.shape)
    (image,) = decode_all([source], [_SIDE], Decoding(fit="squash"))
    if isinstance(image, DamagedImage):
        return str(image)
    size = location.shape[1::-1] if location.shape else open_image(content).size
    square = image.squares[_SIDE] if image.measured else image.pixels(_SIDE, None)
    digest = hashlib.sha256(repr(size).encode() + square.tobytes()).digest()
    return Seen((size[0], size[1]), digest, image.has_more)
