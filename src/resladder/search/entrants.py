"""What a trial shows of a frozen net, and what it promises with more images."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from resladder.experiment.search import RESOLUTIONS
from resladder.heads.kernels import Kernel
from resladder.models.families import AnyNet
from resladder.models.family import USUAL_SIDE
from resladder.schema import Model

USUAL_SAMPLE = 128
"""The images from which the learning curve starts."""
_NOISE = 1.12
"""By up to this factor a sample mistakes the ratio of two losses."""
_USUAL_WEIGHT = 2 / 3
_SCREENING = 1.15
"""In bfloat16 a scored image costs this many passes, since close calls are made again."""
_EXACT_COST = 1.7
"""A partner runs in float32, which takes about this many times as long as bfloat16."""
_EASY_SHARE = 0.5
_ROUNDING = 1.05
_ATTENTION_POWER = 1.08
"""A net's cost grows by up to this power of the pixels."""
_ERROR_POWER = 0.75
"""More images lower an error by only this power of the factor by which they lower a loss."""
_IMAGE_POWER, _LASTING_ERROR = 0.7, 0.35
_SMALL_NET, _WEIGHTS_POWER = 4e6, 0.1
_PIXEL_POWER, _COARSE_ERROR, _COARSE_ERROR_IF_TINY = 0.7, 0.5, 0.7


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
    cascaded: int = 0
    """How many of the scored images a pair could answer as a cascade."""
    at_stake: float = 0.0
    """The most seconds that a plan may expect a cascade to save."""

    def spared(self, lead_seconds: float) -> int:
        """How many scored images a pair's larger net is not expected to read.

        Only the finished head shows whether there is a cascade, so a plan counts on it for little.
        """
        return round(min(_EASY_SHARE * self.cascaded, self.at_stake / lead_seconds))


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
    partner_seconds: float = 0.0
    """The part of a pair's cost that is its partner's."""
    weights: float = _SMALL_NET
    """How many it has. A pair counts as lying between its two nets."""
    correction: float = 1.0
    """The factor on its losses that allows for the sample's being small."""

    def image_seconds(self, depth: int, growth: float = 1.0) -> float:
        """With `growth` times as many pixels."""
        seconds = self.seconds[depth - 1]
        own = max(0.0, seconds - min(self.loading, self.seconds[0]) - self.partner_seconds)
        return float(seconds + (max(growth, growth**_ATTENTION_POWER) - 1) * own)

    @property
    def seconds_as_partner(self) -> float:
        return self.seconds[-1] * (_EXACT_COST if self.bfloat16 else 1)

    def resized(self, side: int, size: int, lowest: int) -> "Entrant":
        """What is expected of it at an untried side. `lowest` is the pixels of its first trial."""
        net = self.net.at_resolution(side, size)
        new, old = net.pixels(size), self.net.pixels(size)
        gain = pixel_curve(new / lowest, size) / pixel_curve(old / lowest, size)
        kernels = [
            replace(each, losses_N=gain * each.losses_N, score=max(0, 1 - gain * (1 - each.score)))
            for each in self.kernels
        ]
        seconds = [self.image_seconds(depth + 1, new / old) for depth in range(len(kernels))]
        return replace(self, net=net, kernels=kernels, seconds=seconds, cached=[0] * len(kernels))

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
    saved: float = 0.0
    """The seconds by which a cascade should shorten the scoring. `seconds` allows for them."""

    @property
    def kernel(self) -> Kernel:
        return self.entrant.kernels[self.depth - 1]

    @property
    def promised(self) -> Kernel:
        """Its kernel, with the losses that it should have."""
        return replace(self.kernel, losses_N=self.kernel.losses_N * self.fall)

    @property
    def loss(self) -> float:
        return self.kernel.loss * self.fall

    @property
    def error(self) -> float:
        return (1 - self.kernel.score) * self.fall

    @property
    def likely_error(self) -> float:
        """For a race's winner, to set beside a trained net's. `error` is the hopeful one.

        One more mistake is counted, since the best of many trials owes something to luck.
        """
        error = max(0.0, 1 - self.kernel.score) + 1 / self.entrant.sample
        return float(error * self.fall**_ERROR_POWER)

    @property
    def image_seconds(self) -> float:
        return self.entrant.image_seconds(self.depth)


def learning_curve(growth: float, weights: float = _SMALL_NET) -> float:
    """The factor on a frozen net's error when its head has this many times `USUAL_SAMPLE` images.

    It falls as a power law, towards the part that the net's features leave however many there are.
    A larger net leaves less, which a sample cannot show.
    """
    lasting = _LASTING_ERROR * max(1.0, weights / _SMALL_NET) ** -_WEIGHTS_POWER
    return float(lasting + (1 - lasting) * growth**-_IMAGE_POWER)


def pixel_curve(growth: float, size: int) -> float:
    """The usual factor on its error when it sees this many times the pixels. It levels off too.

    Images of a tiny `size` gain more, though every resolution only enlarges them.
    """
    coarse = _COARSE_ERROR_IF_TINY if size < RESOLUTIONS[0] else _COARSE_ERROR
    return float(coarse * growth**-_PIXEL_POWER + 1 - coarse)


def is_detailed(net: AnyNet, size: int) -> bool:
    """Whether it sees more pixels than pretrained nets are made for."""
    return net.pixels(size) > (_ROUNDING * USUAL_SIDE) ** 2
