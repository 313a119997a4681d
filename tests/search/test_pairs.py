"""Two frozen nets under one head, from the search to the export."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import images, pretrained
from support.experiments import weights

import resladder
from resladder.data.decode import decode_all
from resladder.heads import cascade
from resladder.models.classifier import Blueprint, build_classifier
from resladder.models.timm.settings import TimmNet
from resladder.search import pricing
from resladder.search.trials import Trials
from resladder.serving.net import as_input

NAMES = "test_convnext", "test_vit"


@pytest.fixture(scope="module", autouse=True)
def _few_images_suffice():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cascade, "MOST_SPOILED", 0.02)
        yield


@pytest.fixture(scope="module")
def pair(source, tmp_path_factory):
    """The images are so easy that a pair has to be made to look better."""

    def flattered(*arguments, real=Trials.paired):
        return replace(entrant := real(*arguments), kernels=[*map(lowered, entrant.kernels)])

    def lowered(kernel):
        return replace(kernel, losses_N=kernel.losses_N / 100)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trials, "paired", flattered)
        patch.setattr(pricing, "_FEWEST_FOR_CASCADE", 0)
        return pretrained.train_two(source, tmp_path_factory.mktemp("pair"))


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


def test_the_test_split_is_left_to_the_finished_cascade(pair, source):
    images_read = pair.state.records["features"].metrics["images"]
    assert images_read == len([*(source / "train").glob("*/*")])
    assert pair.state.records["evaluate-model"].metrics["images"] > 0


def test_only_hard_images_reach_the_larger_net_in_torch_and_in_an_export(pair, tmp_path):
    model = resladder.load_model(pair)
    net, read = model.module, []
    blank = [np.full((16, 16, 3), level, np.uint8) for level in (0, 255)]
    usual = [images.example(name, 50 + n) for name in model.classes for n in range(4)]
    decoded = decode_all([*map(images.encoded, blank + usual)], [model.size], model.card.decoding)
    pixels = torch.from_numpy(as_input(np.stack([d.pixels(model.size, None) for d in decoded]), 3))
    with torch.no_grad():
        features = net.head_features(pixels)
        is_easy = net.head.glance(torch.cat(net.body.quick_features(pixels), 1))[2]
        expected = net.head(features).softmax(1), net.head.familiarity(features)
    assert is_easy.any()
    assert not is_easy[:2].any()
    with torch.no_grad():
        exact, rounded = (net.logits(pixels, bfloat16=rounds) for rounds in (False, True))
    torch.testing.assert_close(exact.softmax(1), expected[0])
    assert torch.equal((exact == rounded).all(1), is_easy)

    model.export(tmp_path / "pair.onnx")
    exported = resladder.load_model(tmp_path / "pair.onnx")
    net.body.tapped.register_forward_pre_hook(lambda _, maps: read.append(len(maps[0])))
    for rows in (is_easy, ~is_easy, is_easy | True, is_easy.nonzero()[0]):
        read.clear()
        for each in (model, exported):
            for found, wanted in zip(each.net.judge(pixels[rows].numpy()), expected, strict=True):
                np.testing.assert_allclose(found, wanted[rows], atol=1e-3)
        assert max(read, default=0) == (~is_easy[rows]).sum()


def test_a_pair_is_repeated_and_learns_a_class(pair, source, tmp_path):
    assert weights(pretrained.repeated(pair, source), "model") == weights(pair, "model")
    dogs = {f"dog/{n}.png": images.encoded(images.example("dog", n)) for n in range(12)}
    grown = resladder.load_model(resladder.learn(pair, images.write(tmp_path / "dogs", dogs)))
    assert grown.predict([tmp_path / "dogs/dog/0.png"])[0].label == "dog"
    assert grown.module.probe.quick
