"""How much sooner a ladder reaches its accuracy than training from scratch does."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Literal, NamedTuple

from resladder.schema import Model


class Point(NamedTuple):
    seconds: float
    top1: float


class SpeedUp(Model):
    factor: float
    bound: Literal["at least", "at most"] | None = None
    """Set if the ladder's accuracy lies outside the baselines' range."""
    spread: float | None = None
    """The standard deviation over the ladder's seeds, if none of them is a bound."""

    def __str__(self) -> str:
        spread = "" if self.spread is None else f" ± {self.spread:.2f}"
        return f"{self.bound or ''} {self.factor:.2f}×{spread}".strip()


def speed_up(ladder: Point, baselines: Iterable[Point]) -> SpeedUp:
    """Interpolates accuracy against log time among the baselines.

    A baseline that is no more accurate than a quicker one is left out: it would flatter the ladder.
    """
    frontier: list[Point] = []
    for point in sorted(baselines):
        if not frontier or point.top1 > frontier[-1].top1:
            frontier.append(point)
    for low, high in pairwise(frontier):
        if low.top1 <= ladder.top1 <= high.top1:
            along = (ladder.top1 - low.top1) / (high.top1 - low.top1)
            seconds = low.seconds * math.exp(along * math.log(high.seconds / low.seconds))
            return SpeedUp(factor=seconds / ladder.seconds)
    if ladder.top1 > frontier[-1].top1:
        return SpeedUp(factor=frontier[-1].seconds / ladder.seconds, bound="at least")
    return SpeedUp(factor=frontier[0].seconds / ladder.seconds, bound="at most")
