"""What a solver says about particular layers: their rates, and which are frozen."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

from resladder.errors import BadInput
from resladder.experiment.solver import Frozen, Solver
from resladder.models.classifier import Classifier

BatchNorm = nn.modules.batchnorm._BatchNorm


def rate_factors(net: Classifier, solver: Solver) -> dict[str, float]:
    """Each parameter's factor on the solver's rate. The first layer named that holds it counts."""
    factors = {name: 1.0 for name, _ in net.body.named_parameters()}
    for layer, factor in reversed(solver.layer_rates.items()):
        factors |= dict.fromkeys(_parameters_of(net, layer, "layer_rates"), factor)
    if solver.depth_decay < 1:
        for depth, group in enumerate(reversed(net.layer_groups())):
            for name in group:
                factors[name] *= solver.depth_decay**depth
    return factors


def frozen_parameters(net: Classifier, frozen: Frozen) -> set[str]:
    if not frozen:
        return set()
    if isinstance(frozen, int):
        names = {name for group in net.layer_groups()[:frozen] for name in group}
    else:
        names = {name for layer in frozen for name in _parameters_of(net, layer, "frozen")}
    if all(name in names for name, _ in net.body.named_parameters()):
        raise BadInput(
            f"solver.frozen leaves nothing to train. The net has {len(net.layer_groups())} groups "
            "of layers, and the last is its head"
        )
    return names


def frozen_norms(net: Classifier, frozen: Frozen) -> list[nn.Module]:
    """The batch norms that keep their statistics. One with no parameters follows its parent."""
    names = frozen_parameters(net, frozen)

    def is_frozen(path: str) -> bool:
        own = {name for name, _ in net.body.get_submodule(path).named_parameters(path)}
        return own <= names if own else is_frozen(path.rpartition(".")[0])

    layers = net.body.named_modules() if names else ()
    return [layer for path, layer in layers if isinstance(layer, BatchNorm) and is_frozen(path)]


@contextmanager
def freezing(net: Classifier, frozen: Frozen) -> Iterator[None]:
    """Within the block, no gradient is computed for the frozen parameters."""
    weights = map(net.body.get_parameter, frozen_parameters(net, frozen))
    held = [weight.requires_grad_(False) for weight in weights if weight.requires_grad]
    try:
        yield
    finally:
        for weight in held:
            weight.requires_grad_(True)


def _parameters_of(net: Classifier, layer: str, setting: str) -> list[str]:
    names = [name for name, _ in net.body.named_parameters()]
    if held := [name for name in names if f"{name}.".startswith(f"{layer}.")]:
        return held
    known = ", ".join(dict.fromkeys(name.partition(".")[0] for name in names))
    raise BadInput(f"solver.{setting}: the net has no layer {layer!r}. Its outermost are {known}")
