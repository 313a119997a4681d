"""Images that are not square keep their shape through the search, the ladder and the export."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support import images, pretrained

import resladder
from resladder.experiment.search import RESOLUTIONS
from resladder.models.framing import frame
from resladder.models.timm.settings import TimmNet
from resladder.search.entrants import is_detailed
from resladder.search.resolutions import resolutions_of


@pytest.fixture(scope="module")
def strips(tmp_path_factory):
    """32×128 px. The class shows only at the left end, which a crop would lose."""

    def strip(label, number):
        rest = (images.noise([number, at, *label.encode()], 32) for at in range(3))
        return images.encoded(np.hstack([images.example(label, number, 32), *rest]))

    files = {f"{c}/{n}.png": strip(c, n) for c in images.CLASSES for n in range(30)}
    return images.write(tmp_path_factory.mktemp("strips"), files)


@pytest.mark.parametrize(
    ("fit", "shape", "ends"),
    [("keep", (8, 32), (0, 63)), ("squash", (32, 32), (0, 63)), ("crop", (32, 32), (24, 39))],
)
def test_each_framing_sees_what_it_says(fit, shape, ends):
    columns = torch.arange(64.0).expand(1, 1, 64, 64)
    seen = frame(columns, TimmNet(name="x", resolution=32).framed(4.0, fit))[0, 0]
    assert seen.shape == shape
    assert seen[0, [0, -1]].tolist() == pytest.approx(ends, abs=1)


@pytest.mark.parametrize("size", [32, 224, 296, 640])
def test_only_stored_pixels_take_a_net_past_its_usual_side(size):
    ladder = resolutions_of(TimmNet(name="x"), RESOLUTIONS, size)
    assert max(net.side(size) for net in ladder) == max(size, 224)
    assert all((net.pooling == "spread") == is_detailed(net, size) for net in ladder)


@pytest.mark.parametrize("sides", [RESOLUTIONS, [112]])
def test_a_transformer_gives_the_spread_of_its_patches_at_every_side(sides):
    ladder = resolutions_of(TimmNet(name="vit_small_patch14_x"), sides, 296)
    assert {net.pooling for net in ladder} == {"spread"}


def test_the_search_tries_three_framings_and_the_file_frames_as_the_run(strips, tmp_path):
    results = pretrained.train(strips, tmp_path)
    tried = [each["view"] for each in results.state.records["select"].metrics["tried"]]
    assert tried[:3] == ["32×128 px", "64 px", "64 px of the centre"]
    model = resladder.load_model(results)
    assert model.module.blueprint.net.fit != "crop"
    model.export("m.onnx")
    run, file = (
        each.predict(strips / "bee") for each in (model, resladder.load_model(Path("m.onnx")))
    )
    assert [p.confidence for p in file] == pytest.approx([p.confidence for p in run], abs=1e-3)


def test_a_given_shape_is_kept_up_the_ladder(strips, cli):
    options = "--net", "resnet", "--minutes", 0.5, "--set", "arms.model.search.speed=1e8"
    assert (
        cli("train", strips, "--size", "16x64", *options, "--no-export", "--name", "a").status == 0
    )
    records = resladder.read_run("a").state.records
    rungs = records["head-tuned"].metrics["choice"]["rungs"]
    assert [(rung["net"]["aspect"], rung["net"]["fit"]) for rung in rungs] == [(4, "keep")] * 2
    assert "at 16×64 px" in records["head-tuned"].metrics["model"]
    assert "such as 64x256" in cli("train", strips, "--size", "16by64").err
