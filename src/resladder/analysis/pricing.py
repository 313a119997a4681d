"""An arm's training time without the clock's drift: its steps times what a step costs."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

import numpy as np

from resladder.analysis.intervals import TAIL, Floats, critical_value
from resladder.store.records import StageRecord

# Standard deviations of a time's logarithm, which are close to shares of the time.
_PRICE_BIAS = 0.02
"""Between a step that is timed alone and one in training. More rounds do not shrink it."""
_CLOCK_BIAS = 0.05
"""Between arms that trained at different moments. More seeds do not shrink it."""
_CLOCK_NOISE = 0.15
"""The least that is assumed of one seed's time by the clock."""
_MEDIAN_ERROR = math.sqrt(math.pi / 2)
"""The standard error of a median, over that of a mean."""


@dataclass(frozen=True)
class Time:
    """One arm's training time."""

    by_seed: Sequence[float]
    by_round: Floats | None = None
    """If it is priced, its mean time at the costs of each round of timing."""

    @property
    def mean(self) -> float:
        return max(fmean(self.by_seed), 1e-9)


@dataclass(frozen=True)
class Price:
    time: Time
    flops: float | None


def price(seeds: Sequence[Sequence[StageRecord]], costs: Mapping[str, Any]) -> Price | None:
    """Prices each seed's stages at the timing stage's costs, or gives None if a step has none."""
    steps = [_steps(stages) for stages in seeds]
    if not all(counts and counts.keys() <= costs.keys() for counts in steps):
        return None
    steps_SK = np.array([[counts[key] for key in costs] for counts in steps])
    seconds_KR = _without_drift([cost["seconds"] for cost in costs.values()])
    upscaling_S = np.array([sum(map(_upscaling_seconds, stages)) for stages in seeds])
    flops_K = [cost.get("flops") for cost in costs.values()]
    used = [(count, each) for count, each in zip(steps_SK.mean(0), flops_K, strict=True) if count]
    return Price(
        Time(
            by_seed=(steps_SK @ np.median(seconds_KR, 1) + upscaling_S).tolist(),
            by_round=steps_SK.mean(0) @ seconds_KR + upscaling_S.mean(),
        ),
        float(sum(n * each for n, each in used)) if all(each for _, each in used) else None,
    )


def ratio_margin(first: Time, second: Time, tail: float = TAIL) -> float:
    """How far the logarithm of the ratio of two times may be off."""
    normal = float(critical_value(np.inf, tail))
    if first.by_round is None or second.by_round is None or len(first.by_round) < 2:
        return normal * math.hypot(_clock_error(first), _clock_error(second))
    ratios_R = np.log(first.by_round / second.by_round)
    error = _MEDIAN_ERROR * float(ratios_R.std(ddof=1)) / math.sqrt(len(ratios_R))
    return math.hypot(float(critical_value(len(ratios_R) - 1, tail)) * error, normal * _PRICE_BIAS)


def _clock_error(time: Time) -> float:
    logarithms = [math.log(max(seconds, 1e-9)) for seconds in time.by_seed]
    noise = max(_CLOCK_NOISE, stdev(logarithms) if len(logarithms) > 1 else 0)
    return math.hypot(_CLOCK_BIAS, noise / math.sqrt(len(logarithms)))


def _without_drift(seconds_KR: Sequence[Sequence[float]]) -> Floats:
    """Scales every round to the median round's pace. The ratios within a round are kept."""
    logarithms_KR = np.log(seconds_KR)
    pace_R = logarithms_KR.mean(0)
    steady_KR: Floats = np.exp(logarithms_KR - pace_R + np.median(pace_R))
    return steady_KR


def _steps(stages: Sequence[StageRecord]) -> Counter[str]:
    """Empty unless every stage that trains has counted its steps."""
    counts = [r.metrics.get("steps_by_cost") for r in stages if r.stage.kind in ("train", "learn")]
    return sum(map(Counter, counts), Counter()) if all(counts) else Counter()


def _upscaling_seconds(record: StageRecord) -> float:
    return float(record.metrics.get("train_seconds", 0)) if record.stage.kind == "upscale" else 0.0
