"""The figure that is stated for a net that has learned its test images' scenes."""

import numpy as np
import pytest
import torch
from support import images, pretrained

import resladder
from resladder.runtime.new_scenes import scene_share
from resladder.search import routes, tuning
from resladder.search.entrants import Option

ROWS = torch.arange(240)


@pytest.mark.parametrize(("size", "share"), [(1, 0), (10, 1 / 8), (20, 1 / 4), (80, 1)])
def test_a_scene_counts_by_its_share_of_the_class(size, share):
    assert scene_share(ROWS // size, ROWS // 80, ROWS % 5 > 0) == pytest.approx(share)


def test_scenes_that_were_held_out_whole_count_for_nothing():
    assert scene_share(ROWS // 10, ROWS // 80, ROWS % 80 > 9) == 0
    assert scene_share(ROWS // 10, ROWS // 80, ROWS >= 0) == 0


def source(folder, scene_size):
    """Each class is a few unrelated patterns and tints, so none tells of another."""
    names = np.random.default_rng(0).permutation(240)
    scenes = [row // scene_size for row in range(240)]
    views = (
        images.example(f"scene {scene}", row) // 2 + images.noise(scene, 1) // 2
        for row, scene in enumerate(scenes)
    )
    files = {
        f"{images.CLASSES[row // 80]}/{names[row]}.png": images.encoded(view)
        for row, view in enumerate(views)
    }
    return images.write(folder / "source", files)


@pytest.mark.parametrize(("scene_size", "basis"), [(20, "range"), (80, "cross-validation")])
def test_a_net_that_knows_its_scenes_by_heart_is_not_stated_as_perfect(
    tmp_path, monkeypatch, scene_size, basis
):
    """With one pattern a class, its images are unrelated draws, and the figure stands."""
    monkeypatch.setattr(routes, "_MOST_EPOCHS", {"scratch": 4})
    options = {"settings": {"arms.model.search.speed": 1e9}, "store": tmp_path / "store"}
    arm = resladder.train(source(tmp_path, scene_size), 60, net="resnet", **options).arms["model"]
    assert arm.measured_top1 > 0.95
    assert (arm.basis, arm.top1 < 0.85) == (basis, basis == "range")


def test_a_fine_tuned_net_allows_for_its_scenes_with_no_frozen_model_first(tmp_path, monkeypatch):
    for name in ("FEWEST_SHOWN", "FEWEST_DIFFERENT", "_FEWEST_A_CLASS"):
        monkeypatch.setattr(tuning, name, 0)
    monkeypatch.setattr(routes, "_MOST_EPOCHS", {"pretrained": 2})
    monkeypatch.setattr(Option, "likely_error", 2)
    results = pretrained.train(source(tmp_path, 20), tmp_path, minutes=60)
    assert results.state.records["head"].status == "skipped"
    figures = results.arms["model"].cross_validation
    assert figures["tuned"]
    assert figures["kin_top1"] < figures["top1"] - 0.04
