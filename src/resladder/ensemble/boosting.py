"""Learn++'s loop over one batch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from resladder.experiment.arms import Learner

Member = TypeVar("Member")
SMALLEST_ERROR = 1e-6


@dataclass
class Composite(Generic[Member]):
    members: list[Member] = field(default_factory=list)
    member_weights: list[float] = field(default_factory=list)
    """log(1/β) of each member."""
    weights: list[float] = field(default_factory=list)
    """log(1/B) of the composite, as it stood after each member."""
    discarded: int = 0


def draw(distribution_N: Tensor, count: int) -> Tensor:
    """Indices in proportion to a distribution, each within one of its expected number of times."""
    points = (torch.arange(count) + torch.rand((), dtype=torch.float64)) / count
    return torch.searchsorted(distribution_N.cumsum(0), points).clamp(max=len(distribution_N) - 1)


def boost(
    labels_N: Tensor, learner: Learner, train: Callable[[Tensor], tuple[Member, Tensor]]
) -> Composite[Member]:
    """`train` takes a distribution over the batch, and gives a member and its N guesses.

    Stops early once more than `learner.redraws` members have been discarded.
    """
    composite: Composite[Member] = Composite()
    weights_N = torch.ones(len(labels_N), dtype=torch.float64)
    votes_NK = torch.zeros(len(labels_N), int(labels_N.max()) + 1, dtype=torch.float64)
    while len(composite.members) < learner.members and composite.discarded <= learner.redraws:
        distribution = weights_N / weights_N.sum()
        member, guesses = train(distribution)
        error = float(distribution[guesses != labels_N].sum())
        if error > 0.5:
            composite.discarded += 1
            continue
        new_votes = votes_NK + _log_odds(error) * F.one_hot(guesses, votes_NK.shape[1])
        right = new_votes.argmax(1) == labels_N
        composite_error = float(distribution[~right].sum())
        # Reweighting leaves the last composite at exactly ½, which rounding must not tip over.
        if composite_error > 0.5 + 1e-9:
            composite.discarded += 1
            continue
        votes_NK = new_votes
        weights_N = torch.where(
            right, distribution * math.exp(-_log_odds(composite_error)), distribution
        )
        composite.members.append(member)
        composite.member_weights.append(_log_odds(error))
        composite.weights.append(_log_odds(composite_error))
    return composite


def _log_odds(error: float) -> float:
    """log(1/β), where β = error / (1 − error). It is finite and positive."""
    error = min(max(error, SMALLEST_ERROR), 0.5 - SMALLEST_ERROR)
    return math.log((1 - error) / error)
