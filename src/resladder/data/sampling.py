"""Looking at as many of a source's images as a few seconds allow. Samples are seeded."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from resladder.data.database import digest
from resladder.data.decode import Decoded
from resladder.data.depth import Pixels
from resladder.data.examples import FETCHES, decode_examples, width_and_height
from resladder.data.groups import identity
from resladder.data.likeness import SIDE
from resladder.data.sources.tree import Example, Location
from resladder.data.workers import in_order, worker_pool
from resladder.decoding import Decoding

_NEIGHBOURS = 16
"""A sample takes this many files in a row, so that it holds whole bursts."""


class Seen(NamedTuple):
    size: tuple[int, int]
    """Its width and height, as stored."""
    identity: int
    digest: int
    sketch: Pixels
    has_more: bool


class _Budget(NamedTuple):
    images: int
    size: int


_DECODED = _Budget(3_000, 2**26)
_COMPARED = _Budget(100_000, 2**29)
_FETCHED = _Budget(1_000, 2**26)
"""In place of either, for images on S3."""


def compare_bytes(places: Mapping[int, Location]) -> tuple[dict[int, int], int]:
    """Identities of the images that may have a copy, and how many images that settles.

    Only images of equal length can be copies, so most photographs are never opened.
    """
    by_size = defaultdict(list)
    for at, location in places.items():
        by_size[location.size].append(at)
    groups = [group for group in by_size.values() if len(group) > 1]
    chosen = _within(_COMPARED, groups, places)
    with ThreadPoolExecutor(FETCHES) as pool:
        found = (pool.map if _is_remote(places) else map)(_identity, [places[at] for at in chosen])
        identities = {at: key for at, key in zip(chosen, found, strict=True) if key}
    return identities, len(places) - sum(map(len, groups)) + len(chosen)


def decode_sample(places: Mapping[int, Location], decoding: Decoding) -> dict[int, Seen | str]:
    """What each sampled image is, or why it is damaged."""
    rows = [*places]
    runs = [rows[at : at + _NEIGHBOURS] for at in range(0, len(rows), _NEIGHBOURS)]
    chosen = _within(_DECODED, runs, places)
    with worker_pool() as pool:
        batches = (
            [places[at] for at in chosen[start : start + FETCHES]]
            for start in range(0, len(chosen), FETCHES)
        )
        looks = in_order(pool, partial(_look, decoding=decoding), batches)
        return dict(zip(chosen, (seen for batch in looks for seen in batch), strict=True))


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


def _identity(location: Location) -> int | None:
    with suppress(OSError):
        return identity(content) if (content := location.read()) else None
    return None


def _look(locations: Sequence[Location], decoding: Decoding) -> list[Seen | str]:
    examples = [Example("", "", location) for location in locations]
    images, identities, sketches = decode_examples(examples, [SIDE], decoding)
    sketch_of = iter(sketches)

    def seen(location: Location, image: Decoded, key: int) -> Seen:
        square = image.squares[SIDE] if image.measured else image.pixels(SIDE, None)
        size = width_and_height(location)
        return Seen(size, key, digest(square), next(sketch_of), image.has_more)

    return [
        seen(location, image, key) if isinstance(image, Decoded) else str(image)
        for location, image, key in zip(locations, images, identities, strict=True)
    ]
