"""The settings that turn an image into pixels. Prediction imports this, so it imports little."""

from dataclasses import dataclass
from typing import Literal

Fit = Literal["squash", "crop"]
DecodingVersion = Literal[1, 2, 3]
"""2 measures deep images. 3 shows white strokes, and averages very large images exactly."""
DECODING_VERSION: DecodingVersion = 3


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """How an image becomes pixels. A model keeps that of its dataset."""

    version: DecodingVersion = DECODING_VERSION
    fit: Fit
    pixel_range: tuple[float, float] | None = None
    """The values that become black and white in deep images, if there were any."""
