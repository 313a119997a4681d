"""Each image is of exactly one class."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from resladder.tasks.calibration import Calibration

_GAINS, _USUAL_GAIN = (0.5, 256.0), 8.0
_MOST_STEPS, _SETTLED = 30, 2e-3
_MOST_RECALL_LOST, _LEANS = 0.05, 20


@dataclass(frozen=True)
class SingleLabel:
    """A label is a class's index. In a fit every class counts alike, whatever its size."""

    classes: int
    label_sets = None
    thresholds = None

    def truths(self, labels_N: Tensor) -> Tensor:
        """N×K: one for an image's class, and zero for the others."""
        truths_NK = torch.zeros(len(labels_N), self.classes, device=labels_N.device)
        return truths_NK.scatter_(1, labels_N[:, None], 1)

    def strata(self, labels_N: Tensor) -> Tensor:
        """The class that samples count each image under."""
        return labels_N

    def parts(self) -> Iterator[tuple[Tensor, Self]]:
        """The columns that one least-squares fit can serve, each with its own task."""
        yield torch.arange(self.classes), self

    def targets(self, labels_N: Tensor) -> Tensor:
        """The N×K values that a least-squares head is fitted to."""
        return F.one_hot(labels_N, self.classes) - 1 / self.classes

    def weights(self, labels_N: Tensor) -> Tensor:
        """N weights with a mean of one, that give every class the same total."""
        counts_K = labels_N.bincount()
        return len(labels_N) / (counts_K[labels_N] * counts_K.count_nonzero())

    def losses(self, logits_NK: Tensor, labels_N: Tensor) -> Tensor:
        """Each image's weighted cross-entropy, with smoothed labels."""
        smoothing = _smoothing(labels_N)
        losses_N = F.cross_entropy(logits_NK, labels_N, reduction="none", label_smoothing=smoothing)
        return losses_N * self.weights(labels_N)

    def training_loss(self, logits_NK: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        """The mean that gradient descent lowers. `targets` is N labels, or N×K blends of them."""
        return F.cross_entropy(logits_NK, targets, label_smoothing=smoothing)

    def confidences(self, logits_NK: Tensor) -> Tensor:
        return logits_NK.softmax(1)

    def logits(self, confidences_NK: Tensor) -> Tensor:
        return confidences_NK.clamp(min=1e-30).log()

    def certainty(self, logits_NK: Tensor) -> Tensor:
        """The chance that each image's answer is right."""
        return self.confidences(logits_NK).amax(1)

    def decide(self, logits_NK: Tensor) -> Tensor:
        """Each image's label."""
        return logits_NK.argmax(1)

    def given(self, logits_NK: Tensor) -> Tensor:
        """N×K: whether each image is given each class."""
        return self.truths(self.decide(logits_NK)).bool()

    def is_right(self, logits_NK: Tensor, labels_N: Tensor) -> Tensor:
        return self.decide(logits_NK) == labels_N

    def guesses(self, logits_NK: Tensor, labels_N: Tensor) -> Tensor:
        """A number for each image, which equals its label if its answer is right."""
        return self.decide(logits_NK)

    def margins(self, logits_NK: Tensor) -> Tensor:
        """How far each image's logits are from giving another answer."""
        best_N2 = logits_NK.topk(min(2, self.classes)).values
        return best_N2[:, 0] - best_N2[:, -1]

    def score(self, logits_NK: Tensor, labels_N: Tensor) -> float:
        """Balanced accuracy."""
        return float((self.is_right(logits_NK, labels_N) * self.weights(labels_N)).mean())

    def can_judge(self, labels_N: Tensor, groups_N: Tensor) -> Tensor:
        """Which images still have their class in the training set once their group is left out."""
        pairs_P2 = torch.stack([labels_N, groups_N], 1).unique(dim=0)
        groups_K = torch.bincount(pairs_P2[:, 0], minlength=self.classes)
        return groups_K[labels_N] > 1

    def calibrate(self, scores_NK: Tensor, labels_N: Tensor, fitted_N: Tensor) -> Calibration:
        """The temperature, and the correction for class sizes, that give the least loss.

        The scores are of held-out images. `fitted_N` holds the labels that the head was fitted to.
        """
        log_sizes_K = fitted_N.bincount(minlength=self.classes).clamp(min=1).log()
        correction_K = log_sizes_K.mean() - log_sizes_K
        weights_N, smoothing = self.weights(labels_N), _smoothing(labels_N)
        aims_NK = (1 - smoothing) * self.truths(labels_N) + smoothing / self.classes

        def newton_step(along_NK: Tensor) -> float:
            """The change in one term's factor that would bring the loss's slope to zero."""
            said_NK = (gain * scores_NK + share * correction_K).softmax(1)
            centred_NK = along_NK - (said_NK * along_NK).sum(1, keepdim=True)
            slope = -weights_N @ (aims_NK * centred_NK).sum(1)
            bend = weights_N @ (said_NK * centred_NK.square()).sum(1)
            return float(-slope / bend.clamp(min=1e-12))

        gain, share = _USUAL_GAIN, 0.25
        for _ in range(_MOST_STEPS):
            earlier = gain, share
            gain = float(
                np.clip(np.clip(gain + newton_step(scores_NK), gain / 2, 2 * gain), *_GAINS)
            )
            if correction_K.std(correction=0) > 0:
                share = float(
                    np.clip(share + np.clip(newton_step(correction_K), -0.25, 0.25), 0, 1)
                )
            if np.allclose(earlier, (gain, share), rtol=_SETTLED, atol=_SETTLED):
                break
        return Calibration(gain, share * correction_K)

    def lean(self, logits_NK: Tensor, labels_N: Tensor, usual_N: Tensor) -> Tensor:
        """K biases towards the classes that are common in `usual_N`, which raise top-1.

        They follow the classes' sizes until one would lose too much recall. That is judged by the
        held-out images' confidences, since a rare class has too few labels to judge by.
        """
        sizes_K = usual_N.bincount(minlength=self.classes)
        whole_K = (sizes_K.log() - sizes_K[sizes_K > 0].log().mean()).where(sizes_K > 0, 0)
        masses_NK = F.normalize(self.weights(labels_N)[:, None] * logits_NK.softmax(1), 1, dim=0)

        def recalls(bias_K: Tensor) -> Tensor:
            return (masses_NK * self.given(logits_NK + bias_K)).sum(0)

        least_K = recalls(0 * whole_K) - _MOST_RECALL_LOST
        biases = (whole_K * (step / _LEANS) for step in range(_LEANS, -1, -1))
        return next(bias_K for bias_K in biases if not (recalls(bias_K) < least_K).any())

    def tuned(self, logits_NK: Tensor, labels_N: Tensor) -> Self:
        """The likeliest class is the answer, so there is no threshold to choose."""
        return self


def _smoothing(labels_N: Tensor) -> float:
    """By Laplace's rule, so that a few right answers do not give certainty."""
    return 1 / (len(labels_N) + 2)
