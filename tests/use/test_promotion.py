"""Names, the gate, and models compared image by image."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.experiments import LADDER, experiment
from support.images import CLASSES, class_files, write

import resladder
from resladder.serving.predictor import Predictor
from resladder.store import Store
from resladder.store.names import Move

ONE_ARM = {"arms": {"model": {"rungs": [{"size": 16, "steps": 60}]}}}


def swapped(files):
    """The same images, with the labels of ants and bees exchanged."""
    other = {"ant": "bee", "bee": "ant", "cat": "cat"}
    parts = ((name.split("/"), content) for name, content in files.items())
    return {f"{split}/{other[label]}/{name}": content for (split, label, name), content in parts}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """`good` and `equal` differ in their seeds. `grown` trains on half of their test images."""
    folder, files = tmp_path_factory.mktemp("promotion"), class_files(test=20)
    runs = {
        "good": (files, 0),
        "equal": (files, 1),
        "grown": (class_files(train=30, test=20), 0),
        "bad": (swapped(files), 0),
    }
    for name, (own, seed) in runs.items():
        planned = experiment(write(folder / name, own), LADDER | ONE_ARM, seeds=[seed])
        resladder.run(planned, name, store=folder / "store")
    return folder


@pytest.fixture
def store(trained, monkeypatch):
    """Exporting takes seconds, and is tested with the server."""
    monkeypatch.setattr(Predictor, "store_export", lambda _: None)
    return Store(shutil.copytree(trained / "store", "resladder-store"))


def test_a_name_moves_to_an_equal_run_and_back(cli, store):
    assert cli("show", "@live").status == 2
    for run in ("good", "equal", "equal", "grown"):
        assert cli("promote", run, "--as", "live", "--json").json["run"] == run
    assert cli("show", "@live", "--json").json["name"] == "grown"
    assert [run["names"] for run in cli("runs", "--json").json] == [[], [], ["@live"], []]
    for run in ("equal", "good"):
        assert cli("promote", "--back", "--as", "live", "--json").json["run"] == run
    assert "cannot go back" in cli("promote", "--back", "--as", "live").err
    moves = cli("history", "@live", "--json").json["moves"]
    assert [move["run"] for move in moves] == ["good", "equal", "grown", "equal", "good"]
    assert [move["figures"].get("images") for move in moves[:3]] == [None, 60, 30]


def test_a_run_with_bad_labels_is_refused_though_its_own_test_split_likes_it(cli, store, trained):
    assert resladder.read_run("bad").arms["model"].top1 > 0.9
    cli("promote", "good", "--as", "live")
    for options in ([], ["--data", trained / "good"]):
        reply = cli("promote", "bad", "--as", "live", *options)
        assert reply.status == 1
        assert "on 60 images" in reply.err
        assert "class 'ant': 0.0% against" in reply.err
    assert store.names.resolve("live") == "good"
    assert cli("promote", "bad", "--as", "live", "--force").status == 0
    assert store.names.resolve("live") == "bad"


def test_images_that_a_model_learned_from_cannot_pass_it(cli, store, trained):
    cli("promote", "good", "--as", "live")
    reply = cli("promote", "equal", "--as", "live", "--data", trained / "good/train")
    assert (reply.status, store.names.resolve("live")) == (2, "good")
    assert "no image is at hand" in reply.err


def test_a_run_is_judged_again_if_the_name_moved_meanwhile(cli, store, monkeypatch):
    def overtaken(_):
        store.names.record(Move(name="live", number=1, run="good", reason=""))

    monkeypatch.setattr(Predictor, "store_export", overtaken)
    assert cli("promote", "bad", "--as", "live").status == 1
    assert store.names.resolve("live") == "good"


@pytest.mark.parametrize("place", ["folder", "s3"])
def test_only_one_of_several_racing_moves_is_made(place, request):
    names = Store("store" if place == "folder" else request.getfixturevalue("bucket")).names
    with ThreadPoolExecutor(8) as pool:
        moves = [Move(name="live", number=1, run=f"run-{n}", reason="") for n in range(8)]
        futures = [pool.submit(names.record, move) for move in moves]
    (winner,) = [future.result() for future in futures if not future.exception()]
    assert names.history("live") == [winner]
    assert sum(isinstance(future.exception(), FileExistsError) for future in futures) == 7


def test_a_move_whose_writer_was_killed_is_passed_over(monkeypatch):
    monkeypatch.setattr("resladder.store.names._WRITE_SECONDS", 0)
    store = Store()
    store.names.record(Move(name="live", number=1, run="first", reason=""))
    store.storage.write("names/live/00000002.json", b"")
    assert store.names.resolve("live") == "first"
    store.names.record(Move(name="live", number=2, run="second", reason=""))
    assert store.names.resolve("live") == "second"


def test_gc_keeps_what_a_name_points_at(cli, store, trained):
    cli("promote", "good", "--as", "live")
    cli("promote", "equal", "--as", "live")
    assert cli("gc", "--keep-last", 1, "--json").json["runs"] == ["grown", "good"]
    assert cli("predict", "@live", trained / "good/test/ant/020.png").status == 0
    assert "has been removed" in cli("promote", "--back", "--as", "live").err


def test_compare_pairs_runs_on_the_images_that_both_left_out(cli, store, trained):
    cli("promote", "good", "--as", "live")
    equal, grown, bad = cli("compare", "@live", "equal", "grown", "bad", "--json").json[
        "differences"
    ]
    # Of each class, `grown` learned 10 of the 20 test images, and has 10 more of its own.
    assert (equal["images"], grown["images"], bad["images"]) == (60, 60, 20)
    assert equal["interval"][0] < 0 < equal["interval"][1]
    assert "different test images" in cli("compare", "good", "grown").out
    (bad,) = cli("compare", "good", "bad", "--data", trained / "good", "--json").json["differences"]
    assert (bad["images"], bad["interval"][1] < -0.5) == (60, True)
    assert cli("compare", "good", "model.onnx").status == 2


def test_history_keeps_datasets_apart(cli, store):
    assert [run["dataset"] for run in cli("history", "tiny", "--json").json["runs"]] == [1, 1, 2, 3]
    assert "dataset" in cli("history", "tiny").out


def test_test_images_that_were_learned_from_are_left_out_and_counted():
    files = class_files()
    files |= {f"test/{label}/copy.png": files[f"train/{label}/000.png"] for label in CLASSES}
    results = resladder.run(experiment(write(Path("leaky"), files), LADDER | ONE_ARM))
    arm = results.arms["model"]
    assert (arm.test_images, arm.left_out) == (18, 3)
    assert "3 test image(s) are left out" in " ".join(results.comparison.notes)
