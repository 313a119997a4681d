"""The rungs on which a search trains a net's own weights: a low one, and then the top one."""

from typing import NamedTuple

from torch import nn

from resladder.experiment.augmentation import Augmentation
from resladder.experiment.rungs import share_schedule
from resladder.experiment.solver import Solver
from resladder.experiment.specs import RungSpec
from resladder.models.classifier import Classifier
from resladder.models.families import AnyNet

STEP_PASSES = 3.0
"""A training step costs about this many forward passes."""
_PARTLY_FROZEN_PASSES = 1.8
_FROZEN_SHARE = 1 / 3
"""Of the groups of layers, from the input."""
MANY_IMAGES = 5_000
"""With fewer, a net that starts at random cannot compete with a pretrained one."""
FEWEST_EPOCHS = 4
"""Of fine-tuning every layer."""
_LOW_TIME = 0.5
"""The low rung's share of the time."""
_COST_POWER = 1.5
"""A step's cost grows as this power of the side. Its fixed costs keep that under 2."""
_FEWEST_STEPS_AN_EPOCH = 20
_EPOCHS_FOR_FULL_CROPS, _SMALLEST_CROP = 12, 0.6
_EPOCHS_FOR_FULL_JITTER, _SHIFT, _COLOUR = 2, 0.06, 0.4

_ADAMW = Solver(
    optimizer="adamw",
    rate=1e-3,
    balance=True,
    label_smoothing=0.1,
    warmup=0.1,
    schedule="cosine",
    weight_decay=0.05,
    clip=1.0,
    restart=False,
)
_MUON = _ADAMW.replace(
    optimizer="muon",
    rate=0.2,
    muon_rate=0.05,
    schedule="linear",
    hold=0.4,
    weight_decay=5e-4,
    clip=None,
)


class Trainee(NamedTuple):
    """A net that could be trained, with what a trial showed of it."""

    net: AnyNet
    size: int
    solver: Solver
    image_seconds: float
    """For a forward pass at `size`."""
    low: tuple[AnyNet, int] | None = None
    """The net and size of the low rung, if it can have one."""
    flip: bool = True
    is_partner: bool = False
    """It will share its head with a larger frozen net."""

    @property
    def passes(self) -> float:
        """What a step costs, in forward passes."""
        return _PARTLY_FROZEN_PASSES if self.solver.frozen else STEP_PASSES

    def epochs(self, seconds: float, images: int) -> float:
        """How many it can take in this time."""
        return sum(self._images_shown(seconds)) / images

    def rungs(self, seconds: float, images: int, *, by_clock: bool) -> tuple[RungSpec, ...]:
        """One schedule that spans them. Without the clock, their steps follow from the cost."""
        shown = self._images_shown(seconds)
        varied = self._augmentation(self.epochs(seconds, images))
        places = [*([self.low] if self.low else []), (self.net, self.size)]
        steps = (max(1, round(count / self.solver.batch)) for count in shown)
        rungs = [
            RungSpec(net=net, size=size, steps=count, solver=self.solver, augmentation=varied)
            for (net, size), count in zip(places, steps, strict=True)
        ]
        return tuple(
            rung.replace(steps=None, seconds=max(share * seconds, 1e-3)) if by_clock else rung
            for rung, share in zip(share_schedule(rungs), self._shares, strict=True)
        )

    def _augmentation(self, epochs: float) -> Augmentation:
        """It only pays once the net has seen the images a few times.

        A net that starts at random must also learn that lighting and position do not matter.
        """

        def scaled(most: float, full_from: int) -> float:
            return round(most * min(1.0, max(0.0, epochs - 1) / full_from), 2)

        crop = 1 - scaled(1 - _SMALLEST_CROP, _EPOCHS_FOR_FULL_CROPS)
        varied = Augmentation(flip=self.flip, crop=crop, full_at=self.size)
        if self.net.weights:
            return varied
        return varied.replace(
            shift=scaled(_SHIFT, _EPOCHS_FOR_FULL_JITTER),
            colour=scaled(_COLOUR, _EPOCHS_FOR_FULL_JITTER),
        )

    @property
    def _shares(self) -> list[float]:
        return [_LOW_TIME, 1 - _LOW_TIME] if self.low else [1.0]

    def _images_shown(self, seconds: float) -> list[float]:
        costs = [self.passes * self.image_seconds]
        if self.low:
            sides = self.low[0].side(self.low[1]) / self.net.side(self.size)
            costs.insert(0, costs[0] * sides**_COST_POWER)
        seconds = max(seconds, 1e-3)
        return [share * seconds / cost for share, cost in zip(self._shares, costs, strict=True)]


def solver_for(net: Classifier, images: int) -> Solver:
    batch = max(2, min(images // _FEWEST_STEPS_AN_EPOCH, 128), min(images, 16))
    if net.pretrained_parameters():
        # Transformers lose what they know at the rates that suit convolutional nets.
        rate = 5e-5 if getattr(net, "has_attention", False) else 3e-4
        rate, most, decay = (2 * rate, 64, 0.8) if images >= MANY_IMAGES else (rate, 32, 0.9)
        head = {"head": 3e-3 / rate}  # It is new, and has further to go.
        return _ADAMW.replace(
            rate=rate, batch=min(batch, most), depth_decay=decay, layer_rates=head
        )
    has_norms = any(isinstance(layer, nn.BatchNorm2d) for layer in net.modules())
    return (_MUON if has_norms else _ADAMW).replace(batch=batch)


def partly_frozen(net: Classifier, images: int) -> Solver:
    """For fine-tuning that is short of time. Its steps take half as long, and it learns more.

    The first layers have the largest maps and the least to learn. Depthwise filters are few, but
    their gradient takes a third of a step on a CPU.
    """
    groups, whole = net.layer_groups(), solver_for(net, max(images, MANY_IMAGES))
    early = groups[: int(_FROZEN_SHARE * len(groups))]
    layers = [*dict.fromkeys(net.layer_of(name) for group in early for name in group)]
    layers += (
        name
        for name, layer in net.body.named_modules()
        if isinstance(layer, nn.Conv2d) and layer.groups > 1 and net.layer_of(name) not in layers
    )
    return whole.replace(frozen=tuple(layers), batch=32 if images >= MANY_IMAGES else 16)


def at_side(net: AnyNet, side: int, stored: int) -> tuple[AnyNet, int]:
    """The net and size that see `side` pixels. Past the stored size, the net enlarges them."""
    size = min(side, stored)
    return net.at_resolution(side, size), size
