"""A trained model outside the store: predicting with it, scoring it, and exporting it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from resladder.data.decode import DamagedImage, decode
from resladder.data.parts import PART, Part, write_part
from resladder.data.sources.folders import is_document
from resladder.data.sources.reading import read_source
from resladder.data.sources.tree import Found, list_source
from resladder.ensemble.model import Ensemble
from resladder.errors import BadInput
from resladder.experiment.data import Fit
from resladder.experiment.loading import resolve_source
from resladder.models.classifier import Classifier
from resladder.serving.export import export
from resladder.stages.evaluate import evaluate
from resladder.stages.model_files import load_model, with_channels
from resladder.store.artifacts import Artifact
from resladder.training.batches import Examples

_BATCH = 64


@dataclass(frozen=True)
class Prediction:
    path: str
    ranking: list[tuple[str, float]]
    """The likeliest classes with their confidences. Empty if the file is damaged."""
    fault: str | None = None

    @property
    def label(self) -> str | None:
        return self.ranking[0][0] if self.ranking else None

    @property
    def confidence(self) -> float | None:
        return self.ranking[0][1] if self.ranking else None


@dataclass(frozen=True)
class Predictor:
    module: Classifier | Ensemble
    """Its `confidences` takes `uint8` N×C×H×W images of `size` pixels."""
    fit: Fit

    @classmethod
    def load(cls, artifact: Artifact) -> "Predictor":
        with TemporaryDirectory(prefix="resladder-") as scratch:
            module, card = load_model(lambda name: artifact.fetch(name, Path(scratch)))
        return cls(module, card.fit)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.module.blueprint.classes

    @property
    def size(self) -> int:
        return self.module.blueprint.size

    def predict(
        self, paths: str | PathLike[str] | Iterable[str | PathLike[str]], top: int = 1
    ) -> Iterator[Prediction]:
        """One prediction for each file, and for each image anywhere below each folder."""
        paths = [paths] if isinstance(paths, str | PathLike) else paths
        files = iter([file for path in paths for file in _image_files(Path(path))])
        while batch := list(islice(files, _BATCH)):
            images = np.zeros((len(batch), self.size, self.size, 3), np.uint8)
            faults = {}
            for row, file in enumerate(batch):
                try:
                    images[row] = decode(file.read_bytes(), self.size, self.fit)
                except (DamagedImage, OSError) as error:
                    faults[row] = str(error)
            pixels = with_channels(
                torch.from_numpy(images).permute(0, 3, 1, 2), self.module.blueprint.channels
            )
            with torch.no_grad():
                scores, indices = self.module.confidences(pixels).sort(
                    dim=1, descending=True, stable=True
                )
            for row, file in enumerate(batch):
                best = zip(indices[row, :top].tolist(), scores[row, :top].tolist(), strict=True)
                ranking = [] if row in faults else [(self.classes[at], score) for at, score in best]
                yield Prediction(str(file), ranking, faults.get(row))

    def evaluate(self, source: str | PathLike[str]) -> dict[str, Any]:
        """Score it on a source's test split, or on all of a source that has no splits."""
        with TemporaryDirectory(prefix="resladder-") as name:
            scratch = Path(name)
            found = read_source(resolve_source(str(source)), scratch)
            examples = found.test or found.train
            named = tuple(sorted({example.label for example in examples}))
            if set(named).isdisjoint(self.classes):
                raise BadInput(
                    f"{source} has none of the model's classes: it has {list(named[:3])}, "
                    f"and the model {list(self.classes[:3])}"
                )
            write_part(Found([], examples), named, [self.size], self.fit, scratch, lambda *_: None)
            part = Part.parse((scratch / PART).read_bytes(), PART)
            if not part.labels["test"]:
                raise BadInput(f"{source} has no readable image: {': '.join(part.damaged[0])}")
            pixels = np.memmap(scratch / f"test-{self.size}.raw", np.uint8, "c")
            images = torch.from_numpy(pixels).view(-1, self.size, self.size, 3)
            scored = evaluate(
                self.module, Examples(images, torch.tensor(part.labels["test"])), named
            )
        unknown = [label for label in named if label not in self.classes]
        return scored | {"damaged": part.damaged, "unknown_classes": unknown}

    def export(self, path: str | PathLike[str]) -> list[Path]:
        """Write .onnx, .pt2, or .safetensors with a .json description. Gives the files."""
        return export(self.module, self.fit, Path(path))


def _image_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    with suppress(BadInput):
        keys = [entry.key for entry in list_source(str(path))[1] if not is_document(entry.key)]
        if keys:
            return [path / key for key in keys]
    raise BadInput(f"{path} holds no image" if path.exists() else f"{path} does not exist")
