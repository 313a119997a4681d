"""What a search works on, and what it finds."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from resladder.experiment.search import Choice
from resladder.heads.calibration import class_weights
from resladder.heads.features import Features, extract, survives_bfloat16, turns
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
_CHECKED_IMAGES = 8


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

    def allows_bfloat16(self, net: Classifier) -> bool:
        images_NCHW = self.train.take(self.order_N[:_CHECKED_IMAGES]).permute(0, 3, 1, 2)
        return self.device.bfloat16 and survives_bfloat16(net, images_NCHW)

    def train_features(
        self,
        net: Classifier,
        depth: int,
        start: int = 0,
        stop: int | None = None,
        *,
        bfloat16: bool = False,
    ) -> Iterator[Features]:
        return _features(net, depth, self.train, self.order_N[start:stop], bfloat16=bfloat16)

    def val_features(self, net: Classifier, depth: int, *, bfloat16: bool) -> Features | None:
        if not self.val:
            return None
        rows = torch.arange(len(self.val))
        return Features.join([*_features(net, depth, self.val, rows, bfloat16=bfloat16)])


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
        return ProbedClassifier.assemble(
            self.body, self.fitted.head, self.train.widths, classes, bfloat16=self.choice.bfloat16
        )

    def doubt_beside(self, other: Self) -> float:
        """The standard error of the difference between two frozen nets' losses."""
        labels_N = self.train.labels_N[: len(other.train)]
        own_N, others_N = (
            F.cross_entropy(each.fitted.logits_NK[: len(labels_N)], labels_N, reduction="none")
            for each in (self, other)
        )
        spread = float(((own_N - others_N) * class_weights(labels_N)).std(correction=0))
        return spread / math.sqrt(len(self.val or labels_N))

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


def _features(
    net: Classifier, depth: int, examples: Examples, rows: Tensor, *, bfloat16: bool
) -> Iterator[Features]:
    labels_N = examples.labels_N.cpu()
    for batch in rows.split(BATCH) if len(rows) else ():
        images_NCHW = examples.take(batch).permute(0, 3, 1, 2)
        yield extract(net, depth, images_NCHW, labels_N[batch], bfloat16=bfloat16)
