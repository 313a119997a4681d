"""An experiment's results over time, and whether the latest is a regression or just noise."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, geometric_mean, stdev

import numpy as np

from resladder.analysis.arms import ArmRecords, finished_arms
from resladder.analysis.comparison import compare
from resladder.analysis.intervals import critical_value
from resladder.analysis.packing import shared_share
from resladder.analysis.pricing import Time, ratio_margin
from resladder.analysis.result import ArmResult
from resladder.analysis.uncertainty import Scores, are_paired, difference_margin
from resladder.store.records import RunState

WINDOW = 14
FEWEST_RUNS = 3
FALSE_ALARMS = 0.01
"""The share of checks in which noise may pass for a fall in accuracy, and for a slowdown."""
_LEAST_SHARED = 0.5
"""Runs are of one dataset if this share of their labelled test images is in both."""
_LEAST_TOP1_DROP = 0.01
_LEAST_SLOWDOWN = 1.25
_LEAST_SECONDS = 2.0


@dataclass(frozen=True)
class PastRun:
    state: RunState

    @cached_property
    def arms(self) -> dict[str, ArmResult]:
        return {arm.name: arm for arm in compare(self.state).arms}

    @property
    def settings(self) -> object:
        """Runs are comparable if these are equal. Seeds may differ: that is part of the noise."""
        ignored = ("seeds", "cluster", "name", "track", "promote")
        return {
            key: value for key, value in self.state.run.experiment.items() if key not in ignored
        }

    @cached_property
    def sketch(self) -> str | None:
        """Stands for its labelled test images. None if it has none, or did not record them."""
        return next(
            filter(None, (r.metrics.get("sketch") for r in self.state.records.values())), None
        )

    def has_data_of(self, other: "PastRun") -> bool:
        """Whether the two were scored on mostly the same images, or else read the same source."""
        if self.sketch and other.sketch:
            return shared_share(self.sketch, other.sketch) >= _LEAST_SHARED
        return self.state.run.experiment.get("data") == other.state.run.experiment.get("data")

    def document(self) -> dict[str, object]:
        run, arms = self.state.run, [arm.model_dump(mode="json") for arm in self.arms.values()]
        return {
            "name": run.name,
            "created": run.created.isoformat(),
            "status": self.state.status,
            "arms": arms,
        }


def runs_of(states: Sequence[RunState], name: str) -> list[PastRun]:
    """The runs of a schedule or an experiment, oldest first. Reruns are left out."""
    own = [state for state in states if state.run.series == name] or [
        state
        for state in states
        if state.run.experiment.get("name") == name and not state.run.parent
    ]
    return [PastRun(state) for state in own]


def dataset_numbers(history: Sequence[PastRun]) -> list[int]:
    """Which dataset each run is of, from 1. A dataset that grows a little at a time is one."""
    latest: list[PastRun] = []
    numbers = []
    for run in history:
        alike = [at for at, other in enumerate(latest) if run.has_data_of(other)]
        if not alike:
            latest.append(run)
        at = alike[-1] if alike else len(latest) - 1
        latest[at] = run if run.sketch else latest[at]
        numbers.append(at + 1)
    return numbers


def of_latest_dataset(history: Sequence[PastRun]) -> list[PastRun]:
    numbers = dataset_numbers(history)
    return [run for run, number in zip(history, numbers, strict=True) if number == numbers[-1]]


def regressions(history: Sequence[PastRun]) -> list[str]:
    """What is worse in the latest finished run than noise explains."""
    finished = [run for run in history if run.state.status not in ("pending", "running")]
    if not finished:
        return []
    *earlier, latest = finished
    if latest.state.status != "succeeded":
        return [f"{latest.state.run.name} did not succeed"]
    alike = [
        run
        for run in earlier
        if run.state.status == "succeeded"
        and run.settings == latest.settings
        and run.has_data_of(latest)
    ]
    before = [arm for run in alike[-WINDOW:] for arm in finished_arms(run.state.records)]
    arms = finished_arms(latest.state.records)
    return [
        f"{latest.state.run.name}, {arm.name}: {fault}"
        for arm in arms
        for fault in _faults(
            arm, [other for other in before if other.name == arm.name], FALSE_ALARMS / len(arms)
        )
    ]


def has_fallen(latest: Scores, earlier: Sequence[Scores], tail: float) -> bool:
    """Whether a fall is beyond the seeds and the test sample, and the earlier runs' scatter."""
    correct = [run.correct_SN for run in earlier if run.correct_SN is not None]
    pooled = replace(
        earlier[-1],
        by_seed=[top1 for run in earlier for top1 in run.by_seed],
        correct_SN=np.concatenate(correct) if are_paired(earlier) else None,
    )
    noise = difference_margin(latest, pooled, tail)
    scatter = _prediction_margin([run.mean for run in earlier], tail)
    return pooled.mean - latest.mean > max(noise, scatter, _LEAST_TOP1_DROP)


def has_slowed(latest: Time, earlier: Sequence[Time], tail: float) -> bool:
    """Whether a slowdown is beyond the clock's error, and the earlier runs' scatter."""
    means = [run.mean for run in earlier]
    usual = geometric_mean(means)
    noise = ratio_margin(latest, Time(means), tail)
    scatter = _prediction_margin([math.log(mean) for mean in means], tail)
    is_beyond = latest.mean / usual > max(math.exp(max(noise, scatter)), _LEAST_SLOWDOWN)
    return is_beyond and latest.mean - usual > _LEAST_SECONDS


def _faults(arm: ArmRecords, earlier: Sequence[ArmRecords], tail: float) -> Iterator[str]:
    scores = sorted((run.scores for run in earlier if run.scores), key=lambda run: run.mean)
    # An earlier regression would widen the scatter and hide the next one, so it is left out.
    if len(scores) > FEWEST_RUNS and has_fallen(scores[0], scores[1:], tail):
        del scores[0]
    if arm.scores and len(scores) >= FEWEST_RUNS and has_fallen(arm.scores, scores, tail):
        usual = fmean(run.mean for run in scores)
        yield f"{arm.result().split} top-1 fell to {arm.scores.mean:.2%} from a usual {usual:.2%}"

    times = sorted((r.clock for r in earlier if r.devices == arm.devices), key=lambda r: -r.mean)
    if len(times) > FEWEST_RUNS and has_slowed(times[0], times[1:], tail):
        del times[0]
    if len(times) >= FEWEST_RUNS and has_slowed(arm.clock, times, tail):
        usual = geometric_mean([run.mean for run in times])
        yield f"training took {arm.clock.mean:.1f} s, against a usual {usual:.1f} s"


def _prediction_margin(values: Sequence[float], tail: float) -> float:
    """How far one more value may fall from the mean of these."""
    count = len(values)
    return float(critical_value(count - 1, tail)) * stdev(values) * math.sqrt(1 + 1 / count)
