"""Training at one rung."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
import torch.distributed as dist
from torch import Tensor

from resladder.errors import BadInput
from resladder.experiment.specs import RungSpec
from resladder.models.classifier import Classifier
from resladder.training.batches import Examples, derive_seed, training_batches
from resladder.training.device import Device
from resladder.training.levenberg import LevenbergStep
from resladder.training.step import Step
from resladder.training.update import rate_factor

_STEPS_BETWEEN_GPU_WAITS = 16


@dataclass
class State:
    """All that training needs in order to go on."""

    net: Classifier
    momentum: dict[str, Tensor] = field(default_factory=dict)
    step: int = 0
    loss: float = 0.0
    """A running mean."""
    seconds: float = 0.0
    """Spent in steps, and in nothing else."""
    setup_seconds: float = 0.0


def fit(state: State, rung: RungSpec, train: Examples, device: Device, seed: int) -> Iterator[int]:
    """Train to the end of the rung, pausing with the step number whenever `state` is current.

    The clock stops during a pause, so the caller may test or save there. Whatever it does, the
    weights are a function of the seed alone.
    """
    steps, solver = rung.step_count(len(train)), rung.solver
    rank, world = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    if len(train) < 2 * world:
        raise BadInput(f"training needs at least {2 * world} images, and there are {len(train)}")
    draw = train, solver, derive_seed(seed, rung.size), state.step, rank, world

    def factor(at: int) -> float:
        return rate_factor(
            solver, rung.span[0] + (rung.span[1] - rung.span[0]) * (at + 0.5) / steps
        )

    with timed(device) as elapsed:
        make_step = LevenbergStep if solver.optimizer == "levenberg-marquardt" else Step
        step = make_step(state.net.to(device.torch).train(), solver, device, state.momentum)
        state.momentum = step.update.momentum
        step.warm_up(*next(training_batches(*draw)))
    state.setup_seconds += elapsed()

    batches = training_batches(*draw)
    stride = 1 if device.torch.type == "cpu" else _STEPS_BETWEEN_GPU_WAITS
    while state.step < steps:
        with timed(device) as elapsed:
            losses = []
            for at in range(state.step, min(steps, state.step + stride)):
                step.update.change_rate(factor(max(0, at - 1)), factor(at))
                losses.append(step(*next(batches), factor(at)).clone())
            loss = torch.stack(losses).mean()
            if world > 1:
                dist.all_reduce(loss.div_(world))
        state.seconds += elapsed()
        state.loss += (loss.item() - state.loss) * max(0.05, 1 / (state.step + 1))
        state.step += len(losses)
        if not math.isfinite(state.loss):
            raise BadInput(
                f"the loss is no longer finite at step {state.step} of {steps} at {rung.size} px, "
                f"with a rate of {solver.rate:g}. Lower solver.rate, or add solver.warmup"
            )
        yield state.step


@contextmanager
def timed(device: Device) -> Iterator[Callable[[], float]]:
    """Gives a function that, after the block, tells how long the device took over it."""
    device.synchronize()
    start = end = time.perf_counter()
    yield lambda: end - start
    device.synchronize()
    end = time.perf_counter()
