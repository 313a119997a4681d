"""One model's evaluation, arranged for the report's tables, pictures and CSV files."""

import base64
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from resladder.report.charts import Chart, Series, line_chart
from resladder.report.csv_text import as_csv
from resladder.store.artifacts import Artifact

MOST_CLASSES = 20
"""With more, the page shows the weakest classes, and no matrix."""
_MOST_CONFUSIONS = 10
_CLASS_FIELDS = ("class", "support", "precision", "recall", "f1")
_LABEL_FIELDS = (*_CLASS_FIELDS, "average_precision", "threshold")
_IMAGE_FIELDS = ("file", "index", "label", "predicted", "confidence")


def data_uri(artifact: Artifact, name: str) -> str | None:
    """A picture as text for a page to hold, if the artifact has it."""
    if name not in artifact.manifest.files:
        return None
    kind = "png" if name.endswith(".png") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(artifact.read(name)).decode()}"


@dataclass(frozen=True)
class Evaluation:
    artifact: Artifact

    @cached_property
    def figures(self) -> dict[str, Any]:
        """The contents of evaluation.json."""
        return dict(json.loads(self.artifact.read("evaluation.json")))

    @property
    def is_multi_label(self) -> bool:
        return "curves" in self.figures

    @property
    def _fields(self) -> tuple[str, ...]:
        return _LABEL_FIELDS if self.is_multi_label else _CLASS_FIELDS

    @cached_property
    def classes(self) -> list[dict[str, Any]]:
        """Each class's figures. Format 1 has recall alone, under the key `per_class`."""
        figures = self.figures | {"class": self.figures["classes"]}
        figures.setdefault("recall", figures.get("per_class"))
        missing = [None] * len(figures["class"])
        columns = [figures.get(field, missing) for field in self._fields]
        return [dict(zip(self._fields, row, strict=True)) for row in zip(*columns, strict=True)]

    @property
    def mistake_count(self) -> int:
        if "mistake_count" in self.figures:
            return int(self.figures["mistake_count"])
        return sum(images for true, given, images in self.figures["confusion"] if true != given)

    def listed_classes(self) -> list[dict[str, Any]]:
        if len(self.classes) <= MOST_CLASSES:
            return self.classes
        scored = (row for row in self.classes if row["recall"] is not None)
        return sorted(scored, key=lambda row: row["recall"])[:MOST_CLASSES]

    def matrix(self) -> list[list[int]] | None:
        """Counts by true class and then by the class given, unless there are too many classes."""
        if (count := len(self.classes)) > MOST_CLASSES:
            return None
        cells = {(true, given): images for true, given, images in self.figures["confusion"]}
        return [[cells.get((true, given), 0) for given in range(count)] for true in range(count)]

    def confusions(self) -> list[tuple[str, str, int]]:
        wrong = sorted((c for c in self.figures["confusion"] if c[0] != c[1]), key=lambda c: -c[2])
        names = self.figures["classes"]
        return [(names[true], names[given], n) for true, given, n in wrong[:_MOST_CONFUSIONS]]

    def photographs(self, key: str) -> list[dict[str, Any]]:
        """Those of `mistakes` or `wrong_labels` that have a thumbnail."""
        return self._pictured(self.figures.get(key, ()))

    def reasons(self) -> list[dict[str, Any]]:
        """The worst mistakes, each with its evidence and the training images most like it."""
        explained = self._pictured(self.figures.get("reasons", ()))
        return [
            {"image": image, "evidence": why["picture"], "similar": self._pictured(why["similar"])}
            for image, why in zip(self.photographs("mistakes"), explained, strict=False)
        ]

    def labels(self) -> list[dict[str, Any]]:
        """The first labels' figures, each with its curve and its worst mistakes."""
        own = zip(
            self.classes, self.figures["curves"], self.figures["label_mistakes"], strict=False
        )
        return [
            row | {"curve": curve, "mistakes": self._pictured(mistakes)}
            for row, curve, mistakes in own
            if curve
        ]

    def _pictured(self, images: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        return [
            image | {"picture": data_uri(self.artifact, image["thumbnail"])}
            for image in images
            if image["thumbnail"]
        ]

    def calibration_chart(self, arm: str, split: str) -> Chart:
        points = [(100 * said, 100 * right) for said, right, _ in self.figures["calibration"]]
        ideal = Series("perfectly calibrated", [(0, 0), (100, 100)], dashed=True)
        own = Series(arm, points, marks=[(x, y, "") for x, y in points])
        truth = "images that have the label" if self.is_multi_label else "top-1"
        return line_chart([own, ideal], "confidence (%)", f"{split} {truth} (%)")

    def csv_files(self, split: str) -> dict[str, str]:
        """The text of each file, by its name."""

        def text(split: str, fields: tuple[str, ...], rows: list[Mapping[str, Any]]) -> str:
            return as_csv([("split", *fields), *([split, *map(r.get, fields)] for r in rows)])

        files = {}
        if "confusion" in self.figures or self.is_multi_label:
            files["classes.csv"] = text(split, self._fields, [*self.classes])
        if "mistakes" in self.figures:
            files["mistakes.csv"] = text(split, _IMAGE_FIELDS, self.figures["mistakes"])
        if "wrong_labels" in self.figures:
            files["wrong-labels.csv"] = text("train", _IMAGE_FIELDS, self.figures["wrong_labels"])
        return files
