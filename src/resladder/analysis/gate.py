"""The test of whether a candidate is clearly worse than the model that it would replace."""

from resladder.analysis.pairing import Difference, Pairs
from resladder.errors import ResladderError
from resladder.labels.text import by_name
from resladder.schema import Model

OVERALL_ALARMS = 0.04
CLASS_ALARMS = 0.01
"""The chances that an equal model is refused for its top-1, and for any one of its classes."""
LEAST_CLASS_FALL = 0.1
"""Equally good models trade a few points between classes, so a class must fall by more."""
_MOST_NAMED = 5


class Refused(ResladderError):
    """The gate found a model to be worse. The exit status is 1, and no engine tries again."""


class Judgement(Model):
    overall: Difference
    is_worse_overall: bool
    worse_classes: dict[str, Difference]
    """The greatest fall first."""

    @property
    def is_worse(self) -> bool:
        return self.is_worse_overall or bool(self.worse_classes)

    def lines(self) -> list[str]:
        classes = [f"class {name!r}: {found}" for name, found in self.worse_classes.items()]
        more = len(classes) - _MOST_NAMED
        rest = [f"and {more:,} more classes"] if more > 0 else []
        return [f"top-1: {self.overall}", *classes[:_MOST_NAMED], *rest]


def judge(pairs: Pairs, margin: float = 0) -> Judgement:
    """Whether the second model is worse than the first, by more than chance and `margin`."""

    def has_fallen(part: Pairs, least: float, alarms: float) -> bool:
        fall = part.first.mean() - part.second.mean()
        return bool(fall > least and fall > part.margin(alarms))

    parts = {name: pairs[has_N] for name, has_N in by_name(pairs.labels)}
    fallen = {
        name: part.difference()
        for name, part in parts.items()
        if has_fallen(part, max(margin, LEAST_CLASS_FALL), CLASS_ALARMS / len(parts))
    }
    return Judgement(
        overall=pairs.difference(),
        is_worse_overall=has_fallen(pairs, margin, OVERALL_ALARMS),
        worse_classes=dict(sorted(fallen.items(), key=lambda item: item[1].difference)),
    )
