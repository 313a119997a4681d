"""Choosing which depths a head reads, and how curved it is, by cross-validation on a sample."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product

import torch
from torch import Tensor

from resladder.heads.features import Features, standardised
from resladder.models.head import LIFT, limit_kernel
from resladder.tasks import Task

CURVATURES, _PENALTIES = (0.2, 0.6, 0.9), (0.03, 0.3)
_USUAL_CURVATURE, _USUAL_PENALTY = 0.6, 0.03


@dataclass(frozen=True)
class Kernel:
    depths: range
    curvature: float
    losses_N: Tensor
    """Of the sample's images, each with its group left out."""
    score: float

    @property
    def loss(self) -> float:
        return float(self.losses_N.mean())


def choose_kernels(sample: Features, task: Task) -> list[Kernel]:
    """For each depth, the best kernel on a run of consecutive depths that ends there or before."""
    parts = standardised(sample.read(), sample.widths).split(list(sample.widths), 1)
    products = [part_ND @ part_ND.T / part_ND.shape[1] for part_ND in parts]
    labels_N, groups_N = sample.labels_N, sample.groups_N
    targets_NK, judged_N = task.targets(labels_N), judged(task, labels_N, groups_N)
    unit_NN = torch.diag(1 / task.weights(labels_N))

    def tried(depths: range, curvature: float, penalty: float) -> Kernel:
        products_NN = torch.stack(products[depths.start : depths.stop]).mean(0) + LIFT**2
        lengths_N = products_NN.diagonal().sqrt()
        kernel_NN = limit_kernel(products_NN / lengths_N / lengths_N[:, None], curvature)
        # With A the inverse and α = AY, a group's held-out scores are Y_g − (A_gg)⁻¹ α_g.
        inverse_NN = torch.cholesky_inverse(torch.linalg.cholesky(kernel_NN + penalty * unit_NN))
        errors_NK = inverse_NN @ targets_NK
        for rows_GS in groups_by_size(groups_N):
            own_GSS = inverse_NN[rows_GS[:, :, None], rows_GS[:, None]]
            errors_NK[rows_GS] = torch.linalg.solve(own_GSS, errors_NK[rows_GS])
        scores, labels = (targets_NK - errors_NK)[judged_N], labels_N[judged_N]
        logits = task.calibrate(scores, labels, labels_N)(scores)
        return Kernel(depths, curvature, task.losses(logits, labels), task.score(logits, labels))

    runs = [range(*ends) for ends in combinations(range(len(products) + 1), 2)]
    usual = [tried(depths, _USUAL_CURVATURE, _USUAL_PENALTY) for depths in runs]
    best = [
        min((kernel for kernel in usual if kernel.depths.stop <= depth), key=_loss).depths
        for depth in range(1, len(products) + 1)
    ]
    tuned = {
        depths: min((tried(depths, *each) for each in product(CURVATURES, _PENALTIES)), key=_loss)
        for depths in set(best)
    }
    return [tuned[depths] for depths in best]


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
