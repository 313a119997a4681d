"""The settings that turn an image into pixels."""

from resladder.data.depth import Range
from resladder.experiment.data import DECODING_VERSION, DecodingVersion, Fit
from resladder.schema import Model


class Decoding(Model):
    """How an image becomes pixels. A model keeps that of its dataset."""

    version: DecodingVersion = DECODING_VERSION
    fit: Fit
    pixel_range: Range | None = None
    """The values that become black and white in deep images, if there were any."""
