"""Answering "none of these" for an image that is unlike every class."""

from dataclasses import dataclass
from math import ceil
from typing import Self

import torch
from torch import Tensor

from resladder.ensemble.memory import Memory, Role
from resladder.ensemble.model import Ensemble
from resladder.errors import BadInput
from resladder.models.classifier import Classifier
from resladder.models.probe import ProbedClassifier

_MOST_ROWS = 2000
_ITSELF = 0.9999


@dataclass(frozen=True)
class Novelty:
    """An image is unknown if it is less familiar than `threshold`.

    Under a kernel head, familiarity is the similarity to the nearest centre. For any other model
    it is the top confidence, which is the weaker sign.
    """

    threshold: float

    @classmethod
    def rejecting(cls, share: float, familiarities_N: Tensor) -> Self:
        """At most `share` of fresh images like these fall below it, on average (conformal)."""
        if not 0 < share < 1:
            raise BadInput(f"--unknown is a share between 0 and 1, such as 0.05, not {share:g}")
        rank = int(share * (len(familiarities_N) + 1))
        if not rank:
            raise BadInput(
                f"--unknown {share:g} needs {ceil(1 / share) - 1:,} validation images, and the "
                f"model has {len(familiarities_N):,}. Give a larger share"
            )
        return cls(float(familiarities_N.kthvalue(rank).values))

    @torch.no_grad()
    def classify(self, model: Classifier | Ensemble, images_NCHW: Tensor) -> tuple[Tensor, Tensor]:
        """The N×K confidences, and which images are unknown, from one pass of the net."""
        if not isinstance(model, ProbedClassifier):
            confidences_NK = model.confidences(images_NCHW)
            return confidences_NK, confidences_NK.amax(1) < self.threshold
        features_ND = torch.cat(model.body.features(images_NCHW, len(model.probe.widths)), 1)
        is_unknown_N = model.head.similarities(features_ND).amax(1) < self.threshold
        return model.head(features_ND).softmax(1), is_unknown_N


@torch.no_grad()
def left_out_familiarities(model: ProbedClassifier, memory: Memory) -> Tensor:
    """Of kept images that the net was not trained on, or of all if those lack a class."""
    if Role.STAND_IN in memory.roles_N:
        raise BadInput(
            "--unknown needs features of every class's images, and this model knows some classes "
            "from a net's last layer alone"
        )
    rows = memory[memory.roles_N == Role.UNSEEN]
    if len(rows.labels_N.unique()) < len(model.blueprint.classes):
        rows = memory[memory.roles_N != Role.TEST]
    sample = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:_MOST_ROWS]
    similarities_NM = model.head.similarities(rows[sample].features.values_ND)
    return similarities_NM.masked_fill(similarities_NM > _ITSELF, 0).amax(1)
