"""The time that a search has left."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from resladder.heads.ridge import MOST_CENTRES

_HEAD_SECONDS = 4.0
_PACE_SECONDS = 0.15
_LOOPS_A_SECOND = 58_000
"""Of `measure_pace`'s loop, on the machine on which the fixed costs of a run were measured."""


@dataclass(frozen=True)
class Clock:
    deadline: float
    """By `time.monotonic`."""
    pace: float = 1.0
    """What `measure_pace` gave."""
    is_interrupted: Callable[[], bool] = lambda: False
    grace: float = 0.0
    """Seconds past the deadline, for a first model that would otherwise get few of the images."""

    @property
    def left(self) -> float:
        return 0.0 if self.is_interrupted() else self.deadline - time.monotonic()

    def head_seconds(self, images: int) -> float:
        """About how long it takes to fit a head to this many images."""
        centres = min(images, MOST_CENTRES)
        return self.pace * _HEAD_SECONDS * (images + 3 * centres) * centres / (4 * MOST_CENTRES**2)


def measure_pace() -> float:
    """How many times longer Python code takes here than on that machine, under the present load.

    Loading, exporting and reporting come after the search, and it must leave time for them.
    """
    start, loops = time.monotonic(), 0
    while (elapsed := time.monotonic() - start) < _PACE_SECONDS:
        sorted(map(str, range(100)))
        loops += 1
    return _LOOPS_A_SECOND * elapsed / loops
