"""Each arm's figures, from the records of its stages."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev
from typing import Any

import numpy as np

from resladder.analysis.expected import expected
from resladder.analysis.intervals import TAIL, critical_value, wilson_interval
from resladder.analysis.packing import unpack_correct, unpack_groups
from resladder.analysis.pricing import Price, Time, price
from resladder.analysis.result import ArmResult
from resladder.analysis.uncertainty import Scores
from resladder.experiment.specs import ArmKind, DatasetSpec, ReportSpec, Trial
from resladder.models.families import Net
from resladder.store.records import StageRecord

_LEARNING_KINDS = ("select", "features", "train", "learn")


@dataclass(frozen=True)
class ArmRecords:
    """An arm's finished trials, and the records of the run that they belong to."""

    trials: Sequence[Trial]
    records: Mapping[str, StageRecord]
    costs: Mapping[str, Any]
    """The timing stage's costs of a step. Empty if there are none."""

    @property
    def name(self) -> str:
        return self.trials[0].arm

    @property
    def kind(self) -> ArmKind:
        return self.trials[0].kind

    @property
    def seeds(self) -> list[list[StageRecord]]:
        return [stages_of(trial, self.records) for trial in self.trials]

    @property
    def evaluations(self) -> list[dict[str, Any]]:
        return [self.records[trial.evaluation].metrics for trial in self.trials]

    @property
    def final_net(self) -> tuple[Net, int] | None:
        """The net and size that it ends in, if its model is a train stage's."""
        rung = getattr(self.records[self.trials[0].model].stage.spec, "rung", None)
        return (rung.net, rung.size) if rung else None

    @property
    def devices(self) -> tuple[str, ...]:
        """A processor that did some of the work in bfloat16 and some in float32 counts once."""
        trained = (r for stages in self.seeds for r in stages if r.stage.kind in _LEARNING_KINDS)
        used = {record.device or "" for record in trained}
        exact = {each.replace("bfloat16", "float32") for each in used if "bfloat16" in each}
        return tuple(sorted(used - exact))

    @property
    def clock(self) -> Time:
        return Time([_total(stages, "train_seconds") for stages in self.seeds])

    @cached_property
    def price(self) -> Price | None:
        return price(self.seeds, self.costs)

    @cached_property
    def scores(self) -> Scores | None:
        evaluations = self.evaluations
        if not all("top1" in e for e in evaluations):
            return None
        correct = [unpack_correct(e["correct"], e["images"]) for e in evaluations if "correct" in e]
        test_sets = {(e.get("images"), e.get("test_set")) for e in evaluations}
        is_whole, first = len(correct) == len(evaluations) and len(test_sets) == 1, evaluations[0]
        return Scores(
            [e["top1"] for e in evaluations],
            self._effective_images(),
            np.array(correct) if is_whole else None,
            unpack_groups(first["group_of"]) if "group_of" in first else None,
            first.get("test_set"),
        )

    @property
    def val_scores(self) -> Scores | None:
        top1s = [e["val_top1"] for e in self.evaluations if "val_top1" in e]
        is_whole = len(top1s) == len(self.trials)
        return Scores(top1s, self._effective_images("val_")) if is_whole else None

    @property
    def rung_scores(self) -> dict[int, Scores]:
        by_size = defaultdict(list)
        for stages in self.seeds:
            rungs = (rung for record in stages for rung in record.metrics.get("rungs", ()))
            for size, top1 in {rung["size"]: rung.get("top1") for rung in rungs}.items():
                if top1 is not None:
                    by_size[size].append(top1)
        images = self._effective_images("val_" if self._rungs_are_on_val else "")
        return {size: Scores(top1s, images) for size, top1s in sorted(by_size.items())}

    @property
    def is_above_chance(self) -> bool:
        """Whether most of its seeds are. Format 1 left that to be worked out from top-1."""
        classes = self._dataset_metrics.get("classes")

        def is_above(e: Mapping[str, Any]) -> bool:
            if "above_chance" in e or not (classes and e.get("images")):
                return bool(e.get("above_chance", True))
            return bool(wilson_interval(e["top1"], e["images"])[0] > 1 / classes)

        return fmean(map(is_above, self.evaluations)) > 0.5

    @property
    def learned_by_validation(self) -> bool:
        """Whether most of its seeds are above chance on the split that its rungs are scored on."""
        if not self._rungs_are_on_val:
            return self.is_above_chance
        return fmean(e.get("val_above_chance", True) for e in self.evaluations) > 0.5

    def latest(self, metric: str) -> Any:
        """A metric of the first seed's last stage that has it, or None."""
        stages = reversed(self.seeds[0])
        return next((r.metrics[metric] for r in stages if metric in r.metrics), None)

    def result(self) -> ArmResult:
        evaluations, count = self.evaluations, len(self.trials)
        records = [record for stages in self.seeds for record in stages]
        is_held_out = self._dataset and self._dataset.data.holdout
        split = evaluations[0].get("split", "holdout" if is_held_out else "test")

        def mean(metric: str) -> float | None:
            values = [e[metric] for e in evaluations if e.get(metric) is not None]
            return fmean(values) if values else None

        measured, interval = mean("top1"), self.scores and _interval(self.scores)
        validated = self.latest("cross_validation")
        told = expected(
            (measured, interval) if measured is not None and interval else None,
            validated,
            is_own_test="test" not in self._dataset_metrics.get("drawn", ()),
        )
        batches = zip(*(e.get("after_batch", ()) for e in evaluations), strict=True)
        return ArmResult(
            name=self.name,
            kind=self.kind,
            split=split,
            top1=told.top1 if told else measured,
            top1_interval=told.interval if told else None,
            basis=told.basis if told else "test",
            basis_note=told.note if told else None,
            measured_top1=measured,
            cross_validation=validated,
            top5=mean("top5"),
            balanced_accuracy=mean("balanced_accuracy"),
            macro_f1=mean("macro_f1"),
            mean_average_precision=mean("mean_average_precision"),
            micro_f1=mean("micro_f1"),
            val_top1=mean("val_top1"),
            val_balanced_accuracy=mean("val_balanced_accuracy"),
            train_seconds=_total(records, "train_seconds") / count,
            priced_seconds=self.price and self.price.time.mean,
            flops=self.price and self.price.flops,
            setup_seconds=_total(records, "setup_seconds") / count,
            eval_seconds=_total(records, "eval_seconds") / count,
            top1_spread=stdev(self.scores.by_seed) if self.scores and count > 1 else None,
            seeds=count,
            test_images=evaluations[0].get("images"),
            test_groups=evaluations[0].get("groups"),
            left_out=evaluations[0].get("left_out", 0),
            rungs={size: scores.mean for size, scores in self.rung_scores.items()},
            rungs_split="val" if self._rungs_are_on_val else split,
            after_batch=tuple(map(fmean, batches)),
            forgetting=mean("forgetting"),
            retention=self.records[self.trials[0].model].metrics.get("retention"),
            devices=self.devices,
        )

    def _effective_images(self, prefix: str = "") -> float | None:
        """Runs before format 3 knew no groups, so there every image counts."""
        each = (
            e.get(f"{prefix}effective_images", e.get(f"{prefix}images")) for e in self.evaluations
        )
        return fmean(counts) if (counts := [*filter(None, each)]) else None

    @property
    def _dataset_metrics(self) -> dict[str, Any]:
        return self.records["dataset"].metrics if self._dataset else {}

    @property
    def _dataset(self) -> DatasetSpec | None:
        spec = record.stage.spec if (record := self.records.get("dataset")) else None
        return spec if isinstance(spec, DatasetSpec) else None

    @property
    def _rungs_are_on_val(self) -> bool:
        return any(r.metrics.get("split") == "val" for r in self.seeds[0] if "rungs" in r.metrics)


def stages_of(trial: Trial, records: Mapping[str, StageRecord]) -> list[StageRecord]:
    """A trial's stages, less the skipped ones, whose records only repeat an earlier stage's."""
    return [records[name] for name in trial.stages if records[name].status != "skipped"]


def report_spec(records: Mapping[str, StageRecord]) -> ReportSpec | None:
    specs = (record.stage.spec for record in records.values())
    return next((spec for spec in specs if isinstance(spec, ReportSpec)), None)


def finished_arms(records: Mapping[str, StageRecord]) -> list[ArmRecords]:
    """In the experiment's order. Trials with a stage that is unfinished or stale are left out."""
    if (spec := report_spec(records)) is None:
        return []
    current = {name for name, record in records.items() if record.is_current}
    timing = spec.timing
    costs = records[timing].metrics["costs"] if timing and timing in current else {}
    by_arm: dict[str, list[Trial]] = {trial.arm: [] for trial in spec.trials}
    for trial in spec.trials:
        if current >= {*trial.stages, trial.model, trial.evaluation}:
            by_arm[trial.arm].append(trial)
    return [ArmRecords(trials, records, costs) for trials in by_arm.values() if trials]


def _total(stages: Iterable[StageRecord], metric: str) -> float:
    return float(sum(record.metrics.get(metric, 0) for record in stages))


def _interval(scores: Scores) -> tuple[float, float] | None:
    if not scores.images:
        return None
    mean, count, seeds = scores.mean, len(scores.by_seed), 0.0
    if count > 1:
        seeds = float(critical_value(count - 1, TAIL)) * stdev(scores.by_seed) / math.sqrt(count)
    below, above = (math.hypot(end - mean, seeds) for end in wilson_interval(mean, scores.images))
    return max(0.0, mean - below), min(1.0, mean + above)
