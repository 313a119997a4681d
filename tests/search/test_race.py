"""The race's decisions, on made-up nets and a clock that only counts their work."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from resladder.errors import BadInput
from resladder.heads.kernels import Kernel
from resladder.models.timm.settings import TimmNet
from resladder.search.clock import CountingClock
from resladder.search.entrants import Entrant, Workload, learning_curve
from resladder.search.pricing import price, with_images
from resladder.search.race import Race
from resladder.search.standings import Standings

LOAD = Workload(images=1000, scored=200, classes=4, size=224)
SAMPLE, SPEED = 128, 1e12
COSTS = {"weak": 0.002, "other": 0.003, "strong": 0.01}
"""The seconds of an image at 96 px."""
LOSSES = {"weak": {96: 1.0, 128: 0.9, 160: 0.85}, "strong": {96: 0.6, 128: 0.5, 160: 0.4}}


def race(
    seconds,
    losses=LOSSES,
    slowness=1.0,
    interrupt_at=math.inf,
    cached=SAMPLE,
    paired=None,
    load=LOAD,
    to_beat=math.inf,
    **more,
):
    """Gives the winner, and the second at which its model would be finished.

    `paired` is a pair's loss, or that for each resolution of its partner.
    """
    clock = CountingClock(seconds, SPEED, lambda: clock.now() > interrupt_at)

    def runs(net):
        return losses[net.name][net.side(load.size)] is not None

    def try_net(net, allowed):
        if not runs(net):
            raise BadInput("it cannot take this size")
        loss = losses[net.name][net.resolution]
        cost = slowness * COSTS[net.name] * (net.resolution / 96) ** 2
        if cost * SAMPLE > allowed:
            return None
        clock.spend(cost * SAMPLE * SPEED)
        noise = torch.randn(SAMPLE, generator=torch.Generator().manual_seed(round(1e6 * cost)))
        kernels = [
            Kernel((1 / depth,) * depth, 0.5, 0.1, loss * excess + (noise - noise.mean()) / 4, 0.8)
            for depth, excess in ((1, 2), (2, 1))
        ]
        return Entrant(net, SAMPLE, 4, kernels, [8, 8], [cost / 2, cost], [cached] * 2, **more)

    def try_pair(first, second):
        if not paired:
            return None
        kernel = first.kernels[-1]
        loss = paired[second.net.resolution] if isinstance(paired, dict) else paired
        kernels = [*first.kernels, replace(kernel, losses_N=kernel.losses_N - kernel.loss + loss)]
        seconds = [*first.seconds, first.seconds[-1] + second.seconds[-1]]
        net = first.net.paired_with(second.net)
        return Entrant(
            net, SAMPLE, 4, kernels, [8] * 3, seconds, [0] * 3, False, 0, second.seconds[-1]
        )

    ladders = [[TimmNet(name=name, resolution=side) for side in losses[name]] for name in losses]
    trials = SimpleNamespace(frozen=try_net, paired=try_pair, runs=runs)
    best = Race(load, clock, trials, ladders).run(lambda: to_beat)
    return best, clock.now() + best.seconds


def named(option):
    return option.entrant.net.name, option.entrant.net.side(LOAD.size)


def test_with_time_to_spare_the_best_net_gets_every_image_and_the_race_ends():
    best, end = race(3600)
    assert (named(best), best.depth, best.images) == (("strong", 160), 2, LOAD.images)
    assert end < 60


@pytest.mark.parametrize(("loss", "chosen"), [(0.101, "strong"), (0.5, "weak")])
def test_spare_time_goes_to_the_largest_net_unless_it_is_clearly_worse(loss, chosen):
    losses = {"weak": dict.fromkeys((96, 128), 0.1), "strong": dict.fromkeys((96, 128), loss)}
    assert named(race(3600, losses)[0]) == (chosen, 128)


def test_time_is_kept_for_the_close_calls_of_bfloat16():
    exact, rounded = (race(3600, bfloat16=rounds)[0] for rounds in (False, True))
    assert rounded.seconds - exact.seconds == pytest.approx(
        0.15 * LOAD.scored * exact.image_seconds
    )


def test_loading_an_image_costs_the_same_at_every_resolution():
    entrant = race(3600, {"weak": {96: 1.0}}, loading=0.0005)[0].entrant
    assert entrant.image_seconds(2, growth=0.25) == pytest.approx(0.0005 + 0.0015 / 4)
    assert 4 < (entrant.image_seconds(2, growth=4) - 0.0005) / 0.0015 < 4.5


def test_a_short_budget_goes_to_the_cheap_net():
    best, _ = race(4, LOSSES | {"weak": {96: 0.8}})
    assert (best.entrant.net.name, best.images) == ("weak", LOAD.images)


def test_features_that_are_cached_cost_nothing():
    assert race(8)[0].images < LOAD.images or named(race(8)[0])[0] == "weak"
    best, _ = race(8, cached=1200)
    assert (best.entrant.net.name, best.images) == ("strong", LOAD.images)


@pytest.mark.parametrize("slowness", [0.3, 1, 3])
@pytest.mark.parametrize("seconds", [3, 10, 30, 100])
def test_the_budget_holds_on_slow_and_fast_machines(seconds, slowness):
    assert race(seconds, slowness=slowness)[1] <= seconds


@pytest.mark.parametrize("moment", [0, 1, 3])
def test_an_interrupted_race_ends_at_once_with_few_images(moment):
    best, end = race(3600, interrupt_at=moment)
    assert best.images == SAMPLE
    assert end < moment + 4


def test_a_size_that_a_net_cannot_take_is_passed_over():
    assert named(race(3600, {"weak": {96: None, 128: 1.0}})[0]) == ("weak", 128)
    with pytest.raises(BadInput, match="cannot take"):
        race(3600, {"weak": {96: None}})


def test_a_strong_net_promises_more_than_a_weak_one_with_three_times_the_images():
    assert 0.5 * learning_curve(1500 / SAMPLE) < 0.8 * learning_curve(4500 / SAMPLE)


@pytest.mark.parametrize(("at_448", "chosen"), [(0.2, ("weak", 448)), (0.9, ("strong", 224))])
def test_short_of_time_detail_wins_only_if_the_cheapest_net_gains_from_it(at_448, chosen):
    losses = {"weak": {96: 1.0, 224: 0.9, 448: at_448}, "strong": {96: 0.6, 224: 0.5, 448: 0.3}}
    assert named(race(120, losses)[0]) == chosen


def test_a_gain_over_the_lowest_resolution_does_not_send_the_others_after_detail():
    losses = {"weak": {96: 1.0, 224: 0.45, 448: 0.5}, "strong": {96: 0.6, 224: 0.3, 448: 0.6}}
    assert named(race(400, losses)[0]) == ("strong", 224)


def test_the_leader_tries_fine_detail_in_time_that_it_does_not_need():
    losses = {"weak": {96: 1.0, 224: 0.9, 448: 0.9}, "strong": {96: 0.6, 224: 0.5, 448: 0.3}}
    assert named(race(3600, losses)[0]) == ("strong", 448)


def test_a_net_that_gains_from_pixels_tries_detail_though_the_cheapest_did_not_gain():
    losses = {"weak": {96: 1.0, 224: 1.0, 448: 1.0}, "strong": {96: 1.1, 224: 0.7, 448: 0.2}}
    assert named(race(600, losses)[0]) == ("strong", 448)


def test_pixels_are_worth_some_of_the_images_but_not_most_of_them():
    losses = {"strong": {side: 0.6 * (96 / side) ** 0.6 for side in (96, 128, 160, 224)}}
    best, _ = race(20, losses)
    assert named(best) == ("strong", 128)
    assert LOAD.images / 2 < best.images < LOAD.images


@pytest.mark.parametrize(("paired", "title"), [(0.3, "strong + weak"), (0.4, "strong")])
def test_a_pair_wins_only_if_it_is_better_than_its_leader(paired, title):
    best, _ = race(3600, paired=paired)
    assert (best.entrant.net.title, best.depth) == (title, len(best.entrant.kernels))


def test_two_cheap_nets_are_paired_though_neither_leads():
    losses = {"weak": {96: 0.5}, "other": {96: 0.5}, "strong": {96: 0.45}}
    assert named(race(16, losses)[0])[0] == "strong"
    assert race(16, losses, paired=0.38)[0].entrant.net.title == "other + weak"


@pytest.mark.parametrize(("seconds", "nets"), [(5, 1), (3600, 2)])
def test_equal_nets_that_add_nothing_on_the_sample_are_paired_only_in_spare_time(seconds, nets):
    best, _ = race(seconds, {"weak": {96: 0.5}, "other": {96: 0.5}}, paired=0.5)
    assert (len(best.entrant.net.members), best.images) == (nets, LOAD.images)


def test_a_pairs_cascade_buys_pixels_with_no_more_than_the_seconds_at_stake():
    load = LOAD._replace(scored=1000, at_stake=15)
    losses = {"other": {96: 0.5}, "strong": {96: 0.6, 128: 0.5, 160: 0.43}}
    plain, cascade = (
        race(55, losses, load=load._replace(cascaded=count), paired=0.3) for count in (0, 1000)
    )
    assert [named(best)[1] for best, _ in (plain, cascade)] == [128, 160]
    assert plain[0].saved == 0 < cascade[0].saved <= load.at_stake
    assert cascade[1] <= 55


@pytest.mark.parametrize(("paired", "images"), [(None, 1000), (0.3, 900)])
def test_nothing_is_saved_by_a_single_net_or_by_a_pair_with_few_images(paired, images):
    load = LOAD._replace(images=images, cascaded=200, at_stake=15)
    best, _ = race(3600, load=load, paired=paired)
    assert (len(best.entrant.net.members), best.saved) == (2 if paired else 1, 0)


def test_a_net_steps_down_between_its_trials_to_leave_time_for_a_partner():
    load = LOAD._replace(images=200, scored=1000)
    losses = {"other": {96: 0.9, 224: 0.43}, "strong": {96: 0.6, 160: 0.43, 224: 0.4}}
    assert named(race(80, losses, load=load)[0]) == ("strong", 224)
    best, end = race(80, losses, load=load, paired={96: 0.4, 224: 0.33})
    assert (best.entrant.net.title, best.entrant.net.resolution) == ("strong + other", 160)
    assert best.images == 200
    assert end <= 80


@pytest.mark.parametrize(("at_224", "chosen"), [(0.5, 224), (None, 160)])
def test_spare_time_goes_to_an_untried_resolution_that_the_net_takes(at_224, chosen):
    clock, tried = CountingClock(3600, SPEED), TimmNet(name="weak", resolution=96)
    entrant = race(3600, {"weak": {96: 1.0}})[0].entrant

    def runs(net):
        return net.side(224) != 224 or at_224 is not None

    trials = SimpleNamespace(frozen=lambda net, _: entrant if net == tried else None, runs=runs)
    ladder = [tried.replace(resolution=side) for side in (96, 160, 224)]
    best = Race(LOAD, clock, trials, [ladder]).run()
    assert (named(best), best.images) == (("weak", chosen), LOAD.images)


def test_a_small_gain_from_a_partner_is_taken_if_time_is_spare():
    losses = {"weak": {96: 0.6}, "other": {96: 0.5}}
    assert race(3600, losses, paired=0.49)[0].entrant.net.title == "other + weak"


@pytest.mark.parametrize("scored", [0, 1000, 20_000])
def test_slow_work_leaves_half_of_the_training_images_and_no_wide_margin_is_kept(scored):
    entrant, clock = race(3600, {"strong": {96: 0.5}})[0].entrant, CountingClock(10, SPEED)
    clock.drift, load = 1.2, LOAD._replace(images=10_000, scored=scored)
    clock.end += 1.2 * COSTS["strong"] * scored
    option = price(entrant, 2, load, clock)
    readable = clock.left / COSTS["strong"]
    assert option.images / 2 + scored - SAMPLE <= readable / clock.drift
    assert option.images + scored - SAMPLE > readable / clock.drift


@pytest.mark.parametrize(("seconds", "side"), [(3600, 640), (80, 448)])
def test_a_net_that_wins_by_detail_takes_the_pixels_that_cost_it_no_image(seconds, side):
    load, clock = LOAD._replace(size=700), CountingClock(seconds, SPEED)
    nets = [TimmNet(name="weak", resolution=each) for each in (272, 448, 640)]
    standings = Standings(load, clock, nets)
    standings.entrants.append(race(3600, {"weak": {272: 0.2}}, load=load)[0].entrant)
    best = standings.favourite()
    assert (named(best), best.images) == (("weak", side), load.images)
    assert best.kernel.loss == pytest.approx(0.2)


@pytest.mark.parametrize(("to_beat", "trials"), [(0.01, 1), (0.05, 2), (1, 4)])
def test_the_race_ends_once_a_trained_net_is_out_of_reach(to_beat, trials, monkeypatch):
    spent = []
    monkeypatch.setattr(CountingClock, "spend", spent.append)
    race(3600, to_beat=to_beat)
    assert len(spent) == trials


def test_detail_is_looked_at_before_the_race_is_given_up():
    assert named(race(3600, {"weak": {96: 1.0, 448: 0.1}}, to_beat=0.05)[0]) == ("weak", 448)


def test_the_size_of_the_sample_does_not_change_what_a_net_promises():
    small = race(3600, {"weak": {96: 1.0}})[0].entrant
    at_512, at_1000 = (with_images(small, 2, LOAD, images).fall for images in (512, 1000))
    large = replace(small, sample=512)
    assert at_512 * with_images(large, 2, LOAD, 1000).fall == pytest.approx(at_1000)
