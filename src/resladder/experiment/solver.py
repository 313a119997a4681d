"""What a net learns from each batch: the optimiser and its schedule."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat

from resladder.experiment.loop import Loop as Loop
from resladder.schema import Count, Model, Positive, Share


class Solver(Model):
    """The defaults are the thesis's."""

    optimizer: Literal["caffe", "muon", "levenberg-marquardt"] = "caffe"
    """Caffe's SGD; Muon for convolutions with Nesterov SGD for the rest; or LeCun's method."""
    batch: Count = 256
    rate: Positive = 0.01
    muon_rate: Positive = 0.1
    """The rate of the weights that Muon updates."""
    layer_rates: dict[str, NonNegativeFloat] = {}
    """A factor on the rate of each named layer, such as {conv1: 0.25}."""
    momentum: Share = 0.9
    weight_decay: NonNegativeFloat = 5e-4
    schedule: Literal["drops", "linear"] = "drops"
    """Drop the rate at set points, or let it fall in a straight line to zero."""
    drops: tuple[tuple[Share, Positive], ...] = ((5 / 12, 0.1), (10 / 12, 0.01))
    """Pairs of (share of the schedule, factor on the rate from there on)."""
    warmup: Share = 0.0
    """The share of the schedule over which the rate rises from zero."""
    hold: Share = 0.0
    """The share of the schedule after which a linear fall begins."""
    restart: bool = True
    """Start the schedule and momentum anew at each rung. If false, they span the ladder."""
    label_smoothing: Share = 0.0
    flip: bool = False
    """Mirror half of the images, and the other half in the next epoch."""
    shift: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """Move each image by up to this share of its side, so more at larger sizes."""
