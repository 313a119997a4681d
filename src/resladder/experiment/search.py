"""The settings of a search for the best model that fits in a given time."""

from typing import Annotated

from pydantic import Field

from resladder.models.families import Net
from resladder.schema import Model, Size


class Search(Model):
    minutes: Annotated[float, Field(gt=0, le=60 * 24 * 7)]
    """Wall time for the whole run."""
    nets: Annotated[tuple[Net, ...], Field(min_length=1)]
    """The nets to choose among, cheapest first."""
    size: Size
    """The side of the images that the model takes."""
