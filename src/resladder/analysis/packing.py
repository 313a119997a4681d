"""Arrays with a value for each test image, as short text for a stage's record.

With them, arms and runs are compared image by image from their records alone.
"""

import base64
import hashlib
import zlib

import numpy as np

from resladder.analysis.intervals import Bools, Labels

PACKED = ("correct", "group_of", "sketch", "test_set")
"""The metrics that this module writes. They are of no use to a reader."""
_SKETCH_SIZE = 64


def pack(
    right_N: Bools, groups_N: Labels, identities_N: Labels, labels: list[str]
) -> dict[str, str]:
    """Which images are right, their groups if any are related, and which images they are."""
    marks = [
        hashlib.sha256(ascii(pair).encode()).hexdigest()[:8]
        for pair in zip(identities_N.tolist(), labels, strict=True)
    ]
    return {
        "correct": pack_correct(right_N),
        "test_set": hashlib.sha256("".join(marks).encode()).hexdigest()[:16],
        "sketch": " ".join(sorted(set(marks))[:_SKETCH_SIZE]),
        **pack_groups(groups_N),
    }


def pack_groups(groups_N: Labels) -> dict[str, str]:
    distinct, places_N = np.unique(groups_N, return_inverse=True)
    text = base64.b64encode(zlib.compress(places_N.astype("<u4").tobytes())).decode()
    return {"group_of": text} if len(distinct) < len(groups_N) else {}


def pack_correct(right_N: Bools) -> str:
    return base64.b64encode(np.packbits(right_N).tobytes()).decode()


def unpack_correct(text: str, images: int) -> Bools:
    return np.unpackbits(np.frombuffer(base64.b64decode(text), np.uint8), count=images) > 0


def unpack_groups(text: str) -> Labels:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<u4").astype(np.int64)


def shared_share(sketch: str, other: str) -> float:
    """About what share of two test splits' labelled images is in both, from their sketches."""
    first, second = set(sketch.split()), set(other.split())
    sample = sorted(first | second)[:_SKETCH_SIZE]
    return sum(mark in first and mark in second for mark in sample) / len(sample)
