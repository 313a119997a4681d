"""Starting a net at a rung, and moving it up to the next."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from resladder.experiment.specs import RungSpec
from resladder.models.classifier import Blueprint, build_classifier
from resladder.models.family import Growth
from resladder.training.batches import Examples, derive_seed
from resladder.training.loop import State
from resladder.training.scoring import reestimate_norms


def begin(blueprint: Blueprint, mean_CHW: Tensor, seed: int) -> State:
    torch.manual_seed(derive_seed(seed, "weights", blueprint.size))
    return State(build_classifier(blueprint, mean_CHW))


def step_up(state: State, above: State, growth: Growth, train: Examples) -> State:
    """Fill `above`, which `begin` made for the next rung, from `state`."""
    momentum = {name: tensor.cpu() for name, tensor in state.momentum.items()}
    above.net.grow_from(state.net.cpu(), growth)
    above.momentum = above.net.grow_like_weights(state.net, momentum, growth) if momentum else {}
    reestimate_norms(above.net.to(train.labels_N.device), train)
    return above


def check_ladder(rungs: Sequence[RungSpec], growths: Sequence[Growth], channels: int = 3) -> None:
    """Climb with untrained nets, so that one that cannot climb is refused before any training."""
    nets = (
        build_classifier(
            Blueprint(net=rung.net, size=rung.size, channels=channels, classes=("a", "b"))
        )
        for rung in rungs
    )
    for (small, large), growth in zip(pairwise(nets), growths, strict=True):
        large.grow_from(small, growth)
