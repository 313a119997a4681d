"""A series survives a night of bad labels, and a removed class leaves nothing in the store."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import pretrained
from support.images import CLASSES, class_files, encoded, example, write

import resladder
from resladder.serving.predictor import Predictor
from resladder.store import Store


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nights")
    pretrained.train(write(folder / "old", class_files()), folder)
    return folder / "resladder-store"


@pytest.fixture
def store(trained, monkeypatch):
    monkeypatch.setattr(Predictor, "store_export", lambda _: None)  # It takes seconds.
    return Store(shutil.copytree(trained, "resladder-store"))


def arrive(folder, shown, numbers, inbox="inbox"):
    """Images of the class `shown` come into the inbox with the label `folder`."""
    write(Path(inbox), {f"{folder}/{n}.png": encoded(example(shown, n)) for n in numbers})


@pytest.fixture
def night(cli, store):
    def learn(name, *options):
        command = ["learn", "first", "--data", "inbox", "--series", "nightly", "--name", name]
        return cli(*command, "--json", *options)

    return learn


def learned(run):
    return next(stage["metrics"] for stage in run["stages"] if stage["name"] == "head")


def test_skipped_stages_have_no_result_and_count_for_no_time(cli, store):
    shown = cli("show", "first", "--json").json
    skipped = [stage for stage in shown["stages"] if stage["status"] == "skipped"]
    assert {(s["uri"], s["device"], len(s["metrics"])) for s in skipped} == {(None, None, 0)}
    seconds = sum(stage["metrics"].get("train_seconds", 0) for stage in shown["stages"])
    assert shown["arms"][0]["train_seconds"] == pytest.approx(seconds)
    assert b"<h1>first</h1>" in resladder.read_run("first").report_html()


def test_a_night_of_bad_labels_fails_and_the_series_goes_on(cli, store, night):
    arrive("cat", "cat", range(100, 106))
    monday = night("monday").json
    assert monday["arms"][0]["basis"] == "cross-validation"
    assert "cross-validated top-1" in monday["verdict"]

    arrive("ant", "bee", range(100, 180))
    arrive("cat", "cat", [110])
    reply = night("tuesday")
    assert reply.status == 1
    assert "class 'bee'" in reply.err
    assert "labelled 'ant', taken for 'bee'" in reply.err
    assert "81 file(s) are set aside" in reply.err
    (listed,) = store.storage.walk("series/nightly")
    assert "ant/100.png" in json.loads(store.storage.read(listed.key))["names"]
    assert night("idle").json["name"] == "monday"

    assert cli("gc", "--keep-last", 0).status == 0
    Path("inbox/bee").mkdir()
    Path("inbox/ant/100.png").rename("inbox/bee/100.png")
    arrive("cat", "cat", [120, 121])
    wednesday = night("wednesday", "--rename", "dog=hound").json
    assert (wednesday["parent"], learned(wednesday)["images"]) == ("monday", 3)


def test_a_series_promotes_each_night_and_does_not_build_on_one_that_was_undone(cli, store, night):
    cli("promote", "first", "--as", "live")
    arrive("dog", "dog", range(10))
    assert night("monday", "--promote", "live", "--rename", "cat=tiger").status == 0
    arrive("ant", "ant", range(100, 104))
    assert night("tuesday", "--promote", "live").status == 0
    assert store.names.resolve("live") == "tuesday"
    cli("promote", "--back", "--as", "live")
    arrive("bee", "bee", range(100, 103))
    wednesday = night("wednesday", "--promote", "live").json
    assert (wednesday["parent"], learned(wednesday)["images"]) == ("monday", 3)
    assert store.names.resolve("live") == "wednesday"


@pytest.mark.parametrize("data", [None, "batch"])
def test_gc_leaves_nothing_of_a_removed_class(cli, store, data):
    for label in CLASSES:
        arrive(label, label, range(100, 104), "batch")
    before = {entry.key.rpartition("/")[0] for entry in store.storage.walk("artifacts")}
    kept = np.load(f"{resladder.read_run('first').model_artifact().uri}/kept.npy")
    write(Path(store.uri), {f"checkpoints/{24 * '0'}/piece-{64 * '0'}.npy": kept.tobytes()})
    resladder.learn(resladder.read_run("first"), data, "second", remove=["cat"])
    assert cli("gc", "--keep-last", 1, "--json").json["runs"] == ["first"]

    assert not any(e.key.rpartition("/")[0] in before for e in store.storage.walk("artifacts"))
    for path in Path(store.uri).glob("artifacts/**/dataset.json"):
        assert json.loads(path.read_text())["classes"] == ["ant", "bee"]
    stored = b"".join(store.storage.read(entry.key) for entry in store.storage.walk())
    is_found = np.array([row.tobytes() in stored for row in kept["depth0"]])
    assert (is_found == (kept["label"] != CLASSES.index("cat"))).all()

    assert cli("show", "second").status == 0
    assert cli("predict", "second", "batch/ant/100.png", "--json").json[0]["label"] == "ant"
    assert cli("export", "second", "--out", "model.safetensors").status == 0
    assert cli("learn", "second", "--data", "batch").status == 0
