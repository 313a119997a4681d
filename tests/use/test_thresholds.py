"""Thresholds that are set on held-out images keep their promise on new ones."""

import numpy as np
import pytest

from resladder import BadInput
from resladder.serving.thresholds import HeldOutScores


def scored(generator, count):
    """An overconfident model's answers, and familiarities that are uniform."""
    confidence = generator.beta(4, 0.4, count)
    return confidence, generator.random(count) < confidence**2, generator.random(count)


@pytest.mark.parametrize(("count", "target"), [(200, 0.9), (1000, 0.99), (12_000, 0.99)])
def test_thresholds_hold_on_new_images(count, target):
    generator = np.random.default_rng(0)
    confidence, correct, _ = scored(generator, 100_000)
    precisions, surprises, rejected = [], [], []
    for _ in range(40):
        held_out = HeldOutScores.of(*scored(generator, count))
        found = held_out.precision(target)
        answered = confidence >= found.confidence
        precisions.append(correct[answered].mean())
        surprises.append(answered.mean() - found.answered)
        rejected.append(held_out.unknown_below(0.05))
    assert 0.7 < (1 - np.mean(precisions)) / (1 - target) < 1.1
    assert np.mean(surprises) == pytest.approx(0, abs=0.01)
    assert np.mean(rejected) == pytest.approx(0.05, abs=0.007)


def test_too_few_images_are_refused():
    ones = np.ones(9)
    held_out = HeldOutScores.of(ones, ones > 0, ones)
    assert held_out.precision(0.9).answered == 1
    with pytest.raises(BadInput, match=r"9 held-out images support at most 0\.9$"):
        held_out.precision(0.95)
    with pytest.raises(BadInput, match="needs 19 held-out images"):
        held_out.unknown_below(0.05)
    with pytest.raises(BadInput, match="between 0 and 1"):
        held_out.precision(99)
