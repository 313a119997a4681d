"""What `predict` gives, and how a notebook shows it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import overload

from resladder.data.database import Decoding
from resladder.data.decode import Decoded, decode_all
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
    """The run and arm that gave it."""
    unknown: bool | None = None
    """Whether the image is unlike every class, if that was asked."""

    @property
    def label(self) -> str | None:
        return self.ranking[0][0] if self.ranking else None

    @property
    def confidence(self) -> float | None:
        return self.ranking[0][1] if self.ranking else None

    def _answer(self) -> str:
        ranked = ", ".join(f"{label} {score:.1%}" for label, score in self.ranking)
        ranked = f"none of these, nearest {ranked}" if self.unknown else ranked
        return (self.fault or ranked) + (f" ({self.warning})" if self.warning else "")

    def _repr_html_(self) -> str:
        return html_table(self.model or "", [(self.path, self._answer())])


class Predictions(Iterator[Prediction]):
    """An iterator that also has a length and takes an index. Batches are classified when needed."""

    def __init__(
        self,
        inputs: Sequence[Input],
        classify: Callable[[Sequence[Input]], list[Prediction]],
        batch: int,
        decoding: Decoding,
        model: str | None,
    ) -> None:
        self.model = model
        self._inputs, self._classify, self._batch = inputs, classify, batch
        self._decoding = decoding
        self._batches: dict[int, list[Prediction]] = {}
        self._places = iter(range(len(inputs)))

    def __next__(self) -> Prediction:
        return self[next(self._places)]

    def __len__(self) -> int:
        return len(self._inputs)

    @overload
    def __getitem__(self, index: int) -> Prediction: ...
    @overload
    def __getitem__(self, index: slice) -> list[Prediction]: ...
    def __getitem__(self, index: int | slice) -> Prediction | list[Prediction]:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        at = range(len(self))[index]
        start = at - at % self._batch
        if start not in self._batches:
            self._batches[start] = self._classify(self._inputs[start : start + self._batch])
        return self._batches[start][at - start]

    def __repr__(self) -> str:
        return "\n  ".join([self._title(), *(f"{p.path}: {p._answer()}" for p in self[:_SHOWN])])

    def _repr_html_(self) -> str:
        images = decode_all(map(Input.read, self._inputs[:_SHOWN]), [_THUMBNAIL], self._decoding)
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
        return f"{first}{len(self):,} prediction(s)" + (f" by {self.model}" if self.model else "")
