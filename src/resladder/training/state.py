"""A net in training."""

from dataclasses import dataclass, field

from resladder.experiment.ramp import Segment
from resladder.models.classifier import Classifier
from resladder.training.device import FastPath
from resladder.training.slots import Slots


@dataclass
class State:
    """All that training needs in order to go on."""

    net: Classifier
    slots: Slots = field(default_factory=dict)
    segments: list[Segment] = field(default_factory=list)
    """The rung's steps, as far as they are decided. Another run's are replayed exactly."""
    fast_paths: tuple[FastPath, ...] | None = None
    """Those that were chosen by timing, once they have been. A resumed rung keeps them."""
    step: int = 0
    loss: float = 0.0
    """A running mean."""
    latest_loss: float = 0.0
    """The mean since the last pause. A checkpoint does not keep it."""
    seconds: float = 0.0
    """Spent in steps, and in nothing else."""
    setup_seconds: float = 0.0
    size: int = 0
    """The image size of the latest step."""
    progress: float = 0.0
    """The share of the rung that is done."""
