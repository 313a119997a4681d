"""What fine-tuning a net promises, judged by how well it does frozen.

A trial of a few seconds says little about a run of a thousand steps, and the race has measured the
frozen net already. The constants come from runs of ConvNeXt on held-out training images.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from resladder.models.classifier import Classifier
from resladder.models.families import AnyNet
from resladder.search.entrants import Entrant, Option, is_detailed
from resladder.search.forecast import worth
from resladder.search.ladder import Trainee, partly_frozen
from resladder.search.pricing import price, with_images
from resladder.search.routes import Routes

FEWEST_SHOWN, FEWEST_DIFFERENT, _FEWEST_A_CLASS = 2000, 1500, 20
"""A net that is shown fewer images does not beat a head on frozen features."""
_ERROR_AT_1000, _IMAGE_POWER = 0.4, 0.23
_USUAL_GAIN, _CLASS_SIZE, _CLASS_POWER = 0.7, 45, 0.25
"""An epoch or more leaves at least this share of the frozen error, or less if classes are large."""
_MOST_ENLARGEMENT = 4
_LEAD_SHARE, _LEAD_WEIGHTS, _LEAD_REACH = 0.5, 2, 1.5
"""Of the time at most, of the tuned net's weights at least, and of its frozen loss at most."""
_LEAD_GAIN, _LEAD_POWER = 0.17, 0.4
"""A lead within reach mends this share of the errors, which follow this power of its loss."""


class Prospect(NamedTuple):
    """Fine-tuning at one resolution."""

    trainee: Trainee
    error: float
    """Infinite if it would be shown too few images."""
    bfloat16: bool
    lead: Option | None
    """The frozen model that is made first, and whose head it will share."""


def prospects(
    entrant: Entrant,
    body: Classifier,
    ladder: Sequence[AnyNet],
    routes: Routes,
    lead: Option | None = None,
) -> list[Prospect]:
    """At each side, alone and with any `lead`, the best first.

    `entrant` is a trial of `body`, and `ladder` has its resolutions.
    """
    load, size = routes.load, routes.load.size
    solver, found = partly_frozen(body, load.images), []
    sides = _at_usual_sides(entrant, ladder, size)
    for own, first in product(sides, [None, lead] if lead else [None]):
        trainee = Trainee(own.net, size, solver, own.seconds[-1], is_partner=bool(first))
        epochs = routes.epochs(trainee, first)
        shown = load.images * epochs
        images = max(1, round(min(shown, load.images - routes.holdout)))
        frozen = with_images(own, len(own.kernels), load, images).likely_error
        usual_error = _usual_error(frozen, images, shown)
        # Fine-tuning can make up for a wrong scale, but not for detail that it never sees.
        detail = [each for each in sides if each.net.side(size) <= min(own.net.side(size), size)]
        usual_error *= math.sqrt(detail[-1].loss / sides[0].loss) if detail else 1
        error = max(usual_error, frozen * _least_share(images / load.classes, epochs))
        if first:
            remaining = 1 - _lead_gain(usual_error, first.likely_error)
            error, usual_error = remaining * error, remaining * usual_error
        if shown < FEWEST_SHOWN or images < max(FEWEST_DIFFERENT, _FEWEST_A_CLASS * load.classes):
            error = math.inf
        found.append((usual_error, Prospect(trainee, error, own.bfloat16, first)))
    found.sort(key=lambda each: (math.isinf(each[1].error), each[0]))
    return [prospect for _, prospect in found]


def leads(
    tuned: Entrant, others: Iterable[tuple[Entrant, Sequence[AnyNet]]], routes: Routes
) -> list[Option]:
    """The larger nets that could share a head with `tuned` once it is trained, the best first.

    `others` has each one's trial and resolutions. A net that stays frozen keeps what fine-tuning
    forgets, so the two make different mistakes.
    """
    load, left = routes.load._replace(images=routes.joint_images), routes.clock.left

    def priced(lead: Entrant) -> Option:
        own = load._replace(scored=routes.lead_scored(lead.seconds[-1]))
        return price(lead, len(lead.kernels), own, routes.clock)

    options = (
        priced(each)
        for other, ladder in others
        if other.weights > _LEAD_WEIGHTS * tuned.weights and other.net.paired_with(tuned.net)
        for each in _at_usual_sides(other, ladder, load.size)
    )
    worst = _LEAD_REACH * with_images(tuned, len(tuned.kernels), load, load.images).loss
    fitting = (each for each in options if each.seconds < _LEAD_SHARE * left and each.loss <= worst)
    return sorted(
        fitting, key=lambda each: each.loss**_LEAD_POWER * (left - each.seconds) ** -_IMAGE_POWER
    )


def _at_usual_sides(entrant: Entrant, ladder: Sequence[AnyNet], size: int) -> list[Entrant]:
    usual = [net.snug_side(net.side(size)) for net in ladder if not is_detailed(net, size)]
    sides = [*dict.fromkeys(usual)] if usual[1:] else [entrant.net.side(size)]
    sides = [side for side in sides if side == sides[0] or side <= _MOST_ENLARGEMENT * size]
    return [entrant.resized(side, size, ladder[0].pixels(size)) for side in sides]


def _usual_error(frozen_error: float, images: int, shown: float) -> float:
    """The worse frozen features suit the task, the more there is to gain."""
    taught = worth(images, max(shown, images))
    return float(_ERROR_AT_1000 * math.sqrt(frozen_error) * (taught / 1000) ** -_IMAGE_POWER)


def _lead_gain(tuned_error: float, lead_error: float) -> float:
    """A lead that is far behind the tuned net has little to add to it."""
    reach = _LEAD_REACH * tuned_error
    return _LEAD_GAIN * (reach / lead_error) ** 2 if lead_error > reach else _LEAD_GAIN


def _least_share(images_a_class: float, epochs: float) -> float:
    """Small classes gain only as far as the net gets through the images that there are."""
    by_class_size = (images_a_class / _CLASS_SIZE) ** -_CLASS_POWER
    return float(min(_USUAL_GAIN ** min(epochs, 1), by_class_size))
