"""What `predict` gives, and how a notebook shows it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from resladder.data.decode import Decoded, decode_all
from resladder.decoding import Decoding
from resladder.labels.text import packed, shown
from resladder.serving.display import html_table, thumbnail
from resladder.serving.inputs import Input

_SHOWN = 20
_THUMBNAIL = 64


@dataclass(frozen=True)
class Prediction:
    path: str
    ranking: list[tuple[str, float]]
    """The likeliest classes with their confidences. Empty if the file is damaged."""
    fault: str | None = None
    warning: str | None = None
    """Why the image may have been misread."""
    model: str | None = None
    """The run and arm, or the file, that gave it."""
    unknown: bool | None = None
    """Whether the image is unlike every class, if that was asked."""
    unsure: bool | None = None
    """Whether its confidence is too low for the precision, if one was asked for."""
    labels: list[str] | None = None
    """From a multi-label model, those that reach their thresholds. `ranking` has them all."""
    confidence: float | None = None
    """The chance that `label` is right."""

    @property
    def label(self) -> str | None:
        """The class, or else all of `labels` as a table's cell would hold them."""
        if self.labels is not None:
            return shown(packed(self.labels))
        return self.ranking[0][0] if self.ranking else None

    def document(self) -> dict[str, object]:
        """One row of `predict --json`."""
        ranking = [{"label": label, "confidence": score} for label, score in self.ranking]
        asked = {"unknown": self.unknown, "unsure": self.unsure}
        top: dict[str, object] = {"top": ranking} if len(ranking) > 1 else {}
        if self.labels is not None:
            top = {"labels": self.labels, "top": ranking}
        marks = {name: value for name, value in asked.items() if value is not None}
        return {
            "path": self.path,
            "label": self.label,
            "confidence": self.confidence,
            **top,
            **marks,
        }

    def _answer(self) -> str:
        ranked = ", ".join(f"{label} {score:.1%}" for label, score in self.ranking)
        ranked = f"no label, nearest {ranked}" if self.labels == [] else ranked
        ranked = f"unsure, {ranked}" if self.unsure else ranked
        ranked = f"none of these, nearest {ranked}" if self.unknown else ranked
        return (self.fault or ranked) + (f" ({self.warning})" if self.warning else "")

    def _repr_html_(self) -> str:
        return html_table(self.model or "", [(self.path, self._answer())])


class Predictions(list[Prediction]):
    """A list that `next` can also step through. A loop starts after what `next` has taken."""

    def __init__(
        self, predictions: list[Prediction], inputs: Sequence[Input], decoding: Decoding, model: str
    ) -> None:
        super().__init__(predictions)
        self.model, self._decoding, self._taken = model, decoding, 0
        self._images = {each.name: each for each in inputs}

    def __next__(self) -> Prediction:
        if self._taken >= len(self):
            raise StopIteration
        self._taken += 1
        return self[self._taken - 1]

    def __iter__(self) -> Iterator[Prediction]:
        return iter(self[self._taken :])

    def __repr__(self) -> str:
        return "\n  ".join([self._title(), *(f"{p.path}: {p._answer()}" for p in self[:_SHOWN])])

    def _repr_html_(self) -> str:
        sources = (self._images[p.path].read() for p in self[:_SHOWN])
        images = decode_all(sources, [_THUMBNAIL], self._decoding)
        pictures = [
            thumbnail(image.pixels(_THUMBNAIL, self._decoding.pixel_range))
            if isinstance(image, Decoded)
            else ""
            for image in images
        ]
        rows = zip(pictures, self[:_SHOWN], strict=True)
        return html_table(self._title(), [(picture, p.path, p._answer()) for picture, p in rows])

    def _title(self) -> str:
        first = f"The first {_SHOWN} of " if len(self) > _SHOWN else ""
        return f"{first}{len(self):,} prediction(s) by {self.model}"
