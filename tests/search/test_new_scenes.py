"""The figure that is stated for a net that has learned its test images' scenes."""

import numpy as np
import pytest
import torch
from support import images

import resladder
from resladder.heads.new_scenes import hidden_cost
from resladder.search import routes

ROWS = torch.arange(240)


def cost(scene_size, *, is_pretrained=False):
    """For three classes of 80 images, of which each fifth is held out."""
    return hidden_cost(ROWS // scene_size, ROWS // 80, ROWS % 5 > 0, is_pretrained=is_pretrained)


def test_fewer_scenes_cost_more_and_a_pretrained_net_loses_less():
    assert cost(40) > cost(20) > cost(10) > cost(5) > 0
    assert 0 < cost(20, is_pretrained=True) < cost(20) / 2


@pytest.mark.parametrize("scene_size", [1, 2, 80])
def test_lone_images_small_clusters_and_whole_classes_cost_nothing(scene_size):
    assert cost(scene_size) == 0


def test_a_net_that_knows_its_scenes_by_heart_is_not_stated_as_perfect(tmp_path, monkeypatch):
    """Each class is four unrelated patterns, so nothing that it learns holds for a fifth."""
    monkeypatch.setattr(routes, "_MOST_EPOCHS", {"scratch": 8})
    names = np.random.default_rng(0).permutation(240)
    files = {
        f"{images.CLASSES[row // 80]}/{names[row]}.png": images.encoded(
            images.example(f"scene {row // 20}", row)
        )
        for row in range(240)
    }
    source, settings = images.write(tmp_path / "source", files), {"arms.model.search.speed": 1e9}
    results = resladder.train(source, 60, net="resnet", settings=settings, store=tmp_path / "store")
    arm = results.arms["model"]
    assert arm.measured_top1 > 0.95
    assert (arm.basis, arm.top1 < 0.85) == ("range", True)
    assert "data.group_column" in arm.basis_note
