"""Running a net over a split, and what its answers are worth."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from resladder.training.batches import Examples

_PIXELS_PER_BATCH = 256 * 32 * 32
_NORM_BATCHES = 8


@torch.no_grad()
def apply(function: Callable[[Tensor], Tensor], examples: Examples) -> Tensor:
    """A function of N×C×H×W images, applied to a whole split."""
    batch = max(8, _PIXELS_PER_BATCH // examples.images.shape[1] ** 2)
    return torch.cat([function(images) for images in examples.in_order(batch)])


def scores(net: nn.Module, examples: Examples) -> Tensor:
    """The net's N×K outputs, in float32 and evaluation mode."""
    was_training = net.training
    outputs = apply(net.eval(), examples)
    net.train(was_training)
    return outputs


def top_k(scores_NK: Tensor, labels_N: Tensor, k: int = 1) -> float:
    best = (
        scores_NK.topk(min(k, scores_NK.shape[1])).indices if k > 1 else scores_NK.argmax(1, True)
    )
    return int((best == labels_N[:, None]).sum()) / len(labels_N)


def spaced_sample(examples: Examples, most: int) -> Examples:
    """Evenly spaced examples, which cover all the classes of a split that is sorted by class."""
    count = min(most, len(examples))
    return examples.subset(torch.arange(count) * len(examples) // count)


def summarise(probabilities_NK: Tensor, labels_N: Tensor) -> dict[str, Any]:
    """Accuracy overall and by class, the confusion matrix, and what the confidence is worth."""
    classes = probabilities_NK.shape[1]
    confidence, guesses = probabilities_NK.max(1)
    right = (guesses == labels_N).double()
    confusion = torch.bincount(labels_N * classes + guesses, minlength=classes**2).view(classes, -1)
    totals, hits = confusion.sum(1).tolist(), confusion.diagonal().tolist()

    bins = (confidence * 10).long().clamp(max=9)
    calibration = [
        (
            confidence[bins == b].mean().item(),
            right[bins == b].mean().item(),
            int((bins == b).sum()),
        )
        for b in bins.unique()
    ]
    surest_first = right[confidence.argsort(descending=True, stable=True)]
    return {
        "top1": top_k(probabilities_NK, labels_N),
        "top5": top_k(probabilities_NK, labels_N, 5),
        "per_class": [hit / n if n else None for hit, n in zip(hits, totals, strict=True)],
        # Sparse, since most of a thousand classes are never confused: (true, given, count).
        "confusion": [(i, j, int(confusion[i, j])) for i, j in confusion.nonzero().tolist()],
        "calibration": calibration,
        "calibration_error": sum(abs(c - a) * n for c, a, n in calibration) / len(right),
        "set_aside": [
            (share, surest_first[: max(1, round(len(right) * (1 - share)))].mean().item())
            for share in (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
        ],
    }


@torch.no_grad()
def reestimate_norms(net: nn.Module, examples: Examples) -> None:
    """Batch-norm statistics shift with the images' size, so measure them anew."""
    if any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in net.modules()):
        order = torch.randperm(len(examples), generator=torch.Generator().manual_seed(0))
        batches = [rows for rows in order.split(64)[:_NORM_BATCHES] if len(rows) > 1]
        images = (batch.permute(0, 3, 1, 2) for _, batch in examples.load(batches))
        torch.optim.swa_utils.update_bn(images, net)
