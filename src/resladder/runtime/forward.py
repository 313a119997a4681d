"""Running a stored model over a stored dataset, for the images that have no saved scores."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from resladder.analysis.intervals import Floats, Labels
from resladder.data.database import StoredDataset
from resladder.ensemble.model import Ensemble
from resladder.ensemble.progress import learning_curves
from resladder.experiment.data import Split
from resladder.experiment.loop import Loop
from resladder.models.colour import with_channels
from resladder.models.evidence import evidence
from resladder.models.probe import ProbedClassifier
from resladder.runtime import bundle, files
from resladder.runtime.gallery import Reason
from resladder.runtime.kept_features import read_kept
from resladder.store.artifacts import Manifest
from resladder.training.batches import Examples
from resladder.training.device import Device
from resladder.training.scoring import apply, screened_confidences

_SIMILAR = 3


class Forward:
    def __init__(self, locate: Callable[[str], Path], stored: StoredDataset, device: str) -> None:
        chosen = Device.choose(Loop(device=device))
        self.stored, self.device, self.has_bfloat16 = stored, Device(chosen.torch), chosen.bfloat16
        self._locate = locate
        self.model = bundle.load_model(locate)[0].to(self.device.torch)

    def confidences(self, split: Split, rows: Labels, rounded_NK: Floats | None = None) -> Floats:
        """`rounded_NK` is the whole split's confidences from bfloat16, if they are known."""
        model, examples = self.model, self._examples(split, rows)
        if not isinstance(model, ProbedClassifier):
            scores_NK = apply(model.confidences, examples)
        elif rounded_NK is not None:
            known_NK = torch.from_numpy(rounded_NK[rows]).to(self.device.torch)
            scores_NK = screened_confidences(model, examples, model.task.logits(known_NK))
        elif model.probe.bfloat16 and self.has_bfloat16:
            scores_NK = screened_confidences(model, examples)
        else:
            scores_NK = apply(model.confidences, examples, model.batch)
        return scores_NK.cpu().numpy()

    @torch.no_grad()
    def reasons(self, rows: Labels, classes: list[int], made: Manifest) -> list[Reason]:
        """Why a model with a head is as sure as it is of a class, for each of some test images."""
        model = self.model
        assert isinstance(model, ProbedClassifier)
        size, device = model.blueprint.size, self.device.torch
        images_NHWC = torch.from_numpy(self.stored.images("test", size).take(rows.tolist()))
        images_NCHW = with_channels(
            images_NHWC.permute(0, 3, 1, 2).to(device), model.blueprint.channels
        )
        kept = read_kept(made, self._locate)
        if not (kept and model.evidence_layers()):
            return []
        places_T = kept.places_of(self.stored.identities("train"))
        train = np.flatnonzero(places_T >= 0)

        def directions(features_ND: Tensor) -> Tensor:
            return F.normalize((features_ND.to(device) - model.head.offset_D) * model.head.scale_D)

        own_DN = directions(model.head_features(images_NCHW)).T
        blocks = [directions(block.read()) @ own_DN for block in kept[places_T[train]].blocks()]
        nearest_SN = torch.cat([own_DN[:0], *blocks]).topk(min(_SIMILAR, len(train)), 0).indices
        maps = evidence(model, images_NCHW, torch.tensor(classes, device=device)).numpy(force=True)
        return [*map(Reason, maps, train[nearest_SN.T.numpy(force=True)].tolist())]

    def learning_curves(self, rows: Labels, labels_N: Labels) -> dict[str, Any]:
        """An ensemble's accuracy on these test images after each member and batch."""
        assert isinstance(self.model, Ensemble)
        labels = torch.from_numpy(labels_N).to(self.device.torch)
        return learning_curves(self.model, replace(self._examples("test", rows), labels_N=labels))

    def _examples(self, split: Split, rows: Labels) -> Examples:
        """With as many channels as the model takes."""
        size, channels = self.model.blueprint.size, self.model.blueprint.channels
        examples = files.load_examples(self.stored, split, size, self.device.torch)
        if len(rows) < len(examples):
            examples = examples.subset(torch.from_numpy(rows))
        if examples.images.shape[3] == channels:
            return examples
        images = apply(lambda batch: with_channels(batch, channels), examples)
        return replace(examples, images=images.permute(0, 2, 3, 1).contiguous())
