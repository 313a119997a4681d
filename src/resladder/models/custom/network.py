"""A user's own net, from `module:factory`."""

import inspect
import pkgutil
from collections.abc import Callable
from typing import cast

import torch
from torch import nn

from resladder.errors import BadInput
from resladder.models.classifier import Classifier
from resladder.models.custom.settings import CustomNet


class CustomClassifier(Classifier):
    # A user's net may call `view`, which only works on the standard layout.
    layout = torch.contiguous_format

    def build(self) -> nn.Module:
        plan = self.blueprint
        factory = cast(CustomNet, plan.net).factory
        return build_custom(factory, plan.size, plan.channels, len(plan.classes))


def build_custom(factory: str, size: int, channels: int, classes: int) -> nn.Module:
    try:
        make: Callable[..., object] = pkgutil.resolve_name(factory)
    except (ImportError, AttributeError) as error:
        raise BadInput(f"net: cannot import {factory}: {error}") from error
    offered = {"size": size, "channels": channels, "classes": classes, "num_classes": classes}
    wanted = inspect.signature(make).parameters
    try:
        net = make(**{name: value for name, value in offered.items() if name in wanted})
    except TypeError as error:
        raise BadInput(f"net: {factory} may ask for size, channels and classes: {error}") from error
    if not isinstance(net, nn.Module):
        raise BadInput(f"net: {factory} gave a {type(net).__name__}, not a torch.nn.Module")
    _check_shapes(net, factory, (2, channels, size, size), classes)
    return net


def _check_shapes(net: nn.Module, factory: str, shape: tuple[int, ...], classes: int) -> None:
    entered: list[str] = []
    hooks = [
        layer.register_forward_pre_hook(lambda *_, name=name: entered.append(name))
        for name, layer in net.named_modules()
    ]
    try:
        with torch.no_grad():
            logits = net.eval()(torch.zeros(shape))
    except RuntimeError as error:
        raise BadInput(
            f"net: layer {entered[-1]!r} of {factory} cannot take {shape[-1]} px images of "
            f"{shape[1]} channel(s): {error}. Let the factory take `size` and `channels`"
        ) from error
    finally:
        for hook in hooks:
            hook.remove()
    if tuple(logits.shape) != (shape[0], classes):
        raise BadInput(
            f"net: {factory} gives {tuple(logits.shape[1:])} scores, but the data has "
            f"{classes} classes. Let the factory take `classes`"
        )
    net.train()
