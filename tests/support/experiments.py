"""Experiments that take a second, and ways to look at their runs."""

import subprocess
import sys
import time
from pathlib import Path

from resladder import Experiment

LADDER = {
    "name": "tiny",
    "net": {"convs": [{"filters": 4, "kernel": 2}], "hidden": 16},
    "solver": {"batch": 16, "rate": 0.01, "schedule": "linear"},
    "arms": {
        "ladder": {"rungs": [{"size": 8, "steps": 20}, {"size": 16, "steps": 10, "filters": [6]}]},
        "scratch": {"rungs": [{"size": 16, "steps": 20, "filters": [6]}]},
    },
}
RESIDUAL = {
    "net": {"family": "resnet", "width": 4, "depth": [0, 1], "stride": 1},
    "solver": {"optimizer": "muon", "batch": 16, "rate": 0.1, "schedule": "linear"}
    | {"restart": False},
    "augmentation": {"flip": True, "shift": 0.1},
    "arms": {"ladder": {"rungs": [{"size": 8, "steps": 20}, {"size": 16, "steps": 20}]}},
}
LEARNING = RESIDUAL | {
    "batches": {"count": 2},
    "arms": {
        "ensemble": RESIDUAL["arms"]["ladder"] | {"learner": {"members": 2}},
        "sequential": {"learner": {"method": "sequential"}, "rungs": [{"size": 16, "steps": 20}]},
        "joint": {"learner": {"method": "joint"}, "rungs": [{"size": 16, "steps": 20}]},
    },
}
COMMAND = [sys.executable, "-m", "resladder"]


def experiment(source, base=LADDER, **changes):
    return Experiment.model_validate(base | {"data": str(source)} | changes)


def statuses(results):
    return {name: record.status for name, record in results.state.records.items()}


def with_status(results, status):
    return {name for name, found in statuses(results).items() if found == status}


def accuracies(results):
    return {name: arm.top1 for name, arm in results.arms.items()}


def folder_of(results, stage):
    return Path(results.uri(results.state.records[stage]))


def weights(results, arm="ladder"):
    return results.model_artifact(arm).read("model.safetensors")


def start(*arguments, **options):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, text=True, **options
    )


def until(condition, seconds=600):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value
