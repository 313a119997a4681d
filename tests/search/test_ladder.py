"""How a search would train a net, for the time that it has."""

import pytest

from resladder.experiment.solver import Solver
from resladder.models.resnet.settings import ResNet
from resladder.search.ladder import STEP_PASSES, Trainee

IMAGES = 1000


@pytest.mark.parametrize(("epochs", "crop"), [(1, 1), (7, 0.8), (13, 0.6), (100, 0.6)])
def test_images_are_cropped_more_the_more_often_they_are_seen(epochs, crop):
    trainee = Trainee(ResNet(), 32, Solver(), image_seconds=1 / (STEP_PASSES * IMAGES))
    (rung,) = trainee.rungs(epochs, IMAGES, by_clock=False)
    assert rung.augmentation.crop == pytest.approx(crop)
