"""How many training images a frozen net can afford in the time that is left."""

from bisect import bisect

from resladder.heads.cascade import MOST_SPOILED
from resladder.search.clock import Clock
from resladder.search.entrants import USUAL_SAMPLE, Entrant, Option, Workload, learning_curve

_USUAL_DRIFT = 0.25
"""The share of the clock's drift that must cost no training image."""
_SAFE_IMAGES = 0.5
"""The share of the training images that must outlast all of the drift."""
_FEWEST_FOR_CASCADE = 2 / MOST_SPOILED
"""With fewer training images, one mistake of the quick head sets the bar, so few may be easy."""


def price(entrant: Entrant, depth: int, load: Workload, clock: Clock, growth: float = 1) -> Option:
    """`growth` prices the entrant at that many times the pixels.

    Training images are read last, until a deadline. So slow work costs some of them, and not the
    budget, and only a small margin is kept.
    """
    cost = entrant.image_seconds(depth, growth) / load.parallel
    cached = entrant.cached[depth - 1] if growth == 1 else 0
    others = entrant.scoring_passes * load.scored - cached
    width, usual_drift = sum(entrant.widths[:depth]), 1 + _USUAL_DRIFT * (clock.drift - 1)

    is_pair = entrant.partner_seconds and depth == len(entrant.kernels)
    lead = cost - entrant.partner_seconds
    saved = lead * load.spared(lead) if is_pair and lead > 0 else 0.0

    def seconds(images: int) -> float:
        usual, slow = images + others, _SAFE_IMAGES * images + others
        reading = clock.stage_seconds + cost * max(0, usual_drift * usual, clock.drift * slow)
        return reading - saved + clock.head_seconds(images, width, len(entrant.net.members))

    counts = range(min(load.images, max(entrant.sample, load.classes)), load.images + 1)
    images = counts[max(0, bisect(counts, clock.left, key=seconds) - 1)]
    if saved and images < _FEWEST_FOR_CASCADE:
        return price(entrant, depth, load._replace(cascaded=0), clock, growth)
    return with_images(entrant, depth, load, images)._replace(seconds=seconds(images), saved=saved)


def with_images(entrant: Entrant, depth: int, load: Workload, images: int) -> Option:
    """What it promises with this many training images, whatever they cost."""
    growth = images / load.classes / (entrant.sample / entrant.sample_classes)
    # A larger sample is further along the curve already.
    start = max(1.0, entrant.sample / USUAL_SAMPLE)
    before, after = (learning_curve(start * each, entrant.weights) for each in (1, growth))
    return Option(entrant, depth, images, 0.0, entrant.correction * after / before)
