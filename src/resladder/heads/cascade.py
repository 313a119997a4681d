"""Giving a head a quick one, which answers the easy images from a cheaper net's features alone."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from resladder.heads.features import Features, Role
from resladder.heads.fitting import FittedHead, fit_head
from resladder.models.head import CascadeHead
from resladder.tasks import Task

MOST_SPOILED = 0.002
"""The share of images that the quick head may get wrong where the whole one would be right."""
_UNUSUAL_SHARE = 0.1
"""The least familiar images always go on, since they may be of no known class."""
_LEAST_ANSWERED = 0.25


def _may_cascade(task: Task, images: int) -> bool:
    """Too few images cannot show that little is lost. With several labels, few images are easy."""
    return task.label_sets is None and images * MOST_SPOILED >= 1


def fit_cascade(
    train: Features,
    task: Task,
    val: Features | None = None,
    *,
    seed: int = 0,
    names: Mapping[int, str] | None = None,
    partner_depths: int = 0,
) -> FittedHead:
    """`fit_head`, with a quick head on the partner's depths if there are any and that pays."""
    whole = fit_head(train, task, val, seed=seed, names=names, partner_depths=partner_depths)
    return with_cascade(whole, partner_depths, seed=seed, names=names)


@torch.no_grad()
def with_cascade(
    whole: FittedHead, depths: int, *, seed: int = 0, names: Mapping[int, str] | None = None
) -> FittedHead:
    """The head with a quick one on its last `depths` depths, if that can answer enough images.

    Its held-out scores are then those of the two together, so they describe what `predict` gives.
    """
    task, rows = whole.task, whole.judged
    # A trained net is sure of the scenes that it has learned, so they cannot set the bar.
    new_J = ~torch.isin(whole.kin_J, whole.kin_J[rows.column("role") == Role.TRAINED_ON])
    if not (depths and _may_cascade(task, int(new_J.sum()))):
        return whole
    quick = fit_head(rows.last(depths), task, seed=seed, names=names)
    order = quick.judged.places_of(rows.index["identity"])
    logits_JK, kin_logits_JK, familiarities_J = (
        each[order] for each in (quick.logits_JK, quick.kin_logits_JK, quick.familiarities_J)
    )

    least_familiarity = familiarities_J[new_J].quantile(_UNUSUAL_SHARE)
    certainty_J = task.certainty(kin_logits_JK) * (familiarities_J >= least_familiarity)
    is_spoiled_J = task.is_right(whole.kin_logits_JK, rows.labels_N)
    is_spoiled_J &= ~task.is_right(kin_logits_JK, rows.labels_N)
    spoiled_J = is_spoiled_J * task.weights(rows.labels_N)
    least_certainty = _least_certainty(certainty_J[new_J], spoiled_J[new_J])
    if (certainty_J[new_J] > least_certainty).float().mean() < _LEAST_ANSWERED:
        return whole

    head = CascadeHead.of(whole.head, quick.head)
    head.least_certainty.fill_(least_certainty)
    head.least_familiarity.fill_(least_familiarity)
    head.rarity.fill_((1 / whole.familiarities_J - 1).median() / (1 / familiarities_J - 1).median())

    def together(quick_JK: Tensor, whole_JK: Tensor) -> Tensor:
        return quick_JK.where(head.is_easy(quick_JK, familiarities_J)[:, None], whole_JK)

    is_easy_J = head.is_easy(kin_logits_JK, familiarities_J)
    return replace(
        whole,
        head=head,
        logits_JK=together(logits_JK, whole.logits_JK),
        kin_logits_JK=together(kin_logits_JK, whole.kin_logits_JK),
        familiarities_J=head.rescaled(familiarities_J).where(is_easy_J, whole.familiarities_J),
        easy_share=float(is_easy_J[new_J].float().mean()),
    )


def _least_certainty(certainty_J: Tensor, spoiled_J: Tensor) -> float:
    """The lowest bar above which few enough images are spoiled, with one more counted for luck."""
    certainty_J, order = certainty_J.sort(descending=True)
    is_too_many_J = spoiled_J[order].cumsum(0) + 1 > MOST_SPOILED * len(order)
    return float((certainty_J * is_too_many_J).max())
