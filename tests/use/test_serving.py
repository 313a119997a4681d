"""What `predict` takes, what `evaluate` admits, and int8."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from support.images import class_files, example, write

import resladder


def test_predict_takes_paths_images_and_arrays(finished):
    model, pixels = resladder.load_model(finished, "ladder"), example("bee", 99, 128)
    Image.fromarray(pixels).save("<b>.png")
    forms = [
        "<b>.png",
        Image.open("<b>.png"),
        pixels,
        pixels.transpose(2, 0, 1),
        pixels[None] / 255,
    ]
    found = model.predict(forms)
    assert [p.confidence for p in found[:]] == pytest.approx([found[0].confidence] * 5, abs=1e-3)
    assert {(p.label, p.model) for p in found} == {("bee", "first/ladder")}
    assert [len(model.predict(form)) for form in forms] == [1] * 5
    assert found._repr_html_().count("<img") == 5
    assert "&lt;b&gt;.png" in found._repr_html_()
    assert "ant, bee, cat" in model._repr_html_()
    with pytest.raises(resladder.BadInput, match="is not an image"):
        model.predict(np.zeros((9, 9, 9)))


def test_predictions_keep_their_order_over_batches_and_can_be_stepped_through(finished):
    labels = ["ant", "bee", "cat"] * 50
    images = [torch.from_numpy(example(label, 20)) for label in labels]
    found = resladder.load_model(finished).predict(images)
    assert (next(found).label, len(found), found[-1].path) == ("ant", 150, "<image 149>")
    assert [p.label for p in found] == labels[1:]


def test_evaluate_gives_no_figure_if_every_image_was_learned(cli, finished, source):
    arguments = "evaluate", "first", "--data", source / "train", "--store", finished.store.uri
    scored = cli(*arguments, "--json").json
    assert (scored["top1"], scored["with_training_images"]["images"]) == (None, 60)
    assert cli(*arguments).out.startswith("No image is new to the model")


def test_evaluate_counts_training_images_and_prints_each_class(cli, finished):
    mixed = {name.partition("/")[2]: content for name, content in class_files().items()}
    write(Path("mixed"), {name.replace("ant", "Ant"): content for name, content in mixed.items()})
    arguments = (
        "evaluate",
        "first",
        "--data",
        "mixed",
        "--arm",
        "ladder",
        "--store",
        finished.store.uri,
    )
    scored = cli(*arguments, "--json").json
    assert (scored["split"], scored["images"], scored["training_images"]) == ("all", 18, 60)
    assert scored["top1"] == finished.arms["ladder"].top1
    assert scored["with_training_images"]["images"] == 78
    assert scored["top1_interval"][0] < scored["top1"] <= scored["top1_interval"][1]
    assert scored["without_training_images"]["top1"] == finished.arms["ladder"].top1
    reply = cli(*arguments)
    assert "60 of the images are the model's own training images" in reply.out
    assert re.search(r"^ant +6 +[\d.]+% +[\d.]+%$", reply.out, re.MULTILINE)
    assert "model: first/ladder" in reply.err


@pytest.mark.parametrize("is_given_data", [False, True])
def test_int8_is_compared_with_float32(cli, finished, source, is_given_data):
    options = [
        "--arm",
        "ladder",
        "--store",
        finished.store.uri,
        *["--data", source] * is_given_data,
    ]
    compared = cli("export", "first", "--out", "m.onnx", "--int8", "--json", *options).json["int8"]
    assert (compared["images"], compared["before"]["top1"]) == (18, finished.arms["ladder"].top1)
    assert compared["after"]["top1"] > 0.8
    model = onnx.load("m.onnx")
    assert onnx.TensorProto.INT8 in {tensor.data_type for tensor in model.graph.initializer}
    assert {entry.key: json.loads(entry.value) for entry in model.metadata_props}["size"] == 16
    assert [path.name for path in Path().iterdir()] == ["m.onnx"]
