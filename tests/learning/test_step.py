"""The tuned step computes what stock layers and the textbook solver do."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from resladder.experiment.arms import Arm
from resladder.experiment.loading import load_experiment
from resladder.experiment.rungs import budget
from resladder.experiment.solver import Loop, Solver
from resladder.experiment.specs import RungSpec
from resladder.models.classifier import Blueprint, build_classifier
from resladder.models.kernels import winograd
from resladder.training.automatic import choose_rungs
from resladder.training.batches import Examples, training_batches
from resladder.training.device import Device
from resladder.training.loop import State, fit
from resladder.training.step import Step
from resladder.training.update import Update, orthogonalise, rate_factor

NET = {"convs": [{"filters": 12, "kernel": 2}], "hidden": 32, "dropout": 0}


def examples(count=32, size=16):
    torch.manual_seed(0)
    images = torch.randint(256, (count, size, size, 3), dtype=torch.uint8)
    return Examples(images, torch.arange(count) % 3)


def classifier():
    torch.manual_seed(0)
    blueprint = Blueprint(net=NET, size=16, channels=3, classes=tuple("abc"))
    return build_classifier(blueprint, torch.full((3, 16, 16), 120.0))


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.12)])
def test_loss_and_gradients_match_stock_layers(precision, tolerance):
    net, data = classifier(), examples()
    body, images = net.body, data.images.permute(0, 3, 1, 2)
    nn.init.normal_(body.conv1.weight, std=0.2)  # Large enough for the normalisation to matter.
    maps = F.local_response_norm(F.relu(body.conv1(images.contiguous() - 120.0)), 5, 1e-4, 0.75)
    logits = body.fc8(F.relu(body.fc6(maps.permute(0, 2, 3, 1).flatten(1))))
    plain = F.cross_entropy(logits, data.labels_N)
    gradients = torch.autograd.grad(plain, list(net.parameters()))

    step = Step(net, Solver(), Device.choose(Loop(device="cpu", precision=precision)), {})
    assert step.gradients(images, data.labels_N) == pytest.approx(plain.item(), rel=tolerance)
    for weight, expected in zip(net.parameters(), gradients, strict=True):
        assert (weight.grad - expected).norm() <= tolerance * expected.norm()


@given(st.integers(1, 26), st.integers(1, 5), st.integers(1, 5))
def test_winograds_convolution_is_the_direct_one(side, inputs, outputs):
    torch.manual_seed(0)
    x, weight = torch.randn(2, inputs, side, side), torch.randn(outputs, inputs, 3, 3)
    direct = F.conv2d(x.double(), weight.double(), padding=1).permute(2, 3, 0, 1)
    for dtype, tolerance in ((torch.float64, 1e-11), (torch.float32, 2e-4)):
        tiled = winograd.convolve(x.permute(2, 3, 0, 1).to(dtype), weight.to(dtype))
        assert (tiled - direct).norm() <= tolerance * direct.norm()


@pytest.mark.parametrize(("width", "size"), [(32, 4), (32, 36), (32, 64), (16, 32)])
def test_a_residual_step_is_the_same_by_winograds_method(width, size):
    data = examples(6, size)
    net = {"family": "resnet", "width": width, "depth": [1, 1, 2]}

    def stepped(*, winograd):
        torch.manual_seed(0)
        # In float32, rounding would flip a few ReLUs and maxima, and hide a small fault.
        ours = build_classifier(
            Blueprint(net=net, size=size, channels=3, classes=tuple("abc"))
        ).double()
        device = Device.choose(Loop(device="cpu", precision="float32", winograd=winograd))
        with torch.profiler.profile() as calls:
            Step(ours, Solver(), device, {}).gradients(
                data.images.permute(0, 3, 1, 2), data.labels_N
            )
        assert any(call.name == "aten::bmm" for call in calls.events()) == winograd
        return [weight.grad for weight in ours.parameters()], ours.state_dict()

    torch.testing.assert_close(stepped(winograd=True), stepped(winograd=False))


def test_the_update_is_caffes_across_a_drop():
    layer, solver = nn.Linear(3, 2), Solver(rate=0.1, weight_decay=0.01)
    update = Update(layer, solver, {})
    expected = {name: weight.detach().clone() for name, weight in layer.named_parameters()}
    history = dict.fromkeys(expected, 0)
    for before, factor in ((1, 1), (1, 1), (1, 0.1), (0.1, 0.1)):
        for name, weight in layer.named_parameters():
            weight.grad = torch.randn_like(weight)
            rate, decay = (0.2, 0) if name == "bias" else (0.1, 0.01)
            gradient = weight.grad + decay * expected[name]
            history[name] = 0.9 * history[name] + rate * factor * gradient
            expected[name] -= history[name]
        update.change_rate(before, factor)
        update.apply(factor)
    torch.testing.assert_close(dict(layer.state_dict()), expected)


def test_schedules():
    steps = (0, 49_999, 50_001, 100_001)
    assert [rate_factor(Solver(), step / 120_000) for step in steps] == [1, 1, 0.1, 0.01]
    linear = Solver(schedule="linear", warmup=0.1, hold=0.5)
    factors = [rate_factor(linear, progress) for progress in (0.05, 0.3, 0.75, 1)]
    assert factors == pytest.approx([0.5, 1, 0.5, 0])


def test_orthogonalising_evens_out_the_singular_values():
    torch.manual_seed(0)
    matrix = torch.randn(8, 40) * torch.logspace(0, -1, 8)[:, None]
    values = torch.linalg.svdvals(orthogonalise(matrix))
    assert 0.6 < values.min() <= values.max() < 1.3


@given(st.integers(0, 12), st.sampled_from([1, 2, 4]))
def test_a_batch_depends_on_the_seed_and_step_alone_and_processes_share_it(start, world):
    data, solver = examples(), Solver(batch=8, flip=True, shift=0.2)
    from_zero = training_batches(data, solver, 0, 0)
    expected = [next(from_zero) for _ in range(start + 1)][-1]
    assert torch.equal(next(training_batches(data, solver, 0, start))[0], expected[0])
    shares = [next(training_batches(data, solver, 0, start, r, world))[1] for r in range(world)]
    assert torch.equal(torch.stack(shares, 1).flatten(), expected[1])


def test_two_epochs_show_each_image_once_each_way():
    data = examples(8)
    batches = training_batches(data, Solver(batch=8, flip=True), 0, 0)
    seen = [image.permute(1, 2, 0).tolist() for _ in range(2) for image in next(batches)[0]]
    assert sorted(seen) == sorted([*data.images.tolist(), *data.images.flip(2).tolist()])


@pytest.mark.parametrize(
    "loop",
    [
        {"device": "cpu", "compile": True},
        pytest.param(
            {"device": "cuda", "cuda_graph": True},
            marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
        ),
    ],
    ids=["compiled", "CUDA graph"],
)
def test_the_opt_in_paths_train_as_the_default_one_does(loop, program):
    program("g++")

    def trained(**settings):
        device, data = Device.choose(Loop(precision="float32", **settings)), examples()
        data = Examples(data.images.to(device.torch), data.labels_N.to(device.torch))
        state = State(classifier())
        rung = RungSpec(net=NET, size=16, steps=5, solver=Solver(batch=8, rate=1e-3))
        assert [*fit(state, rung, data, device, seed=0)][-1] == 5
        return state.net.state_dict()

    torch.testing.assert_close(trained(**loop), trained(device=loop["device"]), atol=1e-4, rtol=0)


def test_an_automatic_ladder_spends_its_budget_and_skips_sizes_that_save_nothing():
    top, costs = RungSpec(net="resnet", size=64), {24: 0.010, 32: 0.011, 48: 0.025, 64: 0.04}
    rungs = choose_rungs(top, costs, seconds=100)
    assert [rung.size for rung in rungs] == [32, 48, 64]
    assert sum(rung.steps * costs[rung.size] for rung in rungs) == pytest.approx(100, rel=0.01)
    assert [rung.size for rung in choose_rungs(top, dict.fromkeys(costs, 0.01), 100)] == [64]


def test_an_automatic_ladder_climbs_the_recipes_sizes_when_each_saves_a_little():
    recipe = load_experiment("resnet")
    arm = Arm(ladder="auto", size=64, seconds=100)
    top = RungSpec(net=recipe.net, size=64)
    costs = {size: size / 1000 for size in budget(arm, top, length=1).sizes}
    chosen = [rung.size for rung in choose_rungs(top, costs, seconds=100)]
    assert chosen == [rung.size for rung in recipe.arms["ladder"].rungs]
