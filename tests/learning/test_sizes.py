"""Sizes that change within a rung: by plan, by the clock, and in a loop of one's own."""

import re
from itertools import count, pairwise
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.experiments import LADDER, RESIDUAL, experiment
from torch.utils.data import DataLoader, TensorDataset

from resladder.errors import BadInput
from resladder.experiment.arms import Arm
from resladder.experiment.loading import load_experiment
from resladder.experiment.plan import make_plan
from resladder.experiment.ramp import Ramp
from resladder.experiment.rungs import budget
from resladder.experiment.specs import RungSpec
from resladder.models.classifier import Blueprint
from resladder.training.automatic import choose_rungs
from resladder.training.batches import Examples
from resladder.training.climbing import begin
from resladder.training.clock import Pacer
from resladder.training.device import Device
from resladder.training.loop import fit
from resladder.training.progressive import SizedDataset, SizeSampler

RAMPS = st.builds(
    Ramp,
    start=st.integers(16, 300),
    until=st.floats(0.1, 1),
    power=st.floats(0.5, 3),
    jitter=st.floats(0, 0.5, allow_subnormal=False),
    parts=st.integers(1, 60),
    batch_power=st.floats(0, 2, allow_subnormal=False),
)


@given(RAMPS, st.integers(1, 500), st.integers(0, 9))
def test_a_ramp_takes_its_steps_at_its_possible_sizes_and_ends_at_the_top(ramp, steps, seed):
    rung = RungSpec(net="resnet", size=160, steps=steps, ramp=ramp)
    segments = rung.segments(10**5, seed)
    assert sum(segment.steps for segment in segments) == steps
    assert {segment.size for segment in segments} <= set(rung.sizes)
    assert (segments[0].start, segments[-1].end, segments[-1].size) == (0, 1, 160)
    assert all(before.end == after.start for before, after in pairwise(segments))


def test_epochs_count_images_whatever_the_batch():
    ramp = Ramp(sizes=(32, 16, 64), shares=(2, 1, 1), batch_power=2, batches={16: 50})
    rung = RungSpec(net="resnet", size=64, epochs=4, ramp=ramp, solver={"batch": 10})
    assert [s[:3] for s in rung.segments(1000)] == [(32, 40, 50), (16, 50, 20), (64, 10, 100)]


def test_random_sizes_go_both_ways_around_a_rising_mean():
    ramp = Ramp(start=64, jitter=0.25, parts=200)
    sizes = [part.size for part in ramp.plan(224, 16, seed=0)]
    assert sum(after < before for before, after in pairwise(sizes)) > 30
    assert max(sizes[:10]) < min(sizes[-10:])
    assert ramp.plan(224, 16, seed=1) != ramp.plan(224, 16, seed=0)


def test_a_transformer_ramps_by_whole_patches():
    rung = RungSpec(net="timm:vit_small_patch14_dinov2", size=224, ramp=Ramp(start=112))
    assert rung.sizes == [112, 140, 168, 196, 224]


@pytest.mark.parametrize(
    ("base", "rung", "changes", "message"),
    [
        (LADDER, {"ramp": {"start": 8}}, {}, "cannot ramp"),
        (RESIDUAL, {"ramp": {"sizes": [1, 32]}}, {}, "needs at least 2 px"),
        (RESIDUAL, {"ramp": {"start": 16, "batches": {17: 4}}}, {}, "17 is not one of"),
        (RESIDUAL, {}, {"loop": {"processes": 2, "nodes": 3}}, "does not divide among 6"),
        (
            LADDER,
            {"solver": {"optimizer": "levenberg-marquardt"}},
            {"net": "lenet", "loop": {"cuda_graph": True}},
            "unset loop.cuda_graph",
        ),
    ],
)
def test_the_plan_refuses_what_cannot_train(base, rung, changes, message):
    arms = {"arm": {"rungs": [{"size": 32, "steps": 1} | rung]}}
    with pytest.raises(BadInput, match=message):
        make_plan(experiment("images", base, arms=arms, **changes))


def test_crops_are_stored_larger_and_every_stage_uses_the_device():
    varied = {"crop": 0.5, "crop_from": 24}
    arms = {"ladder": RESIDUAL["arms"]["ladder"] | {"augmentation": varied}}
    planned = experiment("images", RESIDUAL, arms=arms, scale=2, loop={"device": "cuda:1"})
    specs = {stage.name: stage.spec for stage in make_plan(planned).stages}
    assert specs["dataset"].sizes == (16, 32, 48)
    assert specs["train-ladder-16"].dataset_sizes == (16, 48)
    assert specs["upscale-ladder-32"].device == specs["evaluate-ladder"].device == "cuda:1"


def paced(ramp, seconds, step_cost):
    """The segments that a pacer gives on a simulated machine, and the time that they take."""
    pacer, segments, now = Pacer(ramp.plan(160, 16, seed=0), seconds), [], 0.0
    while not segments or segments[-1].end < 1:
        segments.append(pacer.next_segment(segments[-1].end if segments else 0, now))
        for _ in range(segments[-1].steps):
            now += step_cost(segments[-1], now)
    return segments, now


@given(RAMPS, st.floats(1, 2.2), st.floats(0.3, 3), st.floats(0, 1, allow_subnormal=False))
def test_the_clock_is_kept_whatever_sizes_cost_and_though_the_speed_changes(ramp, power, drift, at):
    def step_cost(segment, now):
        cost = 0.003 * segment.batch * (0.1 + (segment.size / 160) ** power)
        return cost * (10 if now == 0 else drift if now > 60 * at else 1)

    segments, seconds = paced(ramp, 60, step_cost)
    assert seconds == pytest.approx(60, rel=0.1)
    assert segments[-1].size == 160


def test_the_clock_shares_out_images_as_the_ramp_says():
    ramp = Ramp(sizes=(64, 112, 160), shares=(5, 3, 2))
    segments, _ = paced(ramp, 100, lambda segment, _: 0.01 + 0.1 * (segment.size / 160) ** 2)
    steps = [sum(s.steps for s in segments if s.size == size) for size in ramp.sizes]
    assert [share / sum(steps) for share in steps] == pytest.approx([0.5, 0.3, 0.2], abs=0.04)


def test_a_run_by_the_clock_is_replayed_exactly_on_the_same_parameters():
    data = Examples(torch.randint(256, (24, 20, 20, 3)).byte(), torch.arange(24) % 2)
    settings = {"net": RESIDUAL["net"], "size": 16}
    solver = {"optimizer": "adamw", "batch": 4, "schedule": "cosine"}
    ramp = Ramp(start=8, jitter=0.3, batch_power=1)
    rung = RungSpec(**settings, seconds=30, ramp=ramp, solver=solver, augmentation={"crop": 0.5})

    def trained(segments, clock):
        state = begin(Blueprint(**settings, channels=3, classes=("a", "b")), None, seed=0)
        state.segments, sizes, parameters = segments, set(), [*state.net.parameters()]
        state.net.register_forward_pre_hook(lambda _, inputs: sizes.add(inputs[0].shape[2:]))
        list(fit(state, rung, data, Device(torch.device("cpu")), seed=0, clock=clock))
        assert sizes == {(8, 8), (12, 12), (16, 16)}
        assert all(a is b for a, b in zip(parameters, state.net.parameters(), strict=True))
        return state

    first = trained([], count().__next__)
    again = trained(first.segments, lambda: pytest.fail("a replay reads no clock"))
    torch.testing.assert_close(again.net.state_dict(), first.net.state_dict(), atol=0, rtol=0)


def test_an_automatic_ladder_skips_sizes_that_save_nothing():
    top, costs = RungSpec(net="resnet", size=64), {24: 0.010, 32: 0.011, 48: 0.025, 64: 0.04}
    (rung,) = choose_rungs(top, costs, seconds=100)
    assert (rung.sizes, rung.seconds) == ([32, 48, 64], 100)
    assert choose_rungs(top, dict.fromkeys(costs, 0.01), 100)[0].sizes == [64]


def test_a_net_of_one_size_gets_a_deadline_for_each_rung():
    low, high = choose_rungs(RungSpec(net="net-3", size=16), {8: 0.63, 16: 1}, seconds=100)
    assert (low.size, low.seconds, high.size, high.seconds) == (8, 50, 16, 100)
    assert low.span[1] == high.span[0] == pytest.approx(1 / 1.63)


def test_an_automatic_ladder_climbs_the_recipes_sizes_when_each_saves_a_little():
    recipe = load_experiment("resnet")
    top = RungSpec(net=recipe.net, size=64)
    sizes = budget(Arm(ladder="auto", size=64, seconds=100), top, length=1).sizes
    (chosen,) = choose_rungs(top, {size: size / 1000 for size in sizes}, seconds=100)
    assert chosen.sizes == [rung.size for rung in recipe.arms["ladder"].rungs]


def test_a_size_sampler_shows_each_image_once_an_epoch():
    data = TensorDataset(torch.rand(24, 3, 20, 30), torch.arange(24))
    sampler = SizeSampler(24, size=16, batch=2, epochs=2, sizes=(8, 16), batch_power=2)
    drawn = list(DataLoader(SizedDataset(data), batch_sampler=sampler))
    assert [images.shape for images, _ in drawn] == [(8, 3, 8, 8)] * 3 + [(2, 3, 16, 16)] * 12
    assert torch.cat([labels for _, labels in drawn]).bincount().tolist() == [2] * 24
    assert len(sampler) == 15


def test_the_manuals_own_loop_learns():
    page = (Path(__file__).parents[2] / "docs/training.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    torch.manual_seed(0)
    labels = torch.arange(32) % 3
    images = torch.rand(32, 3, 40, 40) + torch.eye(3)[labels, :, None, None]
    pool = torch.nn.AdaptiveAvgPool2d(1)
    net = torch.nn.Sequential(pool, torch.nn.Flatten(), torch.nn.Linear(3, 3))
    optimizer = torch.optim.Adam(net.parameters(), 0.3)
    names = {"dataset": TensorDataset(images, labels), "net": net, "optimizer": optimizer}
    exec(example, names)
    assert names["images"].shape == (32, 3, 224, 224)
    assert net(images).argmax(1).equal(labels)
