"""Choosing how much each depth counts in a head, and how curved it is, by cross-validation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate, combinations, product

import torch
from torch import Tensor

from resladder.heads.features import Features, standardised
from resladder.models.head import LIFT, limit_kernel
from resladder.tasks import Task

CURVATURES, _PENALTIES = (0.2, 0.6, 0.9), (0.03, 0.3)
_USUAL_CURVATURE, _USUAL_PENALTY = 0.6, 0.03
_BLENDING_ROUNDS, _BLENDED_SHARE = 2, 0.25
_FROZEN_SHARE = 0.6


@dataclass(frozen=True)
class Kernel:
    shares: tuple[float, ...]
    """How much each depth counts. They add up to one."""
    curvature: float
    penalty: float
    losses_N: Tensor
    """Of the sample's images, each with its group left out."""
    score: float

    @property
    def loss(self) -> float:
        return float(self.losses_N.mean())

    @property
    def depth(self) -> int:
        """How many depths must be computed for it."""
        return max(depth for depth, share in enumerate(self.shares, 1) if share)


def is_clearly_worse(kernel: Kernel, other: Kernel) -> bool:
    """By over a standard error, on the same sample."""
    excess_N = kernel.losses_N - other.losses_N
    return bool(excess_N.mean() > excess_N.std(correction=0) / math.sqrt(len(excess_N)))


def kernels_by_depth(sample: Features, task: Task) -> list[Kernel]:
    """For each depth, the best kernel on a run of consecutive depths that ends there or before."""
    validation = _Validation(sample, task)
    runs, tuned = validation.runs(), cache(validation.tuned)
    kernels = (
        tuned(min((run for run in runs if run.depth <= depth), key=_loss).shares)
        for depth in range(1, len(sample.widths) + 1)
    )
    return [*accumulate(kernels, partial(min, key=_loss))]


def best_kernel(sample: Features, task: Task) -> Kernel:
    """The best run of depths, blended with some more of each depth where that clearly helps."""
    validation = _Validation(sample, task)
    # Tuned first, or a depth of noise would be taken for the penalty that it acts as.
    best = validation.tuned(min(validation.runs(), key=_loss).shares)
    for _, added in product(range(_BLENDING_ROUNDS), range(len(sample.widths))):
        shares = [(1 - _BLENDED_SHARE) * share for share in best.shares]
        shares[added] += _BLENDED_SHARE
        blend = validation.tried(tuple(shares), best.curvature, best.penalty)
        best = blend if is_clearly_worse(best, blend) else best
    return best


def joint_kernel(sample: Features, task: Task, trained_depths: int) -> Kernel:
    """For a frozen net's depths and then a trained net's, each net's best kernel in a fixed blend.

    Cross-validation would give all to the trained net, which knows the sample's images or scenes.
    """
    frozen = best_kernel(sample.down_to(len(sample.widths) - trained_depths), task)
    trained = best_kernel(sample.last(trained_depths), task)
    shares = [_FROZEN_SHARE * share for share in frozen.shares]
    shares += [(1 - _FROZEN_SHARE) * share for share in trained.shares]
    return replace(trained, shares=tuple(shares))


class _Validation:
    """Kernel ridge regression on a sample, with each group left out in turn."""

    def __init__(self, sample: Features, task: Task) -> None:
        parts = standardised(sample.read(), sample.widths).split(list(sample.widths), 1)
        self._products_LNN = torch.stack([part @ part.T / part.shape[1] for part in parts])
        self._task, self._labels_N = task, sample.labels_N
        self._judged_N = judged(task, sample.labels_N, sample.groups_N)
        self._groups = [*groups_by_size(sample.groups_N)]

    def runs(self) -> list[Kernel]:
        """The usual kernel on every run of consecutive depths."""
        count = len(self._products_LNN)
        runs = (range(*ends) for ends in combinations(range(count + 1), 2))
        return [self.tried(tuple((at in run) / len(run) for at in range(count))) for run in runs]

    def tuned(self, shares: tuple[float, ...]) -> Kernel:
        kernels = (self.tried(shares, *each) for each in product(CURVATURES, _PENALTIES))
        return min(kernels, key=_loss)

    def tried(
        self,
        shares: tuple[float, ...],
        curvature: float = _USUAL_CURVATURE,
        penalty: float = _USUAL_PENALTY,
    ) -> Kernel:
        task, labels_N = self._task, self._labels_N
        products_NN = torch.einsum("l,lnm->nm", torch.tensor(shares), self._products_LNN) + LIFT**2
        lengths_N = products_NN.diagonal().sqrt()
        kernel_NN = limit_kernel(products_NN / lengths_N / lengths_N[:, None], curvature)
        kernel_NN.diagonal().add_(penalty / task.weights(labels_N))
        # With A the inverse and α = AY, a group's held-out scores are Y_g − (A_gg)⁻¹ α_g.
        inverse_NN = torch.cholesky_inverse(torch.linalg.cholesky(kernel_NN))
        targets_NK = task.targets(labels_N)
        errors_NK = inverse_NN @ targets_NK
        for rows_GS in self._groups:
            own_GSS = inverse_NN[rows_GS[:, :, None], rows_GS[:, None]]
            errors_NK[rows_GS] = torch.linalg.solve(own_GSS, errors_NK[rows_GS])
        scores, labels = (targets_NK - errors_NK)[self._judged_N], labels_N[self._judged_N]
        logits = task.calibrate(scores, labels, labels_N)(scores)
        losses_N = task.losses(logits, labels)
        return Kernel(shares, curvature, penalty, losses_N, task.score(logits, labels))


def judged(task: Task, labels_N: Tensor, groups_N: Tensor) -> Tensor:
    """The rows that cross-validation can judge. If there are none, all have to do."""
    judged_N = task.can_judge(labels_N, groups_N)
    return judged_N if judged_N.any() else ~judged_N


def groups_by_size(groups_N: Tensor) -> Iterator[Tensor]:
    """For each size S that occurs, the G×S rows of the groups of that size."""
    _, places_N, sizes_G = groups_N.unique(return_inverse=True, return_counts=True)
    order = places_N.argsort(stable=True)
    for size in sizes_G.unique().tolist():
        yield order[sizes_G[places_N[order]] == size].view(-1, size)


def _loss(kernel: Kernel) -> float:
    return kernel.loss
