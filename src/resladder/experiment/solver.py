"""What a net learns from each batch: the optimiser and its schedule."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from resladder.schema import Count, Model, Positive, Share

Frozen = NonNegativeInt | tuple[str, ...]


class Solver(Model):
    """The defaults are the thesis's."""

    optimizer: Literal["caffe", "muon", "adamw", "levenberg-marquardt"] = "caffe"
    """Caffe's SGD; Muon for convolutions with Nesterov SGD for the rest; AdamW; or LeCun's."""
    batch: Count = 256
    accumulate: Count = 1
    """Compute each batch's gradient in this many pieces, to save memory."""
    balance: bool = False
    """Show every class equally often, however many images it has."""
    rate: Positive = 0.01
    muon_rate: Positive = 0.1
    """The rate of the weights that Muon updates."""
    layer_rates: dict[str, NonNegativeFloat] = {}
    """A factor on the rate of each named layer, such as {conv1: 0.25}."""
    depth_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Each group of layers learns at this share of the rate of the group after it."""
    frozen: Frozen = 0
    """Layers that do not change: their names, or a number of groups counted from the input."""
    momentum: Share = 0.9
    beta2: Share = 0.999
    """The decay of AdamW's mean squared gradient. Its beta1 is `momentum`."""
    clip: Positive | None = None
    """Scale the gradient down to this norm whenever it is larger."""
    average: Share = 0.0
    """The decay of a moving average of the weights, which replaces them at the schedule's end."""
    weight_decay: NonNegativeFloat = 5e-4
    schedule: Literal["drops", "linear", "cosine"] = "drops"
    """Drop the rate at set points, or let it fall to zero along a line or half a cosine."""
    drops: tuple[tuple[Share, Positive], ...] = ((5 / 12, 0.1), (10 / 12, 0.01))
    """Pairs of (share of the schedule, factor on the rate from there on)."""
    warmup: Share = 0.0
    """The share of the schedule over which the rate rises from zero."""
    hold: Share = 0.0
    """The share of the schedule after which a linear or cosine fall begins."""
    restart: bool = True
    """Start the schedule and momentum anew at each rung. If false, they span the ladder."""
    label_smoothing: Share = 0.0
