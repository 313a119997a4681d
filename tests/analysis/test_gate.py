"""Seeded simulations of the intervals and of the gate, with unrelated and with grouped images."""

import os

import numpy as np
import pytest
from scipy.special import ndtri, stdtrit

from resladder.analysis.gate import judge
from resladder.analysis.intervals import critical_value, effective_images, wilson_interval
from resladder.analysis.pairing import Pairs

RUNS = 500
"""A share of 90% is then known to within 3 points."""


def draw(random, top1s, groups=500, size=1, kinship=0.8, agreement=0.9):
    """Each image's group, and whether each model is right on it.

    `kinship` is the share of an image's luck that its group has in common, and `agreement` the
    share that the models have. Groups hold from 1 to twice `size` images.
    """
    groups_N = np.arange(groups).repeat(random.integers(1, 2 * size, groups))
    shared_MN = random.standard_normal((len(top1s) + 1, groups))[:, groups_N]
    luck_MN = kinship**0.5 * shared_MN + (1 - kinship) ** 0.5 * random.normal(size=shared_MN.shape)
    luck_MN = agreement**0.5 * luck_MN[0] + (1 - agreement) ** 0.5 * luck_MN[1:]
    return groups_N, luck_MN < ndtri(top1s)[:, None]


def paired(random, top1s, classes=10, **world):
    groups_N, (first, second) = draw(random, top1s, **world)
    return Pairs(groups_N, (groups_N % classes).astype(str), first, second)


def share(event, runs=RUNS):
    random = np.random.default_rng(0)
    found = np.mean([event(random) for _ in range(runs)])
    print(f"{os.environ['PYTEST_CURRENT_TEST']}: {found:.1%}")
    return found


@pytest.mark.parametrize("tail", [0.05, 0.01, 1e-4])
def test_critical_values_are_students(tail):
    freedoms = np.array([1, 1.5, 2, 9, 250, np.inf])
    assert critical_value(freedoms, tail) == pytest.approx(stdtrit(freedoms, 1 - tail), rel=0.01)


WORLDS = {
    "unrelated": {"groups": 300},
    "bursts": {"groups": 60, "size": 4, "kinship": 1},
    "patients": {"groups": 30, "size": 20},
    "few patients": {"groups": 10, "size": 30},
    "loose groups": {"groups": 40, "size": 10, "kinship": 0.2},
}


@pytest.mark.parametrize("top1", [0.6, 0.9])
@pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)
def test_the_interval_holds_the_truth_nine_times_in_ten(world, top1):
    def holds(random):
        groups_N, (right_N,) = draw(random, [top1], **world)
        low, high = wilson_interval(right_N.mean(), effective_images(right_N, groups_N))
        return low <= top1 <= high

    # One erring group cannot show how alike a group's images are, so the interval is cautious.
    assert 0.86 <= share(holds) <= (0.96 if world["groups"] * (1 - top1) > 2 else 0.98)


@pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)
def test_so_does_the_interval_of_a_difference(world):
    def holds(random):
        low, high = paired(random, [0.8, 0.75], **world).difference().interval
        return low <= -0.05 <= high

    assert 0.86 <= share(holds) <= 0.96


@pytest.mark.parametrize(
    "world",
    [{}, {"classes": 2}, {"classes": 100}, {"agreement": 0}, {"groups": 40}, WORLDS["patients"]],
    ids=str,
)
def test_an_equal_model_passes(world):
    assert share(lambda random: not judge(paired(random, [0.82, 0.82], **world)).is_worse) >= 0.95


@pytest.mark.parametrize("top1", [0.7, 0.82, 0.95])
def test_a_five_point_fall_on_500_images_is_caught(top1):
    assert share(lambda random: judge(paired(random, [top1, top1 - 0.05])).is_worse) >= 0.9


def test_a_fall_in_one_class_is_caught_though_the_others_make_up_for_it():
    def is_caught(random):
        pairs = paired(random, [0.82, 0.88])
        pairs.second[pairs.labels == "3"] &= random.random(50) < 0.4
        return list(judge(pairs).worse_classes) == ["3"]

    assert share(is_caught, 200) >= 0.9


def test_a_margin_lets_a_small_but_certain_fall_pass():
    pairs = paired(np.random.default_rng(0), [0.82, 0.79], groups=20_000)
    assert judge(pairs).is_worse
    assert not judge(pairs, margin=0.05).is_worse
