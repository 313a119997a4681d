"""The closed-form head, against its definition."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from resladder.data.order import balanced_order, class_sample
from resladder.heads import fitting
from resladder.heads.features import Features
from resladder.heads.fitting import fit_head
from resladder.heads.kernels import best_kernel, kernels_by_depth
from resladder.heads.ridge import Ridge
from resladder.models.head import LIFT, RandomFeatureHead, limit_kernel
from resladder.tasks.single_label import SingleLabel


def blobs(counts, seed=0, spread=1.0, widths=(6, 10)):
    """Classes that differ in the last depth alone."""
    centres = torch.randn(len(counts), sum(widths), generator=torch.Generator().manual_seed(9))
    centres[:, : -widths[-1]] = 0
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    noise = torch.randn(len(labels), sum(widths), generator=torch.Generator().manual_seed(seed))
    numbers = np.arange(len(labels))
    values = (centres[labels] + spread * noise).split(widths, 1)
    return Features.of(values, label=labels, identity=numbers, group=numbers)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=6).filter(any), st.integers(0, 99))
def test_every_prefix_of_a_balanced_order_is_even_whatever_the_classes_are_called(counts, seed):
    labels = np.arange(len(counts)).repeat(counts)
    numbers = np.arange(len(labels))
    order = balanced_order(numbers, labels, numbers, seed)
    assert sorted(order) == list(numbers)
    assert (order == balanced_order(numbers, 9 - labels, numbers, seed)).all()
    for length in range(1, len(labels) + 1):
        taken = np.bincount(labels[order[:length]], minlength=len(counts))
        assert (taken >= np.minimum(counts, taken.max() - 1)).all()


def test_a_sample_of_very_many_classes_has_several_images_of_some():
    labels = np.tile(np.arange(800), 5)
    assert set(np.bincount(labels[class_sample(labels, 128)])) == {4}


def test_random_units_approach_their_kernel():
    torch.manual_seed(0)
    head, values = RandomFeatureHead(600, 32, 0, 2), torch.randn(20, 5) @ torch.randn(5, 600) / 50
    head.signs_BW.bernoulli_(0.5).mul_(2).sub_(1)
    head.curvature.fill_(0.9)
    unit = torch.nn.functional.normalize(torch.cat([values, torch.full((20, 1), LIFT)], 1))
    expanded = head.expand(values)
    expected = limit_kernel(unit @ unit.T, 0.9)
    torch.testing.assert_close(expanded @ expanded.T, expected, atol=0.04, rtol=0)


@pytest.mark.parametrize("size", [1, 5, 24], ids=["images", "groups", "groups above the rank"])
def test_left_out_scores_are_those_of_a_fit_that_never_saw_the_group(size):
    train, task = blobs([30, 12, 6]), SingleLabel(3)
    train = train[np.random.default_rng(0).permutation(48)]
    groups = torch.arange(48) // size
    ridge = Ridge(train, task, lambda values: values, 20, torch.ones(48, dtype=torch.bool))
    values, targets = train.read(), task.targets(train.labels_N)
    weighted = task.weights(train.labels_N)[:, None] * values

    def solution(rows):
        gram = weighted[rows].T @ values[rows] + 0.3 * torch.eye(16)
        return torch.linalg.solve(gram, weighted[rows].T @ targets[rows])

    expected = [values[groups == group] @ solution(groups != group) for group in groups.unique()]
    torch.testing.assert_close(ridge.left_out(0.3, groups), torch.cat(expected), atol=0.01, rtol=0)
    torch.testing.assert_close(ridge.weights(0.3), solution(groups >= 0), atol=0.01, rtol=0)


def test_the_depths_that_tell_the_classes_apart_are_chosen():
    shallow, deep = kernels_by_depth(blobs([40, 40, 40]), SingleLabel(3))
    assert (shallow.shares, deep.shares) == ((1, 0), (0, 1))
    assert shallow.score < 0.5 < 0.85 < deep.score


def test_a_depth_that_helps_a_little_counts_for_less_than_one_that_helps_much():
    weak, strong = (blobs([200] * 3, *each, widths=(1, 20)) for each in ((0, 3.5), (1, 2.0)))
    parts = [each.read()[:, 1:] for each in (weak, strong)]
    sample = Features.of(parts, label=weak.labels_N, group=weak.groups_N)
    blended = best_kernel(sample, SingleLabel(3))
    assert blended.loss < kernels_by_depth(sample, SingleLabel(3))[-1].loss
    assert sum(blended.shares) == pytest.approx(1)
    assert 0 < blended.shares[0] < blended.shares[1]


def test_a_rare_class_is_found_as_often_as_a_common_one():
    head = fit_head(blobs([400, 20], spread=1.5), SingleLabel(2)).head
    test = blobs([500, 500], seed=1, spread=1.5)
    right = head(test.read()).argmax(1) == test.labels_N
    assert min(right[test.labels_N == label].float().mean() for label in (0, 1)) > 0.7


@pytest.mark.parametrize("common", [0.7, 0.97])
def test_leaning_to_a_common_class_raises_top1_and_costs_a_rare_one_little_recall(common):
    task, generator = SingleLabel(2), torch.Generator().manual_seed(0)
    labels = (torch.rand(100_000, generator=generator) > common).long()
    seen = 2 * labels - 1 + torch.randn(len(labels), generator=generator)
    logits = torch.stack([-seen, seen], 1)
    before, after = (
        task.is_right(logits + bias, labels).float()
        for bias in (0, task.lean(logits, labels, labels))
    )
    assert after.mean() > before.mean() + 0.01
    assert (before - after)[labels == 1].mean() < 0.06


def test_even_classes_and_late_ones_get_no_lean():
    logits = torch.randn(90, 3, generator=torch.Generator().manual_seed(0))
    lean = SingleLabel(3).lean(logits, torch.arange(90) % 3, torch.arange(60) % 2)
    assert lean.abs().max() < 1e-6


@pytest.mark.parametrize("rank", [400, 64])
def test_accuracy_and_confidence_hold_on_new_images(rank, monkeypatch):
    monkeypatch.setattr(fitting, "RANK", rank)
    monkeypatch.setattr(fitting, "_MOST_BLOCKS", 4)
    test, gaps, task = blobs([600] * 4, seed=99, spread=1.8), [], SingleLabel(4)
    for seed in range(5):
        fitted = fit_head(blobs([100] * 4, seed, spread=1.8), task)
        logits = fitted.head(test.read())
        accuracy = task.score(logits, test.labels_N)
        assert accuracy > 0.7
        gaps.append([fitted.score - accuracy, logits.softmax(1).amax(1).mean() - accuracy])
    assert torch.tensor(gaps).mean(0).abs().max() < 0.03


def test_more_classes_than_tuning_rows_are_scored_and_calibrated(monkeypatch):
    monkeypatch.setattr(fitting, "_TUNING_ROWS", 64)
    monkeypatch.setattr(fitting, "RANK", 256)
    task, test = SingleLabel(100), blobs([10] * 100, 1, spread=0.6)
    fitted = fit_head(blobs([12] * 100, spread=0.6), task)
    logits = fitted.head(test.read())
    assert fitted.score == pytest.approx(task.score(logits, test.labels_N), abs=0.06)
    assert logits.softmax(1).amax(1).mean() == pytest.approx(fitted.score, abs=0.08)
    assert fitted.score > 0.6


def test_random_labels_give_neither_accuracy_nor_confidence_even_in_groups():
    apart = blobs([100, 100], spread=1e3)
    for train in (apart, apart[np.arange(200).repeat(2)].having(identity=np.arange(400))):
        fitted = fit_head(train, SingleLabel(2))
        assert fitted.score < 0.6
        assert fitted.head(blobs([99, 99], 1, 1e3).read()).softmax(1).amax(1).mean() < 0.62


def test_a_head_holds_no_training_vector():
    train = blobs([40, 40], widths=(100, 100))
    head = fit_head(train, SingleLabel(2)).head
    vectors = torch.cat([head.usual_DR.T, head.weight_PK[1:201].T])
    unit = torch.nn.functional.normalize
    assert (unit(vectors) @ unit(head.scaled(train.read())).T).abs().max() < 0.8
    assert not any(len(train) in tensor.shape for tensor in head.state_dict().values())


def test_a_few_right_answers_do_not_give_certainty():
    scores, labels = torch.eye(2).repeat(2, 1), torch.tensor([0, 1, 0, 1])
    assert SingleLabel(2).calibrate(scores, labels, labels)(scores).softmax(1).max() < 0.95


def test_one_image_a_class_and_identical_images_still_give_a_head():
    single = blobs([1, 1, 1], spread=0.0)
    logits = fit_head(single, SingleLabel(3)).head(single.read())
    assert torch.equal(logits.argmax(1), single.labels_N)
    same = Features.of([torch.ones(6, 4)], label=[0, 1] * 3, identity=range(6), group=range(6))
    assert fit_head(same, SingleLabel(2)).head(same.read()).isfinite().all()


@pytest.mark.parametrize("spread", [0.0, 0.2, 0.6, 5.0])
@pytest.mark.parametrize("counts", [(20, 20), (3, 100), (5, 30, 200)])
def test_calibration_finds_the_least_loss(counts, spread):
    task, labels = SingleLabel(len(counts)), blobs(counts).labels_N
    sizes = torch.tensor(counts).log()
    noise = torch.randn(len(labels), len(counts), generator=torch.Generator().manual_seed(0))
    scores = task.targets(labels) + spread * noise + sizes / 10
    least = min(
        task.losses(gain * scores + share * (sizes.mean() - sizes), labels).mean()
        for gain in torch.logspace(-1, 8, 46, base=2)
        for share in torch.linspace(0, 1, 11)
    )
    assert task.losses(task.calibrate(scores, labels, labels)(scores), labels).mean() < least + 1e-4
