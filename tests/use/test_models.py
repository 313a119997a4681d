"""A model in use: predict, evaluate and export."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from safetensors.torch import load_file
from support.experiments import LEARNING, experiment
from support.images import CLASSES, class_files, encoded, example, write

import resladder


def split_of(results, size):
    data = resladder.open_dataset(results.uri(results.state.records["dataset"]), size, "test")
    return torch.stack([image for image, _ in data]), [data.classes[label] for _, label in data]


def test_predict_takes_files_and_folders(cli, finished, source):
    larger = write(Path(), {"large.jpg": encoded(example("bee", 99, 64), "JPEG")}) / "large.jpg"
    arguments = ["predict", "first", larger, source / "test/cat", "--store", finished.store.uri]
    found = cli(*arguments, "--json").json
    assert [set(row) for row in found] == [{"path", "label", "confidence"}] * 7
    assert [row["label"] for row in found] == ["bee"] + ["cat"] * 6
    assert found[0]["path"] == "large.jpg"
    ranked = cli(*arguments, "--json", "--top-k", 9, "--arm", "scratch").json[0]["top"]
    assert sum(row["confidence"] for row in ranked) == pytest.approx(1)
    assert len(ranked) == 3


def test_a_damaged_file_is_named_and_the_others_are_classified(cli, finished, source):
    Path("empty.png").touch()
    reply = cli("predict", "first", "empty.png", source / "test/ant", "--store", finished.store.uri)
    assert (reply.status, reply.out.count("/test/ant/")) == (2, 6)
    assert "empty.png: it is empty" in reply.err


def test_names_stay_text_in_csv_and_tables(cli):
    names = ["=SUM(A1)", 'a, "b"', "[bold]c:smile:"]
    source = write(Path("odd"), class_files(names))
    resladder.run(experiment(source), "run")
    rows = list(csv.DictReader(io.StringIO(cli("predict", "run", source / "test", "--csv").out)))
    assert {row["label"] for row in rows} == {"'=SUM(A1)", *names[1:]}
    assert f"  {names[2]}  " in cli("predict", "run", source / "test").out


def test_evaluate_gives_the_reported_accuracy_and_matches_classes_by_name(cli, finished, source):
    def scored(data):
        return cli(
            "evaluate", "first", "--data", data, "--store", finished.store.uri, "--json"
        ).json

    assert scored(source)["top1"] == finished.arms["ladder"].top1
    other = scored(write(Path("other"), class_files(["cat", "aardvark"])))
    assert (other["top1"], other["unknown_classes"]) == (0.5, ["aardvark"])


PAPER = {"batches.images": 200, "batches.count": 2, "arms.ensemble.learner.members": 2}
NET_4 = {"net": "net-4"} | {f"arms.scratch-{name}": None for name in ("short", "medium", "long")}


@pytest.mark.parametrize(
    ("recipe", "settings", "length"),
    [("demo", NET_4, 0.3), ("learnpp", PAPER, 0.2), ("learnpp-paper", PAPER, 0.5)],
)
def test_onnx_gives_the_reported_accuracy_at_any_batch_size(cli, recipe, settings, length):
    planned = resladder.load_experiment(
        recipe, data="sample:digits", settings=settings, length=length
    )
    results = resladder.run(planned, "run")
    assert cli("export", "run", "--out", "out/model.onnx").status == 0
    session = onnxruntime.InferenceSession("out/model.onnx", providers=["CPUExecutionProvider"])
    described = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    images, labels = split_of(results, described["size"])
    parts = np.split(images.numpy(), [1, 8])
    scores = np.concatenate([session.run(None, {"images": part})[0] for part in parts])
    top1 = np.mean(np.array(described["classes"])[scores.argmax(1)] == labels)
    assert top1 == pytest.approx(results.comparison.best.top1, abs=1e-9)
    assert 0.2 < top1 < 1


def test_plain_pytorch_loads_the_weights_and_the_program(finished):
    model = resladder.load_model(finished)
    description, tensors = model.export("model.safetensors")
    assert json.loads(description.read_text())["classes"] == list(CLASSES)
    assert load_file(tensors)["body.conv1.weight"].equal(model.module.body.conv1.weight)

    model.export("model.pt2")
    images, _ = split_of(finished, 16)
    np.save("images.npy", images)
    code = """
import sys, numpy, torch
scores = torch.export.load("model.pt2").module()(torch.from_numpy(numpy.load("images.npy")))
numpy.save("scores.npy", scores.detach())
sys.exit("resladder" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    expected = model.module.confidences(images).detach()
    np.testing.assert_allclose(np.load("scores.npy"), expected, atol=1e-5)


def test_an_ensemble_is_the_default_model(learned):
    assert resladder.load_model(learned).module.blueprint.vote == "gated"
    with pytest.raises(resladder.BadInput, match=f"It has: {', '.join(LEARNING['arms'])}"):
        resladder.load_model(learned, "ladder")
