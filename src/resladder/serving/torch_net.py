"""The net of a model in a store, run by torch."""

from copy import deepcopy
from functools import cached_property, partial
from typing import Any

import torch

from resladder.data.depth import Pixels
from resladder.ensemble.model import Ensemble
from resladder.models.classifier import Classifier
from resladder.runtime import bundle
from resladder.scratch import scratch_folder
from resladder.serving.card import Card
from resladder.serving.interim_torch import held_out, judge
from resladder.serving.net import Scores
from resladder.serving.thresholds import HeldOutScores
from resladder.store.artifacts import Artifact


class TorchNet:
    def __init__(self, model: Artifact) -> None:
        self._artifact = model
        with scratch_folder() as scratch:
            self.module, stored = bundle.load_model(partial(model.fetch, folder=scratch))
        self.on_gpu = torch.cuda.is_available()
        blueprint = self.module.blueprint
        self.card = Card(
            blueprint.classes,
            blueprint.size,
            blueprint.channels,
            stored.fit,
            stored.decoding_version,
            stored.pixel_range,
            net=_describe(self.module),
        )

    @torch.no_grad()
    def judge(self, images_NCHW: Pixels) -> tuple[Scores, Scores]:
        images = torch.from_numpy(images_NCHW).to("cuda" if self.on_gpu else "cpu")
        scores_NK, familiarity_N = judge(self._placed, images)
        return scores_NK.numpy(force=True), familiarity_N.numpy(force=True)

    def held_out(self) -> HeldOutScores | None:
        kept = held_out(self._artifact)
        if kept is None:
            return None
        return HeldOutScores.of(kept.confidence_N, kept.correct_N, kept.familiarity_N)

    @cached_property
    def _placed(self) -> Classifier | Ensemble:
        """`module` itself stays on the CPU, where its callers' tensors are."""
        return deepcopy(self.module).cuda() if self.on_gpu else self.module


def _describe(module: Classifier | Ensemble) -> str:
    if isinstance(module, Ensemble):
        name = f"an ensemble of {len(module.members)}"
    else:
        settings: dict[str, Any] = module.blueprint.net.model_dump()
        name = settings.get("name") or settings.get("factory") or settings["family"]
    return f"{name}, with {sum(p.numel() for p in module.parameters()):,} parameters"
