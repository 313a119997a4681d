"""Running a stored model over a stored dataset, for the images that have no saved scores."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from resladder.analysis.intervals import Floats, Labels
from resladder.data.database import StoredDataset
from resladder.ensemble.model import Ensemble
from resladder.ensemble.progress import learning_curves
from resladder.experiment.data import Split
from resladder.experiment.loop import Loop
from resladder.models.colour import with_channels
from resladder.models.probe import ProbedClassifier
from resladder.runtime import bundle, files
from resladder.training.batches import Examples
from resladder.training.device import Device
from resladder.training.scoring import apply, screened_confidences


class Forward:
    def __init__(self, locate: Callable[[str], Path], stored: StoredDataset, device: str) -> None:
        chosen = Device.choose(Loop(device=device))
        self.stored, self.device, self.has_bfloat16 = stored, Device(chosen.torch), chosen.bfloat16
        self.model = bundle.load_model(locate)[0].to(self.device.torch)

    def confidences(self, split: Split, rows: Labels) -> Floats:
        model, examples = self.model, self._examples(split, rows)
        if isinstance(model, ProbedClassifier) and model.probe.bfloat16 and self.has_bfloat16:
            return screened_confidences(model, examples).cpu().numpy()
        return apply(model.confidences, examples).cpu().numpy()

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
