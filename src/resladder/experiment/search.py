"""The settings of a search for the best model that fits in a given time."""

from typing import Annotated, Literal

from pydantic import Field

from resladder.experiment.ramp import Segment
from resladder.models.families import Net
from resladder.schema import Count, Model, Size


class Training(Model):
    layers: Literal["all", "last"]
    segments: tuple[Segment, ...]
    """The sizes and steps that the clock allowed."""
    steps: Count
    """Fewer than the segments hold, if it was interrupted."""


class Choice(Model):
    """What a search settled on. With the seed and the data, it decides the model."""

    net: Net
    depth: Count
    """The head reads the features of this many depths."""
    images: Count
    """It is fitted to this many training images."""
    training: Training | None = None
    """None if the net is frozen."""
    bfloat16: bool = False
    """The features are extracted in bfloat16."""


class Search(Model):
    minutes: Annotated[float, Field(gt=0, le=60 * 24 * 7)]
    """Wall time for the whole run."""
    nets: Annotated[tuple[Net, ...], Field(min_length=1)]
    """The nets to choose among, cheapest first."""
    size: Size
    """The side of the images that the model takes."""
    resolutions: Annotated[tuple[Size, ...], Field(min_length=1)] = (96, 128, 160, 224)
    """The sides at which a pretrained net may see them, smallest first."""
    exports: bool = False
    """Leave time to export the model afterwards."""
    choice: Choice | None = None
    """Make exactly this model, however long it takes, instead of searching."""
