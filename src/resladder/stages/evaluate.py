"""The evaluate stage: a model's figures on a dataset's test and validation splits."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from resladder.analysis import metrics, packing
from resladder.analysis.intervals import Floats, Labels
from resladder.data.database import StoredDataset
from resladder.ensemble.colour import with_channels
from resladder.ensemble.model import Ensemble, EnsembleBlueprint
from resladder.ensemble.progress import learning_curves
from resladder.experiment.data import Split
from resladder.experiment.loop import Loop
from resladder.experiment.specs import EvaluateSpec
from resladder.models.classifier import Classifier
from resladder.models.probe import ProbedClassifier
from resladder.runtime import bundle, files
from resladder.runtime.context import Context, Outcome
from resladder.training.batches import Examples
from resladder.training.device import Device
from resladder.training.loop import timed
from resladder.training.scoring import apply, screened_confidences

_HEADLINES = (
    "split images top1 top1_interval top5 balanced_accuracy macro_f1 above_chance "
    "calibration_error after_batch forgetting"
).split()
_VAL_HEADLINES = ("images", "top1", "balanced_accuracy")
_MOST_LISTED = 1000
_MOST_PICTURED = 18
_THUMBNAIL_PIXELS = 128


def run(spec: EvaluateSpec, context: Context) -> Outcome:
    device = Device.choose(Loop(device=spec.device))
    with timed(device) as elapsed:
        evaluation, correct = _Evaluation(context, device).run()
    (context.out / "evaluation.json").write_text(json.dumps({"format": 2, **evaluation}))
    found = {name: evaluation[name] for name in _HEADLINES if name in evaluation}
    if val := evaluation.get("val"):
        found |= {f"val_{name}": val[name] for name in _VAL_HEADLINES}
    found |= {"warnings": evaluation["warnings"], "eval_seconds": elapsed()}
    return Outcome(found | correct, Device(device.torch).describe())


def evaluate(model: Classifier | Ensemble, test: Examples, named: Sequence[str]) -> dict[str, Any]:
    """Classes are matched by name. An image of a class that the model lacks counts as wrong."""
    classes, positions = _match_classes(model.blueprint.classes, named)
    test = _prepared(model, test, positions)
    probabilities_NK = apply(model.confidences, test).cpu().numpy()
    figures = metrics.measure(probabilities_NK, test.labels_N.cpu().numpy(), len(classes))
    curves = learning_curves(model, test) if isinstance(model, Ensemble) else {}
    return {"classes": classes, **figures, **curves}


def _match_classes(known: Sequence[str], named: Sequence[str]) -> tuple[list[str], list[int]]:
    """The model's classes followed by any that it lacks, and where each of `named` is in them."""
    index = {name: at for at, name in enumerate(dict.fromkeys([*known, *named]))}
    return list(index), [index[name] for name in named]


def _prepared(model: Classifier | Ensemble, examples: Examples, positions: list[int]) -> Examples:
    """The examples with the model's class indices and channels."""
    channels, labels_N = model.blueprint.channels, examples.labels_N
    examples = replace(examples, labels_N=labels_N.new_tensor(positions)[labels_N])
    if examples.images.shape[3] == channels:
        return examples
    images = apply(lambda batch: with_channels(batch, channels), examples)
    return replace(examples, images=images.permute(0, 2, 3, 1).contiguous())


class _Evaluation:
    def __init__(self, context: Context, device: Device) -> None:
        self.context, self.device = context, device
        self.stored = StoredDataset(context.locate("dataset"))
        card = bundle.Card.parse(context.inputs["model"].read(bundle.CARD), "the model")
        self.blueprint = card.blueprint
        self.classes, self.positions = _match_classes(
            self.blueprint.classes, self.stored.description.classes
        )

    def run(self) -> tuple[dict[str, Any], dict[str, str]]:
        """The contents of evaluation.json, and which test images are classified rightly."""
        described = self.stored.description
        split = "holdout" if described.held_out else "test"
        found: dict[str, Any] = {"classes": self.classes, "split": split, "images": 0}
        found["warnings"], correct = [], {}
        if described.counts.get("test"):
            scores_NK, labels_N = self._scores("test"), self._labels("test")
            found |= metrics.measure(scores_NK, labels_N, len(self.classes))
            correct = {"correct": packing.pack_correct(scores_NK.argmax(1) == labels_N)}
            rows = metrics.confident_mistakes(scores_NK, labels_N)
            found["mistakes"] = self._listed("test", rows, scores_NK)
            loss = self.context.inputs["model"].manifest.metrics.get("loss")
            found["warnings"] = list(metrics.model_warnings(found, split, loss))
            if isinstance(self.blueprint, EnsembleBlueprint):
                assert isinstance(self.model, Ensemble)
                found |= learning_curves(self.model, self._examples("test"))
        if described.counts.get("val"):
            found["val"] = metrics.measure(
                self._scores("val"), self._labels("val"), len(self.classes)
            )
        if (scores := self._saved_scores("train")) is not None:
            rows = metrics.likely_wrong_labels(scores, self._labels("train"))
            found["wrong_labels"] = self._listed("train", rows, scores)
        return found, correct

    @cached_property
    def model(self) -> Classifier | Ensemble:
        """Loaded only if needed, since saved scores may cover every split."""
        return bundle.load_model(self.context.locate("model"))[0].to(self.device.torch)

    def _labels(self, split: Split) -> Labels:
        return np.array(self.positions, np.int64)[self.stored.labels(split)]

    def _examples(self, split: Split) -> Examples:
        examples = files.load_examples(self.stored, split, self.blueprint.size, self.device.torch)
        return _prepared(self.model, examples, self.positions)

    def _scores(self, split: Split) -> Floats:
        if (saved := self._saved_scores(split)) is not None:
            return saved
        model, examples = self.model, self._examples(split)
        if isinstance(model, ProbedClassifier) and model.probe.bfloat16 and self.device.bfloat16:
            return screened_confidences(model, examples).cpu().numpy()
        return apply(model.confidences, examples).cpu().numpy()

    def _saved_scores(self, split: Split) -> Floats | None:
        """The probabilities that training left with the model, if they are of this dataset."""
        made, name = self.context.inputs["model"].manifest, f"{split}-scores.npy"
        dataset = self.context.inputs["dataset"]
        # A reused model may have been trained on another artifact that holds the same images.
        digests = {key: file.sha256 for key, file in dataset.manifest.files.items()}
        is_copy = made.dataset_files and made.dataset_files.items() <= digests.items()
        if name not in made.files or not (is_copy or dataset.address in made.inputs.values()):
            return None
        scores_NK: Floats = np.load(self.context.locate("model")(name))
        return scores_NK

    def _listed(self, split: Split, rows: Labels, scores_NK: Floats) -> list[dict[str, Any]]:
        """Some images with their labels and the model's answers. The first few get a thumbnail."""
        names, labels_N = self.stored.names(split), self._labels(split)
        pictures = self._write_thumbnails(split, rows[:_MOST_PICTURED].tolist())
        return [
            {
                "index": row,
                "file": names[row] if names else None,
                "label": self.classes[labels_N[row]],
                "predicted": self.classes[scores_NK[row].argmax()],
                "confidence": float(scores_NK[row].max()),
                "thumbnail": pictures.get(row),
            }
            for row in rows[:_MOST_LISTED].tolist()
        ]

    def _write_thumbnails(self, split: Split, rows: list[int]) -> dict[int, str]:
        if not rows:
            return {}
        sizes = self.stored.description.sizes
        size = min((size for size in sizes if size >= _THUMBNAIL_PIXELS), default=max(sizes))
        names = {row: f"{split}-{row}.jpg" for row in rows}
        for row, pixels in zip(rows, self.stored.images(split, size).take(rows), strict=True):
            picture = Image.fromarray(pixels.squeeze(2) if pixels.shape[2] == 1 else pixels)
            picture.thumbnail((2 * _THUMBNAIL_PIXELS, 2 * _THUMBNAIL_PIXELS))
            picture.save(self.context.out / names[row], quality=85)
        return names
