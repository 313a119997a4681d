"""The features that a model keeps, and adding a batch to them."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from resladder.heads.features import Features, Role
from resladder.heads.fitting import fit_head, in_balanced_order, with_guesses
from resladder.heads.retention import UNKNOWN_IDENTITY, merged, relabelled
from resladder.tasks.single_label import SingleLabel


def rows(labels, first=0, shift=0.0, **columns):
    labels, numbers = torch.tensor(labels), first + np.arange(len(labels))
    generator = torch.Generator().manual_seed(first)
    values = torch.randn(len(labels), 8, generator=generator) + 6 * torch.eye(8)[labels] + shift
    return Features.of([values], label=labels, identity=numbers, group=numbers, **columns)


@given(st.integers(1, 60), st.integers(0, 9))
def test_a_late_batch_has_its_share_of_any_sample(count, seed):
    ordered = in_balanced_order(
        merged(rows([0, 1] * 100), rows([0] * count, 500)), seed, SingleLabel(2)
    )
    assert ordered[:80].labels_N.bincount().tolist() == [40, 40]
    assert ordered[:80].index["batch"].sum() == min(count, 20)
    assert ordered[:8].index["batch"].sum() == min(count, 2)


def test_an_image_that_comes_again_keeps_its_history_and_takes_its_new_label():
    old = rows([0, 1, 0], role=[Role.TRAINED_ON, Role.TEST, Role.UNSEEN], guess=[0, 1, 0])
    again = Features.join([old[:2].having(label=[1, 0], role=Role.UNSEEN, guess=5), rows([1], 9)])
    index = merged(old, again).index
    assert index["label"].tolist() == [1, 0, 0, 1]
    assert index["role"].tolist() == [Role.TRAINED_ON, Role.UNSEEN, Role.UNSEEN, Role.UNSEEN]
    assert (index["guess"][:3].tolist(), index["batch"].tolist()) == ([0, 1, 0], [0, 0, 0, 1])


def test_a_format_2_row_is_known_by_its_vector_and_by_a_rounded_one_under_the_same_label():
    exact = rows([0, 1] * 10)
    old = exact.having(identity=UNKNOWN_IDENTITY - np.arange(20))
    values = exact.read() + 0.03 * exact.read().std(0)
    rounded = Features.of([values], label=exact.labels_N, identity=np.arange(20))
    assert len(merged(old, rounded[:6])) == 20
    assert len(merged(old, relabelled(rounded[:6], "ab", "ba"))) == 26
    assert len(merged(old, relabelled(exact[:6], "ab", "ba"))) == 20


def test_a_changed_look_is_learned_beside_the_old_one():
    both, task = merged(rows([0, 1] * 30), rows([0, 1] * 5, 100, shift=9)), SingleLabel(2)
    guessed = with_guesses(both, fit_head(both, task)).index
    assert (guessed["guess"] == guessed["label"]).all()


def test_a_head_is_tuned_on_images_that_the_net_was_not_trained_on():
    both = Features.join([rows([0, 1] * 30, role=Role.TRAINED_ON), rows([0, 1] * 4, 100)])
    fitted = fit_head(both, SingleLabel(2))
    assert sorted(fitted.judged[fitted.is_fair_J].index["identity"]) == list(range(100, 108))


def test_a_table_is_read_back_as_it_was_saved(tmp_path):
    both = Features.join([rows([0, 1] * 600, guess=1), rows([2] * 5, 5000, batch=3)])
    shuffled = both[np.random.default_rng(0).permutation(len(both))]
    shuffled.save(tmp_path / "rows.npy")
    opened = Features.open(tmp_path / "rows.npy")
    assert torch.equal(opened.read(), shuffled.read())
    columns = ["identity", "label", "group", "role", "batch", "guess"]
    assert opened.index[columns].tolist() == shuffled.index[columns].tolist()
