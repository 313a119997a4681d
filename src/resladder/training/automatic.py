"""Choosing a ladder's rungs for a time budget, from what each size costs on this device."""

import statistics
from collections.abc import Mapping
from itertools import islice

from resladder.experiment.rungs import share_schedule
from resladder.experiment.specs import RungSpec
from resladder.models.classifier import Classifier
from resladder.training.batches import Examples
from resladder.training.device import Device
from resladder.training.loop import State, fit

TAPER = 0.63
"""Each rung takes this share of the steps of the one below, as in the resnet recipe."""
WORTHWHILE = 0.9
"""A rung is used only if its step costs less than this share of a step on the rung above.

A modest saving is enough, because a net that skips sizes loses accuracy at the jump.
"""
_TIMED_STEPS = 12


def step_seconds(net: Classifier, rung: RungSpec, train: Examples, device: Device) -> float:
    state = State(net)
    timings, seconds, step = [], 0.0, 0
    endless = rung.replace(steps=10**6, span=(0.0, 1e-3))
    for _ in islice(fit(state, endless, train, device, seed=0), _TIMED_STEPS):
        timings.append((state.seconds - seconds) / (state.step - step))
        seconds, step = state.seconds, state.step
    return statistics.median(timings)


def choose_rungs(top: RungSpec, costs: Mapping[int, float], seconds: float) -> list[RungSpec]:
    """Rungs that end at `top` and take `seconds` in all, given a step's cost at each size.

    Where small images leave the device idle they cost as much as large ones, so they are left out.
    """
    sizes = [top.size]
    for size in sorted(costs, reverse=True):
        if costs[size] < WORTHWHILE * costs[sizes[0]]:
            sizes.insert(0, size)
    shares = {size: TAPER**index for index, size in enumerate(sizes)}
    steps = seconds / sum(share * costs[size] for size, share in shares.items())
    solver = top.solver.replace(restart=False)
    return share_schedule(
        [
            top.replace(size=size, epochs=None, steps=max(1, round(steps * share)), solver=solver)
            for size, share in shares.items()
        ]
    )
