"""Turning held-out scores into probabilities, and judging them with every class counted alike."""

from dataclasses import dataclass
from itertools import product

import torch.nn.functional as F
from torch import Tensor

_GAINS = [2 ** (step / 3) for step in range(-3, 19)]
_PRIOR_SHARES = (0.0, 0.25, 0.5, 1.0)
_MOST_SCORES = 100_000


@dataclass(frozen=True)
class Calibration:
    """The logits are `gain * scores + bias_K`."""

    gain: float
    bias_K: Tensor
    loss: float
    """Their cross-entropy, as a mean over the classes."""


def class_weights(labels_N: Tensor) -> Tensor:
    """N weights with a mean of one, that give every class the same total."""
    counts_K = labels_N.bincount()
    return len(labels_N) / (counts_K[labels_N] * counts_K.count_nonzero())


def balanced_accuracy(scores_NK: Tensor, labels_N: Tensor) -> float:
    return float(((scores_NK.argmax(1) == labels_N) * class_weights(labels_N)).mean())


def calibrate(scores_NK: Tensor, labels_N: Tensor, counts_K: Tensor) -> Calibration:
    """The temperature, and the correction for the training set's `counts_K`, that fit best.

    Labels are smoothed by Laplace's rule, or a few images that are all right would give certainty.
    """
    rows = max(len(counts_K), _MOST_SCORES // len(counts_K))
    scores_NK, labels_N = scores_NK[:rows], labels_N[:rows]
    weights_N, smoothing = class_weights(labels_N), 1 / (len(labels_N) + 2)
    log_prior_K = counts_K.clamp(min=1).log()
    log_prior_K = log_prior_K - log_prior_K.mean()

    def tried(gain: float, share: float) -> Calibration:
        bias_K = -share * log_prior_K
        losses_N = F.cross_entropy(
            gain * scores_NK + bias_K, labels_N, reduction="none", label_smoothing=smoothing
        )
        return Calibration(gain, bias_K, float((losses_N * weights_N).mean()))

    shares = _PRIOR_SHARES if log_prior_K.abs().max() > 0.01 else (0.0,)
    return min((tried(*pair) for pair in product(_GAINS, shares)), key=lambda found: found.loss)
