"""Each image has any number of labels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from resladder.labels.decisions import USUAL_THRESHOLD, Curve, certainty, chosen_thresholds
from resladder.labels.sets import UNKNOWN, LabelSets, strata, truths
from resladder.tasks.calibration import Calibration

WRONG = -2
"""The guess for an image whose labels were not all found, or that was given another."""
_NO_WEIGHT = 1e-6
_LEAST_GAIN, _USUAL_GAIN, _GAIN_SPREAD = 0.5, 8.0, 8.0
"""The gain of a label with few images stays near the usual one."""
_NEWTON_STEPS = 12


@dataclass(frozen=True)
class MultiLabel:
    """An image's label is the index of its set in `label_sets`. Each label is decided alone.

    A label that an image was never checked for counts in no loss and no figure.
    """

    classes: int
    label_sets: LabelSets
    thresholds: tuple[float, ...]
    """The confidence from which each label is given."""
    _copies: dict[torch.device, Tensor] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def of(cls, classes: int, sets: LabelSets, thresholds: tuple[float, ...] | None = None) -> Self:
        return cls(classes, sets, thresholds or (USUAL_THRESHOLD,) * classes)

    def truths(self, labels_N: Tensor) -> Tensor:
        """N×K: one for a label that an image has, zero for one that it lacks, or `UNKNOWN`."""
        if (device := labels_N.device) not in self._copies:
            self._copies[device] = self._truths_SK.to(device)
        return self._copies[device][labels_N]

    def strata(self, labels_N: Tensor) -> Tensor:
        """The class that samples count each image under: its rarest label."""
        return self._strata_S[labels_N]

    def parts(self) -> Iterator[tuple[Tensor, "MultiLabel"]]:
        """The columns of the labels that are known for the same images, each with its own task."""
        kinds_K = (self._truths_SK == UNKNOWN).unique(dim=1, return_inverse=True)[1]
        for kind in kinds_K.unique():
            columns = (kinds_K == kind).nonzero()[:, 0]
            sets = tuple(each.among(columns.tolist()) for each in self.label_sets)
            yield (
                columns,
                MultiLabel(len(columns), sets, tuple(self.thresholds[at] for at in columns)),
            )

    def targets(self, labels_N: Tensor) -> Tensor:
        """The N×K values that a least-squares head is fitted to."""
        truths_NK = self.truths(labels_N)
        return torch.where(truths_NK == UNKNOWN, 0, truths_NK - self._prevalence_K)

    def weights(self, labels_N: Tensor) -> Tensor:
        """N weights for that fit. An image of which no label is known has next to none."""
        return torch.where((self.truths(labels_N) == UNKNOWN).all(1), _NO_WEIGHT, 1.0)

    def shares(self, labels_N: Tensor) -> Tensor:
        """N weights with a mean of one, under which a sample is like the source.

        A sample that is even over the strata has far more of the rare labels than new images do.
        """
        strata_N = self.strata(labels_N)
        offered_K = self._strata_S.bincount(self._images_S).clamp(min=1)
        shares_N = offered_K[strata_N] / strata_N.bincount()[strata_N]
        return shares_N / shares_N.mean()

    def losses(self, logits_NK: Tensor, labels_N: Tensor) -> Tensor:
        """Each image's weighted binary cross-entropy, summed over its labels."""
        truths_NK = self.truths(labels_N)
        losses_NK = F.binary_cross_entropy_with_logits(logits_NK, truths_NK, reduction="none")
        return (losses_NK * (truths_NK != UNKNOWN)).sum(1) * self.shares(labels_N)

    def training_loss(self, logits_NK: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        """The mean that gradient descent lowers. `targets` is N labels, or N×K blends of truths.

        It is scaled so that its gradient is about as long as that of a single label's loss.
        """
        truths_NK = self.truths(targets) if targets.ndim == 1 else targets
        smoothed_NK = (1 - smoothing) * truths_NK + smoothing / self.classes
        return F.binary_cross_entropy_with_logits(logits_NK, smoothed_NK) * math.sqrt(self.classes)

    def confidences(self, logits_NK: Tensor) -> Tensor:
        return logits_NK.sigmoid()

    def logits(self, confidences_NK: Tensor) -> Tensor:
        return confidences_NK.logit(1e-7)

    def certainty(self, logits_NK: Tensor) -> Tensor:
        """The chance that each image's whole answer is right."""
        return torch.from_numpy(certainty(logits_NK.sigmoid().numpy(), self.thresholds))

    def decide(self, logits_NK: Tensor) -> Tensor:
        """N×K: whether each image is given each label."""
        return logits_NK.sigmoid() >= logits_NK.new_tensor(self.thresholds)

    given = decide

    def is_right(self, logits_NK: Tensor, labels_N: Tensor) -> Tensor:
        """Whether an image is given all its labels, and no other."""
        return ((self.decide(logits_NK).float() - self.truths(labels_N)).abs() < 1).all(1)

    def guesses(self, logits_NK: Tensor, labels_N: Tensor) -> Tensor:
        """Each image's own label if its answer is right, and else `WRONG`."""
        return torch.where(self.is_right(logits_NK, labels_N), labels_N, WRONG)

    def margins(self, logits_NK: Tensor) -> Tensor:
        """How far each image's logits are from giving another answer."""
        return (logits_NK - self.logits(logits_NK.new_tensor(self.thresholds))).abs().amin(1)

    def score(self, logits_NK: Tensor, labels_N: Tensor) -> float:
        """Mean average precision."""
        curves = filter(None, self._curves(logits_NK.cpu(), labels_N.cpu()))
        return fmean([curve.average_precision for curve in curves] or [0.0])

    def can_judge(self, labels_N: Tensor, groups_N: Tensor) -> Tensor:
        """Every image can be, once there is a second group."""
        return torch.full_like(labels_N, len(groups_N.unique()) > 1, dtype=torch.bool)

    def calibrate(self, scores_NK: Tensor, labels_N: Tensor, fitted_N: Tensor) -> Calibration:
        """Each label's gain and bias, by Platt's method. The scores are of held-out images."""
        truths_NK, scores_NK = self.truths(labels_N).double(), scores_NK.double()
        weights_NK = self.shares(labels_N)[:, None] * (truths_NK != UNKNOWN)
        # Smoothed by Laplace's rule, so that a few right answers do not give certainty.
        has_K, lacks_K = ((truths_NK == truth).sum(0) for truth in (1, 0))
        aims_NK = torch.where(truths_NK == 1, (has_K + 1) / (has_K + 2), 1 / (lacks_K + 2))
        gain_K, bias_K = torch.zeros(2, self.classes, dtype=torch.double)
        for _ in range(_NEWTON_STEPS):
            said_NK = (gain_K * scores_NK + bias_K).sigmoid()
            errors_NK = weights_NK * (said_NK - aims_NK)
            bends_NK = weights_NK * said_NK * (1 - said_NK) + 1e-9
            centre_K = (bends_NK * scores_NK).sum(0) / bends_NK.sum(0)
            centred_NK = scores_NK - centre_K
            slope_K = (errors_NK * centred_NK).sum(0) + (gain_K - _USUAL_GAIN) / _GAIN_SPREAD**2
            bend_K = (bends_NK * centred_NK.square()).sum(0) + 1 / _GAIN_SPREAD**2
            change_K = (gain_K - slope_K / bend_K).clamp(min=_LEAST_GAIN) - gain_K
            shift_K = (errors_NK.sum(0) / bends_NK.sum(0)).clamp(-2, 2)
            gain_K, bias_K = gain_K + change_K, bias_K - shift_K - change_K * centre_K
        return Calibration(gain_K.float(), bias_K.float())

    def lean(self, logits_NK: Tensor, labels_N: Tensor, usual_N: Tensor) -> Tensor:
        """No bias, since calibration has allowed for how common each label is."""
        return torch.zeros(self.classes)

    def tuned(self, logits_NK: Tensor, labels_N: Tensor) -> Self:
        """With the thresholds that suit these held-out images."""
        curves = self._curves(logits_NK.cpu(), labels_N.cpu())
        return replace(self, thresholds=chosen_thresholds(curves))

    def _curves(self, logits_NK: Tensor, labels_N: Tensor) -> list[Curve | None]:
        truths_KN, shares_N = self.truths(labels_N).T.numpy(), self.shares(labels_N).numpy()
        return [
            Curve.of(logits_N, truths_N == 1, shares_N * (truths_N != UNKNOWN))
            for logits_N, truths_N in zip(logits_NK.float().T.numpy(), truths_KN, strict=True)
        ]

    @cached_property
    def _truths_SK(self) -> Tensor:
        return torch.from_numpy(truths(self.label_sets, self.classes))

    @cached_property
    def _strata_S(self) -> Tensor:
        return torch.from_numpy(strata(self.label_sets, self.classes))

    @cached_property
    def _images_S(self) -> Tensor:
        return torch.tensor([each.images for each in self.label_sets], dtype=torch.float32)

    @cached_property
    def _prevalence_K(self) -> Tensor:
        has_K = self._images_S @ (self._truths_SK == 1).float()
        return has_K / (self._images_S @ (self._truths_SK != UNKNOWN).float()).clamp(min=1)
