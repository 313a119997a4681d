"""Thresholds for "none of these" and "unsure", from images that the model did not learn from."""

from dataclasses import dataclass
from math import ceil
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from resladder.errors import BadInput

_MOST_SCORES = 5000


@dataclass(frozen=True)
class Precision:
    """Of the answers with at least `confidence`, the share `target` is expected to be right."""

    target: float
    confidence: float
    answered: float
    """The share of held-out images that reach `confidence`."""

    def __str__(self) -> str:
        return (
            f"for {100 * self.target:g}% precision, an answer needs a confidence of "
            f"{self.confidence:.4f}, which {self.answered:.1%} of held-out images reach"
        )


@dataclass(frozen=True)
class HeldOutScores:
    """Three sorted lists of rounded numbers, so that no entry describes one image."""

    right: list[float]
    """The confidences of the right answers."""
    wrong: list[float]
    familiarity: list[float]

    @classmethod
    def of(
        cls, confidence_N: NDArray[Any], correct_N: NDArray[Any] | None, familiarity_N: NDArray[Any]
    ) -> Self:
        """Without `correct_N`, no precision can be set."""

        def listed(values: NDArray[Any]) -> list[float]:
            kept = np.sort(values)[:: ceil(len(confidence_N) / _MOST_SCORES) or 1]
            return [float(f"{value:.4g}") for value in kept.tolist()]

        if correct_N is None:
            return cls([], [], listed(familiarity_N))
        right, wrong = confidence_N[correct_N], confidence_N[~correct_N]
        return cls(listed(right), listed(wrong), listed(familiarity_N))

    def unknown_below(self, share: float) -> float:
        """At most `share` of new images of the known classes are less familiar, on average."""
        if not 0 < share < 1:
            raise BadInput(f"--unknown is a share between 0 and 1, such as 0.05, not {share:g}")
        rank = int(share * (len(self.familiarity) + 1))
        if not rank:
            raise BadInput(
                f"--unknown {share:g} needs {ceil(1 / share) - 1:,} held-out images, and the "
                f"model has {len(self.familiarity):,}. Give a larger share"
            )
        return self.familiarity[rank - 1]

    def precision(self, target: float) -> Precision:
        """The lowest threshold that reaches `target` with one more wrong answer counted.

        Without that extra error, a threshold chosen by luck would fall short on new images.
        """
        if not 0 < target < 1:
            raise BadInput(f"--precision is a share between 0 and 1, such as 0.99, not {target:g}")
        levels = np.unique([*self.right, *self.wrong])
        right, wrong = (len(s) - np.searchsorted(s, levels) for s in (self.right, self.wrong))
        reached = right / (right + wrong + 1)
        count = len(self.right) + len(self.wrong)
        if not (reached >= target).any():
            raise BadInput(
                f"--precision {target:g} is out of reach: the model's {count:,} held-out images "
                f"support at most {np.floor(1000 * reached.max(initial=0)) / 1000:g}"
            )
        at = np.argmax(reached >= target)
        return Precision(target, float(levels[at]), float((right[at] + wrong[at]) / count))
