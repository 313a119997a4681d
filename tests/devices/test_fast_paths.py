"""A fast path is taken only if it agrees with the plain step and is faster.

The steps are real, and bfloat16 is. The clock is the test's own, which each step moves on.
"""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from resladder.training import fast_paths
from resladder.training.device import Device

PATHS = ("bfloat16", "cuda_graph", "compile")
OPEN = Device(torch.device("cpu"), candidates=PATHS)
LONG = 10**6


class Steps:
    """A factory of steps. `costs` scales a step's time for each path, and `faults` spoils one."""

    def __init__(self, monkeypatch):
        torch.manual_seed(0)
        self.net = nn.Sequential(
            nn.Linear(8, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.5), nn.Linear(32, 4)
        )
        self.costs, self.faults, self.made, self.now = dict.fromkeys(PATHS, 0.5), {}, [], 0.0
        monkeypatch.setattr(fast_paths, "time", SimpleNamespace(perf_counter=lambda: self.now))

    def __call__(self, device):
        self.made.append(device.chosen)
        faults = {self.faults.get(path) for path in device.chosen}
        if "raises" in faults:
            raise RuntimeError("operation not permitted when stream is capturing")
        rate = 0.0 if "no update" in faults else 0.2 if "double rate" in faults else 0.1
        optimizer = torch.optim.SGD(self.net.parameters(), rate * 0.01)
        batches = torch.Generator().manual_seed(1)

        def step():
            images = torch.randn(32, 8, generator=batches)
            torch.rand(len(device.chosen))  # As a compiled net does, each path draws other masks.
            optimizer.zero_grad()
            with device.autocast():
                loss = F.cross_entropy(self.net(images).float(), images[:, :4].argmax(1))
            loss.backward()
            optimizer.step()
            self.now += torch.tensor([self.costs[path] for path in device.chosen]).prod().item()
            return loss.detach() * (torch.nan if "not a number" in faults else 1)

        return step

    def choose(self, device=OPEN, steps=LONG):
        return fast_paths.choose(device, self.net, self, steps)


@pytest.fixture
def steps(monkeypatch):
    return Steps(monkeypatch)


def test_paths_that_agree_and_are_faster_are_all_taken(steps):
    device = steps.choose()
    assert (device.bfloat16, device.cuda_graph, device.compile) == (True, True, True)
    assert device.describe().endswith("(fast paths: bfloat16, cuda_graph, compile)")
    assert steps.choose(device) == device


@pytest.mark.parametrize("cost", [0.99, 1.5])
def test_a_path_that_is_not_clearly_faster_is_left(steps, cost):
    steps.costs["bfloat16"] = cost
    assert steps.choose().chosen == ("cuda_graph", "compile")


@pytest.mark.parametrize("fault", ["raises", "no update", "double rate", "not a number"])
def test_a_path_that_fails_or_disagrees_is_left(steps, fault):
    steps.faults["cuda_graph"] = fault
    assert steps.choose().chosen == ("bfloat16", "compile")


def test_a_short_stage_is_never_compiled(steps):
    steps.choose(steps=100)
    assert steps.made == [(), ("bfloat16",), ("bfloat16", "cuda_graph")]


def test_a_path_that_is_ruled_out_is_not_tried(steps):
    assert steps.choose(replace(OPEN, candidates=("bfloat16", "compile"))).chosen == (
        "bfloat16",
        "compile",
    )


def test_without_candidates_no_step_is_made(steps):
    plain = Device(torch.device("cpu"))
    assert (steps.choose(plain), steps.made) == (plain, [])


def test_the_slowest_process_decides(steps, monkeypatch):
    others = iter([1.0, float("inf"), 0.5, 0.6])  # The plain step, and then each path.
    monkeypatch.setattr(fast_paths.ranks, "maximum", lambda mine: [max(*mine, next(others))])
    assert steps.choose().chosen == ("cuda_graph",)


def test_the_net_and_the_random_state_are_left_as_they_were(steps):
    steps.faults["compile"] = "raises"
    tensors = {name: tensor.clone() for name, tensor in steps.net.state_dict().items()}
    random = torch.get_rng_state()
    steps.choose()
    torch.testing.assert_close(steps.net.state_dict(), tensors, rtol=0, atol=0)
    assert torch.get_rng_state().equal(random)
    assert steps.net[3].p == 0.5
    assert all(weight.grad is None for weight in steps.net.parameters())
