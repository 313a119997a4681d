"""Seeded experiments whose results the first release, commit 6d5d63b, recorded."""

import resladder
from support.experiments import LADDER, LEARNING, RESIDUAL

PLAIN = {"loop": {"precision": "float32", "winograd": False}}
TWO_RUNGS = {"ladder": {"rungs": [{"size": 8, "steps": 8}, {"size": 16, "steps": 6}]}}
GROWING = [{"size": 8, "steps": 8}, {"size": 16, "steps": 6, "width": 6, "depth": [1, 1]}]
CASES = {
    "thesis-caffe": LADDER,
    "thesis-drops": LADDER
    | {"solver": {"batch": 16, "rate": 0.005, "restart": False, "layer_rates": {"conv1": 0.5}}},
    "resnet-muon": RESIDUAL | {"arms": {"ladder": {"rungs": GROWING}}},
    "resnet-caffe": RESIDUAL
    | {"solver": {"batch": 16, "label_smoothing": 0.1}, "augmentation": {}, "arms": TWO_RUNGS},
    "custom-muon": RESIDUAL | {"net": "support.released:patches", "arms": TWO_RUNGS},
    "lenet-levenberg": {
        "net": "lenet",
        "solver": {"optimizer": "levenberg-marquardt", "batch": 10, "rate": 5e-5},
        "arms": {"scratch": {"rungs": [{"size": 28, "steps": 12}]}},
    },
}
STORED = CASES | {
    "sequential": LEARNING | {"arms": {"one": LEARNING["arms"]["sequential"]}},
    "paper": LEARNING
    | {"arms": {"ensemble": LEARNING["arms"]["ensemble"] | {"learner": {"vote": "paper"}}}},
}


def patches(size, channels, classes):
    from torch import nn

    stem = nn.Conv2d(channels, 4, size // 4, size // 4)
    return nn.Sequential(stem, nn.ReLU(), nn.Flatten(), nn.Linear(64, classes))


def run(case, source, **data):
    fields = STORED[case] | PLAIN | {"data": {"source": str(source), **data}}
    return resladder.run(resladder.Experiment.model_validate(fields), case)


def losses(results):
    records = results.state.records.items()
    return {name: r.metrics["loss"] for name, r in records if r.stage.kind == "train"}


def confidences(results):
    return {
        arm: [p.confidence for p in resladder.load_model(results, arm).predict(["photographs"])]
        for arm in results.arms
    }


def key_paths(document, path=""):
    """The dotted path of every key in a JSON document."""
    if isinstance(document, list):
        return {found for item in document for found in key_paths(item, path)}
    if not isinstance(document, dict):
        return {path}
    below = (key_paths(value, f"{path}.{key}") for key, value in document.items())
    return {path}.union(*below)
