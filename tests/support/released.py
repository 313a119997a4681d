"""Seeded experiments whose results the released commit, 6d5d63b, recorded.

With that commit's `src` first on PYTHONPATH, `python -m support.released OUT` records them again.
It uses nothing but the released API, so it runs unchanged on every later commit.
"""

import inspect
import json
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import typer
from PIL import Image

import resladder
from resladder.cli import app
from support import images
from support.experiments import LADDER, LEARNING, RESIDUAL

PLAIN = {"loop": {"precision": "float32", "winograd": False}}
TWO_RUNGS = {"ladder": {"rungs": [{"size": 8, "steps": 8}, {"size": 16, "steps": 6}]}}
GROWING = [{"size": 8, "steps": 8}, {"size": 16, "steps": 6, "width": 6, "depth": [1, 1]}]
CASES = {
    "thesis-caffe": LADDER,
    "thesis-drops": LADDER
    | {"solver": {"batch": 16, "rate": 0.005, "restart": False, "layer_rates": {"conv1": 0.5}}},
    "resnet-muon": RESIDUAL | {"arms": {"ladder": {"rungs": GROWING}}},
    "resnet-caffe": RESIDUAL | {"solver": {"batch": 16, "label_smoothing": 0.1}, "arms": TWO_RUNGS},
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


def write_photographs(folder):
    """Large JPEGs that are not square, so that decoding and resizing decide their predictions."""
    folder.mkdir()
    for label in images.CLASSES:
        picture = Image.fromarray(images.example(label, 99, 64))
        picture.resize((301, 227), Image.Resampling.NEAREST).save(folder / f"{label}.jpg")


def confidences(results):
    return {
        arm: [p.confidence for p in resladder.load_model(results, arm).predict(["photographs"])]
        for arm in results.arms
    }


def surface():
    """Every public function's parameters, and every command's flags."""
    functions = {name: getattr(resladder, name) for name in resladder.__all__}
    commands = typer.main.get_command(app).commands
    return {
        "names": sorted(functions),
        "parameters": {
            name: list(inspect.signature(function).parameters)
            for name, function in functions.items()
            if inspect.isfunction(function)
        },
        "flags": {
            name: sorted(flag for parameter in command.params for flag in parameter.opts)
            for name, command in commands.items()
        },
    }


def key_paths(document, path=""):
    """The dotted path of every key in a JSON document."""
    if isinstance(document, list):
        return {found for item in document for found in key_paths(item, path)}
    if not isinstance(document, dict):
        return {path}
    below = (key_paths(value, f"{path}.{key}") for key, value in document.items())
    return {path}.union(*below)


def record(out):
    with TemporaryDirectory() as folder, chdir(folder), TemporaryDirectory() as source:
        images.write(Path(source), images.class_files())
        write_photographs(Path("photographs"))
        runs = {case: run(case, source, shards=2, fit="crop") for case in STORED}
        expected = {
            "losses": {case: losses(runs[case]) for case in CASES},
            "confidences": {case: confidences(results) for case, results in runs.items()},
            "top1": {case: {n: a.top1 for n, a in r.arms.items()} for case, r in runs.items()},
            "show": sorted(key_paths(runs["thesis-caffe"].document())),
            **surface(),
        }
        (out / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
        shutil.make_archive(str(out / "store"), "xztar")


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
