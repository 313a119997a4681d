"""Starting a net at a rung, and moving it up through the next ones."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import torch
from torch import Tensor

from resladder.experiment.solver import Frozen
from resladder.experiment.specs import RungSpec
from resladder.models.classifier import Blueprint, build_classifier
from resladder.models.family import Growth
from resladder.training.batches import Examples, derive_seed
from resladder.training.device import Device
from resladder.training.loop import fit, timed
from resladder.training.scoring import reestimate_norms
from resladder.training.slots import grow_slots
from resladder.training.state import State


def begin(
    blueprint: Blueprint,
    mean_CHW: Tensor | None,
    seed: int,
    pretrained: Mapping[str, Tensor] | None = None,
) -> State:
    torch.manual_seed(derive_seed(seed, "weights", blueprint.size))
    net = build_classifier(blueprint, mean_CHW)
    if pretrained is not None:
        net.load_pretrained(pretrained)
    return State(net)


def step_up(
    state: State, above: State, growth: Growth, train: Examples, frozen: Frozen = 0
) -> State:
    """Fill `above`, which `begin` made for the next rung, from `state`."""
    above.net.grow_from(state.net.cpu(), growth)
    above.slots = grow_slots(state.slots, state.net, above.net, growth)
    reestimate_norms(above.net.to(train.labels_N.device), train, frozen)
    return above


def climb(
    state: State,
    rungs: Sequence[RungSpec],
    growths: Sequence[Growth],
    *,
    untrained: Callable[[RungSpec], State],
    examples: Callable[[RungSpec], Examples],
    device: Device,
    seed: int,
) -> Iterator[tuple[RungSpec, State, Iterator[int]]]:
    """Each rung, its state, and its training as `fit` gives it, which the caller runs to the end.

    `state` is at the first rung, and may be part of the way through it. Its times run on.
    """
    for rung, growth in zip(rungs, [None, *growths], strict=True):
        with timed(device) as loading:
            train = examples(rung)
        if growth:
            with timed(device) as upscaling:
                above = step_up(state, untrained(rung), growth, train, rung.solver.frozen)
            above.seconds, above.setup_seconds = state.seconds + upscaling(), state.setup_seconds
            state = above
        state.setup_seconds += loading()
        if rung.solver.restart and state.step == 0:
            state.slots = {}
        yield rung, state, fit(state, rung, train, device, seed)
