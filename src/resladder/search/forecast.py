"""The error that a net should reach with more time, from a brief trial of training it.

Errors fall as a power of the time. That power is small for photographs and large for signs or
digits, and the trial's own losses show which it is.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

_POWERS = 0.15, 0.6
_ERROR_EXCESS = 0.08
"""An error falls by this much higher a power than a loss, which smoothed labels keep above zero."""


class Forecast(NamedTuple):
    error: float = math.inf
    """On held-out images, after the trial."""
    seconds: float = 1.0
    """That the trial took."""
    losses: Sequence[float] = ()
    """On its training batches, at even intervals."""

    def error_after(self, seconds: float) -> float:
        return self.error * (seconds / self.seconds) ** -self.power if seconds > 0 else math.inf

    @property
    def power(self) -> float:
        """From the middle third of the trial to the last. The first goes to warming up."""
        least, most = _POWERS
        if not (third := len(self.losses) // 3):
            return least
        middle, last = fmean(self.losses[-2 * third : -third]), fmean(self.losses[-third:])
        time_ratio = (5 / 6) / (1 / 2)
        return min(max(math.log(middle / last, time_ratio) + _ERROR_EXCESS, least), most)
