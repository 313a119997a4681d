"""The accuracy to expect on new images, from a test figure and the head's cross-validation."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal

from resladder.analysis.intervals import TAIL, critical_value, wilson_interval

Interval = tuple[float, float]

_Z = NormalDist().inv_cdf(1 - TAIL)
_FOLD_INFLATION = 1.5
"""Folds share their training images, so cross-validation varies more than independent tests."""
_SLIGHT = 0.05
"""Leaving out any look-alikes costs some accuracy. A fall of this much is no sign of a leak."""
_REACH = 0.14
"""How far the accuracy on new scenes is taken to lie, at most, from that with scenes left out."""


@dataclass(frozen=True)
class Expected:
    top1: float
    interval: Interval
    basis: Literal["test", "cross-validation", "range"]
    """Cross-validation is pooled with the test split, if there is one."""
    note: str | None = None
    """For a range: both figures, and a request for the group."""


def expected(
    test: tuple[float, Interval] | None,
    cross_validation: Mapping[str, Any] | None,
    *,
    is_own_test: bool,
) -> Expected | None:
    """`test` is a top-1 with its interval. `is_own_test` if the source came with that split.

    A source's own test split defines what new images are like, so its figure stands. One that was
    drawn from the training images shares their scenes, as the folds of cross-validation do.
    """
    if not cross_validation or (test and is_own_test):
        return Expected(*test, "test") if test else None
    figures = [(test[0], _count_of_test(*test))] if test else []
    # A trained net's folds are only its few held-out images, by which it was also chosen.
    if not (test and cross_validation.get("tuned")):
        figures.append((cross_validation["top1"], _count_of_folds(cross_validation)))
    count = sum(count for _, count in figures)
    top1 = sum(share * count for share, count in figures) / count
    low, high = wilson_interval(top1, count)

    fall = max(0.0, cross_validation["top1"] - cross_validation["kin_top1"])
    apart = max(0.0, top1 - fall)
    if fall <= _SLIGHT:
        return Expected(top1, (min(low, apart), high), "cross-validation")
    least, most = wilson_interval(apart, min(count, cross_validation["kin_groups"]))
    least = max(0.0, min(least, apart - min(fall / 2, _REACH)))
    note = (
        f"Many images seem to show the same scenes. Top-1 is {top1:.1%} on scenes like those it "
        f"learned from, and should be about {apart:.1%} on new ones. To settle it, say which "
        "images belong together with data.group_column or data.group_pattern, or give a test split "
        "of new scenes."
    )
    return Expected(apart, (least, max(most, min(high, apart + _REACH))), "range", note)


def _count_of_folds(folds: Mapping[str, Any]) -> float:
    """How many unrelated test images would measure the accuracy as well as the folds did."""
    top1, groups, variance = folds["top1"], folds["groups"], folds.get("variance")
    is_measured = variance and 1e-6 < top1 < 1 - 1e-6
    count = min(folds["images"], top1 * (1 - top1) / variance) if is_measured else groups
    few_groups = (_Z / float(critical_value(max(1, groups - 1), TAIL))) ** 2
    return float(max(count, 1) * few_groups / _FOLD_INFLATION)


def _count_of_test(top1: float, interval: Interval) -> float:
    """The number of images for which Wilson's interval would reach as far."""
    end = max(interval, key=lambda end: abs(end - top1))
    return _Z**2 * end * (1 - end) / (end - top1) ** 2
