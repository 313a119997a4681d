"""The side at which a net is trained on many images, for the time that there is."""

from collections.abc import Sequence
from contextlib import suppress

from resladder.errors import BadInput
from resladder.experiment.search import Search
from resladder.models.families import AnyNet
from resladder.search.entrants import is_detailed
from resladder.search.ladder import FEWEST_EPOCHS, Trainee, at_side
from resladder.search.trials import Trials

_SCRATCH_SIZES = {64: 0.0, 96: 10.0, 128: 30.0, 160: 90.0}
"""The fewest minutes in which a net that starts at random gains from each size."""
_ENLARGEMENTS, _EPOCHS_TO_ENLARGE = (2.0, 1.5, 1.0), 3
_MOST_ENLARGEMENT = 4
"""For a pretrained net, which shrinks an image far more."""
_SHOWN, _AT_SIDE, _SHOWN_POWER = 20_000, 96, 3
"""Fine-tuning gains from a side if it can show this many images, or more at a larger one."""


def from_scratch(net: AnyNet, search: Search, trials: Trials) -> Trainee:
    """The net's stem soon loses the detail of small images, so it enlarges them if it has time."""
    if not search.shrink:
        return trials.trainee(net, trials.size)
    side = max(side for side, least in _SCRATCH_SIZES.items() if search.minutes >= least)
    side = net.longer_side(side)
    sides = (min(side, round(factor * trials.size)) // 8 * 8 for factor in _ENLARGEMENTS)
    for place in dict.fromkeys(at_side(net, each, trials.size) for each in sides):
        trainee = trials.trainee(*place)
        if trainee.epochs(trials.clock.left, len(trials.order)) >= _EPOCHS_TO_ENLARGE:
            break
    return trainee


def pretrained(ladder: Sequence[AnyNet], trials: Trials) -> Trainee | None:
    """The highest of a net's resolutions at which it sees enough images, or else the lowest."""
    size, images, chosen = trials.size, len(trials.order), None
    usual = [net.snug_side(net.side(size)) for net in ladder if not is_detailed(net, size)]
    for side in dict.fromkeys(usual) if ladder[1:] else [ladder[0].side(size)]:
        if chosen and side > _MOST_ENLARGEMENT * size:
            break
        with suppress(BadInput):
            trainee = trials.trainee(*at_side(ladder[0], side, size))
            pixels = trainee.net.pixels(trainee.size) / _AT_SIDE**2
            enough = min(FEWEST_EPOCHS, _SHOWN * pixels ** (_SHOWN_POWER / 2) / images)
            if chosen and trainee.epochs(trials.clock.left, images) < enough:
                break
            chosen = trainee
    return chosen
