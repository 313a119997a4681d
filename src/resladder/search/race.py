"""Racing frozen nets up a ladder of resolutions, on a small sample of the images.

Each net enters at the lowest resolution. The leader goes up for as long as that helps and can be
afforded. One pass gives the features of every depth, so a net that is cut short, and so cheaper,
is in the race at no cost. The winner is the entrant that promises most with the images that it
can afford.
"""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from resladder.errors import BadInput
from resladder.heads.kernels import Kernel
from resladder.models.families import AnyNet
from resladder.schema import Model
from resladder.search.clock import Clock

EXPLORING_SHARE = 0.25
"""Of the time, for trying entrants. They get more if the best one leaves it unused."""
WORTHWHILE = 0.97
"""A costlier model must have under this share of another's loss to replace it."""
_EARLY_POWER, _STEEP_SPAN, _LATE_POWER = 0.4, 10, 0.1
_LARGER = 1.3
"""A net counts as larger than another if it costs this many times as much."""


class Attempt(Model):
    """One line of the report's account of the search."""

    net: str
    size: int
    method: str
    images: int
    score: float
    """Balanced accuracy on images that it was not fitted to."""
    seconds: float
    chosen: bool = False


class Workload(NamedTuple):
    images: int
    """In the training split."""
    scored: int
    """The validation and test images, which the chosen net must also read."""
    classes: int
    size: int
    """The side at which the images are stored."""
    parallel: int = 1
    """How many shards will be read at once."""


@dataclass(frozen=True)
class Entrant:
    """A frozen net that has read the sample. Each list has an entry for each depth."""

    net: AnyNet
    sample: int
    sample_classes: int
    kernels: list[Kernel]
    widths: list[int]
    seconds: list[float]
    """What an image costs."""
    cached: list[int]
    """The images whose features are known already."""
    bfloat16: bool = False


class Option(NamedTuple):
    """An entrant, cut at a depth, with the training images that it can afford."""

    entrant: Entrant
    depth: int
    images: int
    seconds: float
    """For its features and its head."""
    fall: float
    """The factor by which its error should fall from the sample to those images."""

    @property
    def kernel(self) -> Kernel:
        return self.entrant.kernels[self.depth - 1]

    @property
    def loss(self) -> float:
        return self.kernel.loss * self.fall

    @property
    def error(self) -> float:
        return (1 - self.kernel.score) * self.fall

    @property
    def image_seconds(self) -> float:
        return self.entrant.seconds[self.depth - 1]


def learning_curve(growth: float) -> float:
    """The factor on the error when there is this many times as much to learn from.

    It is a power law, which flattens past ten times the trial.
    """
    early = min(growth, _STEEP_SPAN)
    return float(early**-_EARLY_POWER * (growth / early) ** -_LATE_POWER)


class Race:
    def __init__(
        self, load: Workload, clock: Clock, try_net: Callable[[AnyNet, float], Entrant | None]
    ) -> None:
        """`try_net` gives None if the net would need more than the given seconds for the sample."""
        self.load, self.clock, self._try_net = load, clock, try_net
        self.entrants: list[Entrant] = []
        self._higher: dict[AnyNet, Sequence[AnyNet]] = {}
        self._waiting: list[Sequence[AnyNet]] = []

    def run(self, ladders: Sequence[Sequence[AnyNet]], error_to_beat: float = math.inf) -> Option:
        """Each ladder is one net at rising resolutions.

        The race ends as soon as its leader promises no better than `error_to_beat`.
        """
        self._waiting, rest = list(ladders), self.clock.left * (1 - EXPLORING_SHARE)
        while not self.entrants:
            self._enter(self._waiting.pop(0), math.inf)
        while not self.clock.is_interrupted():
            best = self.best()
            is_whole = best.images == self.load.images
            spare = self.clock.left - (min(rest, best.seconds) if is_whole else rest)
            if spare <= 0 or best.error > error_to_beat:
                break
            if self._waiting:
                self._enter(self._waiting.pop(0), self.clock.left / 2)
            elif net := self._next_to_promote(best):
                self._enter(self._higher.pop(net), self.clock.left / 2)
            else:
                break
        return self._larger_in_a_tie(self.best())

    def best(self) -> Option:
        options = [
            self._option(entrant, depth)
            for entrant in self.entrants
            for depth in range(len(entrant.kernels), 0, -1)  # A tie goes to the deeper net.
        ]
        if in_time := [option for option in options if option.seconds <= self.clock.left]:
            return min(in_time, key=lambda option: option.loss)
        # The budget cannot be kept, so it is the cheapest net that overruns it.
        cheapest = min(self.entrants, key=lambda entrant: entrant.seconds[-1])
        return self._option(cheapest, cheapest.kernels[-1].depths.stop)

    def _enter(self, ladder: Sequence[AnyNet], seconds: float) -> None:
        """Try a net at the first resolution that it takes."""
        net, *higher = ladder
        try:
            entrant = self._try_net(net, seconds)
        except BadInput:
            if not (higher or self.entrants or self._waiting):
                raise
            return self._enter(higher, seconds) if higher else None
        if entrant:
            self.entrants.append(entrant)
            self._higher |= {net: higher} if higher else {}
        return None

    def _option(self, entrant: Entrant, depth: int, growth: float = 1.0) -> Option:
        """`growth` prices the entrant as if each image cost that many times as much."""
        load, cost = self.load, growth * entrant.seconds[depth - 1] / self.load.parallel
        cached = entrant.cached[depth - 1] if growth == 1 else 0

        def seconds(images: int) -> float:
            reading = self.clock.stage_seconds + cost * max(0, images + load.scored - cached)
            return reading + self.clock.head_seconds(images, sum(entrant.widths[:depth]))

        fewest = min(load.images, max(entrant.sample, load.classes))
        counts = range(fewest, load.images + 1)
        images = counts[max(0, bisect(counts, self.clock.left, key=seconds) - 1)]
        each = images / load.classes / (entrant.sample / entrant.sample_classes)
        return Option(entrant, depth, images, seconds(images), learning_curve(each))

    def _next_to_promote(self, best: Option) -> AnyNet | None:
        """The leader, if half of it could afford the next resolution.

        Failing that, the costliest entrant whose next resolution affords as many images as it.
        """
        waiting = [entrant for entrant in self.entrants if entrant.net in self._higher]
        if any(entrant is best.entrant for entrant in waiting):
            half = self._promoted(best.entrant, len(best.entrant.kernels) // 2 + 1)
            if half.seconds <= self.clock.left and 2 * half.images >= best.images:
                return best.entrant.net
        for entrant in sorted(waiting, key=lambda entrant: -entrant.seconds[-1]):
            whole = self._promoted(entrant, len(entrant.kernels))
            is_larger = entrant.seconds[-1] * _LARGER**2 > best.image_seconds
            if is_larger and whole.seconds <= self.clock.left and whole.images >= best.images:
                return entrant.net
        return None

    def _promoted(self, entrant: Entrant, depth: int) -> Option:
        sides = (net.side(self.load.size) for net in (self._higher[entrant.net][0], entrant.net))
        return self._option(entrant, depth, (next(sides) / next(sides)) ** 2)

    def _larger_in_a_tie(self, best: Option) -> Option:
        """The costliest whole net that affords as many images, and is within a standard error.

        A small sample often cannot tell nets apart, and the larger one has more to offer to harder
        images and later classes.
        """

        def ties(option: Option) -> bool:
            excess_N = option.kernel.losses_N - best.kernel.losses_N
            is_affordable = option.images >= best.images and option.seconds <= self.clock.left
            is_larger = option.image_seconds > _LARGER * best.image_seconds
            doubt = excess_N.std(correction=0) / math.sqrt(len(excess_N))
            return is_affordable and is_larger and bool(excess_N.mean() <= doubt)

        whole = (self._option(entrant, len(entrant.kernels)) for entrant in self.entrants)
        return max(filter(ties, whole), key=lambda option: option.image_seconds, default=best)
