"""Optimisers, schedules, frozen layers, and the state that follows a growing net."""

from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from resladder.errors import BadInput
from resladder.experiment.solver import Solver
from resladder.experiment.specs import RungSpec
from resladder.models.classifier import Blueprint
from resladder.models.family import Growth
from resladder.models.resnet.network import ResNetClassifier
from resladder.training.batches import Examples
from resladder.training.climbing import begin, step_up
from resladder.training.device import Device
from resladder.training.layers import rate_factors
from resladder.training.loop import fit
from resladder.training.scoring import scores
from resladder.training.step import Step
from resladder.training.update import Update, orthogonalise, rate_factor

CPU = Device(torch.device("cpu"))
RESIDUAL = {"family": "resnet", "width": 4, "depth": [0, 1], "stride": 1}
THESIS = {"convs": [{"filters": 3, "kernel": 2}], "hidden": 8, "dropout": 0}


def examples(size=8):
    images = torch.randint(256, (24, size, size, 3), generator=torch.Generator().manual_seed(0))
    return Examples(images.byte(), torch.arange(24) % 3)


def untrained(net=RESIDUAL, size=8):
    return begin(Blueprint(net=net, size=size, channels=3, classes=tuple("abc")), None, seed=0)


def steps_of(state, steps=3, span=(0, 1), **solver):
    net, size = state.net.blueprint.net, state.net.blueprint.size
    rung = RungSpec(net=net, size=size, steps=steps, span=span, solver=Solver(batch=8, **solver))
    return fit(state, rung, examples(size), CPU, seed=0)


def weights_of(state):
    return {name: weight.detach().clone() for name, weight in state.net.body.named_parameters()}


def test_the_update_is_caffes_across_a_drop():
    state = untrained()
    update = Update(state.net, Solver(rate=0.1, weight_decay=0.01), {})
    expected = weights_of(state)
    history = dict.fromkeys(expected, 0)
    for before, factor in ((1, 1), (1, 1), (1, 0.1), (0.1, 0.1)):
        for name, weight in update.weights.items():
            weight.grad = torch.randn_like(weight)
            rate, decay = (0.2, 0) if name.endswith("bias") else (0.1, 0.01)
            gradient = weight.grad + decay * expected[name]
            history[name] = 0.9 * history[name] + rate * factor * gradient
            expected[name] -= history[name]
        update.change_rate(before, factor)
        update.apply(factor)
    torch.testing.assert_close(weights_of(state), expected)


def test_adamw_with_clipping_is_torchs():
    ours = untrained().net
    theirs = deepcopy(ours)
    step = Step(ours, Solver(optimizer="adamw", weight_decay=0.3, beta2=0.9, clip=0.1), CPU, {})
    groups = [
        {"params": [w for w in theirs.parameters() if w.ndim > 1], "weight_decay": 0.3},
        {"params": [w for w in theirs.parameters() if w.ndim == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, 0.005, (0.9, 0.9))
    data = examples()
    for images, labels in zip(data.in_order(8), data.labels_N.split(8), strict=True):
        step(images, labels, 0.5)
        optimizer.zero_grad()
        F.cross_entropy(theirs(images), labels).backward()
        assert nn.utils.clip_grad_norm_(theirs.parameters(), 0.1) > 0.1
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=1e-4)


def test_schedules():
    steps = (0, 49_999, 50_001, 100_001)
    assert [rate_factor(Solver(), step / 120_000) for step in steps] == [1, 1, 0.1, 0.01]
    for schedule, late in (("linear", 0.25), ("cosine", (1 - 0.5**0.5) / 2)):
        solver = Solver(schedule=schedule, warmup=0.1, hold=0.5)
        factors = [rate_factor(solver, progress) for progress in (0.05, 0.3, 0.75, 0.875, 1)]
        assert factors == pytest.approx([0.5, 1, 0.5, late, 0])


def test_orthogonalising_evens_out_the_singular_values():
    torch.manual_seed(0)
    matrix = torch.randn(8, 40) * torch.logspace(0, -1, 8)[:, None]
    values = torch.linalg.svdvals(orthogonalise(matrix))
    assert 0.6 < values.min() <= values.max() < 1.3


def test_rates_decay_from_the_head_down():
    factors = rate_factors(untrained().net, Solver(depth_decay=0.5, layer_rates={"head": 3}))
    names = "groups.0.entry.conv.weight", "groups.1.blocks.0.norm.bias", "head.bias"
    assert [factors[name] for name in names] == [0.25, 0.5, 3]


def test_accumulation_gives_the_whole_batchs_gradient():
    def gradients(pieces):
        net, data = untrained(THESIS).net, examples()
        loss = Step(net, Solver(accumulate=pieces), CPU, {}).gradients(
            next(data.in_order(24)), data.labels_N
        )
        return loss, [weight.grad for weight in net.parameters()]

    torch.testing.assert_close(gradients(5), gradients(1), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("optimizer", ["caffe", "muon", "adamw"])
@pytest.mark.parametrize("frozen", [1, ["groups.0"]])
def test_a_frozen_layer_gets_no_gradient_and_keeps_its_statistics(optimizer, frozen):
    state = untrained()
    before = deepcopy(state.net.body.state_dict())
    for _ in steps_of(state, optimizer=optimizer, frozen=frozen, average=0.5):
        scores(state.net, examples())  # It leaves every layer in training mode.
        assert state.net.body.groups[0].entry.conv.weight.grad is None
    for name, tensor in state.net.body.state_dict().items():
        assert tensor.equal(before[name]) == name.startswith("groups.0."), name
    assert all(weight.requires_grad for weight in state.net.parameters())


@pytest.mark.parametrize(
    ("solver", "message"),
    [
        ({"frozen": 3}, "nothing to train. The net has 3 groups"),
        ({"frozen": ["stem"]}, "solver.frozen: the net has no layer 'stem'"),
        ({"layer_rates": {"hea": 2}}, "solver.layer_rates: the net has no layer 'hea'"),
    ],
)
def test_layers_that_the_net_lacks_are_refused(solver, message):
    with pytest.raises(BadInput, match=message):
        next(steps_of(untrained(), **solver))


def test_muon_rescales_neither_a_resting_nor_a_pretrained_weight(monkeypatch):
    resting, pretrained, fresh = (
        f"groups.{layer}.conv.weight" for layer in ("0.entry", "1.entry", "1.blocks.0")
    )
    monkeypatch.setattr(ResNetClassifier, "pretrained_parameters", lambda _: {pretrained})
    state = untrained()
    before = weights_of(state)
    list(steps_of(state, optimizer="muon", muon_rate=1e-4, layer_rates={"groups.0": 0}))
    after = weights_of(state)
    assert after[resting].equal(before[resting])
    assert 0 < (after[pretrained] - before[pretrained]).norm() < 0.01
    assert after[fresh].norm() == pytest.approx(8**0.5, rel=0.01)


def test_the_average_replaces_the_weights_at_the_end():
    state = untrained()
    expected = weights_of(state)
    for step in steps_of(state, steps=4, average=0.2):
        decay = min(0.2, step / (9 + step))
        expected = {name: w.lerp(expected[name], decay) for name, w in weights_of(state).items()}
    torch.testing.assert_close(weights_of(state), expected)


def test_each_slot_grows_by_its_own_rule():
    small = untrained()
    list(steps_of(small, span=(0, 0.5), optimizer="adamw", average=0.9))
    large = step_up(small, untrained(RESIDUAL | {"width": 6}, 16), Growth(), examples(16))
    name = "groups.0.entry.conv.weight"
    old, new = ({slot: held[name] for slot, held in s.slots.items()} for s in (small, large))
    assert new["momentum"][:4].equal(old["momentum"])
    assert not new["momentum"][4:].any()
    assert new["variance"][4:].unique().tolist() == [old["variance"].mean()]
    assert new["steps"] == 3
    torch.testing.assert_close(new["average"][:4], old["average"])
    assert new["average"][4:].equal(weights_of(large)[name][4:])


def test_one_optimiser_does_not_take_anothers_momentum():
    state = untrained()
    list(steps_of(state))
    assert state.slots["momentum"]["head.weight"].any()
    taken = Update(state.net, Solver(optimizer="adamw"), state.slots).slots
    assert not taken["momentum"]["head.weight"].any()
