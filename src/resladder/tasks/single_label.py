"""Each image is of exactly one class."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from resladder.tasks.calibration import Calibration

_GAINS = 0.5, 256.0


@dataclass(frozen=True)
class SingleLabel:
    """A label is a class's index. Every class counts alike, however many images it has."""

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
        """Each image's weighted cross-entropy.

        Labels are smoothed by Laplace's rule, so that a few right answers do not give certainty.
        """
        smoothing = 1 / (len(labels_N) + 2)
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
        from scipy.optimize import minimize  # It takes long to import, and prediction needs none.

        log_sizes_K = fitted_N.bincount(minlength=self.classes).clamp(min=1).log()
        correction_K = log_sizes_K.mean() - log_sizes_K

        @torch.enable_grad()
        def loss_and_gradient(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            free = torch.tensor(point, dtype=torch.float32, requires_grad=True)
            loss = self.losses(free[0].exp() * scores_NK + free[1] * correction_K, labels_N).mean()
            return loss.item(), torch.autograd.grad(loss, free)[0].double().numpy()

        bounds = [tuple(np.log(_GAINS)), (0.0, 1.0)]
        best = minimize(loss_and_gradient, [2.0, 0.25], jac=True, bounds=bounds, tol=1e-4)
        return Calibration(float(np.exp(best.x[0])), float(best.x[1]) * correction_K)

    def tuned(self, logits_NK: Tensor, labels_N: Tensor) -> Self:
        """The likeliest class is the answer, so there is no threshold to choose."""
        return self
