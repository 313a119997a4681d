"""The tuned step computes what stock layers and the textbook solver do."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from resladder.experiment.loop import Loop
from resladder.experiment.solver import Solver
from resladder.experiment.specs import RungSpec
from resladder.models.classifier import Blueprint, build_classifier
from resladder.models.kernels import winograd
from resladder.training.batches import Examples
from resladder.training.device import Device
from resladder.training.loop import fit
from resladder.training.state import State
from resladder.training.step import Step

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

    torch.testing.assert_close(
        trained(**loop), trained(device=loop["device"], cuda_graph=False), atol=1e-4, rtol=0
    )
