"""The accuracy to expect on new images, from a test figure and the head's cross-validation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Expected:
    top1: float
    interval: tuple[float, float]
    basis: Literal["test", "cross-validation", "range"]
    note: str | None = None
    """For a range: both figures, and a request for the group."""


def expected(
    test: tuple[float, tuple[float, float]] | None,
    cross_validation: Mapping[str, Any] | None,
    *,
    is_own_test: bool,
) -> Expected | None:
    """`test` is a top-1 with its interval. `is_own_test` if the source came with that split."""
    if test:
        return Expected(*test, "test")
    if not cross_validation:
        return None
    top1 = cross_validation["top1"]
    margin = 1.645 * (top1 * (1 - top1) / cross_validation["groups"]) ** 0.5
    return Expected(top1, (max(0, top1 - margin), min(1, top1 + margin)), "cross-validation")
