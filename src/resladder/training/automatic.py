"""Choosing a ladder's sizes for a time budget, from what each costs on this device."""

from collections.abc import Mapping
from itertools import accumulate

from resladder.experiment.ramp import Ramp
from resladder.experiment.rungs import share_schedule
from resladder.experiment.specs import RungSpec

TAPER = 0.63
"""Each size takes this share of the steps of the one below, as in the resnet recipe."""
WORTHWHILE = 0.9
"""A size is used only if its step costs less than this share of a step at the size above.

A modest saving is enough, because a net that skips sizes loses accuracy at the jump.
"""


def choose_rungs(top: RungSpec, costs: Mapping[int, float], seconds: float) -> list[RungSpec]:
    """Rungs that end at `top` when the clock reads `seconds`, given a step's cost at each size.

    Where small images leave the device idle they cost as much as large ones, so they are left out.
    A net that takes any size gets one rung with a ramp.
    """
    sizes = [top.size]
    for size in sorted(costs, reverse=True):
        if costs[size] < WORTHWHILE * costs[sizes[0]]:
            sizes.insert(0, size)
    shares = {size: TAPER**index for index, size in enumerate(sizes)}
    top = top.replace(solver=top.solver.replace(restart=False))
    if top.net.takes_any_size:
        ramp = Ramp(sizes=tuple(shares), shares=tuple(shares.values()))
        return [top.replace(epochs=None, seconds=seconds, ramp=ramp)]
    rungs = share_schedule([top.replace(size=size, epochs=share) for size, share in shares.items()])
    ends = list(accumulate(share * costs[size] for size, share in shares.items()))
    return [
        rung.replace(epochs=None, seconds=seconds * end / ends[-1])
        for rung, end in zip(rungs, ends, strict=True)
    ]
