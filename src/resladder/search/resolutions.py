"""The shapes and resolutions at which a pretrained net is tried."""

import math
from collections.abc import Sequence
from contextlib import suppress

from resladder.errors import BadInput
from resladder.heads.kernels import is_clearly_worse
from resladder.models.families import AnyNet
from resladder.models.family import Framing
from resladder.search.entrants import is_detailed
from resladder.search.trials import Trials

_FRAMINGS: tuple[Framing, ...] = ("keep", "squash", "crop")


def resolutions_of(net: AnyNet, sides: Sequence[int], size: int) -> list[AnyNet]:
    """The net with the pixels of a square of each side, for images stored at `size`.

    Past the usual side it sees no more than is stored, and pools so as to keep small details.
    A single side is the user's, and is not cut to the stored size.
    """

    def seeing(side: int) -> AnyNet:
        rung = net.at_resolution(side, size)
        return rung.for_head(keeps_detail=is_detailed(rung, size))

    if len(sides) == 1:
        return [seeing(sides[0])]
    ladder = []
    for side in map(net.longer_side, sides):
        if is_detailed(rung := seeing(side), size):
            rung = seeing(min(side, size))
            if not is_detailed(rung, size):
                break
        ladder.append(rung)
    return [*dict.fromkeys(ladder)] or [seeing(size)]


def choose_framing(net: AnyNet, aspect: float, sides: Sequence[int], trials: Trials) -> Framing:
    """Long images keep their shape, unless squashing or cropping to as many pixels does better."""
    ladders = (resolutions_of(net.framed(aspect, fit), sides, trials.size) for fit in _FRAMINGS)
    for rungs in zip(*ladders, strict=False):
        with suppress(BadInput):  # A net needs a shorter side of some pixels, or a square.
            entrants = (trials.frozen(rung, math.inf) for rung in rungs)
            kernels = {f: e.kernels[-1] for f, e in zip(_FRAMINGS, entrants, strict=True) if e}
            best = min(kernels, key=lambda fit: kernels[fit].loss)
            return best if is_clearly_worse(kernels["keep"], kernels[best]) else "keep"
    return "squash"
