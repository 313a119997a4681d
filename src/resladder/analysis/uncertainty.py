"""How far a difference between arms' accuracies may be due to seeds and to the test sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

import numpy as np
from numpy.typing import NDArray

from resladder.analysis.metrics import LEVEL, Floats

TAIL = (1 - LEVEL) / 2
"""The chance that the truth lies beyond one end of an interval."""
_ASSUMED_SEED_NOISE = 0.04
"""With one seed, the deviation is taken as this times sqrt(p (1 - p)): two points at 50%."""


@dataclass(frozen=True)
class Scores:
    """One arm's accuracy on one split."""

    by_seed: Sequence[float]
    images: int | None = None
    correct_SN: NDArray[np.bool_] | None = None
    """Which images each seed classified rightly, if that was recorded."""

    @property
    def mean(self) -> float:
        return fmean(self.by_seed)


def critical_value(freedom: Floats | float, tail: float) -> Floats:
    """The point that Student's t passes with probability `tail`."""
    from scipy.special import stdtrit  # Slow to import, and most commands never get here.

    return np.asarray(stdtrit(freedom, 1 - tail))


@dataclass(frozen=True)
class Noise:
    """The variance of the mean accuracies of A arms, by its source."""

    seeds_A: Floats
    seed_variance_A: Floats
    """Of one seed's accuracy."""
    freedom_A: Floats
    """The degrees of freedom behind that variance. Infinite where it is assumed."""
    sample_covariance_AA: Floats
    """From the draw of test images. Arms err on the same images, so much of it cancels."""
    overlap_A: Floats
    """The part of a seed's variance that is luck on single images. Both sources count it."""
    images: float

    @classmethod
    def of(cls, arms: Sequence[Scores]) -> Self:
        seeds_A = np.array([len(arm.by_seed) for arm in arms], float)
        means_A = np.array([arm.mean for arm in arms])
        binomial_A = means_A * (1 - means_A)
        variance_A = np.array([np.var(a.by_seed, ddof=len(a.by_seed) > 1) for a in arms])
        freedom_A, is_single = seeds_A - 1, seeds_A == 1
        if variance_A.max() > 1e-12:
            noisiest = variance_A.argmax()
            variance_A[is_single], freedom_A[is_single] = variance_A[noisiest], freedom_A[noisiest]
        else:
            variance_A[is_single] = _ASSUMED_SEED_NOISE**2 * binomial_A[is_single]
            freedom_A[is_single] = np.inf

        images = min(arm.images or np.inf for arm in arms)
        correct = [arm.correct_SN for arm in arms if arm.correct_SN is not None]
        if len(correct) == len(arms) and {c.shape[1] for c in correct} == {images} and images > 1:
            covariance_AA = np.atleast_2d(np.cov([seeds.mean(0) for seeds in correct]))
            overlap_A = np.array([_interaction(seeds) for seeds in correct])
        else:
            covariance_AA, overlap_A = np.diag(binomial_A), np.zeros(len(arms))
        return cls(
            seeds_A, variance_A, freedom_A, covariance_AA / images, overlap_A / images, images
        )

    def margin(self, weights_GA: Floats, tail: float = TAIL) -> Floats:
        """How far each of G weighted sums of the means may be off, by Welch's method."""
        squares_GA = weights_GA**2 / self.seeds_A
        seeds_G = squares_GA @ np.maximum(self.seed_variance_A - self.overlap_A, 0)
        sample_G = ((weights_GA @ self.sample_covariance_AA) * weights_GA).sum(-1)
        # One disputed image is added, so that arms that agree on a few images are not held equal.
        variance_G = np.maximum(seeds_G + sample_G, 0) + self.images**-2.0 + 1e-18
        doubt_G = ((squares_GA * self.seed_variance_A) ** 2 / self.freedom_A).sum(-1)
        doubt_G += sample_G**2 / max(self.images - 1, 1)
        freedom_G = np.maximum(variance_G**2 / (doubt_G + 1e-45), 1)
        margin_G: Floats = critical_value(freedom_G, tail) * np.sqrt(variance_G)
        return margin_G

    def projected(self, seeds: int, images_times: int = 1) -> Self:
        """The noise to expect with at least this many seeds, and a larger test split."""
        seeds_A = np.maximum(self.seeds_A, seeds)
        averaged_out_AA = np.diag(self.overlap_A * (1 / self.seeds_A - 1 / seeds_A))
        overlap_A = self.overlap_A / images_times
        return replace(
            self,
            seeds_A=seeds_A,
            seed_variance_A=np.maximum(self.seed_variance_A - self.overlap_A, 0) + overlap_A,
            freedom_A=np.maximum(seeds_A - 1, 1),
            sample_covariance_AA=(self.sample_covariance_AA - averaged_out_AA) / images_times,
            overlap_A=overlap_A,
            images=self.images * images_times,
        )


def difference_margin(first: Scores, second: Scores, tail: float = TAIL) -> float:
    """How far the difference between two mean accuracies may be off."""
    return float(Noise.of([first, second]).margin(np.array([1.0, -1.0]), tail))


def _interaction(correct_SN: NDArray[np.bool_]) -> float:
    """The variance that is left when each seed's and each image's mean is taken out."""
    seeds, images = correct_SN.shape
    left_SN = correct_SN - correct_SN.mean(0)
    left_SN -= left_SN.mean(1, keepdims=True)
    return float((left_SN**2).sum()) / max((seeds - 1) * (images - 1), 1)
