"""`train`, and then `learn` with the old images gone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import pretrained
from support.images import class_files, encoded, example, write

import resladder
from resladder.heads.extraction import Extractor

STORE = "resladder-store"


@pytest.fixture(scope="module")
def trained_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    pretrained.train(write(folder / "old", class_files()), folder)
    shutil.rmtree(folder / "old")
    for kind in ("dataset", "weights"):
        shutil.rmtree(folder / STORE / "artifacts" / kind)
    return folder / STORE


@pytest.fixture
def first(trained_store):
    shutil.copytree(trained_store, STORE)
    return resladder.read_run("first")


def batch(classes, name="new", **counts):
    return write(Path(name), class_files(classes, **counts))


def metrics(run):
    return resladder.read_run(run).state.records["head"].metrics


def model(run):
    return resladder.load_model(resladder.read_run(run))


def answers(run, label):
    images = [example(label, number) for number in range(100, 110)]
    labels = [prediction.label for prediction in model(run).predict(images)]
    return max(labels, key=labels.count)


def test_new_classes_join_the_old_ones(first, cli):
    reply = cli("learn", "first", "--data", batch(["dog", "eel"]), "--name", "second")
    assert reply.status == 0, reply.err
    assert "top-1 before" in reply.out
    assert "5 classes" in reply.err
    assert model("second").classes == ("ant", "bee", "cat", "dog", "eel")
    assert [answers("second", name) for name in model("second").classes] == [
        *model("second").classes
    ]
    figures = metrics("second")["retention"]
    assert (figures["old"]["images"], figures["new"]["images"]) == (60, 40)
    assert figures["new"]["before"] == 0
    assert figures["new"]["after"] > 0.8
    assert model("first").classes == ("ant", "bee", "cat")

    resladder.learn(resladder.read_run("second"), batch(["fox"], "newer"), "third")
    assert metrics("third")["retention"]["old"]["images"] == 100
    assert answers("third", "fox") == "fox"
    assert answers("third", "ant") == "ant"


def test_the_order_of_the_batches_does_not_matter(first):
    dog, eel = batch(["dog"], "dog"), batch(["eel"], "eel")
    apart = resladder.learn(resladder.learn(first, dog), eel)
    together = resladder.learn(first, batch(["dog", "eel"]))
    images = torch.tensor(np.stack([example("cat", n, 32) for n in range(8)])).permute(0, 3, 1, 2)
    scores = [resladder.load_model(run).module.confidences(images) for run in (apart, together)]
    assert torch.allclose(*scores, atol=1e-3)


@pytest.mark.parametrize("count", [1, 5])
def test_a_few_images_of_one_class_are_all_learned(first, count):
    files = {f"dog/{n}.png": encoded(example("dog", n)) for n in range(count)}
    resladder.learn(first, write(Path("new"), files), "second")
    assert (metrics("second")["images"], metrics("second")["added"]) == (count, ["dog"])
    assert {p.label for p in model("second").predict(["new"])} == {"dog"}
    assert (metrics("second")["retention"]["new"]["after"] is None) == (count == 1)


def test_an_image_that_comes_again_counts_once_under_its_newest_label(first):
    files = {f"Bee/{n}.png": encoded(example("ant", n)) for n in range(3)}
    resladder.learn(first, write(Path("new"), files), "second")
    assert (metrics("second")["kept"], metrics("second")["added"]) == (60, [])
    assert metrics("second")["class_of_label"] == {"Bee": "bee"}


def test_forgetting_is_warned_of(first, cli):
    twins = {f"twin/{n}.png": encoded(example("cat", n)) for n in range(200, 220)}
    reply = cli("learn", "first", "--data", write(Path("new"), twins))
    assert "fell from" in reply.err
    assert "'cat' from" in reply.err
    assert "fell from" not in cli("learn", "first", "--data", "new", "--margin", 0.9).err


def test_classes_change_with_no_new_data(first, cli):
    assert cli("learn", "first", "--rename", "ant=emmet", "--name", "renamed").status == 0
    assert answers("renamed", "ant") == "emmet"
    assert torch.equal(model("renamed").module.head.weight_PK, model("first").module.head.weight_PK)
    assert cli("learn", "renamed", "--rename", "emmet=bee", "--name", "merged").status == 0
    assert model("merged").classes == ("bee", "cat")
    assert answers("merged", "ant") == "bee"
    new = batch(["dog"])
    assert cli("learn", "merged", "--remove", "cat", "--data", new, "--name", "last").status == 0
    assert model("last").classes == ("bee", "dog")
    assert metrics("last")["kept"] == 60


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to learn"),
        (["--remove", "yak"], "no class 'yak'"),
        (["--remove", "ant", "--remove", "bee"], "needs two classes"),
        (["--rename", "ant"], "OLD=NEW"),
        (["--rename", "ant= "], "give 'ant' a name"),
        (["--rename", "ant=bee", "--remove", "bee"], "both"),
        (["--remove", "ant", "--margin", "5"], "margin"),
        (["--remove", "ant", "--set", "solver.rate=1"], "cannot take effect"),
        (["--remove", "ant", "--arm", "other"], "no arm"),
    ],
)
def test_a_bad_request_is_refused(first, cli, arguments, message):
    reply = cli("learn", "first", *arguments)
    assert reply.status == 2
    assert message in reply.err


def test_colour_counts_after_a_grey_first_batch(tmp_path):
    def tinted(colour, n):
        return encoded((colour + example("dog", n)[..., :1] // 8).astype(np.uint8))

    grey = {
        f"{c}/{n}.png": encoded(example(c, n)[..., 0]) for c in ("ant", "bee") for n in range(9)
    }
    first = pretrained.train(write(Path("grey"), grey), tmp_path)
    tints = {"red": np.array([200, 50, 50]), "green": np.array([50, 126, 50])}  # Equally bright.
    files = {f"{name}/{n}.png": tinted(tint, n) for name, tint in tints.items() for n in range(9)}
    resladder.learn(first, write(Path("colour"), files), "second")
    assert model("second").module.blueprint.channels == 3
    assert metrics("second")["retention"]["new"]["after"] == 1


def test_a_killed_stage_goes_on_from_its_checkpoint(first, cli, monkeypatch):
    new = batch(["dog", "eel"], train=100, test=0)
    arguments = ["learn", "first", "--data", new, "--set", "loop.checkpoint_every=1"]
    extract, calls = Extractor.__call__, []

    def dying(*given, **options):
        calls.append(len(given[1]))
        if len(calls) == 3:
            raise SystemExit(137)
        return extract(*given, **options)

    monkeypatch.setattr(Extractor, "__call__", dying)
    assert cli(*arguments, "--name", "second").status == 137
    assert cli(*arguments, "--name", "second").status == 0
    assert len(calls) == -(-200 // calls[0]) + 1
    assert metrics("second")["kept"] == 260
    whole = resladder.rerun(resladder.read_run("second"), "features", "whole", downstream=True)
    assert torch.equal(*(model(r).module.head.weight_PK for r in ("second", whole.name)))


def test_the_export_has_what_was_learned(first):
    resladder.learn(first, batch(["dog"]), "second")
    model("second").export("model.pt2")
    images = torch.tensor(np.stack([example("dog", n, 32) for n in range(3)])).permute(0, 3, 1, 2)
    exported = torch.export.load("model.pt2").module()(images)
    assert torch.allclose(exported, model("second").module.confidences(images), atol=1e-4)
    assert exported.shape == (3, 4)


def test_an_image_that_is_unlike_every_class_is_marked(first, cli):
    flat = [np.full((16, 16, 3), rgb, np.uint8) for rgb in (0, 255, (255, 0, 0), (0, 0, 255))]
    write(Path("strange"), {f"{n}.png": encoded(image) for n, image in enumerate(flat)})
    known = [example("ant", number) for number in range(100, 120)]
    assert sum(p.unknown for p in model("first").predict(known, unknown=0.05)) <= 4
    marked = json.loads(cli("predict", "first", "strange", "--unknown", 0.05, "--json").out)
    assert [row["unknown"] for row in marked] == [True] * 4
    assert "unknown" not in json.loads(cli("predict", "first", "strange", "--json").out)[0]
    assert cli("predict", "first", "strange", "--unknown", 2).status == 2
