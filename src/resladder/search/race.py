"""Racing frozen nets up a ladder of resolutions.

Each net enters at the lowest resolution, on a small sample of the images. The leader goes up a
resolution for as long as that helps. One pass gives the features of every depth, so a net that is
cut short, which is cheaper, is in the race at no cost. The entrant that promises most with the
images that it can afford then gets those images. Time that is still left goes to the largest net
and resolution that can afford as many, since a small sample often cannot tell them apart.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import median
from typing import NamedTuple

from resladder.errors import BadInput
from resladder.experiment.search import Choice
from resladder.heads.features import MOST_KEPT, Features
from resladder.heads.ridge import MOST_CENTRES, Kernel, choose_kernels, fit_head
from resladder.models.classifier import Classifier
from resladder.models.families import AnyNet
from resladder.search.clock import Clock
from resladder.search.problem import BATCH, Attempt, Candidate, Problem

EXPLORING_SHARE = 0.25
"""The share of the time that goes to trying entrants before one is finished."""
LEARNING_EXPONENT = 0.4
"""The loss is expected to fall as the number of images to this power."""
_STEEP_SPAN, _LATE_EXPONENT = 10, 0.1
"""Learning curves flatten, so past this many times the sample it falls by the lesser power."""
WORTHWHILE = 0.97
"""An entrant must promise under this share of the best loss so far to get more images."""
_SHORT_GRACES = 5
"""With more time left than this many times the clock's grace, that would add little."""
_LARGER = 1.3
"""A net counts as larger than another if it costs this many times as much."""
_SAMPLE_RANGE = 128, 512


@dataclass
class Entrant:
    net: AnyNet
    higher: Sequence[AnyNet]
    """The same net at the resolutions above."""
    body: Classifier
    sample: Features
    kernels: list[Kernel]
    """The best kernel down to each depth, and its loss on the sample."""
    seconds: list[float]
    """What an image costs down to each depth."""
    bfloat16: bool = False
    extracted: dict[int, Features] = field(default_factory=dict)

    def features(self, depth: int) -> Features:
        return self.extracted.get(depth) or self.sample.down_to(depth)

    def expected_loss(self, depth: int, images: int) -> float:
        early = min(images, _STEEP_SPAN * len(self.sample))
        fall = early**-LEARNING_EXPONENT * (images / early) ** -_LATE_EXPONENT
        return float(self.kernels[depth - 1].loss * fall)


class _Option(NamedTuple):
    expected_loss: float
    entrant: Entrant
    depth: int
    images: int


class Race:
    def __init__(self, problem: Problem, clock: Clock, report: Callable[[str], None]) -> None:
        self.problem, self.clock, self.report = problem, clock, report
        self.entrants: list[Entrant] = []
        self.attempts: list[Attempt] = []
        self.best: Candidate | None = None
        self._loss_to_beat = float("inf")
        self._most_images = min(len(problem.train), MOST_KEPT)
        # Three images a class, so that each has company when another is left out.
        wanted = max(
            min(max(clock.left, _SAMPLE_RANGE[0]), _SAMPLE_RANGE[1]), 3 * len(problem.classes)
        )
        self._sample_images = min(-(-int(wanted) // BATCH) * BATCH, self._most_images)

    def run(self, ladders: Sequence[Sequence[AnyNet]]) -> Candidate:
        """Each ladder is one net at rising resolutions. Ends early if nothing promises more."""
        waiting = list(ladders)
        explore_until = self.clock.left * (1 - EXPLORING_SHARE)
        while not self.entrants or not self.clock.is_interrupted():
            option = self._best_option()
            if not self.best and self.clock.grace and self.entrants and self._is_starved(option):
                deadline = self.clock.deadline + self.clock.grace
                self.clock = replace(self.clock, deadline=deadline, grace=0.0)
                option, explore_until, waiting = self._best_option(), float("inf"), []
            may_explore = option is None or self.clock.left > explore_until
            if may_explore and waiting:
                self.enter(waiting.pop(0), is_last_chance=not (waiting or self.entrants))
            elif may_explore and (leader := self._leader_to_promote(option)):
                higher, leader.higher = leader.higher, ()
                self.enter(higher)
            elif option:
                self.finish(option.entrant, option.depth, option.images)
            else:
                break
        if not self.best:  # Out of time, so the sample has to do.
            affordable = self.entrants if self.clock.is_interrupted() else self.entrants[:1]
            leader = min(affordable, key=lambda entrant: entrant.kernels[-1].loss)
            self.finish(leader, leader.kernels[-1].depths.stop, len(leader.sample))
        self._try_largest()
        assert self.best
        return self.best

    def enter(self, ladder: Sequence[AnyNet], *, is_last_chance: bool = False) -> Entrant | None:
        """Try a net on the sample, at the first resolution that it takes, if there is time."""
        if self.entrants and self._spare_seconds <= 0:
            return None
        started, (net, *higher) = time.monotonic(), ladder
        self.report(f"trying {self._describe(net)}")
        try:
            body = self.problem.build(net)
        except BadInput:
            if higher:
                return self.enter(higher, is_last_chance=is_last_chance)
            if is_last_chance:
                raise
            return None
        bfloat16 = self.problem.allows_bfloat16(body)
        if not (measured := self._measure(body, bfloat16=bfloat16)):
            return None
        sample, seconds = measured
        kernels = choose_kernels(sample, len(self.problem.classes))
        entrant = Entrant(net, higher, body, sample, kernels, seconds, bfloat16)
        self.entrants.append(entrant)
        self.attempts.append(
            Attempt(
                net=net.title,
                size=net.side(self.problem.size),
                method="frozen, on a sample",
                images=len(sample),
                score=kernels[-1].accuracy,
                seconds=time.monotonic() - started,
            )
        )
        return entrant

    def finish(self, entrant: Entrant, depth: int, images: int, *, wins_ties: bool = False) -> None:
        """Make a model from `images` images, or from fewer if the machine slows down."""
        started, parts = time.monotonic(), [entrant.features(depth)]
        done = cached = len(parts[0])
        body, bfloat16 = entrant.body, entrant.bfloat16
        for batch in self.problem.train_features(body, depth, done, images, bfloat16=bfloat16):
            parts.append(batch)
            done += len(batch)
            self.report(f"{self._describe(entrant.net)}: {done:,} of {images:,} images")
            if done - cached >= 4 * BATCH:
                entrant.seconds[depth - 1] = (time.monotonic() - started) / (done - cached)
            if self.clock.left < self._closing_seconds(entrant.seconds[depth - 1], done):
                break
        train = entrant.extracted[depth] = Features.join(parts)
        self._loss_to_beat = min(self._loss_to_beat, entrant.expected_loss(depth, images))
        if self.best and self.clock.is_interrupted():
            return
        val = self.problem.val_features(body, depth, bfloat16=bfloat16)
        fitted = fit_head(train, len(self.problem.classes), val)
        choice = Choice(net=entrant.net, depth=depth, images=len(train), bfloat16=bfloat16)
        candidate = Candidate(choice, body, train, val, fitted, entrant.seconds[depth - 1])
        self.attempts.append(candidate.attempt(time.monotonic() - started))
        doubt = candidate.doubt_beside(self.best) if wins_ties and self.best else 0.0
        if not self.best or fitted.loss <= self.best.fitted.loss + doubt:
            self.best = candidate

    def _try_largest(self) -> None:
        """Fit the costliest net that can afford the best one's images, and keep it in a tie.

        Where the classes are easy every net does well, and the larger one has more to offer to
        images, and later classes, that are not.
        """
        while net := self._largest_affordable():
            assert self.best
            if largest := next((each for each in self.entrants if each.net == net), None):
                self.finish(largest, len(largest.kernels), len(self.best.train), wins_ties=True)
                return
            if not self.enter([net]):  # Its cost is then measured, and may prove too high.
                return

    def _largest_affordable(self) -> AnyNet | None:
        assert self.best
        least = _LARGER * self.best.image_seconds
        costs = {
            net: entrant.seconds[-1] * self._growth(entrant, net)
            for entrant in self.entrants
            for net in entrant.higher
        }
        costs |= {entrant.net: entrant.seconds[-1] for entrant in self.entrants}
        larger = (
            net
            for net, cost in costs.items()
            if cost > least and self._affordable(cost, None) >= len(self.best.train)
        )
        return max(larger, key=costs.__getitem__, default=None)

    def _measure(self, body: Classifier, *, bfloat16: bool) -> tuple[Features, list[float]] | None:
        """The sample's features and each depth's cost, unless those would take too long."""
        depths, parts, started = body.feature_depths, [], time.monotonic()
        features = partial(self.problem.train_features, body, bfloat16=bfloat16)
        costs: list[float] = []
        for batch in features(depths, stop=self._sample_images):
            parts.append(batch)
            costs.append((time.monotonic() - started) / len(batch))
            started = time.monotonic()
            to_come = min(costs) * (self._sample_images - sum(map(len, parts)))
            if self.entrants and len(parts) > 1 and to_come > self._spare_seconds / 2:
                return None
        sample = Features.join(parts)
        full = median(costs)  # The first batch is slow, and any may be held up.
        timings: list[float] = []
        for depth in range(1, depths + 1):
            started = time.monotonic()
            next(features(depth, stop=BATCH // 2))
            timings.append(max([time.monotonic() - started, *timings]))
        return sample, [full * timing / timings[-1] for timing in timings]

    def _best_option(self) -> _Option | None:
        options = [
            _Option(entrant.expected_loss(depth, images), entrant, depth, images)
            for entrant in self.entrants
            for depth in range(len(entrant.kernels), 0, -1)  # A tie goes to the deeper net.
            if (images := self._affordable(entrant.seconds[depth - 1], entrant.features(depth)))
        ]
        best = min(options, key=lambda option: option.expected_loss, default=None)
        return best if best and best.expected_loss < WORTHWHILE * self._loss_to_beat else None

    def _is_starved(self, option: _Option | None) -> bool:
        """Whether even the cheapest net cannot afford all the images, with little time left."""
        cheapest = min(entrant.seconds[-1] for entrant in self.entrants)
        is_short = self._affordable(cheapest, None) < self._most_images
        return option is None or (is_short and self.clock.left < _SHORT_GRACES * self.clock.grace)

    def _leader_to_promote(self, option: _Option | None) -> Entrant | None:
        """The entrant that promises most, if half of it could afford the next resolution."""
        least_loss = min(self.entrants, key=lambda entrant: entrant.kernels[-1].loss)
        leader = option.entrant if option else least_loss
        if not leader.higher:
            return None
        growth = self._growth(leader, leader.higher[0])
        seconds = growth * leader.seconds[len(leader.seconds) // 2]
        expected = self._affordable(seconds, None)
        current = max(self._affordable(leader.seconds[-1], None), len(leader.sample))
        return leader if expected >= current / 2 else None

    def _growth(self, entrant: Entrant, higher: AnyNet) -> float:
        """How many times as much an image is expected to cost at a higher resolution."""
        size = self.problem.size
        return (higher.side(size) / entrant.net.side(size)) ** 2

    def _affordable(self, image_seconds: float, cached: Features | None) -> int:
        """How many training images a model of this cost can be fitted to, or zero."""
        most = self._most_images
        spare = self.clock.left - self._closing_seconds(image_seconds, min(most, MOST_CENTRES))
        if spare <= 0:
            return 0
        return min(
            most, (len(cached) if cached else 0) + int(spare / image_seconds) // BATCH * BATCH
        )

    def _closing_seconds(self, image_seconds: float, images: int) -> float:
        """For fitting a head and for scoring, by a new model or else by the best so far."""
        scoring = max(image_seconds, self._best_image_seconds) * self.problem.scored_images
        return self.clock.head_seconds(images) + scoring

    @property
    def _best_image_seconds(self) -> float:
        return self.best.image_seconds if self.best else 0.0

    @property
    def _spare_seconds(self) -> float:
        return self.clock.left - self._best_image_seconds * self.problem.test_images

    def _describe(self, net: AnyNet) -> str:
        return f"{net.title} at {net.side(self.problem.size)} px"
