"""Two frozen nets under one head, from the search to the export."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import images, pretrained
from support.experiments import weights

import resladder
from resladder import api
from resladder.models.classifier import Blueprint, build_classifier
from resladder.models.timm.settings import TimmNet
from resladder.runs.training import draft_repeat
from resladder.search.trials import Trials

NAMES = "test_convnext", "test_vit"


@pytest.fixture(scope="module")
def pair(source, tmp_path_factory):
    """The images are so easy that a pair has to be made to look better."""

    def flattered(*arguments, real=Trials.paired):
        return replace(entrant := real(*arguments), kernels=[*map(lowered, entrant.kernels)])

    def lowered(kernel):
        return replace(kernel, losses_N=kernel.losses_N / 100)

    folder = tmp_path_factory.mktemp("pair")
    files = {name: str(pretrained.weights_file(folder, name)) for name in NAMES}
    nets = [{"family": "timm", "name": name, "file": file} for name, file in files.items()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trials, "paired", flattered)
        return pretrained.train(source, folder, settings={"arms.model.search.nets": nets})


def test_a_partner_adds_its_last_features_deepest_first_and_unrounded():
    settings = TimmNet(name="test_vit", partner=TimmNet(name="test_convnext", resolution=64))
    net = build_classifier(Blueprint(net=settings, size=32, channels=3, classes=("a",))).eval()
    pixels = torch.randint(256, (2, 3, 32, 32), generator=torch.Generator().manual_seed(0)).byte()
    with torch.no_grad():
        alone = net.partner.features(pixels, 4)
        with torch.autocast("cpu", torch.bfloat16):
            both = net.features(pixels, net.feature_depths)
    assert len(both) == 6
    torch.testing.assert_close(both[4:], [alone[3], alone[2]], atol=0, rtol=0)


def test_a_pair_has_both_nets_weights_and_its_export_agrees(pair, source, tmp_path):
    model = resladder.load_model(pair)
    assert {member.name for member in model.module.blueprint.net.members} == {*NAMES}
    assert pair.arms["model"].top1 == model.evaluate(source)["top1"] > 0.9
    files = sorted((source / "test").glob("*/020.png"))
    model.export(tmp_path / "pair.onnx")
    exported = resladder.load_model(tmp_path / "pair.onnx")
    confidences = ([each.confidence for each in one.predict(files)] for one in (model, exported))
    np.testing.assert_allclose(*confidences, atol=1e-3)
    model.explain(files, tmp_path / "why")
    assert len([*(tmp_path / "why").iterdir()]) == len(files) == 3


def test_a_pair_is_repeated_and_learns_a_class(pair, source, tmp_path):
    again = api.start(draft_repeat(pair, str(source), None), pair.store, None)
    assert weights(again, "model") == weights(pair, "model")
    dogs = {f"dog/{n}.png": images.encoded(images.example("dog", n)) for n in range(12)}
    grown = resladder.load_model(resladder.learn(pair, images.write(tmp_path / "dogs", dogs)))
    assert grown.predict([tmp_path / "dogs/dog/0.png"])[0].label == "dog"
