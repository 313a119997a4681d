"""A net of any family under a head on its features. This is what `resladder train` makes."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from resladder.models.classifier import Blueprint, Classifier, Probe, build_classifier
from resladder.models.head import KernelHead, RandomFeatureHead


class ProbedClassifier(Classifier):
    body: Classifier
    """The net whose features are read. It does its own preprocessing."""
    head: RandomFeatureHead | KernelHead

    def __init__(
        self, blueprint: Blueprint, mean_CHW: Tensor | None = None, body: Classifier | None = None
    ) -> None:
        nn.Module.__init__(self)
        probe = blueprint.probe
        assert probe
        self.blueprint, self.probe = blueprint, probe
        own_classes = tuple(map(str, range(probe.own_classes)))
        self.body = body or build_classifier(blueprint.replace(classes=own_classes, probe=None))
        width, classes = sum(probe.widths), len(blueprint.classes)
        self.head = (
            KernelHead(width, probe.centres, classes)
            if probe.centres
            else RandomFeatureHead(width, probe.blocks, probe.directions, classes)
        )
        self.preprocessing = "none: the net inside it has its own"

    @classmethod
    def assemble(
        cls,
        body: Classifier,
        head: RandomFeatureHead,
        widths: tuple[int, ...],
        classes: tuple[str, ...],
        *,
        bfloat16: bool = False,
    ) -> Self:
        probe = Probe(
            widths=widths,
            blocks=len(head.signs_BW),
            directions=head.usual_DR.shape[1],
            own_classes=len(body.blueprint.classes),
            bfloat16=bfloat16,
        )
        model = cls(body.blueprint.replace(classes=classes, probe=probe), None, body)
        model.head = head
        return model.eval()

    def forward(self, images_NCHW: Tensor) -> Tensor:
        logits: Tensor = self.head(self.head_features(images_NCHW))
        return logits

    def judge(self, images_NCHW: Tensor) -> tuple[Tensor, Tensor]:
        features_ND = self.head_features(images_NCHW)
        return self.task.confidences(self.head(features_ND)), self.head.familiarity(features_ND)

    def evidence_layers(self) -> Sequence[nn.Module]:
        return self.body.feature_layers()

    def head_features(self, images_NCHW: Tensor) -> Tensor:
        return torch.cat(self.body.features(images_NCHW, len(self.probe.widths)), 1)
