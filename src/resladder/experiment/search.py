"""The settings of a search for the best model that fits in a given time."""

from typing import Annotated, Any

from pydantic import Field

from resladder.models.families import Net
from resladder.models.family import USUAL_SIDE
from resladder.schema import Count, Model, Positive, Size

RESOLUTIONS = (96, 112, 128, 144, 160, 168, 192, USUAL_SIDE, 272, 320, 384, 448, 544, 640)


class Search(Model):
    minutes: Annotated[float, Field(gt=0, le=60 * 24 * 7)]
    """Wall time for the whole run."""
    nets: Annotated[tuple[Net, ...], Field(min_length=1)]
    """The nets to choose among, cheapest first."""
    size: Size
    """The side at which the images are stored."""
    shrink: bool = False
    """Store them at their own size, if that is smaller."""
    largest: Size | None = None
    """Store them at up to this side instead, if they have the pixels and are not too many."""
    resolutions: Annotated[tuple[Size, ...], Field(min_length=1)] = RESOLUTIONS
    """The sides at which a pretrained net may see them, smallest first.

    They are not enlarged past 224 px.
    """
    climbs: bool = True
    """Train a net up a ladder. Otherwise it is trained at its top size alone."""
    shards: Annotated[Count, Field(le=256)] = 1
    """Extract features in this many stages, which a cluster runs side by side."""
    exports: bool = False
    """Leave time to export the model afterwards."""
    speed: Positive | None = None
    """Count time as if the machine did this many multiplications a second, and read no clock.

    The same data and seed then give the same choices on any machine, however long that takes.
    """
    choice: dict[str, Any] | None = None
    """Make the model that a run recorded, however long it takes, instead of searching."""
