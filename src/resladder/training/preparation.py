"""Making the step for a rung, on the fast paths that suit it."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

from torch import Tensor

from resladder.experiment.specs import RungSpec
from resladder.training import fast_paths
from resladder.training.device import Device
from resladder.training.levenberg import LevenbergStep
from resladder.training.sampling import Sampler
from resladder.training.state import State
from resladder.training.step import Step

_TRIAL_RATE = 0.1
"""The factor on the rate while paths are compared. It is low, since there is no warm-up."""


def make_step(state: State, rung: RungSpec, sampler: Sampler, device: Device) -> Step:
    """It takes over `state.slots`. The fast paths are chosen once, at the rung's own size."""
    net, solver = state.net.to(device.torch).train(), rung.solver
    kind = Step
    if solver.optimizer == "levenberg-marquardt":
        kind, device = LevenbergStep, replace(device, candidates=())

    def trial(tried: Device) -> Callable[[], Tensor]:
        step, batches = kind(net, solver, tried, state.slots), sampler.endless(rung.size)
        step.warm_up(*next(batches))
        return lambda: step(*next(batches), _TRIAL_RATE)

    if state.fast_paths is None:
        steps = sum(segment.steps for segment in rung.segments(len(sampler.examples)))
        # Each size is compiled on its own, so it must repay that on its own.
        chosen = fast_paths.choose(device, net, trial, steps // len(rung.sizes))
        state.fast_paths = chosen.chosen
    step = kind(net, solver, reduce(Device.taking, state.fast_paths, device), state.slots)
    state.slots = step.update.slots
    return step
