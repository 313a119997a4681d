"""The side at which a net is trained from scratch, for the time that there is."""

from resladder.experiment.search import Search
from resladder.models.families import AnyNet
from resladder.search.ladder import Trainee, at_side
from resladder.search.trials import Trials

_SCRATCH_SIZES = {64: 0.0, 96: 10.0, 128: 30.0, 160: 90.0}
"""The fewest minutes in which a net that starts at random gains from each size."""
_ENLARGEMENTS, _EPOCHS_TO_ENLARGE = (2.0, 1.5, 1.0), 2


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
