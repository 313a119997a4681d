"""Racing frozen nets up a ladder of resolutions, on a small sample of the images.

Each net enters at the lowest resolution, and then jumps to the highest that it can afford. Nets go
past their usual side if the cheapest, sent ahead, shows that fine detail decides, and the leader
does if it has time to spare. One pass gives the features of every depth, so a net that is cut
short, and so cheaper, is in the race at no cost. The winner is the entrant that promises most with
the images that it can afford.
"""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from resladder.errors import BadInput
from resladder.experiment.search import USUAL_SIDE
from resladder.heads.kernels import Kernel
from resladder.models.families import AnyNet
from resladder.schema import Model
from resladder.search.clock import Clock

EXPLORING_SHARE = 0.25
"""Of the time, for trying entrants. They get more if the best one leaves it unused."""
WORTHWHILE = 0.97
"""A costlier model must have under this share of another's loss to replace it."""
WITHIN_REACH = 1.5
"""A net is not expected to win from a loss of more than this many times the best."""
_DEAREST_PROMOTION = 1.05
"""More pixels may cost as many images as would raise the error by this factor."""
_SCREENING = 1.5
"""In bfloat16 a scored image costs this many passes, since close calls are made again."""
_ROUNDING = 1.05
_EARLY_POWER, _STEEP_SPAN, _LATE_POWER = 0.4, 10, 0.1
_LARGER = 1.3
"""A net counts as larger than another if it costs this many times as much."""


class Attempt(Model):
    """One line of the report's account of the search."""

    net: str
    size: int
    view: str = ""
    """The shape at which it saw the images, in words."""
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
    loading: float = 0.0
    """The part of an image's cost that is reading and resizing it, at any resolution."""

    def image_seconds(self, depth: int, growth: float = 1.0) -> float:
        """With `growth` times as many pixels."""
        seconds = self.seconds[depth - 1]
        return seconds + (growth - 1) * (seconds - min(self.loading, self.seconds[0]))

    @property
    def scoring_passes(self) -> float:
        return _SCREENING if self.bfloat16 else 1.0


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
        return self.entrant.image_seconds(self.depth)


def learning_curve(growth: float) -> float:
    """The factor on the error when there is this many times as much to learn from.

    It is a power law, which flattens past ten times the trial.
    """
    early = min(growth, _STEEP_SPAN)
    return float(early**-_EARLY_POWER * (growth / early) ** -_LATE_POWER)


def is_detailed(net: AnyNet, size: int) -> bool:
    """Whether it sees more pixels than pretrained nets are made for."""
    return net.pixels(size) > (_ROUNDING * USUAL_SIDE) ** 2


def is_clearly_worse(kernel: Kernel, other: Kernel) -> bool:
    """By over a standard error, on the same sample."""
    excess_N = kernel.losses_N - other.losses_N
    return bool(excess_N.mean() > excess_N.std(correction=0) / math.sqrt(len(excess_N)))


class Race:
    def __init__(
        self, load: Workload, clock: Clock, try_net: Callable[[AnyNet, float], Entrant | None]
    ) -> None:
        """`try_net` gives None if the net would need more than the given seconds for the sample."""
        self.load, self.clock, self._try_net = load, clock, try_net
        self.entrants: list[Entrant] = []
        self._higher: dict[AnyNet, Sequence[AnyNet]] = {}
        self._reserve = clock.left * (1 - EXPLORING_SHARE)

    def run(self, ladders: Sequence[Sequence[AnyNet]], error_to_beat: float = math.inf) -> Option:
        """Each ladder is one net at rising resolutions.

        The race ends as soon as its leader promises no better than `error_to_beat`.
        """

        def goes_on() -> bool:
            return not self.clock.is_interrupted() and self.best().error <= error_to_beat

        for ladder in ladders:
            if not self.entrants or (goes_on() and self._spare(is_promising=True) > 0):
                self._enter(ladder, is_last=ladder is ladders[-1])
        firsts = sorted(self.entrants, key=lambda entrant: entrant.kernels[-1].loss)
        reach = WITHIN_REACH * firsts[0].kernels[-1].loss
        scout = min(firsts, key=lambda entrant: entrant.seconds[-1])
        if goes_on():
            self._promote(scout, self._affordable(scout, for_detail=True), is_promising=True)
        if is_detailed(self.best().entrant.net, self.load.size):
            # That may only show that the lowest resolution is too low.
            firsts = [entrant for entrant in firsts if entrant is not scout]
            self._promote(scout, self._affordable(scout, for_detail=False), is_promising=True)
        for entrant in filter(lambda _: goes_on(), firsts):
            nets = self._affordable(entrant, for_detail=False)
            if is_detailed(self.best().entrant.net, self.load.size):
                nets = self._affordable(entrant, for_detail=True) + nets
            self._promote(entrant, nets, is_promising=entrant.kernels[-1].loss <= reach)
        leader = self.best().entrant.net
        for entrant in firsts:
            if goes_on() and leader in self._higher[entrant.net]:
                nets = self._affordable(entrant, for_detail=True)
                self._promote(entrant, nets, is_promising=False)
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

    def _enter(self, ladder: Sequence[AnyNet], *, is_last: bool) -> None:
        """Try a net at the first resolution that it takes."""
        for at, net in enumerate(ladder):
            try:
                entrant = self._try_net(net, self.clock.left / 2 if self.entrants else math.inf)
            except BadInput:
                if is_last and net is ladder[-1] and not self.entrants:
                    raise
                continue
            if entrant:
                self.entrants.append(entrant)
                self._higher[net] = ladder[at + 1 :]
            return

    def _affordable(self, entrant: Entrant, *, for_detail: bool) -> list[AnyNet]:
        """The higher resolutions that leave it nearly as many images, the highest first.

        Detail is in the early layers, so for that only half of the net need be affordable.
        """
        depth = (len(entrant.kernels) + 1) // 2 if for_detail else len(entrant.kernels)
        dearest = _DEAREST_PROMOTION * self._option(entrant, depth).fall

        def is_affordable(net: AnyNet) -> bool:
            then = self._option(entrant, depth, self._growth(entrant, net))
            return then.seconds <= self.clock.left and then.fall <= dearest

        higher = reversed(self._higher[entrant.net])
        return [
            n for n in higher if is_detailed(n, self.load.size) == for_detail and is_affordable(n)
        ]

    def _promote(self, entrant: Entrant, nets: Sequence[AnyNet], *, is_promising: bool) -> None:
        """Try the first of its higher resolutions that there is time to try."""
        for net in nets:
            if any(net == other.net for other in self.entrants):
                return
            growth = self._growth(entrant, net)
            trial = entrant.image_seconds(len(entrant.kernels), growth) * entrant.sample
            # The leader's trial is no loss, since its features are kept.
            if entrant is self.best().entrant or trial <= self._spare(is_promising=is_promising):
                with suppress(BadInput):
                    self.entrants += filter(None, [self._try_net(net, self.clock.left / 2)])
                    return

    def _growth(self, entrant: Entrant, net: AnyNet) -> float:
        return net.pixels(self.load.size) / entrant.net.pixels(self.load.size)

    def _spare(self, *, is_promising: bool) -> float:
        """The seconds that the leader does not need, or else what is left for exploring."""
        needed = self.best().seconds
        return self.clock.left - (min(needed, self._reserve) if is_promising else needed)

    def _option(self, entrant: Entrant, depth: int, growth: float = 1.0) -> Option:
        """`growth` prices the entrant at that many times the pixels."""
        load, cost = self.load, entrant.image_seconds(depth, growth) / self.load.parallel
        cached = entrant.cached[depth - 1] if growth == 1 else 0
        scored = entrant.scoring_passes * load.scored

        def seconds(images: int) -> float:
            reading = self.clock.stage_seconds + cost * max(0, images + scored - cached)
            return reading + self.clock.head_seconds(images, sum(entrant.widths[:depth]))

        fewest = min(load.images, max(entrant.sample, load.classes))
        counts = range(fewest, load.images + 1)
        images = counts[max(0, bisect(counts, self.clock.left, key=seconds) - 1)]
        each = images / load.classes / (entrant.sample / entrant.sample_classes)
        return Option(entrant, depth, images, seconds(images), learning_curve(each))

    def _larger_in_a_tie(self, best: Option) -> Option:
        """The costliest whole net that affords as many images, and is within a standard error.

        A small sample often cannot tell nets apart, and the larger one has more to offer to harder
        images and later classes.
        """

        def ties(option: Option) -> bool:
            is_affordable = option.images >= best.images and option.seconds <= self.clock.left
            is_larger = option.image_seconds > _LARGER * best.image_seconds
            return is_affordable and is_larger and not is_clearly_worse(option.kernel, best.kernel)

        usual = (each for each in self.entrants if not is_detailed(each.net, self.load.size))
        whole = (self._option(entrant, len(entrant.kernels)) for entrant in usual)
        return max(filter(ties, whole), key=lambda option: option.image_seconds, default=best)
