"""The speed-up, the verdict, the choice of an arm, and telling a regression from noise."""

from dataclasses import replace
from datetime import timedelta

import pytest
from support.experiments import LADDER
from support.records import ARMS, TOP, recorded

from resladder.analysis.comparison import compare
from resladder.analysis.pricing import Time
from resladder.analysis.speedup import Measured, SpeedUp, speed_up
from resladder.analysis.uncertainty import Scores
from resladder.store import Store

STEADY = [1, 1, 1, 1, 1]
SECOND = {"rungs": [{"size": 8, "steps": 5}, TOP | {"steps": 5}]}
SMALL = {name: {"rungs": [{"size": 12, "steps": n}]} for name, n in (("small", 5), ("small2", 9))}


def measured(seconds, *top1s):
    return Measured("arm", Time([seconds] * len(top1s)), Scores(top1s))


def compared(figures=None, **options):
    return compare(recorded(figures, **options))


BASELINES = [measured(10, 0.5), measured(40, 0.6), measured(160, 0.7)]


@pytest.mark.parametrize(
    ("ladder", "factor", "bound"),
    [
        ((10, 0.55), 2, None),
        ((160, 0.65), 0.5, None),
        ((40, 0.9), 4, "at least"),
        ((5, 0.1), 2, "at most"),
    ],
)
def test_the_speed_up_is_interpolated_against_log_time_or_is_a_bound(ladder, factor, bound):
    found = speed_up(measured(*ladder), BASELINES)
    assert (found.factor, found.bound) == (pytest.approx(factor), bound)
    assert (found.low or 0) <= factor * 1.0001
    assert (found.high or 99) >= factor * 0.9999


def test_a_slow_and_poor_baseline_does_not_flatter_the_ladder():
    found = speed_up(measured(10, 0.55), [*BASELINES, measured(30, 0.4)])
    assert found.factor == pytest.approx(2)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"factor": 2, "low": 1.5, "high": 3}, "2.0× faster (90% interval: 1.5× to 3.0× faster)"),
        ({"factor": 0.49, "high": 0.8}, "2.0× slower (90% interval: 1.25× slower or worse)"),
        (
            {"factor": 1.1, "low": 0.5, "high": 2},
            "1.10× faster (90% interval: 2.0× slower to 2.0× faster)",
        ),
        ({"factor": 4, "bound": "at least", "low": 3.5}, "at least 3.5× faster"),
        ({"factor": 3.12, "bound": "at least"}, "undetermined"),
    ],
)
def test_a_speed_up_in_words(fields, words):
    assert str(SpeedUp(**fields)) == words


@pytest.mark.parametrize(
    ("ladder", "answer", "opening"),
    [
        ({}, "pays", "The ladder pays: ladder reaches 55.00% ± 0.00 test top-1 in 10.0 s"),
        ({"seconds": 80}, "loses", "The ladder does not pay"),
        ({"seconds": 20}, "unclear", "It is unclear"),
        ({"top1": 0.4, "seconds": 1}, "unclear", "It is unclear"),
        ({"top1": 0.7, "seconds": 50}, "unclear", "It is unclear"),
        ({"top1": [0.45, 0.56, 0.65]}, "unclear", "It is unclear"),
    ],
)
def test_the_verdict(ladder, answer, opening):
    comparison = compared({"ladder": ladder})
    assert comparison.answer == comparison.arms[0].speed_up.answer == answer
    assert comparison.verdict.startswith(opening)
    assert any("To settle it" in note for note in comparison.notes) == (answer == "unclear")


@pytest.mark.parametrize(
    ("ladder", "options", "remedy"),
    [
        ({"top1": 0.4, "seconds": 1}, {}, "add a shorter baseline, of about 0.5 s."),
        ({"top1": 0.7, "seconds": 50}, {}, "add a longer baseline, of about 100.0 s."),
        ({"top1": [0.54, 0.6], "seconds": 9}, {"seeds": 2}, " seeds."),
        ({"seconds": 7}, {"images": 20}, "score on about"),
    ],
)
def test_unclear_says_what_would_settle_it(ladder, options, remedy):
    comparison = compared({"ladder": ladder}, **options)
    assert comparison.answer == "unclear"
    assert remedy in comparison.notes[0]


def test_a_run_that_learned_nothing_gets_no_answer_and_no_advice():
    chance = {"above_chance": False, "top1": 0.1}
    ladder = chance | {"top1": 0.13, "at_8": 0.15, "seconds": 1}
    comparison = compared({"ladder": ladder, "scratch": chance, "long": chance})
    assert comparison.answer == "unclear"
    assert "told from chance" in comparison.verdict
    assert str(comparison.arms[0].speed_up) == "undetermined"
    assert not any("px" in note for note in comparison.notes)


def test_smaller_images_are_advised_only_on_evidence():
    assert compared().notes == ()
    as_good = {"ladder": {"at_8": 0.55, "val_top1": 0.55}}
    assert "needs smaller images" in compared(as_good, images=50_000).notes[-1]
    assert "too few seeds or images" in compared(as_good, images=500).notes[-1]


def test_advice_never_reads_the_test_split():
    assert compared({"ladder": {"at_8": 0.55}}, images=50_000).notes == ()


def test_the_best_single_size_is_a_rival_too():
    small = {"small": {"top1": 0.5, "seconds": 2}, "small2": {"top1": 0.6, "seconds": 8}}
    comparison = compared(small, arms=ARMS | SMALL)
    ladder = comparison.arms[0]
    assert (ladder.speed_up.answer, ladder.speed_up_single.answer) == ("pays", "loses")
    assert ladder.speed_up_single.factor == pytest.approx(0.4)
    assert comparison.verdict.startswith("The ladder pays against its top size")
    assert "(small2, 12 px), it does not pay: it is 2.5× slower" in comparison.verdict
    assert compared().arms[0].speed_up_single is None


def test_priced_time_ignores_the_clock_its_drift_and_the_device():
    ladder = {"ladder": {"seconds": 500, "priced": 10, "device": "a busy node"}}
    comparison = compared(ladder, rounds=[1, 3, 0.5, 1, 2])
    arm = comparison.arms[0]
    assert (arm.train_seconds, arm.priced_seconds, arm.flops) == pytest.approx((500, 10, 1e11))
    assert (arm.speed_up.factor, arm.speed_up.priced) == (pytest.approx(2), True)
    assert (comparison.answer, comparison.notes) == ("pays", ())
    assert arm.speed_up.high == pytest.approx(compared(rounds=STEADY).arms[0].speed_up.high)
    assert arm.speed_up.high < compared().arms[0].speed_up.high


def test_related_images_widen_the_intervals():
    """The arms differ on whole groups of 200 images, so that 10,000 images are only 50 draws."""
    apart, grouped = (compared(rounds=STEADY, group_size=size).arms[0] for size in (1, 200))
    assert (apart.speed_up.answer, grouped.speed_up.answer) == ("pays", "unclear")
    assert apart.top1_interval == pytest.approx((0.542, 0.558), abs=0.001)
    assert grouped.top1_interval == pytest.approx((0.43, 0.66), abs=0.01)


def test_a_tie_is_even():
    figures = {"ladder": {"seconds": 14}, "long": {"seconds": 20}}
    assert compared(figures, rounds=STEADY).answer == "even"


def test_a_small_test_split_is_pointed_out(finished):
    assert "With 18 test image(s), a difference of under 24" in " ".join(finished.comparison.notes)


def test_clocks_of_other_devices_and_other_nets_are_never_compared():
    elsewhere = compared({"ladder": {"device": "gpu"}})
    assert (elsewhere.arms[0].speed_up, elsewhere.answer) == (None, None)
    assert "different devices" in elsewhere.notes[0]
    narrower = compared(arms=LADDER["arms"] | {"scratch": {"rungs": [{"size": 16, "steps": 5}]}})
    assert narrower.arms[0].speed_up is None
    assert "no baseline ends in its net" in " ".join(narrower.notes)


def test_several_seeds_give_a_mean_and_a_spread():
    ladder = compared({"ladder": {"top1": [0.55, 0.57]}}, seeds=2).arms[0]
    assert (ladder.top1, ladder.top1_spread) == pytest.approx((0.56, 0.02 / 2**0.5))
    assert ladder.speed_up.factor == pytest.approx(4**0.6)
    assert ladder.speed_up.spread == pytest.approx((4**0.7 - 2) / 2**0.5)


BETTER_ON_TEST = {"second": {"top1": 0.59, "seconds": 10}}


def test_validation_chooses_the_arms_whatever_the_test_scores():
    val = {"ladder": 0.56, "second": 0.52, "scratch": 0.5, "long": 0.6}
    figures = {arm: BETTER_ON_TEST.get(arm, {}) | {"val_top1": top1} for arm, top1 in val.items()}
    figures["long"]["top1"] = 0.58
    comparison = compared(figures, arms={"second": SECOND} | ARMS)
    assert (comparison.default_arm, comparison.headline_arm) == ("long", "ladder")
    assert comparison.chosen_on == "val"


def test_with_no_validation_the_first_ladder_is_chosen():
    comparison = compared(BETTER_ON_TEST, arms=ARMS | {"second": SECOND})
    assert (comparison.default_arm, comparison.headline_arm) == ("ladder", "ladder")
    assert comparison.chosen_on is None
    assert "data.val_share" in " ".join(comparison.notes)


def test_a_holdout_may_choose_and_is_named():
    data = {"source": "x", "holdout": 0.2}
    comparison = compared(BETTER_ON_TEST, arms=ARMS | {"second": SECOND}, data=data)
    assert (comparison.headline_arm, comparison.chosen_on) == ("second", "holdout")
    assert "holdout top-1" in comparison.verdict
    assert "test" not in comparison.verdict


def test_a_run_in_format_1_keeps_its_default_arm():
    state = recorded(BETTER_ON_TEST, arms=ARMS | {"second": SECOND})
    assert compare(replace(state, run=state.run.replace(format=1))).default_arm == "second"


QUIET = [{"top1": top1} for top1 in (0.550, 0.552, 0.548, 0.551)]
NOISY = [{"top1": top1} for top1 in (0.55, 0.58, 0.52, 0.56)]


@pytest.mark.parametrize(
    ("runs", "regression"),
    [
        ([*QUIET, {"top1": 0.545, "seconds": 11}], None),
        ([*QUIET, {"top1": 0.51}], "test top-1 fell to 51.00%"),
        ([*NOISY, {"top1": 0.51}], None),
        ([*QUIET, {"seconds": 20}], "training took 20.0 s"),
        ([*QUIET, {"seconds": 20, "device": "slower"}], None),
        ([*QUIET, {"top1": 0.2}, {}], None),
        ([*QUIET, {"top1": 0.2}, {}, {"top1": 0.51}], "fell to 51.00%"),
        ([{}, {}, {}, {"top1": 0.53}], None),
        ([{}, {"top1": 0.51}], None),
    ],
    ids=[
        *("noise", "fall", "noisy", "slower", "other device"),
        *("recovered", "fell again", "another seed", "too few"),
    ],
)
def test_history_tells_a_regression_from_noise(cli, runs, regression):
    store = Store()
    for number, ladder in enumerate(runs):
        state = recorded({"ladder": ladder}, seeds=1, rounds=STEADY, name=f"night-{number}")
        run = state.run
        store.runs.create(run.replace(series="nightly", created=run.created + timedelta(number)))
        for record in state.records.values():
            store.runs.write_stage(run.name, record)
    reply = cli("history", "nightly", "--check", "--html", "history.html")
    assert reply.status == (1 if regression else 0)
    assert (regression or "") in reply.err
    assert "night-1" in reply.out
