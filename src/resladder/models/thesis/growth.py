"""Upscaling the thesis's nets, with scaled or added filters."""

from collections.abc import Mapping

import torch
from torch import Tensor

from resladder.models.classifier import Blueprint
from resladder.models.family import FilterInit, Growth
from resladder.models.resizing import place_on_map, resize_kernel, widen
from resladder.models.thesis.settings import CONV_SIGMA, ThesisNet


def new_filters(existing_OIHW: Tensor, count: int, init: FilterInit) -> Tensor:
    """Filters to add. Flipped ones are taken from the existing filters in turn."""
    models = existing_OIHW[torch.arange(count) % len(existing_OIHW)]
    match init:
        case "zero":
            return torch.zeros_like(models)
        case "flip-horizontal":
            return models.flip(3)
        case "flip-vertical":
            return models.flip(2)
        case "flip-diagonal":
            return models.transpose(2, 3)
        case "flip-centre":
            return models.flip(2, 3)
        case _:
            divisor = float(init.partition("/")[2] or 1)
            return torch.randn(models.shape) * (CONV_SIGMA / divisor)


def upscale_thesis(
    tensors: Mapping[str, Tensor], small: Blueprint, large: Blueprint, growth: Growth
) -> dict[str, Tensor]:
    """Carry tensors shaped like `small`'s parameters over to `large`'s shapes.

    With the same filters and a whole factor, `large` then gives on a pixel-replicated image the
    logits that `small` gives on the original.
    """
    assert isinstance(small.net, ThesisNet)
    assert isinstance(large.net, ThesisNet)
    grown, shapes, inputs = dict(tensors), large.net.shapes(large.size), large.channels
    for number, (conv, shape) in enumerate(zip(large.net.convs, shapes, strict=True), 1):
        weight, bias = (tensors[f"conv{number}.{part}"] for part in ("weight", "bias"))
        if number == 1:
            weight = resize_kernel(weight, shape.kernel)
        weight = widen(weight, torch.zeros(len(weight), inputs, shape.kernel, shape.kernel))
        added = new_filters(weight, conv.filters - len(weight), growth.init)
        grown[f"conv{number}.weight"] = torch.cat([weight, added])
        grown[f"conv{number}.bias"] = widen(bias, torch.zeros(conv.filters))
        inputs = conv.filters

    old_side, side = small.net.shapes(small.size)[-1].side, shapes[-1].side
    dense_OCHW = tensors["fc6.weight"].unflatten(1, (old_side, old_side, -1)).permute(0, 3, 1, 2)
    placed = place_on_map(
        dense_OCHW, side, large.size / small.size, spread=growth.dense == "spread"
    )
    placed = widen(placed, torch.zeros(len(placed), inputs, side, side))
    grown["fc6.weight"] = placed.permute(0, 2, 3, 1).flatten(1)
    return grown
