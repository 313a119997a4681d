"""How a search would train a net, for the time that it has."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from resladder.experiment.solver import Solver
from resladder.models.framing import enlarged
from resladder.models.resnet.settings import ResNet
from resladder.models.timm.settings import TimmNet
from resladder.search.ladder import STEP_PASSES, Trainee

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


@given(st.integers(1, 20), st.integers(1, 20), st.integers(0, 30), st.integers(0, 30))
def test_enlarging_is_bicubic_interpolation(rows, columns, more_rows, more_columns):
    x = torch.randn(2, 3, rows, columns, generator=torch.Generator().manual_seed(0))
    shape = rows + more_rows, columns + more_columns
    torch.testing.assert_close(enlarged(x, *shape), F.interpolate(x, shape, mode="bicubic"))
