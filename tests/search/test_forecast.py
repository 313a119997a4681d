"""What a brief trial of training promises, and when a search acts on it."""

import math
from types import SimpleNamespace

import pytest
from support import images

from resladder.data.build import build_dataset
from resladder.data.view import DatasetView
from resladder.experiment.data import Data
from resladder.experiment.search import Search
from resladder.experiment.solver import Solver
from resladder.models.resnet.settings import ResNet
from resladder.models.timm.settings import TimmNet
from resladder.search.clock import CountingClock
from resladder.search.entrants import Workload
from resladder.search.forecast import Forecast, power_of, worth
from resladder.search.ladder import Trainee
from resladder.search.race import Race
from resladder.search.strategy import Strategy


def falling(power, steps=60):
    return [(step + 0.5) ** -power for step in range(steps)]


@pytest.mark.parametrize("steps", [30, 61, 2000])
@pytest.mark.parametrize("power", [0.1, 0.25, 0.5])
def test_the_error_falls_a_little_faster_than_the_trials_loss_did(power, steps):
    assert power_of(falling(power, steps), 32) == pytest.approx(power + 0.08, abs=0.02)


@pytest.mark.parametrize(
    ("losses", "size", "power"),
    [(falling(-1), 32, 0.15), ([9, 1], 32, 0.15), (falling(3), 32, 0.6), (falling(3), 224, 0.3)],
)
def test_the_power_is_bounded_and_more_closely_for_images_that_get_shrunk(losses, size, power):
    assert power_of(losses, size) == power


def test_new_images_count_in_full_and_repeats_ever_less():
    assert [worth(100, shown) for shown in (50, 100, 400)] == [50, 100, 200]
    assert worth(100, 800) == worth(100, 10**6)
    assert Forecast(0.4, 50, 0.5).error_after(100, 400) == pytest.approx(0.2)
    assert Forecast().error_after(100, 400) == math.inf


@pytest.fixture
def decide(monkeypatch):
    """Tells whether a net is trained from scratch, and gives the seconds of each of its trials."""

    def decided(forecast, count=50_000, size=32, race_seconds=0, frozen_error=0.1):
        clock, nets, tried = CountingClock(100, speed=1e15), (TimmNet(name="x"), ResNet()), []

        def train(trainee, held, seconds):
            tried.append(round(seconds))
            return forecast, True

        def race(*_):
            clock.spend(race_seconds * clock.speed)
            return frozen

        described = SimpleNamespace(aspect=1, label_sets=None, counts={"val": 600})
        stored = SimpleNamespace(description=described, for_trial=lambda _: stored)
        trials = SimpleNamespace(
            size=size,
            clock=clock,
            stored=stored,
            trainee=lambda net, size: Trainee(net, size, Solver(), 2e-4),
            train=train,
        )
        entrant = SimpleNamespace(net=nets[0], bfloat16=False)
        frozen = SimpleNamespace(
            entrant=entrant, depth=1, images=1000, seconds=1, likely_error=frozen_error, saved=0
        )
        monkeypatch.setattr(Race, "run", race)
        monkeypatch.setattr(Race, "winner", lambda _: frozen)
        search = Search(minutes=2, size=size, nets=nets, speed=1e15)
        (route,) = Strategy(search, trials, Workload(count, 0, 2, size), 100).decide()
        return route.choice.net == nets[1], tried

    return decided


@pytest.mark.parametrize(
    ("race_seconds", "power", "is_trained"),
    [(0, 0.3, True), (80, 0.3, False), (0, 0.15, False), (80, 0.6, True)],
)
def test_a_trained_net_is_judged_by_its_trials_pace_and_the_time_that_the_race_leaves(
    decide, race_seconds, power, is_trained
):
    assert decide(Forecast(0.2, 5000, power), race_seconds=race_seconds) == (is_trained, [4])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, (True, [10])),
        ({"forecast": Forecast(0.6, 8000)}, (False, [10])),
        ({"frozen_error": 0.1}, (False, [])),
        ({"size": 224}, (False, [])),
        ({"count": 1200}, (False, [])),
        ({"count": 50_000, "forecast": Forecast(0.6, 8000)}, (False, [4])),
    ],
)
def test_a_few_thousand_small_images_that_suit_no_pretrained_net_get_a_long_trial(
    decide, changes, expected
):
    usual = {"forecast": Forecast(0.1, 8000), "count": 4000, "frozen_error": 0.3}
    assert decide(**usual | changes) == expected


def test_a_trial_is_judged_on_the_end_of_each_class_and_on_no_copy_of_its_own_images(tmp_path):
    files = images.class_files(train=24)
    files["train/ant/023.png"] = files["train/ant/000.png"]
    source = images.write(tmp_path / "source", files)
    build_dataset(Data(source=str(source)), [16], tmp_path / "stored")
    whole = DatasetView((tmp_path / "stored").joinpath)
    view = whole.for_trial(100)

    def named(numbers):
        return {f"train/{label}/{number:03}.png" for label in images.CLASSES for number in numbers}

    assert {*view.names("train")} == named(range(16))
    assert {*view.names("val")} == named(range(20, 24)) - {"train/ant/023.png"}
    assert len(whole.for_trial(5).images("val", 16).read()) == 5
    assert len(whole.labels("train")) == whole.description.counts["train"] == 72
    held = DatasetView((tmp_path / "stored").joinpath, 12)
    assert held.for_trial(5).names("val") == held.names("val")
