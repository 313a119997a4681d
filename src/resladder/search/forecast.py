"""The error that a net should reach with more training, from a brief trial.

Errors fall as a power of the images shown. That power is small for photographs and large for signs
or digits, and the trial's own losses show which it is.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

SMALL_SIDE = 128
"""Up to this side, images lose little at the sizes at which a net is trained from scratch."""
_MOST_REPEATS = 8
_LEAST_POWER, _MOST_POWER, _MOST_POWER_IF_SMALL = 0.15, 0.3, 0.6
_ERROR_EXCESS = 0.08
"""An error falls by this much higher a power than a loss, which smoothed labels keep above zero."""


def worth(images: int, shown: float) -> float:
    """How many new images would teach a net as much as `shown` draws from these `images`."""
    return min(shown, images * math.sqrt(min(shown / images, _MOST_REPEATS)))


class Forecast(NamedTuple):
    error: float = math.inf
    """On held-out images, if it learned no more than in the trial."""
    taught: float = 1.0
    """The `worth` of what the trial showed it."""
    power: float = _LEAST_POWER

    def error_after(self, images: int, shown: float) -> float:
        return float(self.error * (worth(images, shown) / self.taught) ** -self.power)


def power_of(losses: Sequence[float], size: int) -> float:
    """From a trial's losses at even intervals, on images that are stored at `size`.

    Its first third goes to warming up. Detail that is lost by shrinking sets a floor to the error,
    which a brief trial does not reach, so only small images are trusted to go on steeply.
    """
    if not (third := len(losses) // 3):
        return _LEAST_POWER
    middle, last = fmean(losses[-2 * third : -third]), fmean(losses[-third:])
    time_ratio = (5 / 6) / (1 / 2)
    most = _MOST_POWER_IF_SMALL if size <= SMALL_SIDE else _MOST_POWER
    return min(max(math.log(middle / last, time_ratio) + _ERROR_EXCESS, _LEAST_POWER), most)
