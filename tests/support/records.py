"""The records of runs that never ran, with figures that a test chooses."""

import numpy as np

from resladder.analysis.intervals import effective_images
from resladder.analysis.packing import pack_correct, pack_groups
from resladder.experiment.plan import make_plan
from resladder.runs.drafts import new_run
from resladder.store.records import RunState, StageRecord
from support.experiments import LADDER, experiment

TOP = {"size": 16, "filters": [6]}
ARMS = LADDER["arms"] | {"long": {"rungs": [TOP | {"steps": 80}]}}
FIGURES = {
    "ladder": {"top1": 0.55, "seconds": 10},
    "scratch": {"top1": 0.5, "seconds": 10},
    "long": {"top1": 0.6, "seconds": 40},
}


def recorded(
    figures=None, *, images=10_000, seeds=3, rounds=None, group_size=1, name="run", **changes
):
    """By default a ladder reaches 55% in 10 s, and its baselines 50% in 10 s and 60% in 40 s.

    An arm's figures are `top1` (one, or one a seed), `seconds`, and any of `priced`, `at_8`,
    `val_top1`, `device` and `above_chance`. `rounds` is the pace of each round of timing, if any.
    """
    planned = experiment("x", **{"arms": ARMS, "seeds": list(range(seeds))} | changes)
    run = new_run(planned, name).run
    records = {stage.name: StageRecord(stage=stage, status="done") for stage in run.stages}
    costs = {}
    for trial in make_plan(planned).stages[-1].spec.trials:
        own = FIGURES.get(trial.arm, {}) | (figures or {}).get(trial.arm, {})
        top1 = float(np.resize(own["top1"], seeds)[trial.seed])
        for stage in (records[name].stage for name in trial.stages):
            metrics = {}
            if stage.kind == "train":
                size, is_last = stage.spec.rung.size, stage.name == trial.model
                metrics = {
                    "train_seconds": own["seconds"] * is_last,
                    "rungs": [{"size": size, "top1": top1 if is_last else own.get("at_8", 0.3)}],
                    "split": "val" if "val_top1" in own else "test",
                    "steps_by_cost": {trial.arm: 100 * is_last},
                }
            elif stage.name == trial.evaluation:
                right, groups = (
                    np.arange(images) < round(top1 * images),
                    np.arange(images) // group_size,
                )
                metrics = {"top1": top1, "top5": 1, "images": images, "val_images": images}
                metrics |= {"correct": pack_correct(right), **pack_groups(groups)}
                metrics |= {"groups": images // group_size}
                metrics |= {"effective_images": effective_images(right, groups)}
                metrics |= {key: own[key] for key in ("val_top1", "above_chance") if key in own}
            changed = {"metrics": metrics, "device": own.get("device", "cpu")}
            records[stage.name] = records[stage.name].replace(**changed)
        step = own.get("priced", own["seconds"]) / 100
        costs[trial.arm] = {"seconds": [step * pace for pace in rounds or ()], "flops": 1e9}
    if "timing" in records:
        status = "done" if rounds else "stale"
        records["timing"] = records["timing"].replace(status=status, metrics={"costs": costs})
    return RunState(run, records, cancelled=False)
