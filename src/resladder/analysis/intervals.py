"""Intervals for an accuracy on images that come in groups, such as one patient's slices.

A model tends to get a whole group right or wrong, so 400 images in 20 groups say far less than 400
unrelated ones. Every interval here treats the group as the thing that was drawn at random.
"""

import math
from functools import cache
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
_PRIOR_GROUPS = 0.25
"""Until a few groups have erred, little shows how alike a group's images are. The estimate starts
from groups that err as one, with the weight of this many erring groups."""


def critical_value(freedom: Floats | float, tail: float) -> Floats:
    """The point that Student's t passes with probability `tail`."""
    points = [_student(float(f"{min(each, 1e6):.2g}"), tail) for each in np.ravel(freedom).tolist()]
    return np.reshape(points, np.shape(freedom))


@cache
def _student(freedom: float, tail: float) -> float:
    """SciPy has this, but an install for prediction has no SciPy.

    With t = sqrt(freedom) tan(angle), the angle's density is cos(angle) ** (freedom - 1).
    """
    edges = np.linspace(0, min(math.pi / 2, 9 / math.sqrt(freedom)), 2001)
    mass = np.append(0, (np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1)).cumsum())
    return math.sqrt(freedom) * math.tan(np.interp(1 - 2 * tail, mass / mass[-1], edges))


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
    measured = (excess_G**2).sum() * groups / (groups - 1) / (images * share * (1 - share) or 1)
    erring = as_if_equal * min(share, 1 - share)
    inflation = np.average([measured, images / as_if_equal], weights=[erring, _PRIOR_GROUPS])
    few_groups = (_Z / float(critical_value(max(1, as_if_equal - 1), TAIL))) ** 2
    return float(max(images / max(inflation, 1) * few_groups, 1))


def group_sums(values_N: Floats, groups_N: Labels) -> Floats:
    return np.bincount(np.unique(groups_N, return_inverse=True)[1], values_N).astype(float)


def equal_groups(groups_N: Labels) -> float:
    """The number of groups, counting for less if a few of them hold most images (Kish's count)."""
    sizes_G = np.unique(groups_N, return_counts=True)[1]
    return float(len(groups_N) ** 2 / (sizes_G**2).sum())
