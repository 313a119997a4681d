"""A pass of a trained net over a dataset, for its features. It goes on from a checkpoint."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from resladder.data.database import StoredDataset
from resladder.ensemble.colour import with_channels
from resladder.ensemble.memory import NO_GUESS, Memory, Role
from resladder.experiment.data import Split
from resladder.heads.features import Features, balanced_order, extract
from resladder.models.classifier import Classifier
from resladder.models.probe import ProbedClassifier
from resladder.runtime import files
from resladder.runtime.partial_work import PartialWork, Piece
from resladder.training.device import Device

_BATCH_PIXELS = 16 * 224 * 224
_LARGEST_BATCH = 64


class Extractor:
    def __init__(
        self,
        model: Classifier,
        device: Device,
        work: PartialWork,
        seed: int,
        progress: Callable[[str], None],
    ) -> None:
        self.model, self.seed = model, seed
        self.body = model.body if isinstance(model, ProbedClassifier) else model
        probe = model.blueprint.probe
        self.device = Device(device.torch, bool(device.bfloat16 and probe and probe.bfloat16))
        self.depth = len(probe.widths) if probe else self.body.feature_depths
        self._work, self._progress, self._pieces = work, progress, 0

    def admit_colour(self) -> str:
        """Let a model of grey images see colour, if its net can. Gives what to tell the user."""
        blueprint = self.body.blueprint
        if blueprint.net.family != "timm":
            return (
                "this batch is in colour, but the net was built for grey images and sees it as "
                "grey. A pretrained net, which is the default of `resladder train`, can add colour"
            )
        # Such a net reads grey as three equal channels, so the kept features still hold.
        self.body.blueprint = blueprint.replace(channels=3)
        return (
            "the model takes colour from now on. It knows its old classes from grey images alone, "
            "so teach it some of theirs in colour if it will meet those"
        )

    def rows(
        self,
        dataset: StoredDataset,
        split: Split,
        labels: Sequence[int | None],
        role: Role,
        most: int,
    ) -> Memory:
        """At most `most` images, evenly from the classes. Class i gets `labels[i]`, if any."""
        size = self.body.blueprint.size
        examples = files.load_examples(dataset, split, size, self.device.torch)
        table = torch.tensor([NO_GUESS if label is None else label for label in labels])
        labels_N = table[examples.labels_N.cpu()]
        order = balanced_order(examples.labels_N.cpu(), self.seed)
        order = order[labels_N[order] != NO_GUESS][:most]
        batch, first = max(1, min(_LARGEST_BATCH, _BATCH_PIXELS // size**2)), self._pieces
        for rows in order.split(batch):
            if self._pieces == len(self._work.pieces):
                self._work.add(self._piece(examples.take(rows).permute(0, 3, 1, 2), role))
            self._pieces += 1
            done = min(len(order), (self._pieces - first) * batch)
            self._progress(f"{done:,} of {len(order):,} {split} images")
        pieces = self._work.pieces[first : self._pieces]
        values_ND, guesses_N = (torch.cat([p[n] for p in pieces]) for n in ("values", "guesses"))
        widths = tuple(pieces[0]["widths"].tolist())
        return Memory.of(Features(values_ND.float(), labels_N[order], widths), role, guesses_N)

    @torch.no_grad()
    def _piece(self, images_NCHW: Tensor, role: Role) -> Piece:
        images_NCHW = with_channels(images_NCHW, self.body.blueprint.channels)
        guesses_N = torch.full([len(images_NCHW)], NO_GUESS)
        features = extract(
            self.body, self.depth, images_NCHW, guesses_N, bfloat16=self.device.bfloat16
        )
        if isinstance(self.model, ProbedClassifier):
            guesses_N = self.model.head(features.values_ND.to(self.device.torch)).argmax(1)
        elif role != Role.TRAINED_ON:  # Those are never scored.
            guesses_N = self.model(images_NCHW).argmax(1)
        widths = torch.tensor(features.widths)
        return {"values": features.values_ND.half(), "guesses": guesses_N, "widths": widths}
