"""A store of format 2, with every kind of artifact and record, still opens whole.

Commit abf6d6b wrote the archive, and `expected.json` in it holds that commit's answers. Its sources
no longer exist. They were `support.images.class_files()`, and the class "dog" for what was learned.
"""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from support import images, released

import resladder
from resladder.runtime.checkpoint import read_checkpoint

STORE = Path("resladder-store")
LEARNED = ["renamed", "removed", "scratch-learned", "plain-learned", "night-2", "ensemble-learned"]


@pytest.fixture
def expected(unpack):
    unpack(Path(__file__).parents[1] / "formats/format-2.tar.xz")
    return json.loads(Path("expected.json").read_text())


def check_answers(run, expected):
    results = resladder.read_run(run)
    for arm, then in expected["runs"][run]["arms"].items():
        model = resladder.load_model(results, arm)
        now = list(model.predict(["photographs"]))
        assert list(model.classes) == then["classes"], (run, arm)
        assert [p.label for p in now] == then["labels"], (run, arm)
        assert [p.confidence for p in now] == pytest.approx(then["confidences"], abs=1e-3), run


def test_every_run_shows_what_it_recorded(expected, cli):
    assert cli("runs").status == cli("history", "tiny").status == 0
    assert cli("history", "nightly").status == 0
    for run, then in expected["runs"].items():
        shown = cli("show", run, "--json").json
        assert shown["status"] == then["status"], run
        assert [stage["name"] for stage in shown["stages"]] == then["stages"], run
        top1 = {arm["name"]: arm["top1"] for arm in shown["arms"]}
        assert top1 == {arm: figures["top1"] for arm, figures in then["arms"].items()}, run
        assert cli("show", run).status == 0, run
        if then["arms"]:
            assert b"<!doctype html>" in resladder.read_run(run).report_html()


def test_every_model_gives_the_released_answers(expected):
    for run in expected["runs"]:
        check_answers(run, expected)


def test_a_sharded_dataset_opens(expected):
    results = resladder.read_run("ladder")
    data = resladder.open_dataset(results.uri(results.state.records["dataset"]), 8, "test")
    assert int(torch.stack([image for image, _ in data]).sum()) == expected["pixel sum"]


@pytest.mark.parametrize("run", ["ladder", "ensemble", "tuned", "frozen", "night-2"])
def test_a_model_is_evaluated(expected, source, run):
    model = resladder.load_model(resladder.read_run(run))
    assert model.evaluate(source)["top1"] > 0.85


def test_a_new_export_and_the_released_one_answer_as_the_model_does(expected, cli):
    assert cli("export", "frozen", "--out", "new.onnx").status == 0
    pixels = np.stack([images.example(label, 99, 32) for label in images.CLASSES])
    inputs = {"images": pixels.transpose(0, 3, 1, 2)}
    old, new = (
        onnxruntime.InferenceSession(file).run(None, inputs)[0]
        for file in ("frozen.onnx", "new.onnx")
    )
    assert old.argmax(1).tolist() == new.argmax(1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("run", ["ladder", "frozen", "tuned", "scratch", *LEARNED])
def test_a_model_learns_another_class(expected, run):
    new = images.write(Path("new"), images.class_files(["fox"], train=10, test=3))
    arm, then = next(iter(expected["runs"][run]["arms"].items()))
    model = resladder.load_model(resladder.learn(resladder.read_run(run), new, arm=arm), arm)
    assert list(model.classes) == [*then["classes"], "fox"]
    examples = [
        images.example(label, number) for label in ("cat", "fox") for number in range(50, 55)
    ]
    labels = [prediction.label for prediction in model.predict(examples)]
    assert min(labels[:5].count("cat"), labels[5:].count("fox")) >= 3


def test_a_series_goes_on(expected, cli):
    inbox = images.write(Path("inbox"), images.class_files(["fox"], train=8, test=0))
    night = cli("learn", "frozen", "--data", inbox, "--series", "nightly", "--json").json
    assert night["parent"] == "night-2"
    classes = resladder.load_model(resladder.read_run(night["name"])).classes
    assert list(classes) == [*expected["runs"]["night-2"]["arms"]["model"]["classes"], "fox"]


@pytest.mark.parametrize("run", ["frozen", "scratch"])
def test_training_goes_on_from_a_model(expected, source, run):
    (file,) = STORE.glob("artifacts/weights/6e83aeff1132645599a9296d/*/weights.safetensors")
    moved = {"arms.model.search.nets.0.file": str(file)} if run == "frozen" else {}
    later = resladder.train(source, 0.01, parent=resladder.read_run(run), settings=moved)
    assert later.state.run.parent == run
    assert later.arms["model"].top1 >= expected["runs"][run]["arms"]["model"]["top1"] - 0.1


@pytest.mark.parametrize(
    ("run", "stage"),
    [
        ("ladder", "upscale-ladder-16"),
        ("resnet", "train-ladder-16"),
        ("frozen", "evaluate-model"),
        ("renamed", "evaluate-model"),
        ("ensemble", "report"),
    ],
)
def test_a_stage_is_run_again(expected, run, stage):
    again = resladder.rerun(resladder.read_run(run), stage, downstream=True)
    assert again.status == "succeeded"
    top1 = {name: arm.top1 for name, arm in again.arms.items()}
    assert top1 == {name: arm["top1"] for name, arm in expected["runs"][run]["arms"].items()}


def test_a_checkpoint_opens_and_its_run_ends_as_it_would_have(expected):
    stopped = resladder.read_run("stopped")
    folder = stopped.state.records["train-ladder-8"].checkpoint
    position, _ = read_checkpoint(stopped.store.storage, folder)
    assert position.step == expected["checkpoint step"]
    augmentation = position.rungs[0].augmentation_at(8)
    assert (augmentation.flip, augmentation.shift) == (True, 0.1)
    finished = resladder.rerun(stopped, "train-ladder-8", downstream=True)
    assert released.losses(finished) == pytest.approx(expected["losses if not stopped"], rel=2e-3)


def test_a_sweep_opens(expected):
    sweep = resladder.read_run("rates-t1").store.sweeps.find("rates")
    assert (sweep.best_run, [trial.status for trial in sweep.trials]) == (
        "rates-t1",
        3 * ["finished"],
    )
    paths = {"solver.rate", "augmentation.shift", "augmentation.flip"}
    assert sweep.sweep.space.keys() == sweep.trials[0].settings.keys() == paths
    assert resladder.Experiment(**sweep.experiment).augmentation.shift == 0.1


def test_the_store_is_collected(expected, cli):
    assert cli("gc").status == 0
    for run in ("tuned", "night-2", "ensemble-learned"):
        check_answers(run, expected)
    before = len(list(STORE.rglob("manifest.json")))
    assert "frozen-vit" in cli("gc", "--keep-last", 1, "--json").json["runs"]
    assert len(list(STORE.rglob("manifest.json"))) < before / 2
    check_answers("rates-t1", expected)
