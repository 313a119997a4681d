"""How much sooner a ladder reaches its accuracy than training at one size does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import stdev
from typing import Literal

import numpy as np

from resladder.analysis.intervals import LEVEL, TAIL, Floats
from resladder.analysis.pricing import Time, ratio_margin
from resladder.analysis.uncertainty import Noise, Scores
from resladder.schema import Model

Answer = Literal["pays", "even", "loses", "unclear"]
Bound = Literal["at least", "at most"]

EVEN = 1.25
"""An interval within this factor of 1, on both sides, is a tie."""
_STEPS_BETWEEN_BASELINES = 32


@dataclass(frozen=True)
class Measured:
    """What a speed-up needs to know of an arm."""

    name: str
    time: Time
    scores: Scores


class SpeedUp(Model):
    factor: float
    bound: Bound | None = None
    """Set if the ladder's accuracy lies outside the baselines' range."""
    spread: float | None = None
    """The standard deviation over the ladder's seeds, if none of them is a bound."""
    low: float | None = None
    high: float | None = None
    """The ends of the 90% interval. None where the baselines set no limit."""
    answer: Answer = "unclear"
    rival: str | None = None
    """The quickest baseline that is as accurate as the ladder, or else the most accurate."""
    priced: bool = False
    """Whether the times are steps at their measured costs, rather than the clock's."""

    def __str__(self) -> str:
        """A bound is given as its interval's one end, which is all that is shown to hold."""
        low, high = self.low, self.high
        if low and high:
            end = in_words(high)
            interval = f"{in_words(low).removesuffix(f' {end.split()[1]}')} to {end}"
        elif low:
            if self.bound:
                return f"at {'least' if low >= 1 else 'most'} {in_words(low)}"
            interval = f"{in_words(low)} or better"
        elif high:
            if self.bound:
                return f"at {'most' if high >= 1 else 'least'} {in_words(high)}"
            interval = f"{in_words(high)} or worse"
        else:
            return "undetermined"
        return f"{in_words(self.factor)} ({LEVEL:.0%} interval: {interval})"


def in_words(factor: float) -> str:
    times = max(factor, 1 / factor)
    return f"{times:.{2 if times < 1.3 else 1}f}× {'faster' if factor >= 1 else 'slower'}"


def speed_up(
    ladder: Measured,
    baselines: Sequence[Measured],
    tail: float = TAIL,
    projected: tuple[int, int] | None = None,
) -> SpeedUp:
    """The baselines' time for the ladder's accuracy, over the ladder's time, with its interval.

    The interval's low end is the longest time up to which the ladder is significantly more accurate
    than the baselines, and its high end the shortest from which it is significantly less so. Both
    are then widened by the error in timing. `projected` is passed to `Noise.projected`.
    """
    frontier = _frontier(baselines)
    noise = Noise.of([arm.scores for arm in (ladder, *frontier)])
    noise = noise.projected(*projected) if projected else noise
    seconds_B = np.array([arm.time.mean for arm in frontier])
    top1_B = np.array([arm.scores.mean for arm in frontier])
    longest, top1 = max(arm.time.mean for arm in baselines), ladder.scores.mean

    def factor(top1: float, seconds: float) -> tuple[float, Bound | None]:
        if top1 > top1_B[-1]:
            return longest / seconds, "at least"
        needed = math.exp(np.interp(top1, top1_B, np.log(seconds_B)))
        return needed / seconds, "at most" if top1 <= top1_B[0] else None

    # Row g of `mix_GB` is a point on the baselines' curve, as a blend of two neighbours.
    along_G = np.linspace(0, len(frontier) - 1, _STEPS_BETWEEN_BASELINES * (len(frontier) - 1) + 1)
    mix_GB = np.maximum(0, 1 - np.abs(along_G[:, None] - np.arange(len(frontier))))
    weights_GA = np.column_stack([np.ones(len(mix_GB)), -mix_GB])
    lead_G = top1 - mix_GB @ top1_B
    rival = next((arm for arm in frontier if arm.scores.mean >= top1), frontier[-1])
    timing = ratio_margin(ladder.time, rival.time, tail)

    # Accuracy flattens with time, so a straight line in log time runs below the true curve and
    # flatters the ladder. The low end allows for a curve that is straight in 1 / time.
    soonest_G = -np.log(mix_GB @ (1 / seconds_B))
    low = _interval_end(soonest_G, lead_G, noise.margin(weights_GA, tail), timing, longest)
    # A frontier that was picked from more baselines holds the luckiest of them.
    picked_from = len(baselines) if len(frontier) < len(baselines) else 1
    margin_G = noise.margin(weights_GA, tail / picked_from)
    mirrored_G = -(mix_GB @ np.log(seconds_B))
    high = _interval_end(mirrored_G[::-1], -lead_G[::-1], margin_G[::-1], timing, 1 / seconds_B[0])

    estimate, bound = factor(top1, ladder.time.mean)
    each = [
        factor(accuracy, max(seconds, 1e-9))
        for accuracy, seconds in zip(ladder.scores.by_seed, ladder.time.by_seed, strict=True)
    ]
    has_spread = len(each) > 1 and not any(seed_bound for _, seed_bound in each)
    low, high = low and low / ladder.time.mean, high and 1 / high / ladder.time.mean
    return SpeedUp(
        factor=estimate,
        bound=bound,
        spread=stdev(value for value, _ in each) if has_spread else None,
        low=low,
        high=high,
        answer=_answer(low or 0, high or math.inf),
        rival=rival.name,
        priced=ladder.time.by_round is not None,
    )


def _frontier(baselines: Sequence[Measured]) -> list[Measured]:
    """A baseline that is no more accurate than a quicker one would flatter the ladder."""
    frontier: list[Measured] = []
    for arm in sorted(baselines, key=lambda arm: (arm.time.mean, -arm.scores.mean)):
        if not frontier or arm.scores.mean > frontier[-1].scores.mean:
            frontier.append(arm)
    return frontier


def _interval_end(
    log_time_G: Floats, lead_G: Floats, margin_G: Floats, timing: float, last: float
) -> float | None:
    """The time up to which the lead exceeds its margin, less the timing's margin.

    It is `last` if the lead always does, and None if it does not even at the start.
    """

    def crossing(values_G: Floats) -> float:
        if (values_G > 0).all():
            return math.log(last)
        end = int((values_G <= 0).argmax())
        return float(np.interp(0, values_G[[end, end - 1]], log_time_G[[end, end - 1]]))

    if lead_G[0] <= margin_G[0]:
        return None
    centre = crossing(lead_G)
    return math.exp(centre - math.hypot(centre - crossing(lead_G - margin_G), timing))


def _answer(low: float, high: float) -> Answer:
    if low > 1:
        return "pays"
    if high < 1:
        return "loses"
    return "even" if low >= 1 / EVEN and high <= EVEN else "unclear"
