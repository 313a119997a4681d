"""Weighted ridge regression that streams over its rows, and leaves groups out in closed form."""

from collections.abc import Callable

import torch
from torch import Tensor

from resladder.heads.features import Features
from resladder.heads.kernels import groups_by_size
from resladder.models.kernels.onednn import product
from resladder.tasks import Task

_JITTER = 1e-3
_LEAST_FREEDOM = 1e-5
"""Keeps rounding from making a group's system singular."""


class Ridge:
    """The regression of a task's targets on `expand`ed features, for any penalty.

    The weights are confined to the span of the first `rank` rows (Nyström's method), which loses
    nothing if there are no more. Memory depends on the rank and on the number of `kept` rows, which
    are those that can be left out later.
    """

    def __init__(
        self,
        train: Features,
        task: Task,
        expand: Callable[[Tensor], Tensor],
        rank: int,
        kept_N: Tensor,
    ) -> None:
        self._span_RP = torch.cat([expand(block.read()) for block in train[:rank].blocks()])
        among_RR = product(self._span_RP, self._span_RP.T)
        jitter_RR = _JITTER * torch.eye(len(among_RR), dtype=torch.double)
        upper_RR = torch.linalg.cholesky(among_RR + jitter_RR, upper=True).float()

        weights_N1, kept, start = task.weights(train.labels_N)[:, None], [], 0
        gram_RR, moments_RK = torch.zeros_like(among_RR), torch.zeros(len(among_RR), task.classes)
        for block in train.blocks():
            rows = slice(start, start := start + len(block))
            is_in_span = rows.stop <= len(among_RR)
            products_BR = (
                among_RR[rows] if is_in_span else product(expand(block.read()), self._span_RP.T)
            )
            # Coordinates in an orthonormal basis of the span, in which the penalty is uniform.
            basis_BR = torch.linalg.solve_triangular(upper_RR, products_BR, upper=True, left=False)
            weighted_RB = (weights_N1[rows] * basis_BR).T
            gram_RR += product(weighted_RB, basis_BR)
            moments_RK.addmm_(weighted_RB, task.targets(block.labels_N))
            kept.append(basis_BR[kept_N[rows]])

        # Turned so that the Gram matrix is diagonal, every penalty costs one division.
        strengths_R: Tensor
        rotation_RR: Tensor
        strengths_R, rotation_RR = torch.linalg.eigh(gram_RR)
        self._strengths_R, self._moments_RK = strengths_R.clamp(min=0), rotation_RR.T @ moments_RK
        self._upper_RR, self._rotation_RR = upper_RR, rotation_RR
        self._basis_JR, self._weights_J1 = product(torch.cat(kept), rotation_RR), weights_N1[kept_N]
        self._targets_JK = task.targets(train.labels_N[kept_N])

    def weights(self, penalty: float) -> Tensor:
        """P×K, such that the scores are `expand(features) @ weights`."""
        solution_RK = self._rotation_RR @ self._solution(penalty)
        mix_RK: Tensor = torch.linalg.solve_triangular(self._upper_RR, solution_RK, upper=True)
        return self._span_RP.T @ mix_RK

    def left_out(self, penalty: float, groups_J: Tensor) -> Tensor:
        """The scores of the kept rows, each from a fit without its group."""
        errors_JK = self._targets_JK - self._basis_JR @ self._solution(penalty)
        scaled_JR = self._basis_JR / (self._strengths_R + penalty).sqrt()
        for rows_GS in groups_by_size(groups_J):
            own_GSR, errors_GSK = scaled_JR[rows_GS], errors_JK[rows_GS]
            weighted_GRS = (self._weights_J1[rows_GS] * own_GSR).mT
            # A group's held-out errors are (I − H)⁻¹ times its errors, where H = own @ weighted.
            if own_GSR.shape[1] <= own_GSR.shape[2]:
                errors_JK[rows_GS] = _undo(own_GSR @ weighted_GRS, errors_GSK)
            else:  # The same by Woodbury's identity, in a smaller system.
                pull_GRK = _undo(weighted_GRS @ own_GSR, weighted_GRS @ errors_GSK)
                errors_JK[rows_GS] = errors_GSK + own_GSR @ pull_GRK
        return self._targets_JK - errors_JK

    def _solution(self, penalty: float) -> Tensor:
        return self._moments_RK / (self._strengths_R + penalty)[:, None]


class Ridges:
    """A `Ridge` for each part of a task, so that a label is fitted only where it is known."""

    def __init__(
        self,
        train: Features,
        task: Task,
        expand: Callable[[Tensor], Tensor],
        rank: int,
        kept_N: Tensor,
    ) -> None:
        columns, parts = zip(*task.parts(), strict=True)
        self._ridges = [Ridge(train, part, expand, rank, kept_N) for part in parts]
        self._order_K = torch.cat(columns).argsort()

    def weights(self, penalty: float) -> Tensor:
        return self._joined([ridge.weights(penalty) for ridge in self._ridges])

    def left_out(self, penalty: float, groups_J: Tensor) -> Tensor:
        return self._joined([ridge.left_out(penalty, groups_J) for ridge in self._ridges])

    def _joined(self, parts: list[Tensor]) -> Tensor:
        return torch.cat(parts, 1)[:, self._order_K]


def _undo(influence_GSS: Tensor, errors_GSK: Tensor) -> Tensor:
    freedom_GSS = (1 + _LEAST_FREEDOM) * torch.eye(influence_GSS.shape[1]) - influence_GSS
    solved: Tensor = torch.linalg.solve(freedom_GSS, errors_GSK)
    return solved
