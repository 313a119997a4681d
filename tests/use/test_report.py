"""The report, in a real Chromium."""

import csv
import json
import shlex
import shutil
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from support.experiments import LADDER, RESIDUAL, experiment, folder_of
from support.images import class_files, write

import resladder
from resladder.data.database import StoredDataset
from resladder.report.charts import DIGIT, LINE, Series, line_chart
from resladder.stages import dataset, train


@pytest.fixture(scope="module")
def browser(program):
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-background-networking"]
        )


def opened(browser, results):
    """Offline, and checked for anything that does not load, or fit a phone or a desktop."""
    path = Path("report.html").resolve()
    path.write_bytes(results.report_html())
    page = browser.new_page(viewport={"width": 360, "height": 740}, offline=True)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert requests == [path.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.locator("script").count() == 0
    page.set_viewport_size({"width": 1100, "height": 740})
    scrolls = "box => box.parentElement.scrollWidth > box.parentElement.clientWidth"
    assert page.eval_on_selector_all("table", f"all => all.filter({scrolls}).map(t => t.id)") == []
    return page


def test_it_opens_with_the_answer(browser, finished):
    page = opened(browser, finished)
    assert page.inner_text("#verdict") == finished.comparison.verdict
    assert page.locator("#verdict").bounding_box()["y"] < 100
    assert page.locator("svg.chart").first.locator("polyline").count() == 2
    assert page.locator("#arms tr").count() == 3
    assert "test top-1" in page.inner_text("#arms")
    assert "test top-1 (%)" in page.locator("svg.chart").first.get_attribute("aria-label")
    assert page.locator(".filters img").count() == 2
    assert page.locator(".stage").count() == len(finished.state.records) - 1


def test_its_command_reproduces_it(browser, finished, cli):
    page = opened(browser, finished)
    Path("experiment.yaml").write_text(page.text_content("details pre"))
    arms = cli(*page.inner_text("#command").split()[1:], "--json").json["arms"]
    assert [arm["top1"] for arm in arms] == [arm.top1 for arm in finished.arms.values()]


def test_an_ensembles_report(browser, learned):
    page = opened(browser, learned)
    assert page.inner_text("#verdict").startswith("After 2 batch")
    assert page.locator(".matrix").count() == 2
    assert page.locator("svg.chart").first.locator("circle").count() == 4 + 2
    assert page.locator("#set-aside tr").count() == 8


def test_a_thousand_classes_whose_names_stay_text(browser):
    odd = "<script>alert(1)<&amp;{{7*7}}" + "w" * 60
    source = write(Path("many"), class_files([f"{odd}{n}" for n in range(1000)], 1, 1, side=8))
    arms = {odd: LADDER["arms"]["ladder"], "scratch": LADDER["arms"]["scratch"]}
    results = resladder.run(experiment(source, name=odd, arms=arms))
    page = opened(browser, results)
    assert "<script>" not in results._repr_html_()
    assert page.inner_text("h1") == odd
    assert page.locator("#confusions td").first.inner_text().startswith(odd)
    assert len(results.report_html()) < 200_000


def test_validation_is_named_and_unchanged_filters_are_not_shown(browser, source):
    data = {"source": str(source), "val_share": 0.25}
    results = resladder.run(experiment(source, RESIDUAL, data=data, seeds=[0, 1]))
    page = opened(browser, results)
    assert results.comparison.chosen_on == "val"
    assert f"{results.arms['ladder'].val_top1:.2%}" in page.inner_text("#arms")
    assert page.locator("#upscales tr").count() == 2
    assert page.locator(".filters").count() == 0


@pytest.fixture
def one_model(monkeypatch):
    """A run whose train stage leaves scores and a list of trials, as `resladder train` does."""
    names = ["=HYPERLINK(1)", "bee", "cat"]
    source = write(Path("photos"), class_files(names))
    trains = train.run

    def with_scores(spec, context):
        outcome = trains(spec, context)
        stored = StoredDataset(context.locate("dataset"))
        for split in ("train", "test"):
            scores = np.eye(3)[stored.labels(split)] * 0.7 + 0.1
            scores[0], scores[1] = [0.05, 0.05, 0.9], [0.3, 0.4, 0.3]
            np.save(context.out / f"{split}-scores.npy", scores)
        tried = {"net": "n" * 90, "size": 16, "method": "frozen", "images": 60, "seconds": 1.5}
        tried = [tried | {"score": 0.5, "chosen": False}, tried | {"score": 0.9, "chosen": True}]
        kept = {"before": 0.9, "after": 0.8}
        retention = {"split": "the test splits", "old": kept, "new": kept | {"before": None}}
        described = {"model": "a tiny net at 16 px", "licence": "apache-2.0", "rungs": []}
        metrics = outcome.metrics | described | {"tried": tried, "retention": retention}
        return replace(outcome, metrics=metrics)

    monkeypatch.setattr(train, "run", with_scores)
    arms = {"model": LADDER["arms"]["scratch"]}
    return resladder.run(experiment(source, arms=arms), "my model")


def test_one_models_report(browser, one_model, cli):
    page = opened(browser, one_model)
    assert page.inner_text("#verdict") == (
        "The model is a tiny net at 16 px. Its test top-1 is 88.9% (90% interval: 71.4% to 96.3%), "
        "balanced accuracy 88.9% and macro F1 88.2%, on 18 images."
    )
    assert one_model.document()["answer"] is None
    assert "apache-2.0" in page.inner_text("body")
    assert page.locator("#usage").bounding_box()["y"] < 500
    assert page.locator("#classes tr").count() == page.locator("#confusion tr").count() == 4
    assert page.locator("#mistakes img").count() == 2
    assert page.locator("#wrong-labels img").count() == 2
    assert "train/=HYPERLINK(1)/000.png" in page.inner_text("#wrong-labels")
    assert "90.0%" in page.inner_text("#tried .chosen")
    assert "80.00%" in page.inner_text("#retention")
    assert "the test splits" in cli("show", "my model").out

    command = page.locator("#usage code").first.inner_text().replace("IMAGE...", "photos/test/bee")
    assert cli(*shlex.split(command)[1:]).status == 0


def test_mistakes_and_doubtful_labels_are_listed_as_csv(one_model):
    def rows(name):
        with (folder_of(one_model, "report") / name).open(newline="") as file:
            return list(csv.DictReader(file))

    surest, other = rows("mistakes.csv")
    assert (surest["label"], surest["predicted"]) == ("'=HYPERLINK(1)", "cat")
    assert (float(surest["confidence"]), float(other["confidence"])) == (0.9, 0.4)
    doubtful, less_so = rows("wrong-labels.csv")
    assert doubtful["split"] == less_so["split"] == "train"
    assert [Path(row["file"]).name for row in (doubtful, less_so)] == ["000.png", "001.png"]
    assert Path("photos", doubtful["file"]).is_file()
    assert [row["support"] for row in rows("classes.csv")] == ["6", "6", "6"]


def test_a_batch_with_no_test_images_has_no_figures(browser, learned, monkeypatch):
    shutil.copytree(learned.store.uri, "resladder-store")
    builds = dataset.run

    def without_test(spec, context):
        outcome, path = builds(spec, context), context.out / "dataset.json"
        described = json.loads(path.read_text())
        described["counts"]["test"] = 0
        path.write_text(json.dumps(described))
        return outcome

    monkeypatch.setattr(dataset, "run", without_test)
    batch = write(Path("batch"), class_files(train=2, test=1))
    results = resladder.learn(resladder.read_run("first"), batch)
    assert results.arms["ensemble"].top1 is None
    assert "no test images" in opened(browser, results).inner_text("#verdict")


def test_a_notebook_shows_the_verdict_and_the_arms(browser, finished):
    assert repr(finished) == "<Results 'first', succeeded, with arms ['ladder', 'scratch']>"
    page = browser.new_page(offline=True)
    page.set_content(finished._repr_html_())
    assert finished.comparison.verdict in page.inner_text("body")
    assert page.locator("table").first.locator("tr").count() == 3


def test_rungs_that_end_close_together_keep_their_labels_apart():
    marks = [(100 + n, 63 + n / 10, str(16 + n)) for n in range(6)]
    chart = line_chart([Series("ladder", [(1, 10), (105, 64)], marks=marks)], "time", "top-1")
    places = [(x, height) for (x, _, _), height in chart.label_places().items()]
    assert len(places) == 6
    for (x1, y1), (x2, y2) in combinations(places, 2):
        assert abs(x1 - x2) >= 2 * DIGIT or abs(y1 - y2) >= LINE
