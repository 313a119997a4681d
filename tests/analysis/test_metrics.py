"""A classifier's figures, and the warnings about them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from resladder.analysis import intervals, metrics, packing


def one_hot(guesses, classes):
    return np.eye(classes)[guesses] * 0.8 + 0.2 / classes


def warnings(guesses, labels, loss=None):
    figures = metrics.measure(one_hot(guesses, 2), np.array(labels), 2) | {"classes": ["a", "b"]}
    return " ".join(metrics.model_warnings(figures, "test", loss))


def test_figures_overall_and_by_class():
    probabilities = np.array([[0.95, 0.05], [0.65, 0.35], [0.25, 0.75], [0.15, 0.85]])
    figures = metrics.measure(probabilities, np.array([0, 1, 1, 1]), 2)
    assert figures["top1"] == 0.75
    assert figures["recall"] == [1, 2 / 3]
    assert (figures["precision"], figures["support"]) == ([0.5, 1], [1, 3])
    assert figures["balanced_accuracy"] == pytest.approx(5 / 6)
    assert figures["macro_f1"] == pytest.approx((2 / 3 + 0.8) / 2)
    assert figures["confusion"] == [(0, 0, 1), (1, 0, 1), (1, 1, 2)]
    assert figures["calibration_error"] == pytest.approx((0.05 + 0.65 + 0.25 + 0.15) / 4)
    assert dict(figures["set_aside"])[0.5] == 1


def test_a_class_that_the_model_lacks_is_never_in_its_top_five():
    figures = metrics.measure(one_hot([0, 1, 1], 2), np.array([0, 2, 3]), 4)
    assert figures["top1"] == figures["top5"] == 1 / 3
    assert figures["recall"] == [1, None, 0, 0]


def test_the_order_of_classes_and_images_changes_no_figure():
    random = np.random.default_rng(0)
    labels, groups = random.integers(8, size=200), random.integers(50, size=200)
    probabilities = one_hot(np.where(random.random(200) < 0.6, labels, groups % 8), 8)
    classes, rows = random.permutation(8), random.permutation(200)
    before = metrics.measure(probabilities, labels, 8, groups)
    moved = probabilities[rows][:, classes], classes.argsort()[labels[rows]]
    after = metrics.measure(*moved, 8, groups[rows])
    for name in ("top1", "top1_interval", "top5", "macro_f1", "calibration_error", "set_aside"):
        assert np.array(after[name]) == pytest.approx(np.array(before[name])), name


def test_tied_scores_do_not_all_count_as_top_five():
    assert metrics.measure(np.full((10, 10), 0.1), np.arange(10), 10)["top5"] == 0.5


@given(st.integers(1, 5000), st.floats(0, 1, allow_subnormal=False))
def test_the_interval_is_wilsons(count, share):
    right = round(share * count)
    expected = binomtest(right, count).proportion_ci(0.9, "wilson")
    assert intervals.wilson_interval(right / count, count) == pytest.approx(expected, abs=1e-9)


@given(st.lists(st.booleans(), min_size=1))
def test_correctness_survives_packing(right):
    packed = packing.pack_correct(np.array(right))
    assert packing.unpack_correct(packed, len(right)).tolist() == right


def test_a_high_top1_does_not_hide_a_useless_model():
    uneven = [0] * 400 + [1] * 20
    assert "answers 'a' for every test image" in warnings([0] * 420, uneven)
    assert "balanced accuracy 50.0%" in warnings([0] * 420, uneven)
    assert "cannot be told from chance" in warnings([0, 1] * 210, uneven)
    assert "diverged" in warnings(uneven, uneven, loss=87.3)
    assert warnings(uneven, uneven, loss=0.7) == ""


def test_swapped_labels_are_found_and_unscored_rows_are_not():
    truth = np.arange(60) % 3
    probabilities, labels = one_hot(truth, 3), truth.copy()
    labels[[4, 9, 20]] = (labels[[4, 9, 20]] + 1) % 3
    probabilities[9] = [0.98, 0.01, 0.01]
    probabilities[20] = np.nan
    probabilities[[30, 33, 36]] = [[0.3, 0.4, 0.3], [0.1, 0.46, 0.44], [0.2, 0.5, 0.3]]  # Unsure.
    assert metrics.likely_wrong_labels(probabilities, labels).tolist() == [9, 4, 33, 36]
    assert metrics.confident_mistakes(probabilities, labels).tolist() == [9, 4, 36, 33, 30]
    assert metrics.likely_wrong_labels(probabilities[21:], labels[21:]).tolist() == []
