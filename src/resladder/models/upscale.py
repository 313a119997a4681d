"""Carrying a trained net, and its momentum, up to the next rung."""

from collections.abc import Mapping

import torch
from torch import Tensor

from resladder.experiment.arms import Growth
from resladder.models.classifier import Classifier
from resladder.models.growth import flattened_maps, grow_tensors, upscale_module
from resladder.models.thesis.growth import upscale_thesis
from resladder.models.thesis.network import Thesis


def upscale(
    small: Classifier, momentum: Mapping[str, Tensor], large: Classifier, growth: Growth
) -> dict[str, Tensor]:
    """Fill `large` from `small`, and give the momentum in its shapes. Both are on the CPU.

    Momentum is a velocity of the weights, so it goes through the same linear map as they do.
    New weights start at rest.
    """
    size = small.blueprint.size
    if isinstance(small.body, Thesis) and isinstance(large.body, Thesis):
        nets = small.body, large.body, large.blueprint.size / size
        large.body.load_state_dict(upscale_thesis(small.body.state_dict(), *nets, growth))
        return upscale_thesis(momentum, *nets, growth.replace(init="zero")) if momentum else {}
    example = torch.zeros(2, small.blueprint.channels, size, size)
    upscale_module(small.body, large.body, example)
    at_rest = {name: torch.zeros_like(weight) for name, weight in large.body.named_parameters()}
    return grow_tensors(momentum, at_rest, flattened_maps(small.body, example))
