"""A net of any family under a kernel head. This is what `resladder train` makes."""

from typing import Self

import torch
from torch import Tensor, nn

from resladder.models.classifier import Blueprint, Classifier, Probe, build_classifier


def squared_distances(points_ND: Tensor, centres_MD: Tensor) -> Tensor:
    lengths_NM = points_ND.square().sum(1, keepdim=True) + centres_MD.square().sum(1)
    return torch.addmm(lengths_NM, points_ND, centres_MD.T, alpha=-2).clamp(min=0)


class KernelHead(nn.Module):
    """Logits that are a weighted sum of Gaussian bumps, one around each centre."""

    offset_D: Tensor
    scale_D: Tensor
    centres_MD: Tensor
    weight_MK: Tensor
    bias_K: Tensor

    def __init__(self, width: int, centres: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("offset_D", torch.zeros(width))
        self.register_buffer("scale_D", torch.ones(width))
        self.register_buffer("centres_MD", torch.zeros(centres, width))
        self.register_buffer("weight_MK", torch.zeros(centres, classes))
        self.register_buffer("bias_K", torch.zeros(classes))

    def scaled(self, features_ND: Tensor) -> Tensor:
        return (features_ND - self.offset_D) * self.scale_D

    def similarities(self, features_ND: Tensor) -> Tensor:
        """N×M, from one at a centre down to zero far from it."""
        return squared_distances(self.scaled(features_ND), self.centres_MD).neg().exp()

    def forward(self, features_ND: Tensor) -> Tensor:
        return self.similarities(features_ND) @ self.weight_MK + self.bias_K


class ProbedClassifier(Classifier):
    body: Classifier
    """The net whose features are read. It does its own preprocessing."""

    def __init__(
        self, blueprint: Blueprint, mean_CHW: Tensor | None = None, body: Classifier | None = None
    ) -> None:
        nn.Module.__init__(self)
        assert blueprint.probe
        self.blueprint, self.probe = blueprint, blueprint.probe
        own_classes = tuple(map(str, range(self.probe.own_classes)))
        self.body = body or build_classifier(blueprint.replace(classes=own_classes, probe=None))
        self.head = KernelHead(sum(self.probe.widths), self.probe.centres, len(blueprint.classes))
        self.preprocessing = "none: the net inside it has its own"

    @classmethod
    def assemble(
        cls,
        body: Classifier,
        head: KernelHead,
        widths: tuple[int, ...],
        classes: tuple[str, ...],
        *,
        bfloat16: bool = False,
    ) -> Self:
        centres, own_classes = len(head.centres_MD), len(body.blueprint.classes)
        probe = Probe(widths=widths, centres=centres, own_classes=own_classes, bfloat16=bfloat16)
        model = cls(body.blueprint.replace(classes=classes, probe=probe), None, body)
        model.head = head
        return model.eval()

    def forward(self, images_NCHW: Tensor) -> Tensor:
        features = self.body.features(images_NCHW, len(self.probe.widths))
        logits: Tensor = self.head(torch.cat(features, 1))
        return logits
