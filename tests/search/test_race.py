"""How the race spends a budget, on a simulated clock with nets of known cost and worth."""

import time
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from resladder.experiment.loop import Loop
from resladder.heads.features import balanced_order
from resladder.models.timm.settings import TimmNet
from resladder.search.clock import Clock
from resladder.search.problem import Problem
from resladder.search.race import Entrant, Race
from resladder.training.batches import Examples
from resladder.training.device import Device

IMAGES, TEST_IMAGES, SIZE = 640, 300, 224
NOISE = {("weak", 96): 3.0, ("weak", 160): 3.0, ("strong", 96): 1.8, ("strong", 160): 1.2}
SECONDS = {"weak": 0.002, "strong": 0.02}


@dataclass
class Machine:
    slowness: float = 1.0
    slows_at: float = 0.0
    now: float = 0.0
    built: list = field(default_factory=list)


class Net(nn.Module):
    """Its two depths cost the same, and the second tells the classes apart better."""

    feature_depths = 2

    def __init__(self, net, machine):
        super().__init__()
        self.net, self.machine = net, machine
        self.blueprint = type("Blueprint", (), {"size": SIZE})
        machine.built.append((net.name, net.resolution))

    def features(self, images, depth):
        net, machine = self.net, self.machine
        slowness = machine.slowness if machine.now >= machine.slows_at else 1
        machine.now += (
            slowness * len(images) * depth / 2 * SECONDS[net.name] * (net.resolution / 96) ** 2
        )
        signal, *noises = images.flatten(1).split(8, 1)
        spread = NOISE[net.name, net.resolution]
        return [signal + 2 * spread * noises[0], signal + spread * noises[1]][:depth]


def race(monkeypatch, seconds, machine, interrupt_at=float("inf"), grace=0.0):
    monkeypatch.setattr(time, "monotonic", lambda: machine.now)
    torch.manual_seed(0)
    labels = torch.arange(IMAGES) % 4
    rows = torch.cat([torch.randn(4, 8)[labels], torch.randn(IMAGES, 16)], 1)
    problem = Problem(
        train=Examples(rows.view(IMAGES, 24, 1, 1), labels),
        order_N=balanced_order(labels, 0),
        val=None,
        test_images=TEST_IMAGES,
        classes=tuple("abcd"),
        size=SIZE,
        seed=0,
        device=Device.choose(Loop(device="cpu", precision="float32")),
        build=lambda net: Net(net, machine),
    )
    clock = Clock(seconds, 0.0, lambda: machine.now > interrupt_at, grace)
    ladders = [[TimmNet(name=name, resolution=side) for side in (96, 160)] for name in SECONDS]
    return Race(problem, clock, lambda _: None).run(ladders)


def test_with_time_to_spare_the_best_net_gets_every_image_and_the_race_ends(monkeypatch):
    best = race(monkeypatch, 3600, machine := Machine())
    assert (best.choice.net.name, best.choice.net.resolution) == ("strong", 160)
    assert (best.choice.depth, best.choice.images) == (2, IMAGES)
    assert ("weak", 160) not in machine.built
    assert machine.now < 100


@pytest.mark.parametrize(("noise", "chosen"), [(0.1, "strong"), (3.0, "weak")])
def test_spare_time_goes_to_the_largest_net_unless_it_is_clearly_worse(monkeypatch, noise, chosen):
    for entrant in NOISE:
        monkeypatch.setitem(NOISE, entrant, noise if entrant[0] == "strong" else 0.1)
    best = race(monkeypatch, 3600, machine := Machine())
    assert ("strong", 160) in machine.built
    assert (best.choice.net.name, best.choice.images) == (chosen, IMAGES)


def test_a_short_budget_goes_to_the_cheap_net(monkeypatch):
    best = race(monkeypatch, 4, Machine())
    assert (best.choice.net.name, best.choice.images) == ("weak", IMAGES)


def test_a_first_model_that_would_get_few_images_may_run_into_the_grace(monkeypatch):
    assert race(monkeypatch, 0.9, Machine()).choice.images < IMAGES
    best = race(monkeypatch, 0.9, machine := Machine(), grace=1.2)
    assert best.choice.images == IMAGES
    assert machine.now + best.image_seconds * TEST_IMAGES <= 2.1


@pytest.mark.parametrize("slowness", [0.3, 1, 3, 10])
@pytest.mark.parametrize("seconds", [15, 30, 60])
def test_the_budget_holds_on_slow_and_fast_machines(monkeypatch, seconds, slowness):
    best = race(monkeypatch, seconds, machine := Machine(slowness))
    assert machine.now + best.image_seconds * TEST_IMAGES <= 1.05 * seconds


def test_the_budget_holds_when_the_machine_slows_on_the_way(monkeypatch):
    best = race(monkeypatch, 25, machine := Machine(slowness=2, slows_at=6))
    assert machine.now + best.image_seconds * TEST_IMAGES <= 1.15 * 25
    assert best.choice.images < IMAGES


@pytest.mark.parametrize("moment", [0, 5, 20, 45])
def test_an_interrupted_race_gives_a_model_at_once(monkeypatch, moment):
    best = race(monkeypatch, 3600, machine := Machine(), interrupt_at=moment)
    assert best.fitted.accuracy > 0.4
    assert machine.now < moment + 3


def test_a_strong_net_promises_more_than_a_weak_one_with_three_times_the_images():
    def promise(loss, images):
        kernels = [SimpleNamespace(loss=loss)]
        return Entrant(None, (), None, range(128), kernels, []).expected_loss(1, images)

    assert promise(1.1, 20_000) < promise(1.1, 3_000) < promise(1.1, 900)
    assert promise(0.8, 900) < promise(1.1, 3_000)
