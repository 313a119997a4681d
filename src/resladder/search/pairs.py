"""Which two frozen nets are worth trying under one head, and what they promise together."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from statistics import geometric_mean
from typing import NamedTuple

from resladder.models.families import AnyNet
from resladder.search.entrants import Entrant

_GAIN, _CLOSENESS_POWER = 0.25, 4
"""Two equally good nets may lose this share less together, and unequal ones gain far less."""
_SOME_GAIN, _CLOSE = 0.99, 1.3
_GAIN_POWER = 1.5
"""More images make more of a second net, so its gain on the sample counts by this power."""


class Pairing(NamedTuple):
    first: Entrant
    partner: Entrant
    """The cheaper of the two."""

    @property
    def is_close(self) -> bool:
        better, worse = sorted(entrant.corrected_loss for entrant in self)
        return worse <= _CLOSE * better

    @property
    def hoped_for(self) -> Entrant:
        """The two as one entrant, before they have been tried together."""
        first, depth = self.first, len(self.first.kernels)
        better, worse = sorted(entrant.corrected_loss for entrant in self)
        return replace(
            first,
            seconds=[first.seconds[-1] + self.partner.seconds_as_partner] * depth,
            partner_seconds=self.partner.seconds_as_partner,
            cached=[0] * depth,
            correction=better * (1 - _GAIN * (better / worse) ** _CLOSENESS_POWER) / first.loss,
        )

    def judged(self, pair: Entrant) -> Entrant | None:
        """The two as they were tried, or None if they add nothing to each other."""
        better = min(self, key=lambda entrant: entrant.loss)
        if (gain := pair.loss / better.loss) > _SOME_GAIN:
            return None
        correction = better.correction * gain ** (_GAIN_POWER - 1)
        weights = geometric_mean(entrant.weights for entrant in self)
        return replace(pair, correction=correction, weights=weights)


def pairings(
    firsts: Sequence[Entrant], partners: Sequence[Entrant], promise: Callable[[Pairing], float]
) -> list[Pairing]:
    """By their promise. Each partner meets each dearer net once, in that net's best trial."""
    best = dict[tuple[str, AnyNet], Pairing]()
    for pairing in sorted(map(Pairing._make, product(firsts, partners)), key=promise):
        first, partner = pairing
        if partner.net.title != first.net.title and partner.seconds[-1] <= first.seconds[-1]:
            best.setdefault((first.net.title, partner.net), pairing)
    return [*best.values()]
