"""The speed-up, the verdict, and telling a regression from noise."""

from datetime import timedelta

import pytest
from support.experiments import LADDER, experiment

from resladder.analysis.comparison import compare, trials_of
from resladder.analysis.speedup import Point, speed_up
from resladder.experiment.plan import make_plan
from resladder.runs.drafts import new_run
from resladder.store import Store
from resladder.store.records import StageRecord

BASELINES = [Point(10, 0.5), Point(40, 0.6), Point(160, 0.7)]
ARMS = LADDER["arms"] | {"long": {"rungs": [{"size": 16, "steps": 80, "filters": [6]}]}}


def test_the_speed_up_is_interpolated_against_log_time():
    assert str(speed_up(Point(10, 0.55), BASELINES)) == "2.00×"
    assert str(speed_up(Point(160, 0.65), BASELINES)) == "0.50×"


def test_outside_the_baselines_it_is_a_bound():
    assert str(speed_up(Point(40, 0.9), BASELINES)) == "at least 4.00×"
    assert str(speed_up(Point(5, 0.1), BASELINES)) == "at most 2.00×"


def test_a_slow_and_poor_baseline_does_not_flatter_the_ladder():
    assert str(speed_up(Point(10, 0.55), [*BASELINES, Point(30, 0.4)])) == "2.00×"


def records(ladder=0.55, at_8=0.3, seconds=5, device="cpu", **changes):
    """A run whose baselines reach 50% in 10 s and 60% in 40 s."""
    figures = {"scratch": (0.5, 10), "long": (0.6, 40), "ladder": (ladder, seconds)}
    made = {}
    for stage in make_plan(experiment("x", **{"arms": ARMS} | changes)).stages:
        arm = [*stage.name.split("-"), ""][1]
        top1, spent = figures.get(arm, (0, 0))
        metrics = {"top1": top1, "top5": 1}
        if stage.kind == "train":
            size = stage.spec.rung.size
            rungs = [{"size": size, "top1": at_8 if size == 8 else top1}]
            metrics |= {"train_seconds": spent, "rungs": rungs}
        on = device if arm == "ladder" else "cpu"
        made[stage.name] = StageRecord(stage=stage, status="done", metrics=metrics, device=on)
    return made


def compared(**options):
    made = records(**options)
    return compare(trials_of(made), made)


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ({}, "The ladder pays: ladder reaches 55.00% in 10.0 s, a speed-up of 2.00×"),
        ({"seconds": 10}, "The ladder breaks even"),
        ({"seconds": 20}, "The ladder does not pay"),
        ({"ladder": 0.4, "seconds": 1}, "The baselines do not settle"),
        ({"ladder": 0.7, "seconds": 50}, "The baselines do not settle"),
    ],
)
def test_the_verdict(options, verdict):
    assert compared(**options).verdict.startswith(verdict)


def test_a_lower_rung_that_is_as_good_is_pointed_out():
    assert compared().notes == ()
    assert "needs smaller images, not a ladder" in compared(at_8=0.55).notes[0]


def test_a_small_test_split_is_pointed_out(finished):
    assert finished.comparison.notes[0].startswith(
        "With 18 test image(s), a difference of under 24"
    )


def test_other_devices_and_other_nets_are_never_compared():
    elsewhere = compared(device="gpu")
    assert elsewhere.arms[0].speed_up is None
    assert "different devices" in elsewhere.notes[0]
    narrower = compared(arms=LADDER["arms"] | {"scratch": {"rungs": [{"size": 16, "steps": 5}]}})
    assert narrower.arms[0].speed_up is None
    assert "no baseline ends in its net" in narrower.notes[0]


def test_several_seeds_give_a_mean_and_a_spread():
    made = records(seeds=[0, 1])
    made["evaluate-ladder-seed1"].metrics["top1"] = 0.57
    ladder = compare(trials_of(made), made).arms[0]
    assert (ladder.top1, ladder.top1_spread) == pytest.approx((0.56, 0.02 / 2**0.5))
    assert ladder.speed_up.factor == pytest.approx(4**0.6)
    assert ladder.speed_up.spread == pytest.approx((4**0.7 - 2) / 2**0.5)


QUIET = [{"ladder": top1} for top1 in (0.550, 0.552, 0.548, 0.551)]
NOISY = [{"ladder": top1} for top1 in (0.55, 0.58, 0.52, 0.56)]


@pytest.mark.parametrize(
    ("nights", "regression"),
    [
        ([*QUIET, {"ladder": 0.545, "seconds": 5.5}], None),
        ([*QUIET, {"ladder": 0.51}], "top-1 fell to 51.00%"),
        ([*NOISY, {"ladder": 0.51}], None),
        ([*QUIET, {"seconds": 10}], "training took 20.0 s"),
        ([*QUIET, {"seconds": 10, "device": "slower"}], None),
        ([*QUIET, {"ladder": 0.2}, {}], None),
        ([{}, {"ladder": 0.51}], None),
    ],
    ids=["noise", "fall", "noisy", "slower", "other device", "recovered", "too few"],
)
def test_history_tells_a_regression_from_noise(cli, nights, regression):
    store = Store()
    for number, night in enumerate(nights):
        run = new_run(experiment("x", arms=ARMS), f"night-{number}").run
        store.runs.create(run.replace(series="nightly", created=run.created + timedelta(number)))
        for record in records(**night).values():
            store.runs.write_stage(run.name, record)
    reply = cli("history", "nightly", "--check", "--html", "history.html")
    assert reply.status == (1 if regression else 0)
    assert (regression or "") in reply.err
    assert "night-1" in reply.out
