"""An optimiser's state, in named slots, and how each slot follows a net that grows."""

from collections.abc import Callable, Mapping

from torch import Tensor

from resladder.models.classifier import Classifier
from resladder.models.family import Growth

Slot = dict[str, Tensor]
"""A tensor for each trained parameter, by the parameter's name."""
Slots = dict[str, Slot]


def _linear(slot: Slot, small: Classifier, large: Classifier, growth: Growth) -> Slot:
    """It goes through the weights' own map, and a new weight's is zero."""
    grown = large.grow_like_weights(small, slot, growth)
    return {name: grown[name] for name in slot}


def _squared(slot: Slot, small: Classifier, large: Classifier, growth: Growth) -> Slot:
    """Its root goes through the weights' map.

    A step is divided by it, so where the map leaves zeros, the tensor's mean is the floor.
    """
    roots = _linear({name: tensor.sqrt() for name, tensor in slot.items()}, small, large, growth)
    return {
        name: slot[name]
        if root.shape == slot[name].shape
        else root.square().clamp(min=slot[name].mean())
        for name, root in roots.items()
    }


def _offset(slot: Slot, small: Classifier, large: Classifier, growth: Growth) -> Slot:
    """Its distance from the weights goes through their map, so a new weight is its own average."""
    old, new = small.body.state_dict(), large.body.state_dict()
    distances = _linear({name: slot[name] - old[name] for name in slot}, small, large, growth)
    return {name: new[name] + distance for name, distance in distances.items()}


def _unchanged(slot: Slot, *_: object) -> Slot:
    return slot


RULES: Mapping[str, Callable[[Slot, Classifier, Classifier, Growth], Slot]] = {
    "momentum": _linear,
    "variance": _squared,  # AdamW's mean squared gradient.
    "steps": _unchanged,  # How many of AdamW's updates each parameter has had.
    "curvature": _squared,  # Levenberg–Marquardt's second derivatives.
    "average": _offset,
}


def grow_slots(slots: Slots, small: Classifier, large: Classifier, growth: Growth) -> Slots:
    """The state for `large`, which has just grown from `small`. Both are on the CPU."""
    return {
        name: RULES[name]({key: tensor.cpu() for key, tensor in slot.items()}, small, large, growth)
        for name, slot in slots.items()
        if slot
    }
