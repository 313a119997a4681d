"""What a model says of itself. An export carries this as metadata, one JSON value a key."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from resladder.decoding import Decoding, DecodingVersion, Fit
from resladder.errors import BadInput
from resladder.serving.thresholds import Precision

FORMAT = 2
"""Format 1 took images of the model's size alone, and had only the first six fields."""
_RANKING = "mean_average_precision"


@dataclass(frozen=True)
class Card:
    classes: tuple[str, ...]
    size: int
    channels: int
    fit: Fit
    decoding_version: DecodingVersion = 1
    pixel_range: tuple[float, float] | None = None
    model: str | None = None
    """Its run and arm, as RUN/ARM."""
    artifact: str | None = None
    """The model's address within its store, which knows the images that it learned from."""
    net: str | None = None
    licence: str | None = None
    """Of the pretrained weights."""
    data: dict[str, Any] = field(default_factory=dict)
    """The source's name, and the number of images in each split."""
    figures: dict[str, Any] = field(default_factory=dict)
    """Accuracy with its 90% interval, and the calibration error."""
    precision: Precision | None = None
    """The confidence below which an answer is marked as unsure, if one was set at export."""
    thresholds: tuple[float, ...] | None = None
    """With several labels an image, the confidence from which each is given."""

    @property
    def decoding(self) -> Decoding:
        return Decoding(version=self.decoding_version, fit=self.fit, pixel_range=self.pixel_range)

    def document(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], origin: object) -> Self:
        try:
            if (version := json.loads(metadata["format"])) <= FORMAT:
                names = (each.name for each in fields(cls) if each.name in metadata)
                return cls._from_values({name: json.loads(metadata[name]) for name in names})
        except (KeyError, TypeError, ValueError):
            raise BadInput(f"{origin} was not written by `resladder export`") from None
        raise BadInput(
            f"{origin} has format {version}, and this release reads up to {FORMAT}. "
            "Upgrade resladder to open it"
        )

    @classmethod
    def _from_values(cls, values: dict[str, Any]) -> Self:
        """JSON has turned tuples into lists, and dataclasses into mappings."""
        values["classes"] = tuple(values["classes"])
        values |= {
            key: tuple(values[key]) for key in ("pixel_range", "thresholds") if values.get(key)
        }
        if values.get("precision"):
            values["precision"] = Precision(**values["precision"])
        return cls(**values)

    def facts(self) -> dict[str, str]:
        """The card as a reader sees it."""
        colour = "grey" if self.channels == 1 else "RGB"
        deep = ", from {:g} to {:g} if deep".format(*self.pixel_range) if self.pixel_range else ""
        more = ", …" if len(self.classes) > 20 else ""
        accuracy, test = "exact match" if self.thresholds else "top-1", self.figures.get("test", {})
        facts = {
            "net": self.net,
            "licence": self.licence,
            "images": f"{self.size} px, {colour}, {self.fit}{deep}",
            f"{'labels' if self.thresholds else 'classes'} ({len(self.classes):,})": ", ".join(
                self.classes[:20]
            )
            + more,
            "data": self.data and "{source}, {train:,} training images".format_map(self.data),
            "mean average precision": _RANKING in test and describe(test, _RANKING),
            accuracy: self.figures.get("top1_interval") and describe(self.figures),
            "precision": self.precision,
        }
        return {name: str(value) for name, value in facts.items() if value}


def describe(figures: Mapping[str, Any], name: str = "top1") -> str:
    return "{:.2%} (90% interval: {:.1%} to {:.1%})".format(
        figures[name], *figures[f"{name}_interval"]
    )
