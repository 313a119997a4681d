"""Seeded splits, `data.limit`, and matching the names of classes."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from resladder import BadInput
from resladder.data.labels import match_classes, merge_spellings
from resladder.data.sources.summary import Reading
from resladder.data.sources.tree import Example, Found
from resladder.data.splits import make_splits
from resladder.experiment.data import Data


def examples(prefix, sizes):
    return [Example(f"{prefix}{c}{n}", c, None) for c, size in sizes.items() for n in range(size)]


def split(train, test=None, val=None, **settings):
    found = Found(examples("", train), examples("test/", test or {}))
    found.val, found.reading = examples("val/", val or {}), Reading(classes=tuple(train))
    return make_splits(found, Data(**settings))


def sizes(members):
    return Counter(example.label for example in members)


def test_a_seed_sets_aside_the_images_that_the_first_release_did():
    assert [example.name for example in split({"cat": 20, "dog": 10}).test] == [
        "cat3",
        "cat14",
        "dog9",
    ]


def test_val_is_sliced_from_training_only_on_request():
    assert not split({"a": 20}, {"a": 5}).val
    found = split({"a": 20}, {"a": 5}, val_share=0.25)
    assert found.reading.counts == {"train": 15, "val": 5, "test": 5}
    assert sorted(found.train + found.val) == sorted(examples("", {"a": 20}))
    assert split({"a": 20}, {"a": 5}, {"a": 2}, val_share=0.25).val == examples("val/", {"a": 2})


def test_a_small_batch_needs_no_test_split_if_that_is_stated():
    assert split({"a": 5}, test_share=0, min_classes=1).reading.counts == {"train": 5}
    with pytest.raises(BadInput, match="no image to test on"):
        split({"a": 5, "b": 5}, test_share=0)


def test_a_limit_spares_small_classes_and_keeps_the_test_proportions():
    found = split({"a": 9000, "b": 900, "c": 100}, {"a": 4500, "b": 500}, {"a": 300}, limit=1000)
    assert sizes(found.train) == {"a": 450, "b": 450, "c": 100}
    assert (sizes(found.test), len(found.val)) == ({"a": 900, "b": 100}, 300)
    assert "1,000 of 10,000 train images, 1,000 of 5,000 test" in found.reading.notices[0]


@given(
    st.dictionaries(st.sampled_from("abcde"), st.integers(1, 30), min_size=1), st.integers(5, 99)
)
def test_a_limit_is_met_exactly_and_evenly(train, limit):
    found = split(train, dict.fromkeys(train, 1), limit=limit)
    kept = sizes(found.train)
    assert kept.total() == min(limit, sum(train.values()))
    assert all(kept[name] >= min(size, max(kept.values()) - 1) for name, size in train.items())
    assert found == split(train, dict.fromkeys(train, 1), limit=limit)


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
