"""Choosing the images that calibrate a quantised model, and the others that score it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from resladder.data.database import Decoding, StoredDataset
from resladder.data.depth import Pixels
from resladder.data.sources.tree import Found
from resladder.ensemble.colour import with_channels
from resladder.ensemble.model import EnsembleBlueprint
from resladder.errors import BadInput
from resladder.experiment.data import Split
from resladder.models.classifier import Blueprint
from resladder.serving.labelled import decode_examples
from resladder.serving.quantise import Samples

_CALIBRATED = 128
_SCORED = 2000


def from_dataset(stored: StoredDataset, blueprint: Blueprint | EnsembleBlueprint) -> Samples:
    counts = stored.description.counts
    split: Split = "test" if counts.get("test") else "val"
    if not counts.get(split):
        raise BadInput("the run's dataset has no images to score int8 on. Give --data SOURCE")
    rows = _spaced(counts[split], _SCORED)
    calibration = stored.images("train", blueprint.size).take(_spaced(counts["train"], _CALIBRATED))
    scored = stored.images(split, blueprint.size).take(rows)
    names = [stored.description.classes[label] for label in stored.labels(split)[rows]]
    return _samples(calibration, scored, names, split, blueprint)


def from_source(
    found: Found, blueprint: Blueprint | EnsembleBlueprint, decoding: Decoding, scratch: Path
) -> Samples:
    """A source with one split gives alternate images to each purpose."""
    train, test = found.train, found.test
    if not (train and test):
        train, test = (train or test)[::2], (train or test)[1::2]
    if not test:
        raise BadInput("--data needs at least two images: to calibrate on, and to score on")
    calibration, scored = (
        decode_examples(
            [each[at] for at in _spaced(len(each), most)], blueprint.size, decoding, scratch
        )
        for each, most in ((train, _CALIBRATED), (test, _SCORED))
    )
    names = [scored.part.classes[label] for label in scored.part.labels["test"]]
    images = np.asarray(calibration.examples.images), np.asarray(scored.examples.images)
    return _samples(*images, names, "test" if found.test else "given", blueprint)


def _spaced(count: int, most: int) -> list[int]:
    """Evenly spaced rows, which cover every class of a split that is sorted by class."""
    taken = min(count, most)
    return [at * count // taken for at in range(taken)]


def _samples(
    calibration_NHWC: Pixels,
    scored_NHWC: Pixels,
    names: Sequence[str],
    split: str,
    blueprint: Blueprint | EnsembleBlueprint,
) -> Samples:
    calibration, scored = (
        with_channels(torch.from_numpy(images).permute(0, 3, 1, 2), blueprint.channels).contiguous()
        for images in (calibration_NHWC, scored_NHWC)
    )
    index = {name: at for at, name in enumerate(blueprint.classes)}
    labels = np.array([index.get(name, -1) for name in names])
    return Samples(calibration.numpy(), scored.numpy(), labels, split)
