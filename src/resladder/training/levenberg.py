"""LeCun's stochastic diagonal Levenberg–Marquardt method, for the Learn++ paper's member."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight

from resladder.models.lenet.network import AMPLITUDE, SLOPE, Distances
from resladder.training.step import Step

DAMPING = 0.02
_REESTIMATE_SHARE = 0.1
_MEMORY = 0.7


@torch.no_grad()
def second_derivatives(net: Distances, x: Tensor) -> dict[str, Tensor]:
    """The mean ∂²E/∂w² of each weight, where E is the distance from the right class's code.

    It is back-propagation with every weight, slope and input squared: the Gauss–Newton
    diagonal, without the terms that pair two different paths to the output.
    """
    names = {layer: name for name, layer in net.named_children()}
    found = {}
    at_output = torch.tensor(2.0)
    for layer, (inputs, outputs) in reversed([*zip(net.layers(), net.trace(x), strict=True)]):
        if isinstance(layer, nn.Conv2d):
            pooled = at_output.reshape(len(x), -1, outputs.shape[2] // 2, outputs.shape[3] // 2)
            at_output = F.interpolate(pooled, scale_factor=2) / 4**2
        at_sum = at_output * (SLOPE * (AMPLITUDE - outputs.square() / AMPLITUDE)).square()
        if isinstance(layer, nn.Conv2d):
            weight = conv2d_weight(inputs.square(), layer.weight.shape, at_sum)
            bias = at_sum.sum((0, 2, 3))
            at_output = F.conv_transpose2d(at_sum, layer.weight.square())
        else:
            weight, bias = at_sum.T @ inputs.square(), at_sum.sum(0)
            at_output = at_sum @ layer.weight.square()
        found[f"{names[layer]}.weight"] = weight / len(x)
        found[f"{names[layer]}.bias"] = bias / len(x)
    return found


class LevenbergStep(Step):
    """Each weight's rate is γ / (μ + h). A running estimate of h is the `curvature` slot.

    A batch's gradients are summed, not averaged, so γ means what it does for single examples.
    """

    def _run(self, images: Tensor, labels: Tensor, factor: float | Tensor) -> Tensor:
        body, curvature = self.net.body, self.update.slots["curvature"]
        assert isinstance(body, Distances)
        is_first = not any(estimate.any() for estimate in reversed(curvature.values()))
        if torch.rand(()) < _REESTIMATE_SHARE or is_first:
            for name, estimate in second_derivatives(body, self.net.prepare(images)).items():
                if name in curvature:  # A frozen weight has none.
                    curvature[name].lerp_(estimate, 1.0 if is_first else 1 - _MEMORY)
        self.net.zero_grad()
        distance = -self.forward(images).gather(1, labels[:, None]).sum()
        distance.backward()
        weights: list[Tensor] = list(self.update.weights.values())
        with torch.no_grad():
            damped = torch._foreach_add(list(curvature.values()), DAMPING)
            gradients = [weight.grad for weight in weights if weight.grad is not None]
            torch._foreach_addcdiv_(weights, gradients, damped, -self.solver.rate * float(factor))
        return distance.detach() / len(labels)
