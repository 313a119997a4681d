"""The report, in a real Chromium."""

from itertools import combinations
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from support.experiments import LADDER, experiment
from support.images import class_files, write

import resladder
from resladder.report.charts import DIGIT, LINE, Series, line_chart


@pytest.fixture(scope="module")
def browser(program):
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-background-networking"]
        )


def opened(browser, results):
    """At a phone's width and offline, and checked for anything that does not fit or load."""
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
    return page


def test_it_opens_with_the_answer(browser, finished):
    page = opened(browser, finished)
    assert page.inner_text("#verdict") == finished.comparison.verdict
    assert page.locator("#verdict").bounding_box()["y"] < 100
    assert page.locator("svg.chart").first.locator("polyline").count() == 2
    assert page.locator("#arms tr").count() == 3
    assert page.locator("img").count() == 4  # Filters before and after, and both rungs' samples.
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
    assert page.inner_text("h1") == odd
    assert page.locator("#confusions td").first.inner_text().startswith(odd)
    assert len(results.report_html()) < 200_000


def test_rungs_that_end_close_together_keep_their_labels_apart():
    marks = [(100 + n, 63 + n / 10, str(16 + n)) for n in range(6)]
    chart = line_chart([Series("ladder", [(1, 10), (105, 64)], marks=marks)], "time", "top-1")
    places = [(x, height) for (x, _, _), height in chart.label_places().items()]
    assert len(places) == 6
    for (x1, y1), (x2, y2) in combinations(places, 2):
        assert abs(x1 - x2) >= 2 * DIGIT or abs(y1 - y2) >= LINE
