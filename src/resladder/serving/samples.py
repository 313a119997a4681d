"""Choosing the images that calibrate a quantised model, and the others that score it."""

from functools import partial
from pathlib import Path

import numpy as np

from resladder.analysis.scored import scored as by_name
from resladder.data.database import StoredDataset
from resladder.errors import BadInput
from resladder.experiment.data import Split
from resladder.scratch import scratch_folder
from resladder.serving.card import Card
from resladder.serving.evaluation import read_images
from resladder.serving.labelled import DataSource, decode_examples, read_labelled
from resladder.serving.net import Scores
from resladder.serving.origin import Origin
from resladder.serving.quantise import Samples

_CALIBRATED = 128
_SCORED = 2000


def choose_samples(card: Card, origin: Origin, source: DataSource | None) -> Samples:
    """From `source`, or else from the run's dataset."""
    with scratch_folder() as scratch:
        if source:
            return _from_source(card, origin, source, scratch)
        if not origin.dataset:
            raise BadInput("--int8 needs images, and the dataset is gone. Give --data SOURCE")
        stored = StoredDataset(partial(origin.dataset.fetch, folder=scratch))
        split: Split = "test" if stored.description.counts.get("test") else "val"
        if not stored.description.counts.get(split):
            raise BadInput("the run's dataset has no images to score int8 on. Give --data SOURCE")
        return _samples(card, stored, stored, split)


def _from_source(card: Card, origin: Origin, source: DataSource, scratch: Path) -> Samples:
    """A source with one split gives alternate images to each purpose."""
    found, data = read_labelled(source, card, origin, scratch)
    train, test = found.train, found.test
    if not (train and test):
        train, test = (train or test)[::2], (train or test)[1::2]
    if not test:
        raise BadInput("--data needs at least two images: to calibrate on, and to score on")
    (calibration, _), (scored, _) = (
        decode_examples([each[at] for at in _spaced(len(each), most)], found, data, card, scratch)
        for each, most in ((train, _CALIBRATED), (test, _SCORED))
    )
    samples = _samples(card, calibration, scored, "train")
    return samples._replace(split="test" if found.test else "given")


def _samples(
    card: Card, calibration: StoredDataset, scored: StoredDataset, split: Split
) -> Samples:
    calibrated = _spaced(calibration.description.counts["train"], _CALIBRATED)
    rows = _spaced(scored.description.counts[split], _SCORED)
    labels_N = np.array(scored.description.label_texts)[scored.labels(split)[rows]]

    def top1(scores_NK: Scores) -> float:
        offered = scored.description.classes
        answers = by_name(scores_NK, labels_N, card.classes, offered, card.thresholds)
        return float(np.mean(answers.guesses_N == labels_N))

    return Samples(
        read_images(calibration, "train", calibrated, card),
        read_images(scored, split, rows, card),
        top1,
        split,
    )


def _spaced(count: int, most: int) -> list[int]:
    """Evenly spaced rows, which cover every class of a split that is sorted by class."""
    taken = min(count, most)
    return [at * count // taken for at in range(taken)]
