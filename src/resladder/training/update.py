"""The schedule, and the update that each step applies."""

import math
from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from resladder.experiment.solver import Solver
from resladder.models.classifier import Classifier
from resladder.training.layers import rate_factors
from resladder.training.slots import Slots

MUON_MOMENTUM = 0.6
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_SLOTS = {"adamw": ("momentum", "variance", "steps"), "levenberg-marquardt": ("curvature",)}
_STARTS: dict[str, Callable[[Tensor], Tensor]] = {
    "steps": lambda weight: torch.zeros((), device=weight.device),
    "average": lambda weight: weight.detach().clone(),
}


def rate_factor(solver: Solver, progress: float) -> float:
    """The factor on every rate when `progress` of the schedule has passed."""
    rise = min(1.0, progress / solver.warmup) if solver.warmup else 1.0
    if solver.schedule == "drops":
        passed = [factor for share, factor in sorted(solver.drops) if progress >= share]
        return rise * (passed[-1] if passed else 1.0)
    left = min(1.0, (1 - progress) / (1 - max(solver.warmup, solver.hold)))
    return min(rise, left if solver.schedule == "linear" else (1 - math.cos(math.pi * left)) / 2)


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
    """torch.optim's fused SGD or AdamW, and Muon for convolutions if the solver asks.

    It calls their functional forms, so that its whole state is `slots`.
    """

    def __init__(
        self, net: Classifier, solver: Solver, slots: Slots, bfloat16: bool = False
    ) -> None:
        self.solver = solver
        self.muon_type = torch.bfloat16 if bfloat16 else torch.float32
        self.weights = {name: w for name, w in net.body.named_parameters() if w.requires_grad}
        self.slots = self._take_over(slots)
        self.pretrained = net.pretrained_parameters() if solver.optimizer == "muon" else set()

        self.muon: dict[str, float] = {}
        self.groups: dict[tuple[float, float], list[str]] = defaultdict(list)
        factors = rate_factors(net, solver)
        for name, weight in self.weights.items():
            rate, is_matrix = factors[name] * solver.rate, weight.ndim > 1 and "weight" in name
            if solver.optimizer == "muon" and weight.ndim == 4:
                self.muon[name] = factors[name] * solver.muon_rate
            elif solver.optimizer == "caffe" and name.endswith("bias"):
                self.groups[2 * rate, 0.0].append(name)
            elif solver.optimizer == "adamw" and not is_matrix:
                self.groups[rate, 0.0].append(name)
            else:
                self.groups[rate, solver.weight_decay].append(name)

    def change_rate(self, before: float, after: float) -> None:
        """Caffe keeps the rate inside its momentum, so a drop takes effect gradually."""
        if self.solver.optimizer == "caffe" and self.solver.schedule == "drops" and before != after:
            torch._foreach_mul_(list(self.slots["momentum"].values()), before / after)

    @torch.no_grad()
    def apply(self, factor: float | Tensor) -> None:
        if self.solver.clip:
            torch.nn.utils.clip_grad_norm_(self.weights.values(), self.solver.clip)
        gradients = {name: w.grad for name, w in self.weights.items() if w.grad is not None}
        for (rate, decay), group in self.groups.items():
            if used := {name: gradients[name] for name in group if name in gradients}:
                self._descend(used, rate * factor, decay)
        for name, rate in self.muon.items():
            if rate and name in gradients:
                self._muon(name, gradients[name], rate * factor)

    @torch.no_grad()
    def average(self, decay: float) -> None:
        averages = list(self.slots["average"].values())
        torch._foreach_lerp_(averages, list(self.weights.values()), 1 - decay)

    def _take_over(self, given: Slots) -> Slots:
        """Every slot that the solver needs, filled from `given` wherever that has it."""
        needed = _SLOTS.get(self.solver.optimizer, ("momentum",))
        if given.keys() - {"average"} != set(needed):  # Another optimiser's state is no use.
            given = {"average": given.get("average", {})}
        slots: Slots = {}
        for slot in (*needed, "average") if self.solver.average else needed:
            start = _STARTS.get(slot, torch.zeros_like)
            slots[slot] = {name: start(weight) for name, weight in self.weights.items()}
            for name in given.get(slot, {}).keys() & self.weights.keys():
                slots[slot][name].copy_(given[slot][name])
        return slots

    def _descend(self, gradients: dict[str, Tensor], rate: float | Tensor, decay: float) -> None:
        solver = self.solver
        weights: list[Tensor] = [self.weights[name] for name in gradients]
        state = {slot: [held[name] for name in gradients] for slot, held in self.slots.items()}
        tensors = weights, list(gradients.values()), state["momentum"]
        if solver.optimizer == "adamw":
            adamw(
                *tensors,
                state["variance"],
                [],
                state["steps"],
                fused=True,
                capturable=isinstance(rate, Tensor),
                lr=rate,
                weight_decay=decay,
                beta1=solver.momentum,
                beta2=solver.beta2,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
        else:
            sgd(
                *tensors,  # type: ignore[arg-type]
                fused=True,
                lr=rate,
                weight_decay=decay,
                momentum=solver.momentum,
                dampening=0.0,
                nesterov=solver.optimizer == "muon" and solver.momentum > 0,
                maximize=False,
            )

    def _muon(self, name: str, gradient: Tensor, rate: float | Tensor) -> None:
        weight, momentum = self.weights[name], self.slots["momentum"][name]
        momentum.mul_(MUON_MOMENTUM).add_(gradient)
        ahead_OHWI = gradient.add_(momentum, alpha=MUON_MOMENTUM).permute(0, 2, 3, 1)
        step = orthogonalise(ahead_OHWI.flatten(1).to(self.muon_type)).float()
        if name not in self.pretrained:  # A fixed norm takes the place of weight decay.
            weight.mul_(len(weight) ** 0.5 / weight.norm().clamp(min=1e-7))
        weight.sub_(step.reshape(ahead_OHWI.shape).permute(0, 3, 1, 2).mul_(rate))
