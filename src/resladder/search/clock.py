"""The time that a search has left, by the wall clock or by counting its work."""

import time
from collections.abc import Callable

import torch

from resladder.heads.fitting import multiplications
from resladder.models.classifier import Classifier

_PROBE_SECONDS, _PROBE_SIDE = 0.1, 512
_LOOPS_A_SECOND = 58_000
"""Of `_python_pace`'s loop, on the machine on which the fixed costs below were measured."""
_STAGE_SECONDS, _CLOSING_SECONDS, _EXPORT_SECONDS = 0.7, 1.5, 8.0
"""For starting and storing a stage, for scoring and reporting, and for an export."""
_PATCH = 16


class Clock:
    """Wall time. Whatever works calls `spend` afterwards, and measures itself by `now`."""

    drift = 1.2
    """Long work may be this much slower than a short trial of it, as a shared processor varies."""

    def __init__(self, seconds: float, is_interrupted: Callable[[], bool] = lambda: False) -> None:
        self.is_interrupted = is_interrupted
        self.end = self.now() + seconds
        self.pace, self.speed = self._measure()

    def now(self) -> float:
        return time.monotonic()

    def spend(self, multiplications: float) -> None:
        """Wall time has passed by itself."""

    @property
    def left(self) -> float:
        return 0.0 if self.is_interrupted() else self.end - self.now()

    @property
    def stage_seconds(self) -> float:
        return self.pace * _STAGE_SECONDS

    def closing_seconds(self, *, exports: bool) -> float:
        return self.pace * (_CLOSING_SECONDS + _EXPORT_SECONDS * exports)

    def head_seconds(self, images: int, width: int, nets: int = 1) -> float:
        """For the whole head stage. A second net has a head of its own too, for a cascade."""
        return 2 * self.stage_seconds + nets * multiplications(images, width) / self.speed

    def _measure(self) -> tuple[float, float]:
        """How many times longer Python takes than on that machine, and multiplications a second."""
        matrix = torch.ones(_PROBE_SIDE, _PROBE_SIDE)
        loops = _rate(lambda: sorted(map(str, range(100))))
        return _LOOPS_A_SECOND / loops, _rate(lambda: matrix @ matrix) * _PROBE_SIDE**3


class CountingClock(Clock):
    """Time passes only as work is counted, so a search makes the same choices on every machine."""

    drift = 1.0

    def __init__(
        self, seconds: float, speed: float, is_interrupted: Callable[[], bool] = lambda: False
    ) -> None:
        self.speed, self._spent = speed, 0.0
        super().__init__(seconds, is_interrupted)

    def now(self) -> float:
        return self._spent

    def spend(self, multiplications: float) -> None:
        self._spent += multiplications / self.speed

    def _measure(self) -> tuple[float, float]:
        return 0.0, self.speed


def image_multiplications(net: Classifier) -> float:
    """A rough count for one pass, in which each weight is used once for each 16 px patch."""
    pixels = net.blueprint.net.pixels(net.blueprint.size)
    return sum(weight.numel() for weight in net.parameters()) * pixels / _PATCH**2


def _rate(work: Callable[[], object]) -> float:
    work()
    start, times = time.monotonic(), 0
    while (elapsed := time.monotonic() - start) < _PROBE_SECONDS:
        work()
        times += 1
    return max(times, 1) / elapsed
