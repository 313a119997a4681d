"""Writing a fitted head's model, with its kept features and its scores."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from resladder.data.database import StoredDataset
from resladder.heads.extraction import Extractor
from resladder.heads.features import Features, Role
from resladder.heads.fitting import FittedHead, apply_head, with_guesses
from resladder.models.probe import ProbedClassifier
from resladder.runtime import bundle, files
from resladder.runtime.context import Context
from resladder.runtime.extraction import labelled
from resladder.runtime.kept_features import KEPT
from resladder.tasks import Task


def save(
    context: Context,
    extractor: Extractor,
    fitted: FittedHead,
    rows: Features,
    classes: tuple[str, ...],
    *,
    bfloat16: bool,
) -> Features:
    """Gives the kept rows, which are `rows` with the head's held-out guesses."""
    net, head = extractor.net, fitted.head
    model = ProbedClassifier.assemble(net, head, rows.widths, classes, bfloat16=bfloat16)
    model.take_on(fitted.task)
    bundle.save_model(model, context)
    if scores := bundle.HeldOut.of(fitted):
        scores.save(context.out)
    kept = with_guesses(rows, fitted)
    kept.save(context.out / KEPT)
    return kept


def save_scores(
    context: Context, stored: StoredDataset, table: Features, fitted: FittedHead, *, bfloat16: bool
) -> None:
    """The model's answers for the dataset, which spare the evaluate stage from running the net.

    A training image has its held-out answer, or NaN if it has none, and one for checking its label.
    Test answers from bfloat16 are kept apart, since their close calls must be made again.
    """
    task = fitted.task
    for split, count in stored.description.counts.items():
        if not 0 < count * task.classes <= files.MOST_SAVED_SCORES:
            continue
        if split == "train":
            is_unseen_J = fitted.judged.column("role") == Role.UNSEEN
            places = fitted.judged[is_unseen_J].places_of(stored.identities(split))
            none_1K = torch.full((1, task.classes), np.nan)
            for name, logits_JK in ("train", fitted.logits_JK), ("label", fitted.label_logits_JK):
                scores_JK = torch.cat([task.confidences(logits_JK[is_unseen_J]), none_1K])
                files.save_scores(scores_JK[places], name, context.out)
        elif len(rows := labelled(table, stored, split)) == count:
            name = "rounded" if bfloat16 and split == "test" else split
            files.save_scores(task.confidences(apply_head(fitted.head, rows)), name, context.out)


def cross_validation(fitted: FittedHead, all_labels_N: Tensor, task: Task) -> dict[str, Any]:
    """Top-1 with groups, and then scenes, left out. Empty if no image can be judged fairly.

    The judged rows may be a sample, so classes count as often as they occur in `all_labels_N`.
    """
    labels_J, groups_J = fitted.judged.labels_N, fitted.judged.groups_N
    fair_J = task.can_judge(labels_J, groups_J) & (fitted.judged.column("role") == Role.UNSEEN)
    if not fair_J.any():
        return {}
    labels_N, groups_N = labels_J[fair_J], groups_J[fair_J].unique(return_inverse=True)[1]
    strata_N = task.strata(labels_N)
    sizes_K = task.strata(all_labels_N).bincount(minlength=task.classes + 1)
    shares_N = (sizes_K[strata_N] / strata_N.bincount()[strata_N]).double()
    shares_N /= shares_N.sum()
    right_N, kin_right_N = (
        fitted.task.is_right(logits_JK[fair_J], labels_N).double()
        for logits_JK in (fitted.logits_JK, fitted.kin_logits_JK)
    )
    top1, kin_top1 = (min(1.0, float(shares_N @ each_N)) for each_N in (right_N, kin_right_N))
    ranking = {"mean_average_precision": task.score(fitted.logits_JK[fair_J], labels_N)}
    return (ranking if task.label_sets else {}) | {
        "top1": top1,
        "kin_top1": kin_top1,
        "variance": float(groups_N.bincount(shares_N * (right_N - top1)).square().sum()),
        "images": len(labels_N),
        "groups": len(groups_N.unique()),
        "kin_groups": len(fitted.kin_J[fair_J].unique()),
    }


def names(stored: StoredDataset) -> dict[int, str]:
    """The training images' paths, by their identities."""
    return dict(zip(stored.identities("train").tolist(), stored.names("train") or (), strict=False))
