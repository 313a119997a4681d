"""Training at one rung, whose image size may change from step to step."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch import Tensor

from resladder.errors import BadInput
from resladder.experiment.ramp import Segment
from resladder.experiment.specs import RungSpec
from resladder.training import ranks
from resladder.training.batches import Examples
from resladder.training.clock import Pacer
from resladder.training.device import Device
from resladder.training.layers import freezing
from resladder.training.preparation import make_step
from resladder.training.sampling import Cursor, Sampler
from resladder.training.scoring import reestimate_norms
from resladder.training.state import State
from resladder.training.update import rate_factor

_STEPS_BETWEEN_GPU_WAITS = 16


def fit(
    state: State,
    rung: RungSpec,
    train: Examples,
    device: Device,
    seed: int,
    clock: Callable[[], float] | None = None,
) -> Iterator[int]:
    """Train to the end of the rung, pausing with the step number whenever `state` is current.

    The caller may test or save during a pause. Whatever it does, the weights are a function of
    the seed and `state.segments`. A rung with `seconds` ends when `clock` reads that. The default
    clock is `state.seconds`, which stops during a pause.
    """
    solver = rung.solver
    sampler = Sampler(train, rung, state.net.task, seed, ranks.rank(), ranks.world_size())
    stride = 1 if device.torch.type == "cpu" else _STEPS_BETWEEN_GPU_WAITS
    # A plain step on a CPU has too little to prepare to be worth taking twice.
    prepares = device.torch.type != "cpu" or device.compile or dist.is_initialized()
    if device.compile or "compile" in device.candidates:
        torch.compiler.reset()
    with freezing(state.net, solver.frozen):
        with timed(device) as elapsed:
            step = make_step(state, rung, sampler, device)
        state.setup_seconds += elapsed()
        prepared: set[int] = set()
        cursor, first, before = Cursor(), 0, None
        for segment in _segments(state, rung, len(train), seed, clock):
            done = min(segment.steps, state.step - first)
            if done:
                before = _factor(rung, segment, done - 1)
            steps = range(state.step, first + segment.steps)
            draw = segment, sampler.after(cursor, segment, done), steps
            if prepares and steps and segment.size not in prepared:
                with timed(device) as elapsed:
                    step.warm_up(*next(sampler.batches(*draw)))
                state.setup_seconds += elapsed()
                prepared.add(segment.size)
            batches = sampler.batches(*draw)
            for start in steps[::stride]:
                with timed(device) as elapsed:
                    losses = []
                    for at in range(start, min(start + stride, steps.stop)):
                        factor = _factor(rung, segment, at - first)
                        step.update.change_rate(before or factor, factor)
                        losses.append(step(*next(batches), factor).clone())
                        before = factor
                        if solver.average:
                            step.update.average(_average_decay(rung, at))
                state.seconds += elapsed()
                _count(state, rung, losses)
                state.size, state.progress = segment.size, segment.progress(state.step - first)
                yield state.step
            cursor, first = sampler.after(cursor, segment, segment.steps), first + segment.steps
    with timed(device) as elapsed:
        _finish(state, rung, train)
    state.seconds += elapsed()


@contextmanager
def timed(device: Device) -> Iterator[Callable[[], float]]:
    """Gives a function that, after the block, tells how long the device took over it."""
    device.synchronize()
    start = end = time.perf_counter()
    yield lambda: end - start
    device.synchronize()
    end = time.perf_counter()


def _segments(
    state: State,
    rung: RungSpec,
    images: int,
    seed: int,
    clock: Callable[[], float] | None,
) -> Iterator[Segment]:
    """Those that `state` holds, and then those that the clock decides, which are added to it."""
    if rung.seconds is None and not state.segments:
        state.segments = rung.segments(images, seed)
    state.segments = list(state.segments)
    yield from state.segments
    if rung.seconds is None:
        return
    pacer = Pacer(rung.parts(images, seed), rung.seconds)
    while (progress := state.segments[-1].end if state.segments else 0.0) < 1:
        (now,) = ranks.maximum([clock() if clock else state.seconds])
        state.segments.append(pacer.next_segment(progress, now))
        yield state.segments[-1]


def _factor(rung: RungSpec, segment: Segment, step: int) -> float:
    start, end = rung.span
    return rate_factor(rung.solver, start + (end - start) * segment.progress(step + 0.5))


def _average_decay(rung: RungSpec, step: int) -> float:
    """It starts low, so that a short run's average forgets the untrained weights."""
    return min(rung.solver.average, 1.0 if rung.span[0] else (1 + step) / (10 + step))


def _count(state: State, rung: RungSpec, losses: list[Tensor]) -> None:
    loss = torch.stack(losses).mean()
    if dist.is_initialized():
        dist.all_reduce(loss.div_(dist.get_world_size()))
    state.latest_loss = loss.item()
    state.loss += (state.latest_loss - state.loss) * max(0.05, 1 / (state.step + 1))
    state.step += len(losses)
    if not math.isfinite(state.loss):
        raise BadInput(
            f"the loss is no longer finite at step {state.step} on the {rung.size} px rung, "
            f"with a rate of {rung.solver.rate:g}. Lower solver.rate, or add solver.warmup"
        )


def _finish(state: State, rung: RungSpec, train: Examples) -> None:
    """Leave the net ready for use at the rung's size."""
    average = state.slots.get("average") if rung.span[1] == 1 else None
    if average:
        state.net.body.load_state_dict(average, strict=False)
    if average or state.segments[-1].size != rung.size:
        reestimate_norms(state.net, train, rung.solver.frozen)
