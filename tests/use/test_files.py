"""An ONNX file is the whole model: it resizes, predicts without torch, and gives nothing away."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image, ImageCms
from support import pretrained
from support.experiments import experiment
from support.exports import exported_runs, grey_profile
from support.images import encoded, example, noise, write

import resladder
from resladder.data.decode import decode
from resladder.serving.card import Card
from resladder.serving.resizing import SQUARES, add_resizing

ROOT = Path(__file__).parents[2]


@pytest.fixture
def runs(tmp_path_factory):
    return exported_runs(tmp_path_factory.getbasetemp())


@pytest.fixture
def first(runs):
    """The run's model, with its file as model.onnx."""
    model = resladder.load_model("first", store=runs[0].store.uri)
    model.export("model.onnx")
    return model


def counts(results):
    made = results.state.records["dataset"].metrics
    return {split: made[split] for split in ("train", "val", "test")}


@pytest.mark.parametrize("fit", ["squash", "crop"])
def test_the_graph_resizes_as_training_does(fit):
    header = '<ir_version: 10, opset_import: ["" : 18]>'
    model = onnx.parser.parse_model(
        f"{header} g (uint8[N,3,12,12] {SQUARES}) => (uint8[N,3,12,12] out) {{"
        f"out = Identity({SQUARES}) }}"
    )
    add_resizing(model.graph, Card(("a",), 12, 3, fit))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for height, width in (12, 12), (24, 24), (1, 1), (5, 31), (12, 40), (333, 211):
        pixels = noise(height, 333)[:height, :width]
        (square,) = session.run(None, {"images": pixels.transpose(2, 0, 1)[None]})[0]
        errors = np.abs(square.transpose(1, 2, 0).astype(int) - decode(pixels, 12, fit))
        assert errors.max() <= (0 if height == width else 1)  # A half may round either way.
        assert errors.mean() < 0.1


@pytest.mark.parametrize("run", [0, 1], ids=["squash", "crop"])
def test_the_manuals_five_lines_agree_with_predict(runs, run):
    exif = Image.Exif()
    exif[0x0112] = 6
    files = {}
    for name, size in ("photo", (500, 375)), ("large", (1601, 1443)):
        picture = Image.fromarray(noise(len(name), 24)).resize(size)
        files[f"{name}.jpg"] = encoded(picture, "JPEG", exif=exif)
        files[f"{name}.png"] = encoded(picture, exif=exif, compress_level=0)
    misfit = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    grey = example("ant", 0, 88)[:70, :, 0]
    files["misfit.jpg"] = encoded(grey, "JPEG", icc_profile=misfit)
    files["grey.png"] = encoded(grey, icc_profile=grey_profile(1), exif=exif)
    files["plain.png"] = encoded(grey, exif=exif)
    write(Path(), files)
    model = resladder.load_model(runs[run])
    model.export("model.onnx")
    recipe = re.search(r"```python\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.DOTALL)[1]
    assert len(recipe.split("\n\n")[-1].splitlines()) == 5
    predictions = model.predict(files, top=3)
    for p in predictions:
        names = {}
        exec(recipe.replace("photo.jpg", p.path), names)
        assert names["label"] == p.label
        assert names["scores"].max() == pytest.approx(p.confidence, abs=0.002), p.path
    grey, plain = (dict(p.ranking) for p in predictions[-2:])
    assert grey != pytest.approx(plain, abs=0.01), "the profile must matter"


def test_a_file_answers_as_its_run_does(cli, first, runs, source):
    images = [source / "test", write(Path("odd"), {"a.png": encoded(noise(5, 40))})]
    options = "--json", "--unknown", 0.1, "--precision", 0.9, "--top-k", 2
    of_run = cli("predict", "first", *images, *options, "--store", runs[0].store.uri).json
    reply = cli("predict", "model.onnx", *images, *options)
    for key in "path", "label", "unknown", "unsure":
        assert [row[key] for row in reply.json] == [row[key] for row in of_run]
    confidences = [row["confidence"] for row in of_run]
    assert [row["confidence"] for row in reply.json] == pytest.approx(confidences, abs=1e-5)
    assert reply.json[-1]["unknown"]
    assert "of held-out images reach" in reply.err


def test_a_file_carries_its_card_and_thresholds(cli, first, runs, source):
    store = "--store", runs[0].store.uri
    said = cli("export", "first", "--out", "m.onnx", "--precision", 0.9, "--json", *store).json
    onnx.checker.check_model("m.onnx", full_check=True)
    card = {entry.key: json.loads(entry.value) for entry in onnx.load("m.onnx").metadata_props}
    assert card["precision"] == said["precision"]
    assert card["data"] == {"source": "first", **counts(runs[0])}
    assert card["figures"]["top1_interval"] == [*runs[0].arms["scratch"].top1_interval]
    assert card["unknown"]["familiarity"] == card["held_out"]["familiarity"][0]
    blank = np.zeros((9, 9), np.uint8)
    for p in resladder.load_model("m.onnx").predict([source / "test", blank]):
        assert p.unsure == (p.confidence < card["precision"]["confidence"])
    refused = cli("export", "first", "--out", "n.onnx", "--precision", 0.999, *store)
    assert (refused.status, Path("n.onnx").exists()) == (2, False)
    assert f"{counts(runs[0])['val']} held-out images support at most 0.9" in refused.err


def test_evaluating_a_file_leaves_out_training_images_if_the_store_knows_them(cli, first, runs):
    learned = Path(runs[0].store.uri).parent / "first/train"
    known = resladder.load_model("model.onnx", store=runs[0].store.uri).evaluate(learned)
    assert known["per_image"] == first.evaluate(learned)["per_image"]
    assert [known["training_images"], known["images"], 18] == [*counts(runs[0]).values()]
    alone = cli("evaluate", "model.onnx", "--data", learned, "--json").json
    assert (alone["images"], alone["training_images"]) == (90, None)
    assert "may be its training images" in alone["warnings"][-1]


def test_no_torch_is_needed_and_its_absence_is_explained(first, runs, source):
    code = f"""
import json, sys
for name in "torch", "timm", "scipy", "pyarrow", "onnx":
    sys.modules[name] = None
import resladder
from resladder.cli import app
app(["predict", "model.onnx", {str(source / "test/ant/020.png")!r}], standalone_mode=False)
assert not {{"resladder.experiment", "resladder.store"}} & sys.modules.keys(), "a slow start"
assert resladder.load_model("model.onnx").evaluate({str(source)!r})["images"] == 18
stored = resladder.load_model("first", store={runs[0].store.uri!r})
assert len(stored.predict({str(source)!r})) == 78
try:
    resladder.train({str(source)!r}, net="resnet")
except resladder.BadInput as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "020.png  ant" in done.stdout
    assert "torch is not installed. Run `pip install 'resladder[train]'`" in done.stdout
    assert not Path("resladder-store/runs").exists()


def test_no_export_holds_a_path(first, source, tmp_path_factory):
    first.export("model.pt2")
    weights = str(pretrained.weights_file(Path.cwd()))
    net = {"family": "timm", "name": "test_convnext", "file": weights}
    planned = experiment(source, net=net, arms={"a": {"rungs": [{"size": 32, "steps": 1}]}})
    resladder.load_model(resladder.run(planned)).export("model.safetensors")
    assert json.loads(Path("model.json").read_text())["blueprint"]["net"]["name"] == "test_convnext"
    folders = tmp_path_factory.getbasetemp(), ROOT, sysconfig.get_path("purelib")
    for suffix in "onnx", "pt2", "safetensors", "json":
        content = Path(f"model.{suffix}").read_bytes()
        assert not [text for text in (*map(str, folders), '.py"') if text.encode() in content]


def test_a_released_export_predicts(cli, source):
    shutil.unpack_archive(ROOT / "tests/formats/format-2.tar.xz", filter="data")
    (path,) = Path().rglob("frozen.onnx")
    session, model = onnxruntime.InferenceSession(path), resladder.load_model(path)
    pixels = noise(0, model.size)
    (scores,) = session.run(None, {"images": pixels.transpose(2, 0, 1)[None]})[0]
    assert next(model.predict(pixels)).confidence == pytest.approx(scores.max())
    assert len(cli("predict", path, source / "test", "--json").json) == 18
    assert "held-out scores" in cli("predict", path, source / "test", "--unknown", 0.1).err


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gone.onnx", "gone.onnx does not exist"),
        ("cut.onnx", "cut.onnx is not an ONNX model"),
        ("bare.onnx", "bare.onnx was not written by `resladder export`"),
        ("later.onnx", "Upgrade resladder"),
    ],
)
def test_another_file_is_refused(cli, first, source, name, cause):
    Path("cut.onnx").write_bytes(Path("model.onnx").read_bytes()[:999])
    model = onnx.load("model.onnx")
    for path, metadata in ("bare.onnx", {}), ("later.onnx", {"format": "99"}):
        onnx.helper.set_model_props(model, metadata)
        onnx.save(model, path)
    reply = cli("predict", name, source / "test")
    assert reply.status == 2
    assert cause in reply.err
