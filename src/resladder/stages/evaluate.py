"""The evaluate stage: a model's figures on the test and validation images that are new to it."""

import json
import time
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from resladder.analysis import metrics, packing
from resladder.analysis.intervals import Floats, Labels
from resladder.analysis.pairing import ANSWERS
from resladder.analysis.scored import Scored, SeveralLabels, scored
from resladder.data.database import StoredDataset
from resladder.data.view import DatasetView
from resladder.experiment.data import Split
from resladder.experiment.specs import EvaluateSpec
from resladder.labels.text import Names, respelled
from resladder.runtime import lineage
from resladder.runtime.context import Context, Outcome
from resladder.runtime.gallery import Gallery

if TYPE_CHECKING:
    from resladder.runtime.forward import Forward

_HEADLINES = (
    "split images groups effective_images left_out top1 top1_interval top5 balanced_accuracy "
    "mean_average_precision mean_average_precision_interval micro_f1 macro_f1 above_chance "
    "calibration_error after_batch forgetting warnings"
).split()
_VAL_HEADLINES = ("images", "effective_images", "top1", "balanced_accuracy", "above_chance")
_MOST_EXPLAINED, _MOST_PICTURED_LABELS = 4, 30


def run(spec: EvaluateSpec, context: Context) -> Outcome:
    started, evaluation = time.perf_counter(), _Evaluation(spec, context)
    figures, packed = evaluation.run()
    (context.out / "evaluation.json").write_text(json.dumps({"format": 3, **figures}))
    found = {name: figures[name] for name in _HEADLINES if name in figures}
    if val := figures.get("val"):
        found |= {f"val_{name}": val[name] for name in _VAL_HEADLINES}
    found |= {"eval_seconds": time.perf_counter() - started, **packed}
    return Outcome(found, evaluation.device)


class _Images(NamedTuple):
    """Some of a split's images."""

    split: Split
    rows: Labels
    scored: Scored


class _Evaluation:
    def __init__(self, spec: EvaluateSpec, context: Context) -> None:
        self.spec, self.context, self.device = spec, context, "cpu"
        self.model, self.stored = context.inputs["model"], StoredDataset(context.locate("dataset"))
        self.blueprint = json.loads(self.model.read("model.json"))["blueprint"]
        self.is_ensemble = "classes" not in self.blueprint  # Its card lists them batch by batch.
        self.known = self.blueprint.get("classes") or self.forward.model.blueprint.classes
        # `learn` may have respelled, renamed or removed the labels of its batch.
        self.class_of = self.model.manifest.metrics.get("class_of_label", {})
        self.offered = [*filter(None, map(self._named, self.stored.description.classes))]
        self.gallery = Gallery(self.stored, context.out)

    def run(self) -> tuple[dict[str, Any], dict[str, str]]:
        """The contents of evaluation.json, and the packed metrics about single test images."""
        described = self.stored.description
        split = "holdout" if described.held_out else "test"
        classes = [*dict.fromkeys([*self.known, *self.offered])]
        found: dict[str, Any] = {"classes": classes, "split": split, "images": 0}
        found["warnings"], packed = lineage.doubts(self.model), {}
        if described.counts.get("test"):
            found["left_out"] = int(lineage.seen_by(self.model, self.stored, "test").sum())
        if test := self._unseen("test"):
            found |= self._measure(test) | self._mistakes(test)
            packed = self._write_answers(test)
            loss = self.model.manifest.metrics.get("loss")
            found["warnings"] += metrics.model_warnings(found, split, loss)
            if self.is_ensemble:
                found |= self.forward.learning_curves(test.rows, test.scored.numbers_N)
        if val := self._unseen("val"):
            found["val"] = self._measure(val)
        kind = "label" if "label-scores.npy" in self.model.manifest.files else "train"
        if (scores_NK := self._saved_scores(kind)) is not None:
            rows = np.flatnonzero(self._labels("train") != "")
            train = self._images("train", rows, scores_NK[rows])
            doubted = train.scored.doubted()
            found["wrong_labels"] = self.gallery.listed(*train, doubted)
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

    def _named(self, label: str) -> str:
        """Empty text if the class is removed."""
        return respelled(label, lambda name: self.class_of.get(name, name))

    def _labels(self, split: Split) -> Names:
        texts = [*map(self._named, self.stored.description.label_texts)]
        return np.array(texts, np.str_)[self.stored.labels(split)]

    def _images(self, split: Split, rows: Labels, scores_NK: Floats) -> _Images:
        labels_N, thresholds = self._labels(split)[rows], self.blueprint.get("thresholds")
        return _Images(
            split, rows, scored(scores_NK, labels_N, self.known, self.offered, thresholds)
        )

    def _unseen(self, split: Split) -> _Images | None:
        """The images that neither the model nor an ancestor learned from, if there are any."""
        if not self.stored.description.counts.get(split):
            return None
        is_seen_N = lineage.seen_by(self.model, self.stored, split)
        if not len(rows := np.flatnonzero(~is_seen_N & (self._labels(split) != ""))):
            return None
        saved = self._saved_scores(split)
        if saved is None or np.isnan(saved[rows]).any():
            rounded = self._saved_scores("rounded") if split == "test" else None
            return self._images(split, rows, self.forward.confidences(split, rows, rounded))
        return self._images(split, rows, saved[rows])

    def _saved_scores(self, kind: str) -> Floats | None:
        """The probabilities that training left with the model, if they are of this dataset."""
        made, name = self.model.manifest, f"{kind}-scores.npy"
        dataset = self.context.inputs["dataset"]
        # A reused model may have been trained on another artifact that holds the same images.
        digests = {key: file.sha256 for key, file in dataset.manifest.files.items()}
        is_copy = made.dataset_files and made.dataset_files.items() <= digests.items()
        if name not in made.files or not (is_copy or dataset.address in made.inputs.values()):
            return None
        scores_NK: Floats = np.load(self.context.locate("model")(name))
        return scores_NK

    def _measure(self, images: _Images) -> dict[str, Any]:
        return images.scored.measure(self.stored.groups(images.split)[images.rows])

    def _mistakes(self, test: _Images) -> dict[str, Any]:
        """The list of them, the reasons for the worst, and each label's own worst."""
        wrong = test.scored.mistakes()
        found = {"mistakes": self.gallery.listed(*test, wrong), "mistake_count": len(wrong)}
        if self.blueprint.get("probe") and len(worst := wrong[:_MOST_EXPLAINED]):
            classes = [*map(test.scored.at_issue, worst)]
            reasons = self.forward.reasons(test.rows[worst], classes, self.model.manifest)
            found["reasons"] = [*map(self.gallery.explained, test.rows[worst].tolist(), reasons)]
        if isinstance(test.scored, SeveralLabels):
            labels = range(min(len(self.known), _MOST_PICTURED_LABELS))
            found["label_mistakes"] = [
                self.gallery.listed(*test, np.array(test.scored.worst_for(label), np.int64), label)
                for label in labels
            ]
        return found

    def _write_answers(self, test: _Images) -> dict[str, str]:
        identities_N = self.stored.identities("test")[test.rows]
        groups_N = self.stored.groups("test")[test.rows]
        labels_N, guesses_N = test.scored.labels_N, test.scored.guesses_N
        np.savez_compressed(
            self.context.out / ANSWERS,
            identities=identities_N,
            groups=groups_N,
            labels=labels_N,
            guesses=guesses_N,
        )
        return packing.pack(guesses_N == labels_N, groups_N, identities_N, labels_N.tolist())
