"""Which of the trials so far promises the best model, and at which resolution."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from resladder.heads.kernels import is_clearly_worse
from resladder.models.families import AnyNet
from resladder.search.clock import Clock
from resladder.search.entrants import Entrant, Option, Workload, is_detailed
from resladder.search.pairs import Pairing
from resladder.search.pricing import price

_LARGER = 1.3
"""A net counts as larger than another if it costs this many times as much."""


class Standings:
    """They change as the clock runs, since less time affords fewer images."""

    def __init__(self, load: Workload, clock: Clock, nets: Sequence[AnyNet]) -> None:
        """`nets` has each net at rising resolutions."""
        self._load, self._clock, self._nets = load, clock, [*nets]
        self.entrants: list[Entrant] = []
        self.pairs: list[Entrant] = []
        """Those that gained on the sample."""
        self._close_pairs: list[tuple[Pairing, Entrant]] = []

    def add_pair(self, pairing: Pairing, tried: Entrant) -> None:
        if pair := pairing.judged(tried):
            self.pairs.append(pair)
        if pairing.is_close:
            self._close_pairs.append((pairing, tried))

    def best(self) -> Option:
        """Among the trials as they were made."""
        options = [option for entrant in self.entrants for option in self.options(entrant)]
        options += map(self._whole, self.pairs)
        if in_time := [option for option in options if option.seconds <= self._clock.left]:
            return min(in_time, key=lambda option: option.loss)
        # The budget cannot be kept, so it is the cheapest net that overruns it.
        cheapest = min(self.entrants, key=lambda entrant: entrant.seconds[-1])
        return price(cheapest, cheapest.kernels[-1].depth, self._load, self._clock)

    def favourite(self) -> Option:
        """The costliest whole net that affords as many images as the best, and ties with it.

        Untried resolutions count too. A small sample often cannot tell nets apart, and the larger
        one has more to offer to harder images and later classes.
        """
        resized = [*self._resized([*self.highest(), *self.pairs])]
        best = min([self.best(), *resized], key=lambda option: option.loss)

        def ties(option: Option) -> bool:
            is_affordable = option.images >= best.images and option.seconds <= self._clock.left
            is_larger = option.image_seconds > _LARGER * best.image_seconds
            is_behind = is_clearly_worse(option.promised, best.promised)
            return is_affordable and is_larger and not is_behind

        usual = (each for each in self.entrants if not is_detailed(each.net, self._load.size))
        singles = (each for each in resized if not each.entrant.partner_seconds)
        tying = filter(ties, [*map(self._whole, usual), *singles])
        largest = max(tying, key=lambda option: option.image_seconds, default=best)
        return self._partnered(self._sharpened(largest))

    def rule_out(self, net: AnyNet) -> None:
        """The net, or the first of the pair, cannot take its resolution."""
        size = self._load.size
        self._nets.remove(next(n for n in self._ladder(net) if n.side(size) == net.side(size)))

    def options(self, entrant: Entrant, growth: float = 1.0) -> list[Option]:
        """The deepest comes first, and so wins a tie."""
        depths = range(len(entrant.kernels), 0, -1)
        return [price(entrant, depth, self._load, self._clock, growth) for depth in depths]

    def highest(self) -> list[Entrant]:
        """Each net's highest trial up to the usual side."""
        usual = (each for each in self.entrants if not is_detailed(each.net, self._load.size))
        return [*{each.net.title: each for each in usual}.values()]

    def least_loss(self, entrants: Sequence[Entrant]) -> float:
        """That any of them promises in the time, whole and at any resolution."""
        options = [*map(self._whole, entrants), *self._resized(entrants)]
        in_time = (option.loss for option in options if option.seconds <= self._clock.left)
        return min(in_time, default=math.inf)

    def _resized(self, entrants: Sequence[Entrant]) -> Iterator[Option]:
        """Those that fit in the time, at their other usual resolutions. A partner keeps its own."""
        size, tried = self._load.size, [entrant.net for entrant in self.entrants]
        for entrant in (each for each in entrants if not is_detailed(each.net, size)):
            ladder = self._ladder(entrant.net)
            for net in ladder:
                other = entrant.resized(net.side(size), size, ladder[0].pixels(size))
                is_new = other.net != entrant.net and (other.partner_seconds or net not in tried)
                if is_new and (option := self._whole(other)).seconds <= self._clock.left:
                    yield option

    def _sharpened(self, option: Option) -> Option:
        """A single net that won by detail takes as many more pixels as cost it no image."""
        entrant, size = option.entrant, self._load.size
        if entrant.partner_seconds or not is_detailed(entrant.net, size):
            return option
        own, sides = entrant.net.side(size), [net.side(size) for net in self._ladder(entrant.net)]
        for side in (side for side in reversed(sides) if side > own):
            other = entrant.resized(side, size, entrant.net.pixels(size))
            sharper = price(other, option.depth, self._load, self._clock)
            if sharper.images >= option.images and sharper.seconds <= self._clock.left:
                # No gain from detail is usual, so it promises only what its trial did.
                return sharper._replace(entrant=replace(other, kernels=entrant.kernels))
        return option

    def _partnered(self, option: Option) -> Option:
        """Time that a single net leaves goes to a close rival, whatever the sample showed of both.

        A sample often misses their gain. The head weighs the two on far more images.
        """
        pairs = (
            self._whole(pair)
            for pairing, pair in self._close_pairs
            if option.entrant.net in (each.net for each in pairing)
        )
        in_time = (each for each in pairs if each.seconds <= self._clock.left)
        affordable = (each for each in in_time if each.images >= option.images)
        return min(affordable, key=lambda each: each.loss, default=option)

    def _ladder(self, net: AnyNet) -> list[AnyNet]:
        """Its resolutions up to the usual side, or else past it, as its own is."""
        size = self._load.size
        own = (other for other in self._nets if other.weights == net.weights)
        return [other for other in own if is_detailed(other, size) == is_detailed(net, size)]

    def _whole(self, entrant: Entrant) -> Option:
        return price(entrant, len(entrant.kernels), self._load, self._clock)
