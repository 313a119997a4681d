"""From a label's confidences to its precision and recall, and to the threshold that gives it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]
USUAL_THRESHOLD = 0.5


class Curve(NamedTuple):
    """One label's figures at each distinct confidence, from the highest down."""

    precision: Values
    recall: Values

    @classmethod
    def of(cls, scores_N: Values, has_N: Values, weights_N: Values | None = None) -> Self | None:
        """None if no image has the label."""
        weights_N = np.ones(len(has_N)) if weights_N is None else weights_N
        levels_N = np.unique(-scores_N, return_inverse=True)[1]
        given, found = (np.bincount(levels_N, w).cumsum() for w in (weights_N, weights_N * has_N))
        return cls(found / np.maximum(given, 1e-30), found / found[-1]) if found.any() else None

    @property
    def average_precision(self) -> float:
        return min(1.0, float(np.diff(self.recall, prepend=0) @ self.precision))

    @property
    def threshold(self) -> float:
        """Half the best F1, which is the best threshold for calibrated confidences.

        It varies far less with the sample than the place of the curve's peak does.
        """
        halves = self.precision * self.recall / np.maximum(self.precision + self.recall, 1e-30)
        return round(float(halves.max()), 4)


def chosen_thresholds(curves: Iterable[Curve | None]) -> tuple[float, ...]:
    return tuple(curve.threshold if curve else USUAL_THRESHOLD for curve in curves)


def certainty(confidences_NK: Values, thresholds: Sequence[float] | None) -> Values:
    """The chance that an image's whole answer is right. With no thresholds, that is one class."""
    if thresholds is None:
        return np.asarray(confidences_NK.max(-1))
    is_given_NK = confidences_NK >= np.array(thresholds)
    return np.asarray(np.where(is_given_NK, confidences_NK, 1 - confidences_NK).prod(-1))
