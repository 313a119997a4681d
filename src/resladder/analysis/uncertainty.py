"""How far a difference between arms' accuracies may be due to seeds and to the test sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

import numpy as np

from resladder.analysis.intervals import (
    TAIL,
    Bools,
    Floats,
    Labels,
    critical_value,
    equal_groups,
    group_sums,
)

_ASSUMED_SEED_NOISE = 0.04
"""With one seed, the deviation is taken as this times sqrt(p (1 - p)): two points at 50%."""


@dataclass(frozen=True)
class Scores:
    """One arm's accuracy on one split."""

    by_seed: Sequence[float]
    images: float | None = None
    """How many unrelated images the split is worth."""
    correct_SN: Bools | None = None
    """Which images each seed classified rightly, if that was recorded."""
    groups_N: Labels | None = None
    """Equal for related images. None if no two are related."""
    test_set: str | None = None
    """A digest of the labelled images. Scores are paired only if theirs are equal."""

    @property
    def mean(self) -> float:
        return fmean(self.by_seed)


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
    draws: float
    """The test split's size in things that were drawn apart: groups, or unrelated images."""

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

        if not are_paired(arms):
            draws = min(arm.images or np.inf for arm in arms)
            covariance_AA = np.diag(binomial_A) / draws
            return cls(seeds_A, variance_A, freedom_A, covariance_AA, np.zeros(len(arms)), draws)
        by_group = [_by_group(arm) for arm in arms]
        groups, groups_N = by_group[0].shape[1], arms[0].groups_N
        return cls(
            seeds_A,
            variance_A,
            freedom_A,
            np.atleast_2d(np.cov([seeds.mean(0) for seeds in by_group])) / groups,
            np.array([_interaction(seeds) for seeds in by_group]) / groups,
            groups if groups_N is None else equal_groups(groups_N),
        )

    def margin(self, weights_GA: Floats, tail: float = TAIL) -> Floats:
        """How far each of G weighted sums of the means may be off, by Welch's method."""
        squares_GA = weights_GA**2 / self.seeds_A
        seeds_G = squares_GA @ np.maximum(self.seed_variance_A - self.overlap_A, 0)
        sample_G = ((weights_GA @ self.sample_covariance_AA) * weights_GA).sum(-1)
        # One disputed draw is added, so that arms that agree on a few images are not held equal.
        variance_G = np.maximum(seeds_G + sample_G, 0) + self.draws**-2.0 + 1e-18
        doubt_G = ((squares_GA * self.seed_variance_A) ** 2 / self.freedom_A).sum(-1)
        doubt_G += sample_G**2 / max(self.draws - 1, 1)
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
            draws=self.draws * images_times,
        )


def difference_margin(first: Scores, second: Scores, tail: float = TAIL) -> float:
    """How far the difference between two mean accuracies may be off."""
    return float(Noise.of([first, second]).margin(np.array([1.0, -1.0]), tail))


def are_paired(arms: Sequence[Scores]) -> bool:
    """Whether all were scored on the same images, of two groups or more, and recorded each."""
    counts = {0 if arm.correct_SN is None else arm.correct_SN.shape[1] for arm in arms}
    is_same = len(counts) == 1 and len({arm.test_set for arm in arms}) == 1
    groups_N = arms[0].groups_N
    return is_same and min(counts) > 1 and (groups_N is None or len(np.unique(groups_N)) > 1)


def _by_group(arm: Scores) -> Floats:
    """S×G: each group's right answers beyond its seed's mean, per image of an average group."""
    assert arm.correct_SN is not None
    excess_SN: Floats = arm.correct_SN - arm.correct_SN.mean(1, keepdims=True)
    if arm.groups_N is None:
        return excess_SN
    excess_SG: Floats = np.array([group_sums(row, arm.groups_N) for row in excess_SN])
    excess_SG *= excess_SG.shape[1] / excess_SN.shape[1]
    return excess_SG


def _interaction(excess_SG: Floats) -> float:
    """The variance that is left when each group's mean over the seeds is taken out too."""
    seeds, groups = excess_SG.shape
    left_SG = excess_SG - excess_SG.mean(0)
    return float((left_SG**2).sum()) / max((seeds - 1) * (groups - 1), 1)
