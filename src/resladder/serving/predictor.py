"""A trained model outside the store: predicting with it, scoring it, and exporting it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from resladder.data.database import Decoding
from resladder.data.decode import Decoded, decode_all
from resladder.data.depth import Range, choose_range
from resladder.data.sources.summary import listed
from resladder.ensemble.colour import with_channels
from resladder.ensemble.model import Ensemble
from resladder.ensemble.novelty import Novelty
from resladder.errors import BadInput
from resladder.experiment.data import DecodingVersion, Fit
from resladder.models.classifier import Classifier
from resladder.runtime.bundle import load_model
from resladder.runtime.kept_features import calibrate_novelty
from resladder.serving.display import html_table
from resladder.serving.evaluation import score_source
from resladder.serving.export import Exported, export
from resladder.serving.inputs import Input, Inputs, list_inputs
from resladder.serving.labelled import DataSource, earlier_datasets, open_stored, read_labelled
from resladder.serving.predictions import Prediction, Predictions
from resladder.serving.samples import from_dataset, from_source
from resladder.store.artifacts import Artifact

_BATCH = 64
_BATCH_PIXELS = 16 * 224 * 224


@dataclass(frozen=True, repr=False)
class Predictor:
    module: Classifier | Ensemble
    """Its `confidences` takes `uint8` N×C×H×W images of `size` pixels."""
    fit: Fit
    pixel_range: Range | None = None
    decoding_version: DecodingVersion = 2
    name: str | None = None
    """Its run and arm, as RUN/ARM."""
    artifact: Artifact | None = None
    dataset: Artifact | None = None
    """Its run's dataset."""

    @classmethod
    def load(
        cls, artifact: Artifact, *, name: str | None = None, dataset: Artifact | None = None
    ) -> "Predictor":
        with TemporaryDirectory(prefix="resladder-") as scratch:
            module, card = load_model(partial(artifact.fetch, folder=Path(scratch)))
        return cls(
            module, card.fit, card.pixel_range, card.decoding_version, name, artifact, dataset
        )

    @property
    def classes(self) -> tuple[str, ...]:
        return self.module.blueprint.classes

    @property
    def size(self) -> int:
        return self.module.blueprint.size

    @property
    def decoding(self) -> Decoding:
        return Decoding(version=self.decoding_version, fit=self.fit, pixel_range=self.pixel_range)

    def predict(self, paths: Inputs, top: int = 1, *, unknown: float | None = None) -> Predictions:
        """One prediction for each file, Pillow image or array, and each image below a folder.

        With `unknown`, images unlike every class are marked, as that share of known ones would be.
        """
        if top < 1:
            raise BadInput(f"top must be at least 1, not {top}")
        batch = max(1, min(_BATCH, _BATCH_PIXELS // self.size**2))
        classify = partial(self._classify, top=top, novelty=self._novelty(unknown))
        return Predictions(list_inputs(paths), classify, batch, self.decoding, self.name)

    def evaluate(self, source: DataSource) -> dict[str, Any]:
        """Score it on a source's test split, or on all of a source that has no splits."""
        datasets = self._datasets()
        with TemporaryDirectory(prefix="resladder-") as name:
            found = read_labelled(source, self.classes, next(iter(datasets), None), Path(name))
            scored = score_source(self.module, self.decoding, found, datasets, Path(name))
        return {"model": self.name, **scored}

    def export(
        self, path: str | PathLike[str], *, int8: bool = False, data: DataSource | None = None
    ) -> Exported:
        """Write .onnx, .pt2, or .safetensors with a .json description. Gives the files.

        `int8` quantises an ONNX file, calibrating and scoring it on `data` or the run's dataset.
        """
        if data and not int8:
            raise BadInput("--data is used only with --int8")
        if not int8:
            return export(self.module, self.decoding, Path(path))
        if Path(path).suffix.lower() != ".onnx":
            raise BadInput(f"--int8 needs an --out that ends in .onnx, not {Path(path).name!r}")
        blueprint, dataset = self.module.blueprint, next(iter(self._datasets()), None)
        with TemporaryDirectory(prefix="resladder-") as name:
            if data:
                found = read_labelled(data, self.classes, dataset, Path(name))
                samples = from_source(found, blueprint, self.decoding, Path(name))
            elif dataset:
                samples = from_dataset(open_stored(dataset, Path(name)), blueprint)
            else:
                raise BadInput("--int8 needs images, and the dataset is gone. Give --data SOURCE")
            return export(self.module, self.decoding, Path(path), samples)

    def __repr__(self) -> str:
        facts = (f"{name}: {value}" for name, value in self._facts().items())
        return "\n  ".join([f"Predictor {self.name or ''}".strip(), *facts])

    def _repr_html_(self) -> str:
        return html_table(f"Predictor {self.name or ''}", self._facts().items())

    def _facts(self) -> dict[str, str]:
        model = self.module
        if isinstance(model, Ensemble):
            net = f"an ensemble of {len(model.members)}"
        else:
            settings = model.blueprint.net.model_dump()
            net = settings.get("name") or settings.get("factory") or settings["family"]
        colour = "grey" if model.blueprint.channels == 1 else "RGB"
        deep = ", from {:g} to {:g} if deep".format(*self.pixel_range) if self.pixel_range else ""
        return {
            "net": f"{net}, with {sum(p.numel() for p in model.parameters()):,} parameters",
            "images": f"{self.size} px, {colour}, {self.fit}{deep}",
            f"classes ({len(self.classes):,})": listed(self.classes, 20),
        }

    def _datasets(self) -> list[Artifact]:
        """Its run's dataset first, then those of earlier batches."""
        datasets = [self.dataset, *(earlier_datasets(self.artifact) if self.artifact else ())]
        return list({dataset.address: dataset for dataset in datasets if dataset}.values())

    def _novelty(self, share: float | None) -> Novelty | None:
        if share is None:
            return None
        if not self.artifact:
            raise BadInput("unknown= needs a model from `resladder.load_model`")
        return calibrate_novelty(self.module, self.artifact, share)

    @torch.no_grad()
    def _classify(
        self, inputs: Sequence[Input], top: int, novelty: Novelty | None
    ) -> list[Prediction]:
        images = decode_all(map(Input.read, inputs), [self.size], self.decoding)
        pixels = np.zeros((len(inputs), self.size, self.size, 3), np.uint8)
        for row, image in enumerate(images):
            if isinstance(image, Decoded):
                pixels[row] = image.pixels(self.size, self.pixel_range)
        batch = torch.from_numpy(pixels).permute(0, 3, 1, 2)
        batch = with_channels(batch, self.module.blueprint.channels)
        scores, is_unknown = (
            novelty.classify(self.module, batch)
            if novelty
            else (self.module.confidences(batch), None)
        )
        scores, indices = scores.sort(dim=1, descending=True, stable=True)

        def prediction(row: int) -> Prediction:
            image, name = images[row], inputs[row].name
            if not isinstance(image, Decoded):
                return Prediction(name, [], str(image), model=self.name)
            best = zip(indices[row, :top].tolist(), scores[row, :top].tolist(), strict=True)
            ranking = [(self.classes[at], score) for at, score in best]
            unknown = None if is_unknown is None else bool(is_unknown[row])
            warning = _warning(image, self.pixel_range)
            return Prediction(name, ranking, None, warning, self.name, unknown)

        return [prediction(row) for row in range(len(inputs))]


def _warning(image: Decoded, pixel_range: Range | None) -> str | None:
    if image.has_more:
        return "its extra pages, frames or channels are not used"
    if not image.measured:
        return None
    low, high = image.measured
    black, white = pixel_range or choose_range(image.measured, among_bytes=True)
    if not pixel_range:
        return f"the model was trained on 8-bit images, so {black:g} to {white:g} became 0 to 255"
    overlap = min(high, white) - max(low, black)
    if overlap < (high - low) / 2 or 0 < high - low < (white - black) / 128:
        return f"its values are {low:g} to {high:g}, and the model's {black:g} to {white:g}"
    return None
