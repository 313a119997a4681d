"""Splits that follow from content, `data.limit`, and matching the names of classes."""

from collections import Counter
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from resladder import BadInput
from resladder.data.groups import Images
from resladder.data.labels import match_classes, merge_spellings
from resladder.data.selection import reading_order
from resladder.data.sources.summary import Reading
from resladder.data.sources.tree import Example, Found
from resladder.data.splits import make_splits
from resladder.experiment.data import Data


def split(labels, groups=None, sides=None, unread=None, most_scored=None, **settings):
    """Each split's rows. An image is a group of its own, unless `groups` are given."""
    labels, rows = np.array(labels), np.arange(len(labels))
    sides = np.array(sides or ["train"] * len(labels))
    reading = Reading(
        classes=tuple(map(str, range(labels.max() + 1))), counts=Counter(sides.tolist())
    )
    sketches = np.zeros((len(rows), 0), np.uint8)
    images = Images(sides, [], labels, None, len(reading.classes), rows, 0 * rows, sketches)
    groups = rows if groups is None else np.array(groups)
    found = make_splits(images, groups, Data(**settings), reading, unread, most_scored)
    return {side: members.tolist() for side, members in found.rows.items()}


def sized(*sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def test_a_seed_always_sets_aside_the_same_groups():
    assert split(sized(30, 30))["test"] == [10, 18, 21, 41, 48]
    assert split(sized(30, 30), split_seed=1)["test"] != [10, 18, 21, 41, 48]


def test_an_image_keeps_its_side_whatever_is_added_or_relabelled():
    before = split(np.arange(300) % 3, val_share=0.2)
    after = split(np.random.default_rng(0).integers(7, size=3000), val_share=0.2)
    assert {side: [row for row in rows if row < 300] for side, rows in after.items()} == before
    assert len(after["test"]) == pytest.approx(300, abs=45)
    assert len(after["val"]) == pytest.approx(540, abs=60)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), min_size=1, max_size=40),
    st.integers(0, 99),
    st.sampled_from([0.01, 0.5, 0.99]),
)
def test_groups_stay_whole_and_every_class_is_learned(images, seed, share):
    labels, groups = np.array(images).T
    settings = {"test_share": share, "val_share": share, "split_seed": seed, "min_classes": 1}
    found = split(labels, groups, **settings)
    assert sum(len(set(groups[rows])) for rows in found.values()) == len(set(groups))
    assert set(labels[found["train"]]) == set(labels)
    assert split(3 - labels, groups, **settings) == found


@pytest.mark.parametrize("seed", range(10))
def test_the_smallest_source_has_a_test_split(seed):
    assert split(sized(2, 1), split_seed=seed)["test"] in ([0], [1])


def test_a_source_keeps_its_own_splits():
    sides = ["train"] * 40 + ["val"] * 2 + ["test"] * 5
    found = split([0] * 47, np.arange(47) % 20, sides, val_share=0.25)
    assert found == {"train": [*range(40)], "val": [40, 41], "test": [*range(42, 47)]}


def test_there_is_no_test_split_only_if_that_is_stated():
    assert split(sized(5, 5), test_share=0) == {"train": [*range(10)], "val": [], "test": []}
    with pytest.raises(BadInput, match=r"no image to test on.*data.group_column"):
        split(sized(5, 5), sized(5, 5))


def test_a_limit_spares_small_classes_and_keeps_the_test_proportions():
    labels = np.r_[sized(9000, 900, 100), sized(4500, 500)]
    found = split(labels, sides=["train"] * 10_000 + ["test"] * 5000, limit=1000)
    assert np.bincount(labels[found["train"]]).tolist() == [450, 450, 100]
    assert np.bincount(labels[found["test"]]).tolist() == [900, 100]


def test_a_drawn_test_split_has_the_proportions_of_the_whole_source():
    labels = sized(1000, 1000)
    found = split(labels, unread=np.array([3000, 0]), test_share=0.4)
    large, small = np.bincount(labels[found["test"]])
    assert large / small == pytest.approx(4, rel=0.15)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=5), st.integers(5, 99))
def test_a_limit_is_met_exactly_and_evenly(sizes, limit):
    labels = sized(*sizes)
    found = split(labels, limit=limit, test_share=0)
    kept = np.bincount(labels[found["train"]])
    assert kept.sum() == min(limit, sum(sizes))
    assert (kept >= np.minimum(sizes, kept.max() - 1)).all()
    assert split(labels.max() - labels, limit=limit, test_share=0) == found


def test_a_limit_takes_whole_groups_unless_they_are_too_large_for_it():
    labels, groups = sized(200, 200), np.arange(400) // 10
    kept = split(labels, groups, limit=70, test_share=0)["train"]
    assert [*Counter(groups[kept]).values()] == [10] * 6
    kept = split(labels, groups, limit=8, test_share=0)["train"]
    assert np.bincount(labels[kept]).tolist() == [4, 4]


def test_any_start_of_the_reading_order_is_even_and_has_whole_groups():
    train = [
        Example(f"{n}.png", str(label), None, str(n // 5))
        for n, label in enumerate(sized(9000, 1000))
    ]
    test = [Example(f"{n}.png", "0", None) for n in range(3000)]
    found = Found(train, test, reading=Reading(classes=("0", "1")))
    runs = reading_order(found, Data(), is_timed=True)
    totals = accumulate(len(run.rows) for run in runs)
    start = [run for run, total in zip(runs, totals, strict=True) if total <= 1200]
    read = [train[row] for run in start if run.split == "train" for row in run.rows]
    assert [*Counter(e.label for e in read).values()] == pytest.approx([300, 300], abs=5)
    assert {*Counter(e.group for e in read).values()} == {5}
    limited = reading_order(found, Data(limit=100), is_timed=False)
    assert sum(len(run.rows) for run in limited if run.split == "train") == 4000


def test_new_names_take_the_known_spelling():
    new = ["Cat ", "1.0", "cafe\u0301", "A", "bird"]
    mapping, warnings = match_classes(new, ["cat", "1", "café", "a"])
    assert [*mapping.values()] == ["cat", "1", "café", "A", "bird"]
    assert "'Cat ' as 'cat'" in warnings[0]
    assert "'A' and 'a'" in warnings[1]


def test_known_classes_that_are_spelt_alike_stay_apart():
    mapping, warnings = match_classes(["Cat", "CAT"], ["cat", "Cat"])
    assert mapping == {"Cat": "Cat", "CAT": "CAT"}
    assert len(warnings) == 1


@given(st.lists(st.text("aAb 1.0", min_size=1, max_size=4)))
def test_merging_ignores_order_and_is_settled_at_once(labels):
    mapping, _ = merge_spellings(labels)
    assert mapping == merge_spellings(reversed(labels))[0]
    assert all(old == new for old, new in merge_spellings(mapping.values())[0].items())


def test_short_of_time_a_test_split_keeps_some_images_of_nearly_every_group():
    groups = np.arange(6000) // 30
    whole, sampled = (split(sized(3000, 3000), groups, most_scored=most) for most in (None, 200))
    assert (len(sampled["test"]), sampled["train"]) == (200, whole["train"])
    assert len({*groups[sampled["test"]]}) > 0.9 * len({*groups[whole["test"]]})
