"""A multi-label model, from `train` to its report, its file, its gate and its next label."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import pretrained, tagged
from support.experiments import RESIDUAL, experiment

import resladder
from resladder.analysis import multi_label
from resladder.labels.decisions import Curve
from resladder.serving.server.live import Live
from resladder.serving.server.routes import make_app

CHECKED = ("blue", "green", "red")
NEW = range(1000, 1060)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagged")
    settings = {"data.test_share": 0.3, "data.near_copies": False}
    return pretrained.train(
        tagged.source(folder / "a", range(300)), folder, size=32, settings=settings
    )


def share_right(model, labels):
    predictions = model.predict([tagged.marked(tagged.marks_of(n), n) for n in NEW])
    truths = ([each for each in tagged.marks_of(n) if each in labels] for n in NEW)
    return np.mean([{*p.labels} == {*own} for p, own in zip(predictions, truths, strict=True)])


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans()), min_size=1).filter(lambda r: r[0][1]))
def test_average_precision_is_the_mean_precision_at_each_image_that_has_the_label(rows):
    scores, has = map(np.array, zip(*rows, strict=True))
    expected = np.mean([has[scores >= own].mean() for own in scores[has]])
    assert Curve.of(scores, has).average_precision == pytest.approx(expected)


def test_the_interval_of_the_mean_average_precision_holds_nine_times_in_ten():
    def drawn(seed, images):
        rng = np.random.default_rng(seed)
        has = rng.random((images, 3)) < [0.5, 0.3, 0.2]
        return 1 / (1 + np.exp(rng.normal(size=has.shape) - 1.5 * has)), has

    def interval(seed):
        figures = multi_label.measure(
            *drawn(seed, 400), np.ones(3, bool), [0.5] * 3, np.arange(400)
        )
        return figures["mean_average_precision_interval"]

    curves = map(Curve.of, *(each.T for each in drawn(999, 400_000)))
    truth = np.mean([curve.average_precision for curve in curves])
    assert (
        0.85 <= np.mean([low <= truth <= high for low, high in map(interval, range(300))]) <= 0.95
    )


def test_train_gives_a_model_with_thresholds_and_its_report(first):
    arm, model = first.arms["model"], resladder.load_model(first)
    assert min(arm.mean_average_precision, arm.micro_f1, arm.macro_f1) > 0.95
    assert "mean average precision is" in first.comparison.verdict
    assert (model.classes, len(model.card.thresholds)) == (CHECKED, 3)
    assert share_right(model, CHECKED) > 0.9
    page = Path(first.report).read_text()
    assert all(f"Precision against recall for {label}" in page for label in CHECKED)


def test_its_file_predicts_scores_and_serves_as_the_run_does(first, cli):
    from starlette.testclient import TestClient

    resladder.load_model(first).export("m.onnx")
    source = tagged.source(Path("new"), NEW)
    store = "--store", first.store.uri
    run, file = (
        cli("evaluate", m, "--data", source, *store, "--json").json for m in ("first", "m.onnx")
    )
    assert file["mean_average_precision"] == pytest.approx(run["mean_average_precision"], abs=1e-3)
    assert (file["images"], file["top1"]) == (len(NEW), run["top1"])
    assert "mean average precision" in cli("evaluate", "m.onnx", "--data", source).out

    Path("two.png").write_bytes(tagged.marked(["red", "blue"], 5000))
    Path("none.png").write_bytes(tagged.marked([], 5001))
    two, none = cli("predict", "m.onnx", "two.png", "none.png", "--json").json
    assert (two["label"], sorted(two["labels"]), none["labels"]) == (
        "blue|red",
        ["blue", "red"],
        [],
    )
    assert (
        cli("predict", "m.onnx", "two.png", "--csv")
        .out.splitlines()[1]
        .startswith("two.png,blue|red,")
    )
    client = TestClient(make_app(Live("m.onnx", first.store, None, None, None)))
    assert (
        client.post("/predict", content=Path("two.png").read_bytes()).json()["label"] == "blue|red"
    )


@pytest.fixture
def own(first):
    shutil.copytree(first.store.uri, "resladder-store")
    return resladder.read_run("first")


def test_learn_adds_a_label_without_taking_old_images_for_its_negatives(own):
    # Two fifths of the old images have a white mark that nobody noted.
    second = resladder.learn(own, tagged.source(Path("b"), range(400, 480), checked=["white"]))
    model = resladder.load_model(second)
    assert model.classes == (*CHECKED, "white")
    assert share_right(model, tagged.MARKS) > 0.85
    old = model.predict([tagged.marked(tagged.marks_of(n), n) for n in range(100)])
    found = [("white" in p.labels) == ("white" in tagged.marks_of(n)) for n, p in enumerate(old)]
    assert np.mean(found) > 0.9

    third = resladder.load_model(resladder.learn(second, rename={"red": "rust"}, remove=["blue"]))
    (answer,) = third.predict(tagged.marked(["red", "blue", "white"], 5000))
    assert (third.classes, answer.label) == (("green", "rust", "white"), "rust|white")


def test_an_old_image_that_is_checked_for_a_new_label_keeps_its_old_ones(own):
    second = resladder.learn(own, tagged.source(Path("b"), range(300), checked=["white"]))
    assert share_right(resladder.load_model(second), tagged.MARKS) > 0.85


def test_a_label_with_no_negatives_is_refused(own):
    white = [number for number in range(400, 440) if "white" in tagged.marks_of(number)]
    with pytest.raises(resladder.BadInput, match="no image is known to lack 'white'"):
        resladder.learn(own, tagged.source(Path("b"), white, checked=["white"]))


def test_the_gate_passes_a_new_label_and_refuses_a_spoiled_one(own, monkeypatch):
    monkeypatch.setattr("resladder.serving.promotion._store_export", lambda _: [])
    resladder.promote(own, "live")
    swap = {"red": "green", "green": "red"}
    spoiled = tagged.source(
        Path("bad"), range(2000, 2600), told=lambda own: map(swap.get, own, own)
    )
    with pytest.raises(resladder.Refused, match=r"class 'red'|class 'green'"):
        resladder.promote(resladder.learn(own, spoiled, name="bad"), "live")
    more = resladder.learn(own, tagged.source(Path("b"), range(400, 480), checked=["white"]))
    assert resladder.promote(more, "live").run == more.name


def test_a_ladder_trains_on_several_labels(first):
    source = first.state.run.experiment["data"]["source"]
    arms = {"ladder": {"rungs": [{"size": 8, "steps": 60}, {"size": 16, "steps": 60}]}}
    planned = experiment(source, **RESIDUAL | {"arms": arms})
    results = resladder.run(planned)
    assert results.arms["ladder"].mean_average_precision > 0.95
    assert share_right(resladder.load_model(results), CHECKED) > 0.8
    assert json.dumps(results.document())
