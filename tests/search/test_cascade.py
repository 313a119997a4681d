"""A quick head that answers the easy images, and leaves the others to the whole one."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from resladder.heads.cascade import MOST_SPOILED, with_cascade
from resladder.heads.features import Features
from resladder.heads.fitting import apply_head, fit_head
from resladder.models.head import CascadeHead
from resladder.tasks.single_label import SingleLabel

TASK, WIDTH = SingleLabel(3), 32


def rows(count, seed, quick_gap=4):
    """The first depth tells the classes well apart, and the last one by `quick_gap`."""
    random, numbers = torch.Generator().manual_seed(seed), np.arange(count)
    labels = torch.arange(count) % 3
    depths = [
        gap * F.one_hot(labels, WIDTH) + torch.randn(count, WIDTH, generator=random)
        for gap in (6, quick_gap)
    ]
    return Features.of(depths, label=labels, identity=numbers, group=numbers)


@pytest.fixture(scope="module")
def heads():
    whole = fit_head(rows(900, 0), TASK)
    return whole, with_cascade(whole, 1)


def test_new_images_are_as_often_easy_as_it_says_and_few_are_spoiled(heads):
    (whole, cascade), new = heads, rows(6000, 1)
    is_easy = cascade.head.glance(new.read()[:, WIDTH:])[2]
    assert 0.5 < cascade.easy_share == pytest.approx(is_easy.numpy().mean(), abs=0.05)
    before, after = (apply_head(each.head, new) for each in (whole, cascade))
    assert torch.equal(before[~is_easy], after[~is_easy])
    is_spoiled = TASK.is_right(before, new.labels_N) & ~TASK.is_right(after, new.labels_N)
    assert is_spoiled.float().mean() < 2 * MOST_SPOILED


def test_the_threshold_for_unknown_images_holds_for_both_heads_together(heads):
    cascade, new = heads[1], rows(6000, 1).read()
    bar = cascade.familiarities_J.quantile(0.05)
    assert (cascade.head.familiarity(new) < bar).float().mean() == pytest.approx(0.05, abs=0.025)


def test_an_unusual_image_is_never_easy_however_sure_the_quick_head_is(heads):
    head, last = heads[1].head, rows(300, 2).read()[:, WIDTH:]
    strange = last + 20 * torch.randn(last.shape, generator=torch.Generator().manual_seed(0))
    assert (head.quick(strange).softmax(1).amax(1) > head.least_certainty).any()
    assert not head.glance(strange)[2].any()


@pytest.mark.parametrize(("count", "quick_gap"), [(600, 0.5), (450, 6)])
def test_there_is_none_if_the_quick_head_is_poor_or_the_images_are_too_few(count, quick_gap):
    fitted = with_cascade(fit_head(rows(count, 0, quick_gap), TASK), 1)
    assert not isinstance(fitted.head, CascadeHead)
    assert fitted.easy_share == 0
