"""How a search would train a net, for the time that it has."""

from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from resladder.experiment.search import Search
from resladder.experiment.solver import Solver
from resladder.models.framing import enlarged
from resladder.models.resnet.settings import ResNet
from resladder.models.timm.settings import TimmNet
from resladder.search.clock import CountingClock
from resladder.search.entrants import Workload
from resladder.search.forecast import Forecast
from resladder.search.ladder import STEP_PASSES, Trainee
from resladder.search.race import Race
from resladder.search.strategy import Strategy

IMAGES = 1000


def augmentation(net, epochs):
    trainee = Trainee(net, 32, Solver(), image_seconds=1 / (STEP_PASSES * IMAGES))
    (rung,) = trainee.rungs(epochs, IMAGES, by_clock=False)
    return rung.augmentation


@pytest.mark.parametrize(("epochs", "crop"), [(1, 1), (7, 0.8), (13, 0.6), (100, 0.6)])
def test_images_are_cropped_more_the_more_often_they_are_seen(epochs, crop):
    assert augmentation(ResNet(), epochs).crop == pytest.approx(crop)


@pytest.mark.parametrize(
    ("net", "epochs", "jitter"),
    [
        (ResNet(), 1, (0, 0)),
        (ResNet(), 2, (0.03, 0.2)),
        (ResNet(), 50, (0.06, 0.4)),
        (TimmNet(name="test_convnext"), 50, (0, 0)),
    ],
)
def test_only_a_net_that_starts_at_random_sees_shifts_and_other_colours(net, epochs, jitter):
    varied = augmentation(net, epochs)
    assert (varied.shift, varied.colour) == pytest.approx(jitter)


@pytest.mark.parametrize(
    ("race_seconds", "last_loss", "is_trained"),
    [(0, 0.9, True), (80, 0.9, False), (0, 0.97, False), (80, 0.75, True)],
)
def test_a_trained_net_is_judged_by_its_trials_pace_and_the_time_that_the_race_leaves(
    race_seconds, last_loss, is_trained, monkeypatch
):
    clock, net = CountingClock(100, speed=1e15), ResNet()
    search = Search(minutes=2, size=32, nets=(TimmNet(name="x"), net), shrink=False, speed=1e15)
    trials = SimpleNamespace(
        size=32,
        clock=clock,
        stored=SimpleNamespace(description=SimpleNamespace(aspect=1, label_sets=None)),
        trainee=lambda net, size: Trainee(net, size, Solver(), 1e-4),
        train=lambda _, held, seconds: (Forecast(0.5, seconds, [2, 1, last_loss]), True),
        frozen=None,
        paired=None,
    )
    entrant = SimpleNamespace(net=search.nets[0], bfloat16=False)
    frozen = SimpleNamespace(entrant=entrant, depth=1, images=4000, seconds=1, likely_error=0.25)

    def race(*_):
        clock.spend(race_seconds * clock.speed)
        return frozen

    monkeypatch.setattr(Race, "run", race)
    monkeypatch.setattr(Race, "winner", lambda _: frozen)
    held = SimpleNamespace(description=SimpleNamespace(counts={"val": 600}))
    (route,) = Strategy(search, trials, Workload(5000, 0, 2, 32), 100, lambda _: held).decide()
    assert (route.choice.net == net) == is_trained


@given(st.integers(1, 20), st.integers(1, 20), st.integers(0, 30), st.integers(0, 30))
def test_enlarging_is_bicubic_interpolation(rows, columns, more_rows, more_columns):
    x = torch.randn(2, 3, rows, columns, generator=torch.Generator().manual_seed(0))
    shape = rows + more_rows, columns + more_columns
    torch.testing.assert_close(enlarged(x, *shape), F.interpolate(x, shape, mode="bicubic"))
