"""Features in bfloat16: when they are allowed, and that the answers stay those of float32."""

import pytest
import torch
from support import pretrained

import resladder
from resladder.heads.extraction import Extractor, survives_bfloat16
from resladder.heads.fitting import fit_head
from resladder.models.classifier import Blueprint, build_classifier
from resladder.models.probe import ProbedClassifier
from resladder.search import trials
from resladder.tasks.single_label import SingleLabel
from resladder.training import device
from resladder.training.batches import Examples
from resladder.training.scoring import apply, screened_confidences


@pytest.fixture
def net():
    torch.manual_seed(0)
    family = {"family": "timm", "name": "test_convnext"}
    return build_classifier(Blueprint(net=family, size=32, channels=3, classes=("a", "b"))).eval()


def patches(count, contrast):
    """Images of 4×4 coloured patches, which differ from grey by up to `contrast`."""
    colours = 128 + torch.randint(-contrast, contrast + 1, (count, 3, 4, 4))
    return colours.repeat_interleave(8, 2).repeat_interleave(8, 3).byte()


def test_images_that_are_nearly_alike_keep_float32(net):
    assert survives_bfloat16(net, patches(8, contrast=127))
    alike = patches(1, contrast=120) + torch.randint(2, (8, 3, 32, 32)).byte()
    assert not survives_bfloat16(net, alike)


def test_a_narrow_depth_that_rounding_moves_is_not_hidden_by_wide_ones(net, monkeypatch):
    def features(images, depth, real=net.features):
        narrow, *wide = real(images, depth)
        shift = torch.is_autocast_enabled("cpu") * narrow[:, :1].std() / 3
        return [narrow[:, :1] + shift, *wide]

    monkeypatch.setattr(net, "features", features)
    assert not survives_bfloat16(net, patches(8, contrast=127))


def test_screening_gives_float32s_answers_where_rounding_alone_does_not(net):
    labels = torch.arange(60) % 3  # They mean nothing, so many calls are close.
    train = Extractor(net, 4)(patches(60, contrast=5))
    train = train.having(label=labels, identity=range(60), group=range(60))
    model = ProbedClassifier.assemble(
        net, fit_head(train, SingleLabel(3)).head, train.widths, tuple("abc")
    )
    images = patches(2000, contrast=5)
    test = Examples(images.permute(0, 2, 3, 1), torch.zeros(2000))
    exact = apply(model.confidences, test)
    rounded = model.head(Extractor(net, 4, bfloat16=True)(images).read())
    assert not torch.equal(rounded.argmax(1), exact.argmax(1))
    screened = screened_confidences(model, test)
    assert torch.equal(screened.argmax(1), exact.argmax(1))
    torch.testing.assert_close(screened, exact, atol=0.05, rtol=0)
    assert torch.equal(screened_confidences(model, test, rounded).argmax(1), exact.argmax(1))


@pytest.mark.parametrize(("precision", "rounds"), [("auto", True), ("float32", False)])
def test_a_model_records_its_precision_and_learns_on_any_processor(
    source, cli, tmp_path, monkeypatch, precision, rounds
):
    monkeypatch.setattr(device, "cpu_has_bfloat16", lambda: True)
    monkeypatch.setattr(trials, "survives_bfloat16", lambda *_: True)
    first = pretrained.train(source, tmp_path, settings={"loop.precision": precision})
    model = resladder.load_model(first)
    assert model.module.probe.bfloat16 == rounds
    assert first.arms["model"].top1 == model.evaluate(source)["top1"]
    assert len(first.arms["model"].devices) == 1
    assert "different devices" not in cli("show", first.name, "--store", first.store.uri).out

    monkeypatch.setattr(device, "cpu_has_bfloat16", lambda: False)
    again = resladder.learn(first, source, "again").state.records
    assert again["features"].device.endswith("float32")
    assert again["head"].metrics["kept"] == 60
