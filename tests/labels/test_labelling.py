"""From an unlabelled folder to a promoted model, and the reasons that a model gives."""

import csv
import json
import re
import shlex
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import images, pretrained, tagged
from support.sources import read

import resladder
from resladder.heads.extraction import Extractor
from resladder.heads.fitting import fit_head
from resladder.labelling.picking import pick
from resladder.models.classifier import Blueprint, build_classifier
from resladder.models.evidence import evidence
from resladder.models.probe import ProbedClassifier
from resladder.models.timm.settings import TimmNet
from resladder.serving.explaining import evidence_maps
from resladder.tasks.single_label import SingleLabel

WALK_THROUGH = Path(__file__).parents[2] / "docs/labelling.md"
TRUTH = {f"shot {at}.png": images.CLASSES[at % 3] for at in range(150)}


@pytest.fixture
def pool():
    files = {
        name: images.encoded(images.example(c, at)) for at, (name, c) in enumerate(TRUTH.items())
    }
    return images.write(Path("photos"), files)


def fill_in(table):
    rows = [*csv.DictReader(table.read_text("utf-8-sig").splitlines())]
    with table.open("w", newline="") as file:
        writer = csv.DictWriter(file, [*rows[0]])
        writer.writeheader()
        writer.writerows(row | {"label": TRUTH[row["file"]]} for row in rows)
    return rows


@given(st.integers(1, 40), st.integers(1, 50), st.booleans())
def test_picks_are_distinct_even_among_equal_images(rows, count, has_model):
    values = torch.arange(rows).remainder(3)[:, None].expand(-1, 5)
    picked = pick(values, torch.zeros(rows) if has_model else None, count).tolist()
    assert len(picked) == len({*picked}) == min(rows, count)


def test_a_batch_covers_each_kind_of_doubtful_image_and_no_other():
    kinds = torch.tensor([0] * 13 + [1, 2, 3] + [4] * 50)
    values = 9 * torch.eye(5)[kinds] + torch.rand(66, 5, generator=torch.Generator().manual_seed(0))
    assert sorted(kinds[pick(values, (kinds == 4).float(), 4)].tolist()) == [0, 1, 2, 3]


def test_the_walk_through(pool, cli, tmp_path):
    net = "--net", "timm:test_convnext", "--weights", pretrained.weights_file(tmp_path)
    quick = "--size", 32, "--set", "arms.model.search.speed=1e9", "--no-export"
    text = WALK_THROUGH.read_text().partition("## Walk-through")[2].partition("\n## ")[0]
    batches = []
    for line in re.findall(r"^resladder (.*)", text, re.MULTILINE):
        words = shlex.split(line, comments=True)
        more = {"train": (*net, *quick), "suggest": () if batches else net}.get(words[0], ())
        if "data.corrections=wrong-labels.csv" in words:
            more, report = ["--no-export"], Path(resladder.read_run("round-2").report)
            Path("wrong-labels.csv").write_bytes(report.with_name("wrong-labels.csv").read_bytes())
        reply = cli(*words, *more)
        assert reply.status == 0, reply.err
        if words[0] == "suggest":
            batches.append(fill_in(Path(words[words.index("--out") + 1])))
    first, second = ({row["file"] for row in rows} for rows in batches)
    assert len(first | second) == len(first) + len(second)
    assert np.mean([row["guess"] == TRUTH[row["file"]] for row in batches[1]]) > 0.8
    answers = resladder.load_model("@live").predict([pool / name for name in TRUTH])
    assert (
        np.mean([p.label == label for p, label in zip(answers, TRUTH.values(), strict=True)]) > 0.9
    )


def test_label_studios_export_of_the_suggestions_is_read_back(pool, cli, tmp_path):
    net = "--net", "timm:test_convnext", "--weights", pretrained.weights_file(tmp_path)
    (pool / "broken.png").write_text("no image")
    reply = cli("suggest", pool, "--count", 12, *net)
    assert "broken.png is passed over" in reply.err
    tasks = json.loads(Path("suggestions.json").read_text())
    for task in tasks:
        label = TRUTH[unquote(task["data"]["image"]).rpartition("/")[2]]
        result = {"from_name": "choice", "type": "choices", "value": {"choices": [label]}}
        task["annotations"] = [{"result": [result]}]
    (pool / "project-1.json").write_text(json.dumps(tasks))
    found = read(pool).train
    assert (len(found), {TRUTH[each.name] == each.label for each in found}) == (12, {True})
    assert "may hold labels" in cli("suggest", pool, *net).err


def test_the_evidence_lies_on_the_mark(tmp_path, cli):
    def picture(number, is_marked):
        return tagged.marked(["white"] * is_marked, number, 64)

    files = {
        f"{c}/{n}.png": picture(2 * n + at, at)
        for at, c in enumerate(["clean", "marked"])
        for n in range(30)
    }
    # One is mislabelled, so that the report has a mistake to explain.
    files = {f"train/{name}": content for name, content in files.items()}
    files |= {"test/clean/odd.png": picture(900, True), "test/marked/a.png": picture(901, True)}
    source = images.write(Path("boards"), files)
    results = pretrained.train(source, tmp_path, size=64, settings={"data.near_copies": False})
    ((_, _, heat),) = evidence_maps(resladder.load_model(results), picture(902, True))
    assert min(np.unravel_index(heat.argmax(), heat.shape)) >= len(heat) / 2
    page = Path(results.report).read_text()
    assert page.count("a similar training image, labelled <b>marked</b>") == 3

    for _ in range(2):
        assert cli("predict", "first", source / "test", "--explain", "why").status == 0
    assert len([*map(Image.open, Path("why").iterdir())]) == 4


def test_a_channel_that_is_constant_does_not_spoil_the_map():
    settings = TimmNet(name="test_resnet", pretrained=False, pooling="spread")
    net = build_classifier(Blueprint(net=settings, size=32, channels=3, classes=("a", "b"))).eval()
    pixels = torch.randint(256, (8, 3, 32, 32), generator=torch.Generator().manual_seed(0)).byte()
    rows = Extractor(net, 5)(pixels).having(label=[0, 1] * 4, identity=range(8), group=range(8))
    head = fit_head(rows, SingleLabel(2)).head
    model = ProbedClassifier.assemble(net, head, rows.widths, ("a", "b"))
    assert evidence(model, pixels, rows.labels_N).isfinite().all()


@pytest.mark.parametrize("net", ["resnet", "lenet", TimmNet(name="test_vit", pretrained=False)])
def test_every_kind_of_net_gives_a_map(net):
    built = build_classifier(Blueprint(net=net, size=32, channels=3, classes=("a", "b")))
    for weight in built.parameters():
        torch.nn.init.normal_(weight, std=0.1)
    heat = evidence(built, torch.randint(256, (2, 3, 32, 32)).byte(), torch.tensor([0, 1]))
    assert heat.shape == (2, 128, 128)
    assert heat.std() > 0
