"""How an ensemble's accuracy moved as it learned, worked out by replaying it on a test set."""

from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from resladder.ensemble.model import Ensemble
from resladder.training.batches import Examples
from resladder.training.scoring import apply


def learning_curves(ensemble: Ensemble, test: Examples) -> dict[str, Any]:
    """The test labels index the ensemble's classes, and then any that it has never seen.

    matrix[i][j] is the accuracy after batch i on the test images of batch j's classes.
    Forgetting is the mean fall of each earlier column from its best to its last value.
    """
    moments = ensemble.moments()
    classes, batches = ensemble.blueprint.classes, ensemble.blueprint.batches

    def guesses(images: Tensor) -> Tensor:
        return torch.stack([scores.argmax(1) for scores in ensemble.replay(images, moments)], 1)

    right_NM = (apply(guesses, test) == test.labels_N[:, None]).cpu().double()
    batch_ends = list({batch: at for at, (batch, _) in enumerate(moments)}.values())
    columns: list[list[Any]] = []
    for learned in batches:
        own = test.labels_N.new_tensor([classes.index(name) for name in learned.counts])
        rows = right_NM[torch.isin(test.labels_N, own).cpu()]
        columns.append(rows[:, batch_ends].mean(0).tolist() if len(rows) else [None] * len(batches))
    falls = [max(c[j:-1]) - c[-1] for j, c in enumerate(columns[:-1]) if c[-1] is not None]
    accuracies = right_NM.mean(0).tolist()
    return {
        "after_member": [
            (b + 1, n, top1) for (b, n), top1 in zip(moments, accuracies, strict=True)
        ],
        "after_batch": [accuracies[at] for at in batch_ends],
        "matrix": [list(row) for row in zip(*columns, strict=True)],
        "forgetting": fmean(falls) if falls else None,
    }
