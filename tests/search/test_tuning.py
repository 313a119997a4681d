"""When a search fine-tunes a net in place of freezing one, and how."""

import math
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from support import images, pretrained, tagged
from support.experiments import weights, with_status
from support.pretrained import TRAINING, repeated

import resladder
from resladder.experiment.search import RESOLUTIONS, Search
from resladder.heads.kernels import Kernel
from resladder.models.classifier import Blueprint, build_classifier
from resladder.models.timm.settings import TimmNet
from resladder.search import routes, strategy, tuning
from resladder.search.clock import CountingClock
from resladder.search.entrants import Entrant, Option, Workload
from resladder.search.forecast import Forecast
from resladder.search.ladder import partly_frozen
from resladder.search.pricing import price
from resladder.search.resolutions import resolutions_of
from resladder.search.trials import Trials
from resladder.training.layers import frozen_parameters

NET = TimmNet(name="test_convnext")
LOAD = Workload(images=50_000, scored=1000, classes=10, size=224, cascaded=1000, at_stake=12)


def classifier(net):
    return build_classifier(Blueprint(net=net, size=64, channels=3, classes=("a", "b")))


@pytest.fixture(scope="module")
def foresee():
    """Gives the best prospect of a net that takes 3 ms at 96 px, and its likely error frozen."""
    body = classifier(NET)

    def best(seconds, error=0.4, **changes):
        load, clock = LOAD._replace(**changes), CountingClock(seconds, 1e12)
        ladder = resolutions_of(NET, RESOLUTIONS, load.size)
        kernel = Kernel((1.0,), 0.5, 0.1, torch.ones(128), 1 - error)
        entrant = Entrant(ladder[0], 128, min(load.classes, 32), [kernel], [8], [3e-3], [0])
        plan = routes.Routes(Search(minutes=1, nets=(NET,), size=load.size), load, clock, seconds)
        prospect = tuning.prospects(entrant, body, ladder, plan)[0]
        return prospect, price(entrant, 1, load, clock).likely_error

    return best


@pytest.mark.parametrize(
    ("stored", "seconds", "side"), [(32, 80, 96), (32, 500, 128), (32, 1e4, 128), (224, 1e5, 224)]
)
def test_fine_tuning_takes_more_pixels_the_more_time_it_has(foresee, stored, seconds, side):
    trainee = foresee(seconds, size=stored)[0].trainee
    assert (trainee.net.side(trainee.size), trainee.low) == (side, None)


def test_more_time_never_promises_less(foresee):
    errors = [foresee(seconds)[0].error for seconds in (1, 10, 30, 100, 300, 1000, 10_000)]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < errors[0] == math.inf


@pytest.mark.parametrize(("error", "wins"), [(0.4, True), (0.03, False)])
def test_fine_tuning_is_expected_to_win_only_where_frozen_features_do_poorly(foresee, error, wins):
    prospect, frozen_error = foresee(80, error)
    assert (prospect.error < frozen_error) == wins


@pytest.mark.parametrize("changes", [{"images": 1500}, {"images": 10_000, "classes": 1000}])
def test_few_images_or_small_classes_are_left_to_a_frozen_net(foresee, changes):
    assert foresee(3600, **changes)[0].error == math.inf


def test_a_fraction_of_an_epoch_over_many_classes_promises_little(foresee):
    """CIFAR-100 in two minutes, where fine-tuning lost to a frozen net."""
    (brief, frozen_error), (whole, _) = (
        foresee(80, classes=100, images=images) for images in (50_000, 8000)
    )
    assert brief.error / frozen_error == pytest.approx(0.8, abs=0.005)
    assert whole.error < 0.9 * brief.error


@pytest.mark.parametrize("name", ["test_convnext", "test_vit", "test_resnet", "test_efficientnet"])
def test_the_first_layers_and_the_depthwise_ones_are_frozen_and_the_last_are_not(name):
    net = classifier(TimmNet(name=name))
    frozen, groups = frozen_parameters(net, partly_frozen(net, 5000).frozen), net.layer_groups()
    depthwise = {key for key, each in net.body.named_parameters() if each.shape[1:2] == (1,)}
    assert frozen >= {*groups[0], *(key for key in depthwise if key.endswith("weight"))}
    assert not frozen & {*groups[-1]}
    assert {*groups[-2]} - frozen


@pytest.fixture
def _enough_images(monkeypatch):
    for name in ("FEWEST_SHOWN", "FEWEST_DIFFERENT", "_FEWEST_A_CLASS"):
        monkeypatch.setattr(tuning, name, 0)
    monkeypatch.setattr(routes, "_MOST_EPOCHS", {"pretrained": 6})
    monkeypatch.setattr(Option, "likely_error", 2)


@pytest.mark.usefixtures("_enough_images")
def test_a_net_that_is_short_of_time_is_tuned_in_part_and_at_one_size(source, tmp_path):
    results = pretrained.train(source, tmp_path, minutes=60)
    assert with_status(results, "skipped") == {"features", "head", "train-low", "upscale"}
    (rung,) = results.state.records["head-tuned"].metrics["choice"]["rungs"]
    assert not rung["augmentation"]["flip"]
    tuned = resladder.load_model(results).module.body.body.backbone.state_dict()
    before = load_file(tmp_path / "test_convnext.safetensors")
    changed = {name for name in tuned if not torch.equal(tuned[name], before[name])}
    assert "stages.3.blocks.0.mlp.fc1.weight" in changed
    assert not [name for name in changed if name.startswith("stem") or "conv_dw" in name]
    assert weights(repeated(results, source), "model") == weights(results, "model")


@pytest.mark.usefixtures("_enough_images")
def test_with_time_for_many_epochs_it_climbs_a_ladder(tmp_path, monkeypatch):
    monkeypatch.setattr(strategy, "_WHOLE_EPOCHS", 1)
    source = images.write(tmp_path / "source", images.class_files())
    settings = {"arms.model.search.resolutions": [64]}
    results = pretrained.train(source / "train", tmp_path, minutes=60, settings=settings)
    assert with_status(results, "skipped") == {"features", "head"}
    tried = results.state.records["head-tuned"].metrics["tried"]
    assert [each["method"] for each in tried] == ["fine-tuned up a ladder of 32 and 64 px"]


@pytest.mark.parametrize(("frozen_error", "skipped"), [(2, {"features", "head"}), (0, TRAINING)])
def test_with_several_labels_an_image_a_trial_decides(tmp_path, monkeypatch, frozen_error, skipped):
    monkeypatch.setattr(strategy, "MANY_IMAGES", 0)
    monkeypatch.setattr(strategy, "_STARVED", 2)
    monkeypatch.setattr(routes, "_MOST_EPOCHS", {"pretrained": 2})
    monkeypatch.setattr(Option, "likely_error", frozen_error)
    source, settings = tagged.source(tmp_path / "a", range(80)), {"data.near_copies": False}
    results = pretrained.train(source, tmp_path, minutes=60, size=32, settings=settings)
    assert with_status(results, "skipped") == skipped | {"train-low", "upscale"}
    tried = results.state.records["select"].metrics["tried"]
    assert "fine-tuned briefly" in [each["method"] for each in tried]


def test_spare_time_for_few_epochs_goes_to_the_later_layers(source, tmp_path, monkeypatch):
    monkeypatch.setattr(strategy, "_FEWEST_HOLDOUT", 0)
    monkeypatch.setattr(strategy, "_NEARLY_PERFECT", -1)
    monkeypatch.setattr(routes, "_MOST_EPOCHS", {"pretrained": 3})
    results = pretrained.train(source, tmp_path, minutes=60)
    assert with_status(results, "skipped") == {"train-low", "upscale"}
    specs = results.state.records["select"].metrics["specs"]
    assert specs["train-top"]["rung"]["solver"]["frozen"]


def test_a_trial_of_fine_tuning_can_forbid_mirroring_and_allow_it(tmp_path, monkeypatch):
    monkeypatch.setattr(strategy, "MANY_IMAGES", 0)
    monkeypatch.setattr(strategy, "_STARVED", 2)
    monkeypatch.setattr(routes, "_MOST_EPOCHS", {"pretrained": 0.5})
    monkeypatch.setattr(Option, "likely_error", 2)
    source, settings = tagged.source(tmp_path / "a", range(40)), {"data.near_copies": False}
    for flip in (False, True):
        monkeypatch.setattr(Trials, "train", lambda *_, flip=flip: (Forecast(0.1), flip))
        results = pretrained.train(source, tmp_path, f"flip-{flip}", 60, size=32, settings=settings)
        specs = results.state.records["select"].metrics["specs"]
        assert specs["train-top"]["rung"]["augmentation"]["flip"] == flip


@pytest.mark.parametrize(
    ("seconds", "changes", "side"),
    [
        (60, {}, None),
        (62, {}, 96),
        (1e4, {}, 224),
        (1e4, {"weights": 5e6}, None),
        (1e4, {"correction": 5}, None),
    ],
)
def test_a_lead_is_a_larger_and_good_net_that_leaves_most_of_the_time(seconds, changes, side):
    kernel, clock = Kernel((1.0,), 0.5, 0.1, torch.ones(128), 0.6), CountingClock(seconds, 1e12)
    ladder = resolutions_of(TimmNet(name="test_resnet"), RESOLUTIONS, LOAD.size)
    tuned = Entrant(NET, 128, 10, [kernel], [8], [3e-3], [0])
    other = replace(tuned, **{"net": ladder[0], "seconds": [0.018], "weights": 2e7} | changes)
    load = LOAD._replace(at_stake=seconds / 10)
    plan = routes.Routes(Search(minutes=1, nets=(NET,), size=LOAD.size), load, clock, seconds)
    found = tuning.leads(tuned, [(other, ladder)], plan)
    assert [each.entrant.net.side(LOAD.size) for each in found[:1]] == ([side] if side else [])
    assert all(each.images == 1024 and each.seconds < seconds / 2 for each in found)


@pytest.mark.parametrize(
    ("changes", "read"),
    [
        ({}, 500),
        ({"scored": 10_000, "cascaded": 10_000}, 9400),
        ({"cascaded": 0}, 1000),
        ({"images": 4000}, 1000),
    ],
)
def test_only_the_seconds_at_stake_rest_on_a_cascade_that_may_not_be_made(changes, read):
    search, clock = Search(minutes=2, nets=(NET,), size=LOAD.size), CountingClock(100, 1e12)
    assert routes.Routes(search, LOAD._replace(**changes), clock, 120).lead_scored(0.02) == read


@pytest.mark.parametrize(("lead_error", "is_taken"), [(0.2, True), (0.9, False)])
def test_a_lead_that_is_far_behind_the_tuned_net_is_not_worth_its_time(lead_error, is_taken):
    clock, ladder = CountingClock(100, 1e12), resolutions_of(NET, RESOLUTIONS, LOAD.size)

    def entrant(error):
        kernel = Kernel((1.0,), 0.5, 0.1, torch.ones(128), 1 - error)
        return Entrant(ladder[0], 128, 10, [kernel], [8], [3e-3], [0])

    lead = Option(entrant(lead_error), depth=1, images=1024, seconds=30, fall=0.6)
    plan = routes.Routes(Search(minutes=2, nets=(NET,), size=LOAD.size), LOAD, clock, 100)
    best = tuning.prospects(entrant(0.4), classifier(NET), ladder, plan, lead)[0]
    assert best.trainee.is_partner == is_taken
