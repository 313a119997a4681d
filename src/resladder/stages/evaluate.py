"""The evaluate stage: a model's figures on the test and validation images that are new to it."""

import json
import time
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from resladder.analysis import metrics, packing
from resladder.analysis.intervals import Floats, Labels
from resladder.analysis.pairing import ANSWERS
from resladder.data.database import StoredDataset
from resladder.data.view import DatasetView
from resladder.experiment.data import Split
from resladder.experiment.specs import EvaluateSpec
from resladder.runtime import lineage
from resladder.runtime.context import Context, Outcome

if TYPE_CHECKING:
    from resladder.runtime.forward import Forward

_HEADLINES = (
    "split images groups effective_images left_out top1 top1_interval top5 balanced_accuracy "
    "macro_f1 above_chance calibration_error after_batch forgetting warnings"
).split()
_VAL_HEADLINES = ("images", "effective_images", "top1", "balanced_accuracy", "above_chance")
_MOST_LISTED = 1000
_MOST_PICTURED = 18
_THUMBNAIL_PIXELS = 128


def run(spec: EvaluateSpec, context: Context) -> Outcome:
    started, evaluation = time.perf_counter(), _Evaluation(spec, context)
    figures, packed = evaluation.run()
    (context.out / "evaluation.json").write_text(json.dumps({"format": 3, **figures}))
    found = {name: figures[name] for name in _HEADLINES if name in figures}
    if val := figures.get("val"):
        found |= {f"val_{name}": val[name] for name in _VAL_HEADLINES}
    found |= {"eval_seconds": time.perf_counter() - started, **packed}
    return Outcome(found, evaluation.device)


class _Scored(NamedTuple):
    """Some of a split's images, with their labels as the model's class indices."""

    split: Split
    rows: Labels
    labels_N: Labels
    scores_NK: Floats


class _Evaluation:
    def __init__(self, spec: EvaluateSpec, context: Context) -> None:
        self.spec, self.context, self.device = spec, context, "cpu"
        self.model, self.stored = context.inputs["model"], StoredDataset(context.locate("dataset"))
        listed = json.loads(self.model.read("model.json"))["blueprint"].get("classes")
        self.is_ensemble = listed is None  # Its card lists the classes batch by batch.
        known = listed or self.forward.model.blueprint.classes
        # `learn` may have respelled, renamed or removed the labels of its batch.
        class_of = self.model.manifest.metrics.get("class_of_label", {})
        named = [class_of.get(label, label) for label in self.stored.description.classes]
        self.classes = list(dict.fromkeys([*known, *filter(None, named)]))
        places = {name: at for at, name in enumerate(self.classes)}
        self.positions = np.array([places.get(name, -1) for name in named], np.int64)

    def run(self) -> tuple[dict[str, Any], dict[str, str]]:
        """The contents of evaluation.json, and the packed metrics about single test images."""
        described = self.stored.description
        split = "holdout" if described.held_out else "test"
        found: dict[str, Any] = {"classes": self.classes, "split": split, "images": 0}
        found["warnings"], packed = lineage.doubts(self.model), {}
        if described.counts.get("test"):
            found["left_out"] = int(lineage.seen_by(self.model, self.stored, "test").sum())
        if test := self._unseen("test"):
            found |= self._measure(test)
            packed = self._write_answers(test)
            mistakes = metrics.confident_mistakes(test.scores_NK, test.labels_N)
            found["mistakes"] = self._listed(test, mistakes)
            loss = self.model.manifest.metrics.get("loss")
            found["warnings"] += metrics.model_warnings(found, split, loss)
            if self.is_ensemble:
                found |= self.forward.learning_curves(test.rows, test.labels_N)
        if val := self._unseen("val"):
            found["val"] = self._measure(val)
        if (scores_NK := self._saved_scores("train")) is not None:
            labels_N = self.positions[self.stored.labels("train")]
            train = _Scored("train", np.arange(len(labels_N)), labels_N, scores_NK)
            doubted = metrics.likely_wrong_labels(scores_NK, labels_N)
            found["wrong_labels"] = self._listed(train, doubted)
            found["wrong_label_count"] = len(doubted)
        return found, packed

    @cached_property
    def forward(self) -> "Forward":
        """Imported only if needed: torch is slow to load, and saved scores may cover everything."""
        from resladder.runtime.forward import Forward

        forward = Forward(
            self.context.locate("model"),
            DatasetView(self.context.locate("dataset")),
            self.spec.device,
        )
        self.device = forward.device.describe()
        return forward

    def _unseen(self, split: Split) -> _Scored | None:
        """The images that neither the model nor an ancestor learned from, if there are any."""
        if not self.stored.description.counts.get(split):
            return None
        labels_N = self.positions[self.stored.labels(split)]
        rows = np.flatnonzero(~lineage.seen_by(self.model, self.stored, split) & (labels_N >= 0))
        if not len(rows):
            return None
        saved = self._saved_scores(split)
        if saved is None or np.isnan(saved[rows]).any():
            return _Scored(split, rows, labels_N[rows], self.forward.confidences(split, rows))
        return _Scored(split, rows, labels_N[rows], saved[rows])

    def _saved_scores(self, split: Split) -> Floats | None:
        """The probabilities that training left with the model, if they are of this dataset."""
        made, name = self.model.manifest, f"{split}-scores.npy"
        dataset = self.context.inputs["dataset"]
        # A reused model may have been trained on another artifact that holds the same images.
        digests = {key: file.sha256 for key, file in dataset.manifest.files.items()}
        is_copy = made.dataset_files and made.dataset_files.items() <= digests.items()
        if name not in made.files or not (is_copy or dataset.address in made.inputs.values()):
            return None
        scores_NK: Floats = np.load(self.context.locate("model")(name))
        return scores_NK

    def _measure(self, scored: _Scored) -> dict[str, Any]:
        groups_N = self.stored.groups(scored.split)[scored.rows]
        return metrics.measure(scored.scores_NK, scored.labels_N, len(self.classes), groups_N)

    def _write_answers(self, test: _Scored) -> dict[str, str]:
        identities_N = self.stored.identities("test")[test.rows]
        groups_N, names = self.stored.groups("test")[test.rows], np.array(self.classes)
        guesses_N = np.nan_to_num(test.scores_NK).argmax(1)
        np.savez_compressed(
            self.context.out / ANSWERS,
            identities=identities_N,
            groups=groups_N,
            labels=names[test.labels_N],
            guesses=names[guesses_N],
        )
        right_N = guesses_N == test.labels_N
        return packing.pack(right_N, groups_N, identities_N, names[test.labels_N].tolist())

    def _listed(self, scored: _Scored, chosen: Labels) -> list[dict[str, Any]]:
        """Some images with their labels and the model's answers. The first few get a thumbnail."""
        names, chosen = self.stored.names(scored.split), chosen[:_MOST_LISTED]
        rows = scored.rows[chosen].tolist()
        pictures = self._write_thumbnails(scored.split, rows[:_MOST_PICTURED])
        return [
            {
                "index": row,
                "file": names[row] if names else None,
                "label": self.classes[scored.labels_N[at]],
                "predicted": self.classes[scored.scores_NK[at].argmax()],
                "confidence": float(scored.scores_NK[at].max()),
                "thumbnail": pictures.get(row),
            }
            for at, row in zip(chosen, rows, strict=True)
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
