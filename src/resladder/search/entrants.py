"""What a trial shows of a frozen net, and what it promises with more images."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from resladder.experiment.search import USUAL_SIDE
from resladder.heads.kernels import Kernel
from resladder.models.families import AnyNet
from resladder.schema import Model

_NOISE = 1.12
"""By up to this factor a sample mistakes the ratio of two losses."""
_USUAL_WEIGHT = 2 / 3
_SCREENING = 1.15
"""In bfloat16 a scored image costs this many passes, since close calls are made again."""
_EXACT_COST = 1.7
"""A partner runs in float32, which takes about this many times as long as bfloat16."""
_ROUNDING = 1.05
_IMAGE_POWER, _LASTING_ERROR = 0.7, 0.35
_PIXEL_POWER, _COARSE_ERROR = 0.7, 0.5


class Attempt(Model):
    """One line of the report's account of the search."""

    net: str
    size: int
    view: str = ""
    """The shape at which it saw the images, in words."""
    method: str
    images: int
    score: float
    """Balanced accuracy on images that it was not fitted to."""
    seconds: float
    chosen: bool = False


class Workload(NamedTuple):
    images: int
    """In the training split."""
    scored: int
    """The validation and test images, which the chosen net must also read."""
    classes: int
    size: int
    """The side at which the images are stored."""
    parallel: int = 1
    """How many shards will be read at once."""


@dataclass(frozen=True)
class Entrant:
    """A frozen net that has read the sample. Each list has an entry for each depth."""

    net: AnyNet
    sample: int
    sample_classes: int
    kernels: list[Kernel]
    widths: list[int]
    seconds: list[float]
    """What an image costs."""
    cached: list[int]
    """The images whose features are known already."""
    bfloat16: bool = False
    loading: float = 0.0
    """The part of an image's cost that is reading and resizing it, at any resolution."""
    correction: float = 1.0
    """The factor on its losses that allows for the sample's being small."""

    def image_seconds(self, depth: int, growth: float = 1.0) -> float:
        """With `growth` times as many pixels."""
        seconds = self.seconds[depth - 1]
        return seconds + (growth - 1) * (seconds - min(self.loading, self.seconds[0]))

    def seconds_with(self, partner: "Entrant") -> float:
        """What an image costs a pair of the two."""
        return self.seconds[-1] + partner.seconds[-1] * (_EXACT_COST if partner.bfloat16 else 1)

    @property
    def loss(self) -> float:
        """On the sample, at its best depths."""
        return self.kernels[-1].loss

    @property
    def corrected_loss(self) -> float:
        return self.correction * self.loss

    def drawn_towards(self, usual_loss: float) -> "Entrant":
        """A sample measures a gain roughly, so within its noise the usual gain counts for more."""
        factor = (usual_loss / self.loss) ** _USUAL_WEIGHT
        return replace(self, correction=min(max(factor, 1 / _NOISE), _NOISE))

    @property
    def scoring_passes(self) -> float:
        return _SCREENING if self.bfloat16 else 1.0


class Option(NamedTuple):
    """An entrant, cut at a depth, with the training images that it can afford."""

    entrant: Entrant
    depth: int
    images: int
    seconds: float
    """For its features and its head."""
    fall: float
    """The factor by which its error should fall from the sample to those images."""

    @property
    def kernel(self) -> Kernel:
        return self.entrant.kernels[self.depth - 1]

    @property
    def loss(self) -> float:
        return self.kernel.loss * self.fall

    @property
    def error(self) -> float:
        return (1 - self.kernel.score) * self.fall

    @property
    def likely_error(self) -> float:
        """For a race's winner, to set beside a trained net's. `error` is the hopeful one.

        The best of many trials on one sample owes about a standard error to luck, and more images
        lower an error less than they lower a loss.
        """
        error = max(0.0, 1 - self.kernel.score)
        return (error + math.sqrt(error * (1 - error) / self.entrant.sample)) * math.sqrt(self.fall)

    @property
    def image_seconds(self) -> float:
        return self.entrant.image_seconds(self.depth)


def learning_curve(growth: float) -> float:
    """The factor on a frozen net's error when its head has this many times the sample's images.

    It falls as a power law, towards the part that the net's features leave however many there are.
    """
    return float(_LASTING_ERROR + (1 - _LASTING_ERROR) * growth**-_IMAGE_POWER)


def pixel_curve(growth: float) -> float:
    """The usual factor on its error when it sees this many times the pixels. It levels off too."""
    return float(_COARSE_ERROR * growth**-_PIXEL_POWER + 1 - _COARSE_ERROR)


def is_detailed(net: AnyNet, size: int) -> bool:
    """Whether it sees more pixels than pretrained nets are made for."""
    return net.pixels(size) > (_ROUNDING * USUAL_SIDE) ** 2


def is_clearly_worse(kernel: Kernel, other: Kernel) -> bool:
    """By over a standard error, on the same sample."""
    excess_N = kernel.losses_N - other.losses_N
    return bool(excess_N.mean() > excess_N.std(correction=0) / math.sqrt(len(excess_N)))
