"""Which two frozen nets are worth trying under one head, and what they promise together."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from typing import NamedTuple

from resladder.models.families import AnyNet
from resladder.search.entrants import Entrant, is_detailed

_GAIN, _CLOSENESS_POWER = 0.25, 4
"""Two equally good nets usually lose this share less together, and unequal ones gain far less."""


class Pairing(NamedTuple):
    first: Entrant
    partner: Entrant
    """The cheaper of the two."""

    @property
    def usual_loss(self) -> float:
        better, worse = sorted(entrant.corrected_loss for entrant in self)
        return float(better * (1 - _GAIN * (better / worse) ** _CLOSENESS_POWER))

    @property
    def expected(self) -> Entrant:
        """The two as one entrant, before they have been tried together."""
        first, depth = self.first, len(self.first.kernels)
        return replace(
            first,
            seconds=[first.seconds_with(self.partner)] * depth,
            cached=[0] * depth,
            correction=self.usual_loss / first.loss,
        )


def pairings(
    tried: Sequence[Entrant], untried: Sequence[Entrant], promise: Callable[[Pairing], float]
) -> list[Pairing]:
    """By their promise. Each partner meets each dearer net once, at that net's best resolution."""
    by_cost = sorted([*tried, *untried], key=lambda entrant: -entrant.seconds[-1])
    partners, best = {entrant.net for entrant in tried}, dict[tuple[str, AnyNet], Pairing]()
    for pairing in sorted(map(Pairing._make, combinations(by_cost, 2)), key=promise):
        title, partner = pairing.first.net.title, pairing.partner.net
        if partner in partners and partner.title != title:
            best.setdefault((title, partner), pairing)
    return [*best.values()]


def in_between(tried: Sequence[Entrant], ladder: Sequence[AnyNet], size: int) -> Iterator[Entrant]:
    """The resolutions between a net's usual trials, with the cost and loss that those suggest.

    Its higher trial often takes all the time that there is, and so leaves none for a partner.
    """
    usual = [each for each in tried if each.net in ladder and not is_detailed(each.net, size)]
    for low, high in pairwise(usual):
        fewest, most = low.net.pixels(size), high.net.pixels(size)
        for net in ladder[ladder.index(low.net) + 1 : ladder.index(high.net)]:
            share = (net.pixels(size) - fewest) / (most - fewest)
            power = math.log(net.pixels(size) / fewest, most / fewest)
            fall = (high.corrected_loss / low.corrected_loss) ** power
            costs = zip(low.seconds, high.seconds, strict=True)
            seconds = [cheap + share * (dear - cheap) for cheap, dear in costs]
            yield replace(low, net=net, seconds=seconds, correction=low.correction * fall)
