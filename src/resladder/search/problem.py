"""What a search works on, and what it finds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from resladder.experiment.search import Choice
from resladder.heads.features import Features, extract, turns
from resladder.heads.ridge import FittedHead
from resladder.models.classifier import Classifier
from resladder.models.families import AnyNet
from resladder.models.probe import ProbedClassifier
from resladder.schema import Model
from resladder.training.batches import Examples
from resladder.training.device import Device

BATCH = 16
"""Features are always extracted in the same batches, so that a repeat rounds them alike."""
RESIDENT_BYTES = 2**30
_VAL_EVERY, _MOST_VAL = 6, 1000


@dataclass(frozen=True)
class Problem:
    train: Examples
    order_N: Tensor
    """The training images in `balanced_order`. A model that cannot afford all takes the first."""
    val: Examples | None
    test_images: int
    """How many images the chosen model must still score within the budget."""
    classes: tuple[str, ...]
    size: int
    seed: int
    device: Device
    build: Callable[[AnyNet], Classifier]
    """Gives a net on the device, with its pretrained weights if it has any."""

    @property
    def scored_images(self) -> int:
        return self.test_images + (len(self.val) if self.val else 0)

    @property
    def most_resident(self) -> int:
        """How many training images may be held in memory at once."""
        return RESIDENT_BYTES // (self.size**2 * self.train.images.shape[3])

    def with_validation(self) -> tuple[Self, Tensor | None]:
        """The problem with a validation split, and its places in `order_N` if it comes from there.

        Leave-one-out cannot judge a net that is itself trained on the images.
        """
        if self.val:
            return self, None
        labels_N = self.train.labels_N.cpu()[self.order_N]
        places = (turns(labels_N) % _VAL_EVERY == 1).nonzero()[:_MOST_VAL, 0]
        if not len(places):
            return self, None
        kept_N = torch.ones(len(labels_N), dtype=torch.bool).index_fill_(0, places, False)
        val = self.train.subset(self.order_N[places])
        return replace(self, order_N=self.order_N[kept_N], val=val), places

    def train_features(
        self, net: Classifier, depth: int, start: int = 0, stop: int | None = None
    ) -> Iterator[Features]:
        return _features(net, depth, self.train, self.order_N[start:stop])

    def val_features(self, net: Classifier, depth: int) -> Features | None:
        if not self.val:
            return None
        return Features.join([*_features(net, depth, self.val, torch.arange(len(self.val)))])


class Attempt(Model):
    """One line of the report's account of the search."""

    net: str
    size: int
    method: str
    images: int
    score: float
    """Balanced accuracy on images that it was not fitted to."""
    seconds: float
    chosen: bool = False


@dataclass(frozen=True)
class Candidate:
    """A finished model."""

    choice: Choice
    body: Classifier
    train: Features
    val: Features | None
    fitted: FittedHead
    image_seconds: float
    """What it costs to classify an image."""
    is_trained: bool = False
    """The net has learned from the training images, so leave-one-out would flatter it."""

    def assemble(self, classes: tuple[str, ...]) -> ProbedClassifier:
        return ProbedClassifier.assemble(self.body, self.fitted.head, self.train.widths, classes)

    @property
    def method(self) -> str:
        depth, depths = self.choice.depth, self.body.feature_depths
        if training := self.choice.training:
            verb = "fine-tuned" if self.choice.net.weights else "trained from scratch"
            where = " in its last layers" if training.layers == "last" else ""
            return f"{verb}{where} for {training.steps:,} steps"
        if self.is_trained:
            return "as the earlier run left it"
        return "frozen" if depth == depths else f"frozen and cut at {depth} of {depths} depths"

    def attempt(self, seconds: float) -> Attempt:
        net = self.choice.net
        return Attempt(
            net=net.title,
            size=net.side(self.body.blueprint.size),
            method=self.method,
            images=self.choice.images,
            score=self.fitted.accuracy,
            seconds=seconds,
        )


def _features(net: Classifier, depth: int, examples: Examples, rows: Tensor) -> Iterator[Features]:
    labels_N = examples.labels_N.cpu()
    for batch in rows.split(BATCH) if len(rows) else ():
        yield extract(net, depth, examples.take(batch).permute(0, 3, 1, 2), labels_N[batch])
