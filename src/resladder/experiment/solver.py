"""How a net is trained: the solver decides what it learns, the loop how that is computed."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat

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


class Loop(Model):
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """auto is bfloat16 on a CPU that has instructions for it, and float32 elsewhere."""
    compile: bool = False
    """Use torch.compile, if a C++ compiler is installed. It pays in long stages."""
    winograd: bool = True
    """Train a residual net's wide layers by Winograd's method, in float32 on a CPU."""
    cuda_graph: bool = False
    """Capture the whole step in a CUDA graph."""
    processes: Count = 1
    """Train on this many GPUs, or CPU processes, through torchrun."""
    memory_mb: Count = 4096
    """A training split that is larger than this streams from LMDB instead of staying resident."""
    test_every: Count | None = None
    """Steps between points of the accuracy curve. The default gives five a rung."""
    checkpoint_seconds: Positive = 60
    checkpoint_every: Count | None = None
    """Also write a checkpoint after this many steps."""
