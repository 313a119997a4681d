"""The images that an evaluation lists, with thumbnails for the report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from resladder.analysis.intervals import Floats, Labels
from resladder.analysis.scored import Scored
from resladder.data.database import StoredDataset
from resladder.data.montage import with_heat
from resladder.experiment.data import Split
from resladder.labels.text import shown

_MOST_LISTED, _MOST_PICTURED = 1000, 18
_THUMBNAIL_PIXELS = 128


class Reason(NamedTuple):
    """Why a model gave a test image its answer."""

    evidence_HW: Floats
    similar: list[int]
    """The rows of the training images that are most like it."""


@dataclass(frozen=True)
class Gallery:
    stored: StoredDataset
    folder: Path

    def listed(
        self, split: Split, rows: Labels, scored: Scored, chosen: Labels, about: int | None = None
    ) -> list[dict[str, Any]]:
        """The `chosen` of `rows`, with the model's answers. The first few get a thumbnail.

        The confidence is that for the class `about`, or else for the one that it is wrong about.
        """
        names = self.stored.names(split)
        return [
            {
                "index": (row := int(rows[at])),
                "file": names[row] if names else None,
                **scored.describe(at, about),
                "thumbnail": self._thumbnail(split, row) if place < _MOST_PICTURED else None,
            }
            for place, at in enumerate(chosen[:_MOST_LISTED].tolist())
        ]

    def explained(self, row: int, reason: Reason) -> dict[str, Any]:
        name, texts = f"evidence-{row}.jpg", self.stored.description.label_texts
        with_heat(self._picture("test", row), reason.evidence_HW).save(
            self.folder / name, quality=85
        )
        labels_N = self.stored.labels("train")
        similar = [
            {"label": shown(texts[labels_N[at]]), "thumbnail": self._thumbnail("train", at)}
            for at in reason.similar
        ]
        return {"thumbnail": name, "similar": similar}

    def _thumbnail(self, split: Split, row: int) -> str:
        self._picture(split, row).save(self.folder / (name := f"{split}-{row}.jpg"), quality=85)
        return name

    def _picture(self, split: Split, row: int) -> Image.Image:
        described = self.stored.description
        large = (size for size in described.sizes if size >= _THUMBNAIL_PIXELS)
        (pixels,) = self.stored.images(split, min(large, default=max(described.sizes))).take([row])
        side = min(len(pixels), 2 * _THUMBNAIL_PIXELS)
        shape = np.ceil(side * np.minimum(1, [described.aspect, 1 / described.aspect]))
        picture = Image.fromarray(pixels.squeeze(2) if pixels.shape[2] == 1 else pixels)
        return picture.resize((int(shape[0]), int(shape[1])))
