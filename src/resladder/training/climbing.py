"""Starting a net at a rung, and moving it up to the next."""

import torch
from torch import Tensor

from resladder.experiment.arms import Growth
from resladder.models.classifier import Blueprint, Classifier
from resladder.models.upscale import upscale
from resladder.training.batches import Examples, derive_seed
from resladder.training.loop import State
from resladder.training.scoring import reestimate_norms


def begin(blueprint: Blueprint, mean_CHW: Tensor, seed: int) -> State:
    torch.manual_seed(derive_seed(seed, "weights", blueprint.size))
    return State(Classifier(blueprint, mean_CHW))


def step_up(state: State, above: State, growth: Growth, train: Examples) -> State:
    """Fill `above`, which `begin` made for the next rung, from `state`."""
    momentum = {name: tensor.cpu() for name, tensor in state.momentum.items()}
    above.momentum = upscale(state.net.cpu(), momentum, above.net, growth)
    reestimate_norms(above.net.to(train.labels_N.device), train)
    return above
