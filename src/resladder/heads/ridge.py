"""Kernel ridge regression onto the classes, cross-validated in closed form.

A linear smoother's prediction for an image that was left out follows from its fitted value and its
leverage. So one factorisation gives the leave-one-out score of every image, and no image has to be
set aside in order to choose among heads.
"""

from dataclasses import dataclass
from itertools import combinations

import torch
import torch.nn.functional as F
from torch import Tensor

from resladder.heads.calibration import balanced_accuracy, calibrate, class_weights
from resladder.heads.features import Features
from resladder.models.probe import KernelHead, squared_distances

MOST_CENTRES = 2048
"""Beyond this many images, the first ones are the centres and all are fitted (Nyström's method)."""
_TUNING_ROWS = 768
_BANDWIDTHS = (0.125, 0.25, 0.5, 1.0)
_PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
_USUAL_BANDWIDTH, _USUAL_PENALTY = 0.5, 0.03
_JITTER = 1e-3


@dataclass(frozen=True)
class Kernel:
    """exp(−bandwidth × mean squared difference of standardised features), over some depths."""

    depths: range
    bandwidth: float
    loss: float
    accuracy: float
    """Both by leave-one-out, on the images that it was chosen on."""


@dataclass(frozen=True)
class FittedHead:
    head: KernelHead
    logits_NK: Tensor
    """For each training image, as if it had been left out."""
    loss: float
    accuracy: float
    """Both are balanced over the classes, and measured on images that the head did not see."""


def choose_kernels(train: Features, classes: int) -> list[Kernel]:
    """For each depth, the best kernel on a run of consecutive depths that ends there or before."""
    sample = train[:_TUNING_ROWS]
    parts = (sample.values_ND - sample.values_ND.mean(0)) / sample.spread()
    distances = [squared_distances(part, part) for part in parts.split(sample.widths, 1)]
    labels_N, counts_K = sample.labels_N, sample.labels_N.bincount(minlength=classes)
    targets_NK, judged = _targets(labels_N, classes), _judged(labels_N)
    penalty_NN = torch.diag(_USUAL_PENALTY / class_weights(labels_N))

    def tried(depths: range, bandwidth: float) -> Kernel:
        distance_NN = sum(distances[at] / sample.widths[at] for at in depths) / len(depths)
        kernel_NN = torch.exp(-bandwidth * torch.as_tensor(distance_NN))
        inverse_NN = torch.cholesky_inverse(torch.linalg.cholesky(kernel_NN + penalty_NN))
        left_out_NK = targets_NK - inverse_NN @ targets_NK / inverse_NN.diagonal()[:, None]
        scores, labels = left_out_NK[judged], labels_N[judged]
        loss = calibrate(scores, labels, counts_K).loss
        return Kernel(depths, bandwidth, loss, balanced_accuracy(scores, labels))

    runs = [range(*ends) for ends in combinations(range(len(distances) + 1), 2)]
    usual = [tried(depths, _USUAL_BANDWIDTH) for depths in runs]
    best = [
        min((kernel for kernel in usual if kernel.depths.stop <= depth), key=_loss)
        for depth in range(1, len(distances) + 1)
    ]
    tuned = {
        kernel: min((tried(kernel.depths, bandwidth) for bandwidth in _BANDWIDTHS), key=_loss)
        for kernel in dict.fromkeys(best)
    }
    return [tuned[kernel] for kernel in best]


@torch.no_grad()
def fit_head(train: Features, classes: int, val: Features | None = None) -> FittedHead:
    """A calibrated head that weighs every class alike. `train` is in `balanced_order`.

    Its penalty and calibration are chosen on `val`, or by leave-one-out if there is none.
    """
    head = _place_centres(train, choose_kernels(train, classes)[-1], classes)
    labels_N, counts_K = train.labels_N, train.labels_N.bincount(minlength=classes)
    targets_NK, weights_N1 = _targets(labels_N, classes), class_weights(labels_N)[:, None]

    # In this basis the penalty is the identity, and the weighted Gram matrix is diagonal.
    among_centres_MM = squared_distances(head.centres_MD, head.centres_MD).neg().exp()
    among_centres_MM.diagonal().add_(_JITTER)
    root_MM = torch.linalg.cholesky(among_centres_MM.double()).float()
    basis_NM = torch.linalg.solve_triangular(
        root_MM.T, head.similarities(train.values_ND), upper=True, left=False
    )
    strengths_M, rotation_MM = torch.linalg.eigh(basis_NM.T @ (weights_N1 * basis_NM))
    basis_NM = basis_NM @ rotation_MM
    to_centres_MM = torch.linalg.solve_triangular(root_MM.T, rotation_MM, upper=True)
    moments_MK = basis_NM.T @ (weights_N1 * targets_NK)
    squares_NM, judged = weights_N1 * basis_NM.square(), _judged(labels_N)
    val_similarities = head.similarities(val.values_ND) if val else None

    def solved(penalty: float) -> tuple[float, float, Tensor, Tensor, Tensor]:
        shrink_M1 = 1 / (strengths_M.clamp(min=0) + penalty)[:, None]
        coefficients_MK, leverage_N1 = shrink_M1 * moments_MK, squares_NM @ shrink_M1
        errors_NK = (targets_NK - basis_NM @ coefficients_MK) / (1 - leverage_N1).clamp(min=1e-4)
        left_out_NK, weight_MK = targets_NK - errors_NK, to_centres_MM @ coefficients_MK
        scores, labels = left_out_NK[judged], labels_N[judged]
        if val and val_similarities is not None:
            scores, labels = val_similarities @ weight_MK, val.labels_N
        found = calibrate(scores, labels, counts_K)
        accuracy = balanced_accuracy(found.gain * scores + found.bias_K, labels)
        logits_NK = found.gain * left_out_NK + found.bias_K
        return found.loss, accuracy, logits_NK, found.gain * weight_MK, found.bias_K

    best = min(map(solved, _PENALTIES), key=lambda solution: solution[0])
    loss, accuracy, logits_NK, head.weight_MK, head.bias_K = best
    return FittedHead(head, logits_NK, loss, accuracy)


def _place_centres(train: Features, kernel: Kernel, classes: int) -> KernelHead:
    shares = [
        torch.full([width], kernel.bandwidth / (width * len(kernel.depths)) * (at in kernel.depths))
        for at, width in enumerate(train.widths)
    ]
    centres = train[:MOST_CENTRES]
    head = KernelHead(sum(train.widths), len(centres), classes)
    head.offset_D = centres.values_ND.mean(0)
    head.scale_D = torch.cat(shares).sqrt() / centres.spread()
    head.centres_MD = head.scaled(centres.values_ND)
    return head


def _targets(labels_N: Tensor, classes: int) -> Tensor:
    return F.one_hot(labels_N, classes) - 1 / classes


def _judged(labels_N: Tensor) -> Tensor:
    """A class's only image cannot be recognised once it is left out, so it is not judged."""
    has_company = labels_N.bincount()[labels_N] > 1
    return has_company if has_company.any() else ~has_company


def _loss(kernel: Kernel) -> float:
    return kernel.loss
