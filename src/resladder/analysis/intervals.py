"""Intervals for an accuracy on images that come in groups, such as one patient's slices.

A model tends to get a whole group right or wrong, so 400 images in 20 groups say far less than 400
unrelated ones. Every interval here treats the group as the thing that was drawn at random.
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Labels = NDArray[np.int64]
Bools = NDArray[np.bool_]

LEVEL = 0.9
"""The confidence level of every interval."""
TAIL = (1 - LEVEL) / 2
"""The chance that the truth lies beyond one end of an interval."""
_Z = NormalDist().inv_cdf(1 - TAIL)
_PRIOR_WEIGHT = 0.25
"""The variance of one image at 50%. So much evidence is assumed that groups err as one."""


def critical_value(freedom: Floats | float, tail: float) -> Floats:
    """The point that Student's t passes with probability `tail`."""
    from scipy.special import stdtrit  # Slow to import, and most commands never get here.

    return np.asarray(stdtrit(freedom, 1 - tail))


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """Wilson's interval for a share of `count` unrelated images. It stays valid near 0 and 1."""
    middle = share + _Z**2 / (2 * count)
    half = _Z * math.sqrt(share * (1 - share) / count + (_Z / (2 * count)) ** 2)
    scale = 1 + _Z**2 / count
    return max(0.0, (middle - half) / scale), min(1.0, (middle + half) / scale)


def effective_images(right_N: Bools, groups_N: Labels) -> float:
    """How many unrelated images would measure this accuracy as well (Korn and Graubard's count)."""
    images, share = len(right_N), float(right_N.mean())
    excess_G = group_sums(right_N - share, groups_N)
    if (groups := len(excess_G)) in (1, images):
        return groups
    as_if_equal = equal_groups(groups_N)
    grouped = (excess_G**2).sum() * groups / (groups - 1) + _PRIOR_WEIGHT * images / as_if_equal
    inflation = max(1.0, grouped / (images * share * (1 - share) + _PRIOR_WEIGHT))
    few_groups = (_Z / float(critical_value(max(1, as_if_equal - 1), TAIL))) ** 2
    return float(max(images / inflation * few_groups, 1))


def group_sums(values_N: Floats, groups_N: Labels) -> Floats:
    return np.bincount(np.unique(groups_N, return_inverse=True)[1], values_N).astype(float)


def equal_groups(groups_N: Labels) -> float:
    """The number of groups, counting for less if a few of them hold most images (Kish's count)."""
    sizes_G = np.unique(groups_N, return_counts=True)[1]
    return float(len(groups_N) ** 2 / (sizes_G**2).sum())
