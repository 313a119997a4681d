"""A trained model, from a run or from a file: predicting with it, scoring it and exporting it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from resladder.errors import BadInput
from resladder.extras import naming_extras
from resladder.labels.decisions import certainty
from resladder.serving.card import Card
from resladder.serving.display import html_table
from resladder.serving.inputs import Inputs, list_inputs
from resladder.serving.judging import Judged, judge
from resladder.serving.net import Net
from resladder.serving.predictions import Prediction, Predictions
from resladder.serving.thresholds import HeldOutScores, Precision

if TYPE_CHECKING:
    from resladder.data.database import StoredDataset
    from resladder.ensemble.model import Ensemble
    from resladder.experiment.data import Split
    from resladder.models.classifier import Classifier
    from resladder.serving.export import Exported
    from resladder.serving.labelled import DataSource
    from resladder.serving.origin import Origin
    from resladder.store.artifacts import Artifact


@dataclass(frozen=True, repr=False)
class Predictor:
    """`resladder.load_model` makes one. All but `predict` import what they need when called."""

    name: str
    """Its run and arm as RUN/ARM, or its file."""
    card: Card
    net: Net
    find_origin: Callable[[], "Origin | None"]

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @property
    def size(self) -> int:
        return self.card.size

    @property
    def pixel_range(self) -> tuple[float, float] | None:
        return self.card.pixel_range

    @property
    def module(self) -> "Classifier | Ensemble":
        """A run's torch module. Its `confidences` takes `uint8` N×C×H×W images of `size` pixels."""
        module: Classifier | Ensemble = self.net.module  # type: ignore[attr-defined]
        return module

    def predict(
        self,
        paths: Inputs,
        top: int = 1,
        *,
        unknown: float | None = None,
        precision: float | None = None,
    ) -> Predictions:
        """One prediction for each file, Pillow image or array, and each image below a folder.

        With `unknown`, images unlike every class are marked, as that share of known ones would be.
        With `precision`, answers are marked as unsure so that this share of the others is right.
        """
        answer = self.answering(top, unknown, precision)
        inputs = list_inputs(paths)
        answers = map(answer, (each.name for each in inputs), judge(self.net, self.card, inputs))
        return Predictions(list(answers), inputs, self.card.decoding, self.name)

    def answering(
        self, top: int = 1, unknown: float | None = None, precision: float | None = None
    ) -> Callable[[str, Judged], Prediction]:
        """The function from an image's name and scores to its prediction."""
        if top < 1:
            raise BadInput(f"top must be at least 1, not {top}")
        familiar = None if unknown is None else self._held_out.unknown_below(unknown)
        sure = self.threshold(precision)

        def answer(path: str, judged: Judged) -> Prediction:
            if judged.fault:
                return Prediction(path, [], judged.fault, model=self.name)
            scores_K, thresholds = judged.scores_K, self.card.thresholds
            order = np.argsort(-scores_K, kind="stable")
            given = order[(scores_K >= thresholds)[order]].tolist() if thresholds else []
            best = [at for place, at in enumerate(order.tolist()) if place < top or at in given]
            ranking = [(self.classes[at], float(scores_K[at])) for at in best]
            labels = [self.classes[at] for at in given] if thresholds else None
            chance = float(certainty(scores_K, thresholds))
            is_unknown = None if familiar is None else judged.familiarity < familiar
            is_unsure = None if sure is None else chance < sure.confidence
            notes = judged.warning, self.name, is_unknown, is_unsure
            return Prediction(path, ranking, None, *notes, labels=labels, confidence=chance)

        return answer

    def threshold(self, precision: float | None = None) -> Precision | None:
        """The confidence that gives this precision, or else any that was set at export."""
        return self.card.precision if precision is None else self._held_out.precision(precision)

    @naming_extras()
    def explain(self, paths: Inputs, folder: str | PathLike[str]) -> list[Path]:
        """Draw where each image's evidence for its likeliest class lies. Gives the pictures."""
        from resladder.serving.explaining import explain

        return explain(self, paths, Path(folder))

    @naming_extras()
    def evaluate(self, source: "DataSource") -> dict[str, Any]:
        """Score it on a source's test split, or on all of a source that has no splits.

        Images that it learned from, and their relatives, are left out of the figures.
        """
        from resladder.serving.evaluation import score_source

        return score_source(self, source)

    def evaluate_stored(self, stored: "StoredDataset", split: "Split") -> dict[str, Any]:
        """Score it on one split of a dataset, as `evaluate` does."""
        from resladder.serving.evaluation import score_split

        return score_split(self, stored, split)

    @naming_extras()
    def export(
        self,
        path: str | PathLike[str],
        *,
        int8: bool = False,
        data: "DataSource | None" = None,
        precision: float | None = None,
    ) -> "Exported":
        """Write .onnx, .pt2, or .safetensors with a .json description. Gives the files.

        `int8` quantises an ONNX file, calibrating and scoring it on `data` or the run's dataset.
        `precision` stores the confidence below which the file's answers are marked as unsure.
        """
        from resladder.serving.export import export

        card = replace(self.card, precision=self.threshold(precision))
        return export(replace(self, card=card), Path(path), int8, data)

    @naming_extras()
    def store_export(self) -> "Artifact":
        """Its ONNX file in the store, made if there is none. It lets a run work without torch."""
        from resladder.serving.export import store_export

        return store_export(self)

    def __repr__(self) -> str:
        facts = (f"{name}: {value}" for name, value in self.card.facts().items())
        return "\n  ".join([f"Predictor {self.name}", *facts])

    def _repr_html_(self) -> str:
        return html_table(f"Predictor {self.name}", self.card.facts().items())

    @cached_property
    def _held_out(self) -> HeldOutScores:
        if scores := self.net.held_out():
            return scores
        raise BadInput(
            f"--unknown and --precision need held-out scores, which {self.name} does not keep. Use "
            "a model from `resladder train`, or a single net that was trained with data.val_share"
        )
