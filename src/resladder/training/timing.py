"""What a training step costs, in seconds and in arithmetic."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from resladder.experiment.specs import RungSpec
from resladder.training import ranks
from resladder.training.batches import Examples
from resladder.training.device import Device
from resladder.training.layers import freezing
from resladder.training.loop import timed
from resladder.training.preparation import make_step
from resladder.training.sampling import Sampler
from resladder.training.state import State

_QUICK_STEP = 0.1
_NEGLIGIBLE_RATE = 1e-6
"""A factor on the rate that keeps an untrained net from diverging, and changes no step's work."""


class TimedSteps:
    """A rung's real steps at one size, batches included, on a net that is thrown away."""

    def __init__(
        self, state: State, rung: RungSpec, size: int, train: Examples, device: Device
    ) -> None:
        self.net, self.solver, self.device = state.net, rung.solver, device
        classes = len(self.net.blueprint.classes)
        sampler = Sampler(train, rung, classes, 0, ranks.rank(), ranks.world_size())
        self.batches = sampler.endless(size)
        with freezing(self.net, self.solver.frozen):
            self.step = make_step(state, rung, sampler, device)
            if self.step.device.cuda_graph:
                self.step.warm_up(*next(self.batches))
        # The first step is slow. A quick one is taken again, for a better guess at its cost.
        self.estimate = self.seconds(1)
        if self.estimate < _QUICK_STEP or self.step.device.compile:
            self.estimate = self.seconds(1)

    def seconds(self, steps: int) -> float:
        """Take this many steps, and give the time of one."""
        with freezing(self.net, self.solver.frozen), timed(self.device) as elapsed:
            for _ in range(steps):
                self.step(*next(self.batches), _NEGLIGIBLE_RATE)
                if self.solver.average:
                    self.step.update.average(self.solver.average)
        return elapsed() / steps

    def flops(self) -> int:
        """The arithmetic of a step's convolutions and matrix products, done in the direct way."""
        from torch.utils.flop_counter import FlopCounterMode  # It takes long to import.

        images, _ = next(self.batches)
        sample = images[:2]
        counter = FlopCounterMode(
            display=False, custom_mapping={torch.ops.aten.convolution_backward: _backward_flops}
        )
        # The counter does not see inside the kernels that nets use in training, or fused attention.
        self.net.eval()
        with (
            freezing(self.net, self.solver.frozen),
            sdpa_kernel(SDPBackend.MATH),
            counter,
        ):
            self.net(sample).sum().backward()
        return counter.get_total_flops() * len(images) // len(sample)


def time_in_turns(
    timers: Mapping[str, TimedSteps], turn_seconds: float, rounds: int
) -> dict[str, list[float]]:
    """Each timer's seconds a step in every round, in which it has a turn of about this length.

    The order reverses from round to round, so that a steady drift in speed favours none.
    """
    seconds: dict[str, list[float]] = {key: [] for key in timers}
    for index in range(rounds):
        for key in reversed(seconds) if index % 2 else seconds:
            steps = max(1, round(turn_seconds / timers[key].estimate))
            seconds[key].append(timers[key].seconds(steps))
    return seconds


def _backward_flops(
    output: torch.Size, _: torch.Size, weight: torch.Size, *rest: Any, **__: Any
) -> int:
    """Each gradient costs what the forward pass does. torch's own formula ignores groups."""
    wanted = rest[-1]
    return 2 * math.prod(output) * math.prod(weight[1:]) * int(sum(wanted[:2]))
