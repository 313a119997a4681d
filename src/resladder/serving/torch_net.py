"""The net of a model in a store, run by torch."""

from copy import deepcopy
from functools import cached_property, partial
from io import BytesIO
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from resladder.data.depth import Pixels
from resladder.ensemble.model import Ensemble
from resladder.models.classifier import Classifier
from resladder.runtime import bundle
from resladder.scratch import scratch_folder
from resladder.serving.card import Card
from resladder.serving.net import Scores
from resladder.serving.origin import open_if_there
from resladder.serving.thresholds import HeldOutScores
from resladder.store.artifacts import Artifact, Artifacts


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
            thresholds=bundle.thresholds_of(blueprint),
        )

    @torch.no_grad()
    def judge(self, images_NCHW: Pixels) -> tuple[Scores, Scores]:
        images = torch.from_numpy(images_NCHW).to("cuda" if self.on_gpu else "cpu")
        scores_NK, familiarity_N = self._placed.judge(images)
        return scores_NK.numpy(force=True), familiarity_N.numpy(force=True)

    def held_out(self, *, exported: bool = False) -> HeldOutScores | None:
        kept = bundle.held_out(self._artifact, exported=exported)
        if kept is None:
            return None
        correct_N = self._correct_on_val() if kept.correct_N is None else kept.correct_N
        return HeldOutScores.of(kept.confidence_N, correct_N, kept.familiarity_N)

    def _correct_on_val(self) -> NDArray[np.bool_] | None:
        """A net with no head keeps its validation scores, and its dataset has their labels."""
        model = self._artifact
        dataset = open_if_there(Artifacts(model.storage), model.manifest.inputs.get("dataset"))
        if dataset is None:
            return None
        scores_NK = np.load(BytesIO(model.read("val-scores.npy")))
        labels_N = np.load(BytesIO(dataset.read("val-labels.npy")))
        task = bundle.net_of(self.module).task
        logits_NK = task.logits(torch.from_numpy(scores_NK))
        return task.is_right(logits_NK, torch.from_numpy(labels_N).long()).numpy()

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
