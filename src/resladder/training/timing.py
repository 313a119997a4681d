"""What a training step costs, in seconds and in arithmetic."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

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
        sampler = Sampler(train, rung, self.net.task, 0, ranks.rank(), ranks.world_size())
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
        images, _ = next(self.batches)
        sample = images[:2]
        # The counter does not see inside the kernels that nets use in training, or fused attention.
        self.net.eval()
        count = _Flops()  # type: ignore[no-untyped-call]
        with freezing(self.net, self.solver.frozen), sdpa_kernel(SDPBackend.MATH), count:
            self.net(sample).sum().backward()
        return count.total * len(images) // len(sample)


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


class _Flops(TorchDispatchMode):
    """torch's own counter ignores a convolution's groups in the backward pass."""

    total = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise torch imports its compiler, which takes seconds.

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, aten = func(*args, **kwargs or {}), torch.ops.aten
        if func.overloadpacket in (aten.mm, aten.addmm, aten.bmm, aten.baddbmm):
            self.total += 2 * result.numel() * args[-1].shape[-2]
        elif func.overloadpacket is aten.convolution:
            self.total += 2 * result.numel() * math.prod(args[1].shape[1:])
        elif func.overloadpacket is aten.convolution_backward:
            gradient, _, weight, *_, wanted = args
            self.total += 2 * gradient.numel() * math.prod(weight.shape[1:]) * sum(wanted[:2])
        return result
