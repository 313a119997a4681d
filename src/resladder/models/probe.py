"""A net of any family under a head on its features. This is what `resladder train` makes."""

from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from resladder.models.classifier import Blueprint, Classifier, Probe, build_classifier
from resladder.models.head import CascadeHead, KernelHead, RandomFeatureHead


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
        sizes = width, probe.blocks, probe.directions, classes
        if probe.centres:
            self.head = KernelHead(width, probe.centres, classes)
        elif probe.quick:
            self.head = CascadeHead(*sizes, RandomFeatureHead(*probe.quick, classes))
        else:
            self.head = RandomFeatureHead(*sizes)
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
        _, blocks, directions = head.sizes
        probe = Probe(
            widths=widths,
            blocks=blocks,
            directions=directions,
            quick=head.quick.sizes if isinstance(head, CascadeHead) else None,
            own_classes=len(body.blueprint.classes),
            bfloat16=bfloat16,
        )
        model = cls(body.blueprint.replace(classes=classes, probe=probe), None, body)
        model.head = head
        return model.eval()

    def forward(self, images_NCHW: Tensor) -> Tensor:
        logits: Tensor = self.head(self.head_features(images_NCHW))
        return logits

    def confidences(self, images_NCHW: Tensor) -> Tensor:
        return self.judge(images_NCHW)[0]

    def judge(self, images_NCHW: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(self.head, CascadeHead):
            logits_NK, familiarity_N = self._cascaded(self.head, images_NCHW, self.body.features)
        else:
            features_ND = self.head_features(images_NCHW)
            logits_NK, familiarity_N = self.head(features_ND), self.head.familiarity(features_ND)
        return self.task.confidences(logits_NK), familiarity_N

    def logits(self, images_NCHW: Tensor, *, bfloat16: bool = False) -> Tensor:
        """What `forward` gives, sooner if it is a cascade. Only the larger net is ever rounded."""

        def features(images_NCHW: Tensor, depth: int) -> list[Tensor]:
            with torch.autocast(images_NCHW.device.type, torch.bfloat16, bfloat16):
                return [part.float() for part in self.body.features(images_NCHW, depth)]

        if isinstance(self.head, CascadeHead):
            return self._cascaded(self.head, images_NCHW, features)[0]
        logits_NK: Tensor = self.head(torch.cat(features(images_NCHW, len(self.probe.widths)), 1))
        return logits_NK

    def evidence_layers(self) -> Sequence[nn.Module]:
        return self.body.feature_layers()

    def head_features(self, images_NCHW: Tensor) -> Tensor:
        return torch.cat(self.body.features(images_NCHW, len(self.probe.widths)), 1)

    def _cascaded(
        self,
        head: CascadeHead,
        images_NCHW: Tensor,
        features: Callable[[Tensor, int], list[Tensor]],
    ) -> tuple[Tensor, Tensor]:
        """What the head makes of all the features, though the larger net reads only hard images."""
        last_NQ = torch.cat(self.body.quick_features(images_NCHW), 1)
        logits_NK, familiarity_N, is_easy_N = head.glance(last_NQ)
        if not torch.compiler.is_exporting() and is_easy_N.all():
            return logits_NK, familiarity_N
        # An export cannot skip the net, nor give it an empty batch, so it reads at least one image.
        is_spare_N = is_easy_N.all(0) & (is_easy_N.cumsum(0) == 1)
        hard_H = (~is_easy_N | is_spare_N).nonzero()[:, 0]
        torch._check(hard_H.shape[0] > 0)
        depth = len(self.probe.widths) - self.body.quick_depths
        parts = features(images_NCHW[hard_H], depth)
        logits_HK, familiarity_H = head.study(torch.cat([*parts, last_NQ[hard_H]], 1))
        return (
            logits_NK.where(is_easy_N[:, None], logits_NK.index_put([hard_H], logits_HK)),
            familiarity_N.where(is_easy_N, familiarity_N.index_put([hard_H], familiarity_H)),
        )
