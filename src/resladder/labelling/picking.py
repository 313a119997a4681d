"""Which of a pool's images are most worth labelling, by the model's doubt and by their spread."""

import torch
import torch.nn.functional as F
from torch import Tensor

from resladder.models.head import squared_distances

_DOUBTED = 4
"""A batch is spread over this many times as many of the most doubtful images."""
_DIRECTIONS, _ROUNDS = 64, 15


def pick(values_ND: Tensor, margins_N: Tensor | None, count: int, seed: int = 0) -> Tensor:
    """`count` distinct rows: the most typical of each cluster, those of large clusters first.

    With a model's `margins_N`, only the most doubtful rows are clustered. They alone would be
    much alike, so one label would teach as much as ten.
    """
    rows = torch.arange(len(values_ND))
    if margins_N is not None:
        rows = margins_N.argsort(stable=True)[: _DOUBTED * count]
    if len(rows) <= count:
        return rows
    generator = torch.Generator().manual_seed(seed)
    points_MR = _compressed(values_ND[rows].float(), generator)
    centres_CR, sizes_C = _clusters(points_MR, count, generator)
    is_taken_M, picked = torch.zeros(len(rows), dtype=torch.bool), []
    for centre_1R in centres_CR[sizes_C.argsort(descending=True, stable=True)].split(1):
        distances_M = squared_distances(points_MR, centre_1R)[:, 0]
        picked.append(int(distances_M.masked_fill(is_taken_M, torch.inf).argmin()))
        is_taken_M[picked[-1]] = True
    return rows[picked]


def _compressed(values_ND: Tensor, generator: torch.Generator) -> Tensor:
    """Unit vectors in about the leading directions, found by two steps of power iteration."""
    centred_ND = values_ND - values_ND.mean(0)
    basis_DR = torch.randn(values_ND.shape[1], _DIRECTIONS, generator=generator)
    for _ in range(2):
        basis_DR = torch.linalg.qr(centred_ND.T @ (centred_ND @ basis_DR)).Q
    return F.normalize(centred_ND @ basis_DR)


def _clusters(points_MR: Tensor, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The centres and sizes of k-means, from a k-means++ start."""
    centres, nearest_M = [], torch.full((len(points_MR),), 4.0)
    for _ in range(count):
        centres.append(points_MR[torch.multinomial(nearest_M + 1e-9, 1, generator=generator)])
        nearest_M = nearest_M.minimum(squared_distances(points_MR, centres[-1])[:, 0])
    centres_CR = torch.cat(centres)
    for _ in range(_ROUNDS):
        own_M = torch.cat(
            [squared_distances(b, centres_CR).argmin(1) for b in points_MR.split(4096)]
        )
        sizes_C = own_M.bincount(minlength=count)
        sums_CR = torch.zeros_like(centres_CR).index_add_(0, own_M, points_MR)
        centres_CR = torch.where(sizes_C[:, None] > 0, sums_CR / sizes_C[:, None], centres_CR)
    return centres_CR, sizes_C
