"""The features that a model keeps."""

from dataclasses import replace

import torch
from hypothesis import given
from hypothesis import strategies as st

from resladder.ensemble.memory import Memory, Role
from resladder.ensemble.refit import refit, retention
from resladder.heads.features import Features


def rows(labels, batch=0, role=Role.UNSEEN, shift=0.0):
    labels = torch.tensor(labels)
    generator = torch.Generator().manual_seed(len(labels) + batch)
    values = torch.randn(len(labels), 8, generator=generator) + 6 * torch.eye(8)[labels] + shift
    memory = Memory.of(Features(values, labels, (8,)), role, labels)
    return replace(memory, batches_N=memory.batches_N + batch)


@given(st.integers(1, 60), st.integers(0, 9))
def test_a_late_batch_has_its_share_of_a_full_store(count, seed):
    kept = Memory.join([rows([0, 1] * 100), rows([0] * count, batch=1)]).balanced(seed, most=80)
    assert kept.labels_N.bincount().tolist() == [40, 40]
    assert int(kept.batches_N.sum()) == min(count, 20)
    assert int(kept[:8].batches_N.sum()) == min(count, 2)


def test_a_copy_that_differs_by_rounding_counts_once_unless_its_label_differs_too():
    old = rows([0, 1] * 10)
    values = old.features.values_ND + 0.03 * old.features.spread()
    rounded = replace(old, features=replace(old.features, values_ND=values))
    assert len(old.without_copies_of(rounded[:6])) == 14
    assert len(old.without_copies_of(rounded[:6].relabelled("ab", "ba"))) == 20
    assert len(old.without_copies_of(old[:6].relabelled("ab", "ba"))) == 14


def test_a_changed_look_is_learned_beside_the_old_one():
    refitted = refit(rows([0, 1] * 30), rows([0, 1] * 5, shift=9), classes=2, seed=0)
    figures = retention(refitted, ["a", "b"])
    assert (figures["old"]["after"], figures["new"]["after"]) == (1, 1)


def test_images_that_the_net_was_trained_on_are_not_scored():
    old = Memory.join([rows([0, 1] * 30, role=Role.TRAINED_ON), rows([0, 1] * 4)])
    figures = retention(refit(old, rows([2] * 5), classes=3, seed=0), "abc")
    assert (figures["old"]["images"], figures["new"]["images"]) == (8, 5)


def test_test_images_change_nothing_in_the_head():
    old = rows([0, 1] * 10)
    with_test = Memory.join([old, rows([0, 1] * 4, role=Role.TEST, shift=3)])
    heads = [refit(memory, None, classes=2, seed=0).head for memory in (old, with_test)]
    probe = rows([0, 1] * 3).features.values_ND
    torch.testing.assert_close(heads[0](probe), heads[1](probe), atol=1e-2, rtol=0)
