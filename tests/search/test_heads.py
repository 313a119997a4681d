"""The kernel head, against its definition."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from resladder.heads import ridge
from resladder.heads.calibration import balanced_accuracy, calibrate
from resladder.heads.features import Features, balanced_order


def blobs(counts, seed=0, spread=1.0, widths=(6, 10)):
    """Classes that differ in the last depth alone, in balanced order."""
    centres = torch.randn(len(counts), sum(widths), generator=torch.Generator().manual_seed(9))
    centres[:, : -widths[-1]] = 0
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    noise = torch.randn(len(labels), sum(widths), generator=torch.Generator().manual_seed(seed))
    return Features(centres[labels] + spread * noise, labels, widths)[balanced_order(labels, seed)]


@given(st.lists(st.integers(0, 9), min_size=1, max_size=6).filter(any), st.integers(0, 99))
def test_every_prefix_of_a_balanced_order_is_as_even_as_the_classes_allow(counts, seed):
    counts = torch.tensor(counts)
    labels = torch.arange(len(counts)).repeat_interleave(counts)
    order = balanced_order(labels, seed)
    assert sorted(order.tolist()) == list(range(len(labels)))
    for length in range(1, len(labels) + 1):
        taken = labels[order[:length]].bincount(minlength=len(counts))
        assert (taken >= torch.minimum(counts, taken.max() - 1)).all()


def test_left_out_scores_are_those_of_a_head_that_never_saw_the_image(monkeypatch):
    monkeypatch.setattr(ridge, "_PENALTIES", (0.3,))
    train = blobs([12, 12, 12])
    fitted = ridge.fit_head(train, 3)
    kernel = fitted.head.similarities(train.values_ND).double()
    targets = torch.eye(3).double()[train.labels_N] - 1 / 3
    expected = []
    for row in range(len(train)):
        others = torch.arange(len(train)) != row
        system = kernel[others][:, others] + 0.3 * torch.eye(len(train) - 1)
        expected.append(kernel[row, others] @ torch.linalg.solve(system, targets[others]))
    expected = torch.stack(expected).float()
    gain = fitted.logits_NK.norm() / expected.norm()
    torch.testing.assert_close(fitted.logits_NK / gain, expected, atol=0.01, rtol=0)


def test_the_depths_that_tell_the_classes_apart_are_chosen():
    shallow, deep = ridge.choose_kernels(blobs([40, 40, 40]), 3)
    assert deep.depths == range(1, 2)
    assert shallow.accuracy < 0.5 < 0.85 < deep.accuracy


def test_a_rare_class_is_found_as_often_as_a_common_one():
    head = ridge.fit_head(blobs([400, 20], spread=1.5), 2).head
    test = blobs([500, 500], seed=1, spread=1.5)
    right = head(test.values_ND).argmax(1) == test.labels_N
    assert min(right[test.labels_N == label].float().mean() for label in (0, 1)) > 0.7


@pytest.mark.parametrize("centres", [2048, 64])
def test_accuracy_and_confidence_hold_on_new_images(centres, monkeypatch):
    monkeypatch.setattr(ridge, "MOST_CENTRES", centres)
    test, gaps = blobs([600] * 4, seed=99, spread=1.8), []
    for seed in range(5):
        fitted = ridge.fit_head(blobs([100] * 4, seed, spread=1.8), 4)
        scores = fitted.head(test.values_ND).softmax(1)
        accuracy = balanced_accuracy(scores, test.labels_N)
        assert accuracy > 0.7
        gaps.append([fitted.accuracy - accuracy, scores.amax(1).mean() - accuracy])
    assert len(fitted.head.centres_MD) == min(centres, 400)
    assert torch.tensor(gaps).mean(0).abs().max() < 0.03


def test_random_labels_give_neither_accuracy_nor_confidence():
    train = blobs([100, 100], spread=1e4)
    fitted = ridge.fit_head(train, 2)
    assert fitted.accuracy < 0.6
    assert fitted.head(blobs([99, 99], 1, 1e4).values_ND).softmax(1).amax(1).mean() < 0.62


def test_a_few_right_answers_do_not_give_certainty():
    scores, labels = torch.eye(2).repeat(2, 1), torch.tensor([0, 1, 0, 1])
    assert (calibrate(scores, labels, torch.ones(2)).gain * scores).softmax(1).max() < 0.95


def test_one_image_a_class_and_identical_images_still_give_a_head():
    single = blobs([1, 1, 1], spread=0.0)
    assert torch.equal(ridge.fit_head(single, 3).head(single.values_ND).argmax(1), single.labels_N)
    same = Features(torch.ones(6, 4), torch.tensor([0, 1] * 3), (4,))
    assert ridge.fit_head(same, 2).head(same.values_ND).isfinite().all()
