"""A frozen net and a fine-tuned one under one head, from the search to the export."""

import math

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import images, pretrained
from support.experiments import weights, with_status

import resladder
from resladder.data.database import StoredDataset
from resladder.heads.cascade import with_cascade
from resladder.heads.features import Features, Role
from resladder.heads.fitting import apply_head, fit_head
from resladder.search import routes, tuning
from resladder.search.entrants import Option
from resladder.search.standings import Standings
from resladder.stages import head
from resladder.tasks.single_label import SingleLabel


@pytest.fixture(scope="module", autouse=True)
def _a_joint_model_wins():
    """The images are few and easy, and the nets are tiny."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("FEWEST_SHOWN", "FEWEST_DIFFERENT", "_FEWEST_A_CLASS", "_LEAD_WEIGHTS"):
            patch.setattr(tuning, name, 0)
        patch.setattr(tuning, "_LEAD_REACH", math.inf)
        patch.setattr(routes, "_MOST_EPOCHS", {"pretrained": 3})
        patch.setattr(Option, "likely_error", 2)
        patch.setattr(head, "WORTHWHILE", math.inf)
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("joint")


@pytest.fixture(scope="module")
def joint(source, folder):
    return trained(source, folder)


def trained(source, folder):
    return pretrained.train_two(source, folder, minutes=60)


def changed(net, before):
    tensors = net.body.backbone.state_dict()
    blocks = (name for name in tensors if name.startswith(("blocks", "stages")))
    return {name for name in blocks if not torch.equal(tensors[name], before[name])}


def test_only_the_partner_is_trained_and_the_head_reads_both(joint, folder):
    assert with_status(joint, "skipped") == {"train-low", "upscale"}
    assert "the second fine-tuned" in joint.state.records["head-tuned"].metrics["model"]
    model = resladder.load_model(joint).module
    assert not changed(model.body, load_file(folder / "test_vit.safetensors"))
    assert changed(model.body.partner, load_file(folder / "test_convnext.safetensors"))
    own = sum(model.probe.widths[:-2])
    assert model.head.scale_D[:own].any()
    assert model.head.scale_D[own:].any()


def test_it_gives_the_features_that_its_head_was_fitted_to(joint, tmp_path):
    def locator(stage):
        artifact = joint.store.artifacts.open(joint.state.records[stage].artifact)
        return lambda name: artifact.fetch(name, tmp_path / stage)

    net, stored = resladder.load_model(joint).module, StoredDataset(locator("dataset"))
    kept = Features.open(locator("head-tuned")("kept.npy"))
    pixels = torch.from_numpy(stored.images("train", net.blueprint.size).read()).permute(0, 3, 1, 2)
    with torch.no_grad():
        found = net.head_features(pixels)
    expected = kept[kept.places_of(stored.identities("train"))].read()
    torch.testing.assert_close(found, expected, atol=0.01 * float(expected.abs().max()), rtol=0)


def test_its_export_agrees_and_it_is_repeated(joint, source, tmp_path):
    model, files = resladder.load_model(joint), sorted((source / "test").glob("*/020.png"))
    assert joint.arms["model"].top1 == model.evaluate(source)["top1"] > 0.9
    model.export(tmp_path / "joint.onnx")
    exported = resladder.load_model(tmp_path / "joint.onnx")
    confidences = ([each.confidence for each in one.predict(files)] for one in (model, exported))
    np.testing.assert_allclose(*confidences, atol=1e-3)
    assert weights(pretrained.repeated(joint, source), "model") == weights(joint, "model")


def test_it_learns_a_class(joint, tmp_path):
    dogs = {f"dog/{n}.png": images.encoded(images.example("dog", n)) for n in range(12)}
    grown = resladder.load_model(resladder.learn(joint, images.write(tmp_path / "dogs", dogs)))
    assert grown.predict([tmp_path / "dogs/dog/0.png"])[0].label == "dog"
    assert grown.module.head.scale_D[: sum(grown.module.probe.widths[:-2])].any()


def test_going_on_from_it_trains_the_partner_further(joint, source):
    further = resladder.train(source, 60, "further", parent=joint, store=joint.store.uri)
    before, after = (resladder.load_model(each).module.body for each in (joint, further))
    assert after.blueprint.net == before.blueprint.net
    assert not changed(after, before.body.backbone.state_dict())
    assert changed(after.partner, before.partner.body.backbone.state_dict())
    assert weights(pretrained.repeated(further, source), "model") == weights(further, "model")


def test_an_earlier_frozen_model_that_beats_the_lead_does_not_take_its_place(
    source, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(Option, "likely_error", 0)
        patch.setattr(Standings, "favourite", lambda self: self.options(self.entrants[0])[0])
        frozen = trained(source, tmp_path)
    assert resladder.load_model(frozen).module.blueprint.net.title == "test_convnext"
    monkeypatch.setattr(head, "_rival_is_better", lambda *_, margin: margin == 1)
    further = resladder.train(source, 60, "further", parent=frozen, store=frozen.store.uri)
    model = resladder.load_model(further)
    assert model.module.blueprint.net.title == "test_vit + test_convnext"
    assert model.evaluate(source)["top1"] > 0.9


def overfitted(count, trained_on, seed):
    """Two equally good views, but the second is perfect on the images that its net learned."""
    generator, rows = torch.Generator().manual_seed(seed), torch.arange(count)
    labels = rows % 4
    signal = 1.5 * torch.eye(4, 16)[labels]
    frozen, tuned = signal + torch.randn(2, count, 16, generator=generator)
    tuned[:trained_on] = signal[:trained_on] + (tuned - signal)[:trained_on] / 4
    roles = torch.where(rows < trained_on, Role.TRAINED_ON, Role.UNSEEN)
    return Features.of([frozen, tuned], identity=rows, label=labels, group=rows, role=roles)


def test_a_net_that_knows_its_images_neither_takes_the_whole_head_nor_answers_alone():
    train, new, task = overfitted(1200, 800, 0), overfitted(2000, 0, 1), SingleLabel(4)
    joined, alone = fit_head(train, task, partner_depths=1), fit_head(train.last(1), task)
    right = [
        task.is_right(apply_head(fitted.head, rows), new.labels_N).float().mean()
        for fitted, rows in ((joined, new), (alone, new.last(1)))
    ]
    assert right[0] > right[1] + 0.04
    assert with_cascade(joined, 1) is joined
