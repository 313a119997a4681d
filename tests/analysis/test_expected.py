"""Kinship in features, and the figure that is stated from it."""

import numpy as np
import pytest
import torch

from resladder.analysis.expected import expected
from resladder.analysis.intervals import wilson_interval
from resladder.heads.kinship import find_kin

ROWS = torch.arange(240)
SCENES, LABELS = ROWS // 10, ROWS // 80


def features(of_scene, of_image=1.0):
    draw = torch.Generator().manual_seed(0)
    classes, scenes, images = (torch.randn(count, 600, generator=draw) for count in (3, 24, 240))
    return classes[LABELS] + of_scene * scenes[SCENES] + of_image * images


def same_partition(first, second):
    return torch.equal(first[:, None] == first, second[:, None] == second)


def test_scenes_that_stand_apart_are_kin_and_unrelated_images_are_not():
    assert same_partition(find_kin(features(1.5), LABELS, ROWS, None), SCENES)
    assert same_partition(find_kin(features(0), LABELS, ROWS, None), ROWS)
    assert same_partition(find_kin(features(0, of_image=0.01), LABELS, ROWS, None), ROWS)


def test_faint_scenes_count_only_beside_clear_ones():
    assert same_partition(find_kin(features(0.85), LABELS, ROWS, None), ROWS)
    some_clear = torch.where(SCENES[:, None] % 8 == 0, features(1.5), features(0.85))
    assert same_partition(find_kin(some_clear, LABELS, ROWS, None), SCENES)


def test_a_large_faint_cluster_is_no_scene():
    some_clear = torch.where(SCENES[:, None] % 8 == 0, features(1.5), features(0.85))[:160]
    expected = torch.where(SCENES % 8 == 0, -1 - SCENES, ROWS)[:160]
    assert same_partition(find_kin(some_clear, LABELS[:160], ROWS[:160], None), expected)


def test_names_reveal_faint_scenes_only_if_the_features_agree():
    true = [f"{row // 80}/track{row // 10}_{row}.png" for row in range(240)]
    false = [f"{row // 80}/track{row % 8}_{row}.png" for row in range(240)]
    assert same_partition(find_kin(features(0.7), LABELS, ROWS, true), SCENES)
    assert same_partition(find_kin(features(0.7), LABELS, ROWS, false), ROWS)


def test_groups_are_never_divided_and_stated_ones_are_trusted():
    groups = torch.where(ROWS == 239, 0, ROWS)
    kin = find_kin(features(1.5), LABELS, groups, None)
    assert same_partition(kin, torch.where(SCENES == 23, 0, SCENES))
    assert same_partition(find_kin(features(1.5), LABELS, -1 - ROWS // 2, None), ROWS // 2)


def test_the_smallest_and_flattest_inputs_have_no_kin():
    for count in (1, 2, 5):
        kin = find_kin(torch.zeros(count, 3), ROWS[:count] % 2, ROWS[:count], [""] * count)
        assert kin.tolist() == [*range(count)]
    assert same_partition(find_kin(features(0, of_image=0), LABELS, ROWS, None), ROWS)


def folds(top1, kin_top1, groups=1000, **more):
    return {"images": 1000, "groups": groups, "kin_groups": groups // 4} | dict(
        top1=top1, kin_top1=kin_top1, **more
    )


def test_an_own_test_split_stands_and_a_drawn_one_is_pooled_with_the_folds():
    test = 0.7, wilson_interval(0.7, 100)
    own = expected(test, folds(0.9, 0.5), is_own_test=True)
    assert (own.top1, own.interval, own.basis) == (*test, "test")
    pooled = expected(test, folds(0.9, 0.9), is_own_test=False)
    assert pooled.top1 == pytest.approx((0.7 * 100 + 0.9 * 667) / 767, abs=1e-3)
    assert (pooled.basis, pooled.note) == ("cross-validation", None)
    assert expected(None, {}, is_own_test=False) is None


def test_the_images_by_which_a_trained_net_was_chosen_do_not_raise_its_test_figure():
    test = 0.7, wilson_interval(0.7, 100)
    found = expected(test, folds(0.9, 0.9, tuned=True), is_own_test=False)
    assert (found.top1, found.interval) == (pytest.approx(0.7), pytest.approx(test[1]))


def test_a_large_fall_gives_a_range_with_both_figures_and_asks_for_the_group():
    found = expected(None, folds(0.98, 0.72), is_own_test=False)
    assert (found.basis, found.top1) == ("range", pytest.approx(0.72))
    assert found.interval == pytest.approx((0.59, 0.86))
    assert all(part in found.note for part in ("98.0%", "72.0%", "data.group_column"))
    low, high = expected(None, folds(0.9, 0.82), is_own_test=False).interval
    assert low < 0.82 < 0.9 < high


@pytest.mark.parametrize("groups", [12, 100])
def test_the_interval_holds_the_truth_nine_times_in_ten_when_groups_err_together(groups):
    random, held = np.random.default_rng(0), []
    for _ in range(400):
        shares = random.binomial(20, random.beta(1.6, 0.4, groups)) / 20
        top1, variance = shares.mean(), shares.var() / groups
        found = expected(None, folds(top1, top1, groups, variance=variance), is_own_test=False)
        held.append(found.interval[0] <= 0.8 <= found.interval[1])
    assert 0.88 <= np.mean(held) <= 0.98
