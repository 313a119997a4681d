"""From an experiment and a sweep's space to the runs of each trial."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from resladder.errors import BadInput
from resladder.experiment import Experiment
from resladder.experiment.loading import revise
from resladder.experiment.plan import make_plan
from resladder.experiment.specs import ReportSpec, Stage
from resladder.experiment.sweep import Dimension, Sweep
from resladder.runs.drafts import Draft, new_run
from resladder.store.sweeps import SweepRecord

VAL_SHARE = 0.1
_DECIDE_THE_SCORING = (
    "data data.source data.val_share data.test_share data.holdout data.split_seed seeds"
).split()


def prepare(experiment: Experiment, sweep: Sweep) -> tuple[Experiment, Sweep]:
    """Keep one arm, ask for a validation split, and check every dimension against the plan."""
    if not sweep.space:
        raise BadInput(
            "there is nothing to search. Pass --space, as in --space solver.rate=log:0.001..1, "
            "or add a sweep block to the experiment"
        )
    arm = sweep.arm or max(experiment.arms, key=lambda name: len(experiment.arms[name].rungs))
    if arm not in experiment.arms:
        raise BadInput(f"sweep.arm: there is no arm {arm!r}. Choose from {list(experiment.arms)}")
    for other, path in product(experiment.arms.keys() - {arm}, sweep.space):
        if f"{path}.".startswith(f"arms.{other}."):
            raise BadInput(
                f"sweep.space.{path}: the arm being tuned is {arm!r}. Pass --arm {other}"
            )
    fields = experiment.written() | {"arms": {arm: experiment.written()["arms"][arm]}}
    changes = {} if "val_share" in fields.get("data", {}) else {"data.val_share": VAL_SHARE}
    base = revise(fields, changes, "the experiment")
    make_plan(base)
    space = {path: _checked(base, path, dimension) for path, dimension in sweep.space.items()}
    return base, sweep.replace(arm=arm, space=space)


def rounds_in(record: SweepRecord) -> int:
    return len(scoring_stages(make_plan(trial_experiment(record, {})).stages))


def scoring_stages(stages: Sequence[Stage]) -> list[list[str]]:
    """For each round, the stage of each seed that gives its score."""
    kinds = {stage.name: stage.kind for stage in stages}
    report = next(stage.spec for stage in stages if isinstance(stage.spec, ReportSpec))
    climbs = (
        [name for name in trial.stages if kinds[name] == "train"] or [trial.evaluation]
        for trial in report.trials
    )
    return [list(names) for names in zip(*climbs, strict=True)]


def trial_experiment(record: SweepRecord, settings: Mapping[str, Any]) -> Experiment:
    """It takes the sweep's name, which keeps its runs out of the experiment's own history."""
    return revise(record.experiment | {"name": record.name}, settings, "this trial")


def up_to(whole: Draft, last: list[str], sweep: str) -> Draft:
    """The part of a run that ends at these stages.

    It keeps the whole run's specs, so a schedule still spans every rung, and the next round
    reuses what this one trains.
    """
    needed = set(last)
    for stage in reversed(whole.run.stages):
        if stage.name in needed:
            needed.update(stage.upstream)
    stages = tuple(stage for stage in whole.run.stages if stage.name in needed)
    return replace(whole, run=whole.run.replace(stages=stages, sweep=sweep))


def data_draft(record: SweepRecord, name: str) -> Draft:
    """What every trial needs, made once before they start side by side."""
    whole = new_run(trial_experiment(record, {}), name)
    shared = [stage.name for stage in whole.run.stages if stage.kind in ("dataset", "weights")]
    return up_to(whole, shared, record.name)


def _checked(base: Experiment, path: str, dimension: Dimension) -> Dimension:
    if path in _DECIDE_THE_SCORING:
        raise BadInput(f"sweep.space.{path}: trials that differ in this cannot be compared")

    def with_value(value: Any) -> Experiment:
        return revise(base.written(), {path: value}, f"with {path}={value}, this")

    ends = [int(end) if end.is_integer() else end for end in (dimension.low, dimension.high)]
    experiments = [with_value(value) for value in dimension.choices or ends]
    if not dimension.choices and not dimension.whole:
        try:
            with_value(dimension.low + min(0.5, (dimension.high - dimension.low) / 2))
        except BadInput:
            dimension = dimension.replace(whole=True)
    if dimension.whole and not all(isinstance(end, int) for end in ends):
        raise BadInput(f"sweep.space.{path}: a range of whole numbers must end in whole numbers")
    try:
        plans = [make_plan(experiment).stages[:-1] for experiment in experiments]
    except BadInput:  # Some values may suit only some values of another setting.
        return dimension
    if all(plan == plans[0] for plan in plans):
        raise BadInput(
            f"sweep.space.{path}: it changes no stage of the arm {next(iter(base.arms))!r}. "
            "If the arm or its rungs have a value of their own, search that one"
        )
    return dimension
