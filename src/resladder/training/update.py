"""The schedule, and the update that each step applies."""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.sgd import sgd

from resladder.errors import BadInput
from resladder.experiment.solver import Solver

MUON_MOMENTUM = 0.6
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def rate_factor(solver: Solver, progress: float) -> float:
    """The factor on every rate when `progress` of the schedule has passed."""
    rise = min(1.0, progress / solver.warmup) if solver.warmup else 1.0
    if solver.schedule == "linear":
        return min(rise, (1 - progress) / (1 - max(solver.warmup, solver.hold)))
    passed = [factor for share, factor in sorted(solver.drops) if progress >= share]
    return rise * (passed[-1] if passed else 1.0)


def orthogonalise(matrix: Tensor, iterations: int = 3) -> Tensor:
    """Push the singular values towards one and keep the singular vectors (Newton–Schulz)."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T, iterations).T
    a, b, c = _NEWTON_SCHULZ
    x: Tensor = matrix / (matrix.norm() + 1e-7)
    for _ in range(iterations):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Update:
    """Fused SGD, and Muon for convolutions if the solver asks. Its only state is `momentum`."""

    def __init__(
        self, net: nn.Module, solver: Solver, momentum: Mapping[str, Tensor], bfloat16: bool = False
    ) -> None:
        self.solver = solver
        self.muon_type = torch.bfloat16 if bfloat16 else torch.float32
        self.weights = {name: w for name, w in net.named_parameters() if w.requires_grad}
        self.momentum = {name: torch.zeros_like(w) for name, w in self.weights.items()}
        for name in momentum.keys() & self.momentum.keys():
            self.momentum[name].copy_(momentum[name])
        for layer in solver.layer_rates:
            if not any(name.startswith(f"{layer}.") for name in self.weights):
                raise BadInput(f"solver.layer_rates: the net has no layer {layer!r}")

        self.muon: dict[str, float] = {}
        self.groups: dict[tuple[float, float], list[str]] = defaultdict(list)
        for name, weight in self.weights.items():
            factors = (f for layer, f in solver.layer_rates.items() if name.startswith(f"{layer}."))
            factor = next(factors, 1.0)
            if solver.optimizer == "muon" and weight.ndim == 4:
                self.muon[name] = factor * solver.muon_rate
            elif solver.optimizer == "caffe" and name.endswith("bias"):
                self.groups[2 * factor * solver.rate, 0.0].append(name)
            else:
                self.groups[factor * solver.rate, solver.weight_decay].append(name)

    def change_rate(self, before: float, after: float) -> None:
        """Caffe keeps the rate inside its momentum, so a drop takes effect gradually."""
        if self.solver.optimizer == "caffe" and self.solver.schedule == "drops" and before != after:
            torch._foreach_mul_(list(self.momentum.values()), before / after)

    @torch.no_grad()
    def apply(self, factor: float | Tensor) -> None:
        for (rate, decay), group in self.groups.items():
            used = {name: g for name in group if (g := self.weights[name].grad) is not None}
            sgd(
                [self.weights[name] for name in used],
                list(used.values()),
                [self.momentum[name] for name in used],
                fused=True,
                lr=rate * factor,  # type: ignore[arg-type]
                weight_decay=decay,
                momentum=self.solver.momentum,
                dampening=0.0,
                nesterov=self.solver.optimizer == "muon" and self.solver.momentum > 0,
                maximize=False,
            )
        for name, rate in self.muon.items():
            weight, momentum = self.weights[name], self.momentum[name]
            if weight.grad is not None:
                momentum.mul_(MUON_MOMENTUM).add_(weight.grad)
                ahead_OHWI = weight.grad.add_(momentum, alpha=MUON_MOMENTUM).permute(0, 2, 3, 1)
                step = orthogonalise(ahead_OHWI.flatten(1).to(self.muon_type)).float()
                # A fixed norm takes the place of weight decay.
                weight.mul_(len(weight) ** 0.5 / weight.norm().clamp(min=1e-7))
                weight.sub_(step.reshape(ahead_OHWI.shape).permute(0, 3, 1, 2).mul_(rate * factor))
