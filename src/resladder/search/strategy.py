"""How a search divides its time between a frozen net and a trained one."""

import math
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from resladder.data.view import DatasetView
from resladder.experiment.choice import Choice, Route
from resladder.experiment.search import Search
from resladder.models.classifier import Classifier
from resladder.models.families import AnyNet
from resladder.search import sizing
from resladder.search.entrants import Option, Workload
from resladder.search.ladder import (
    FEWEST_EPOCHS,
    MANY_IMAGES,
    STEP_PASSES,
    Trainee,
    at_side,
    solver_for,
)
from resladder.search.race import Race
from resladder.search.resolutions import choose_framing, resolutions_of
from resladder.search.trials import Trials

_SCRATCH_EPOCHS = 1.5
"""With time for fewer, a net that starts at random is not worth a trial."""
_STARVED = 0.5
"""If a frozen net can read under this share of the images, fine-tuning competes with it."""
_TRIAL_SHARE, _LONGEST_TRIAL = 0.04, 30.0
_TRAINING_POWER = 0.3
"""The error of a net that has many images to learn from falls as this power of its time."""
_MOST_EPOCHS = {"pretrained": 20, "scratch": 100}
_NEARLY_PERFECT = 0.005
_WITHIN_REACH = 1.5
"""Fine-tuning is not expected to win from a frozen loss of more than this many times the best."""
_HOLDOUT_SHARE, _MOST_HOLDOUT = 1 / 6, 600
_FEWEST_HOLDOUT = 50
"""With fewer, a fine-tuned net could beat the frozen one by luck."""
_HEAD_SHARE, _FEWEST_HEAD_IMAGES = 0.04, 1024
"""A trained net has learned from every image, so its head gets only this share of the time."""
_USUAL_WIDTH = 1024
_SLACK = 2.0
"""A features stage may read this many times the images that were expected, if it has the time."""


class _Start(NamedTuple):
    """A trainee, with its error after a trial of some seconds."""

    trainee: Trainee
    error: float = math.inf
    seconds: float = 1.0


@dataclass
class Strategy:
    search: Search
    trials: Trials
    load: Workload
    budget: float
    """The second of the run at which the trials' clock ends."""
    with_holdout: Callable[[int], DatasetView]
    parent: Classifier | None = None
    """The net of the run that this one goes on from."""
    is_parent_trained: bool = False

    def __post_init__(self) -> None:
        self.clock, self.by_clock = self.trials.clock, self.search.speed is None
        self.holdout = min(round(_HOLDOUT_SHARE * self.load.images), _MOST_HOLDOUT)
        self.aspect = self.trials.stored.description.aspect
        self.overrun = 0.0
        """By how many seconds even the quickest model is expected to miss the budget."""

    def decide(self) -> list[Route]:
        """The routes in the order in which they run. If there are two, the better model is kept."""
        if self.parent and self.is_parent_trained:
            return self._going_on(self.parent)
        ladders = self._ladders()
        leader = self._from_scratch(is_alone=not ladders)
        if leader and not ladders:
            return [self._trained(leader.trainee, self.clock.left)]
        race = Race(self.load, self.clock, self.trials, ladders)
        frozen = race.run(self._forecast(leader))
        flip = leader.trainee.flip if leader else True
        if frozen.images < _STARVED * self.load.images and self._has_many_images:
            pretrained = sizing.pretrained(ladders[0], self.trials)
            leader = min(leader, pretrained and self._tried(pretrained), key=self._forecast)
            frozen = race.winner()
        is_ahead = self._forecast(leader) < frozen.likely_error
        if leader and is_ahead and not self.clock.is_interrupted():
            trainee = leader.trainee._replace(flip=flip and leader.trainee.flip)
            return [self._trained(trainee, self.clock.left)]
        self.overrun = frozen.seconds - self.clock.left
        tuned = self._fine_tuned(race, frozen, flip=flip)
        return [self._frozen(frozen), *([tuned] if tuned else [])]

    @property
    def _has_many_images(self) -> bool:
        return self.load.images >= MANY_IMAGES and not self.clock.is_interrupted()

    def _ladders(self) -> list[list[AnyNet]]:
        """Each pretrained net at rising resolutions. A parent's net goes first, from its own."""
        size, sides = self.load.size, self.search.resolutions
        nets = [net for net in self.search.nets if net.weights]
        own = self.parent.blueprint.net if self.parent else None
        if nets and self.aspect != 1:
            fit = choose_framing(nets[0], self.aspect, sides, self.trials)
            nets = [net.framed(self.aspect, fit) for net in nets]
        ladders = [resolutions_of(net, sides, size) for net in nets]
        first = [ladder[ladder.index(own) :] for ladder in ladders if own and own in ladder]
        return first + [ladder for ladder in ladders if own not in ladder]

    def _from_scratch(self, *, is_alone: bool) -> _Start | None:
        """The net without weights, if it is worth a trial."""
        net = next((net for net in self.search.nets if not net.weights), None)
        if net is None or not (is_alone or self._has_many_images):
            return None
        net = net.framed(self.aspect, "keep") if self.aspect != 1 else net
        trainee = sizing.from_scratch(net, self.search, self.trials)
        if not is_alone and trainee.epochs(self.clock.left, self.load.images) < _SCRATCH_EPOCHS:
            return None
        return self._tried(trainee)

    def _tried(self, trainee: Trainee) -> _Start:
        seconds = self._training_seconds(trainee, self.clock.left)
        if not (seconds > 0 and (held := self._held())):
            return _Start(trainee)
        trial = min(_TRIAL_SHARE * seconds, _LONGEST_TRIAL)
        error, trainee = self.trials.train(trainee, held, trial)
        return _Start(trainee, error, trial)

    def _forecast(self, start: _Start | None) -> float:
        """The error that it should reach in the time that is left now."""
        if not start or (seconds := self._training_seconds(start.trainee, self.clock.left)) <= 0:
            return math.inf
        return float(start.error * (seconds / start.seconds) ** -_TRAINING_POWER)

    def _fine_tuned(self, race: Race, frozen: Option, *, flip: bool) -> Route | None:
        """The best entrant that can be trained for long enough after the frozen model is made."""
        is_starved = frozen.images < self.load.images
        if is_starved or frozen.error < _NEARLY_PERFECT or self.holdout < _FEWEST_HOLDOUT:
            return None
        # The frozen model is then not scored on the test split until it has won.
        left = self.clock.left - frozen.seconds
        for entrant in sorted(race.entrants, key=lambda entrant: entrant.loss):
            cost = entrant.seconds[-1]
            is_hopeless = entrant.loss > _WITHIN_REACH * frozen.kernel.loss
            if is_hopeless or left < FEWEST_EPOCHS / 2 * STEP_PASSES * cost * self.load.images:
                continue
            place = at_side(entrant.net, entrant.net.side(self.load.size), self.load.size)
            trainee = self.trials.trainee(*place, cost)._replace(flip=flip)
            left = self.clock.left - frozen.seconds
            if (
                trainee.epochs(self._training_seconds(trainee, left), self.load.images)
                > FEWEST_EPOCHS
            ):
                scoring = self._scoring_seconds(frozen)
                return self._trained(trainee, left, bfloat16=entrant.bfloat16, kept=scoring)
        return None

    def _going_on(self, parent: Classifier) -> list[Route]:
        """The parent's net under a new head, and then the same net trained further."""
        net, size, cost = parent.blueprint.net, parent.blueprint.size, self.trials.cost(parent)
        trainee = Trainee(net, size, solver_for(parent, self.load.images), cost, flip=False)
        choice = Choice(net=net, images=self._head_images(trainee), holdout=self.holdout)
        return [Route(choice), self._trained(trainee, self.clock.left - self._ending(trainee))]

    def _frozen(self, option: Option) -> Route:
        entrant, shards = option.entrant, self.search.shards
        images = round(_SLACK * option.images) if self.by_clock else option.images
        choice = Choice(
            net=entrant.net,
            depth=option.depth,
            images=images if images < self.load.images else None,
            bfloat16=entrant.bfloat16,
        )
        if self.clock.is_interrupted():
            return Route(choice.replace(images=option.images))
        if not self.by_clock:
            return Route(choice)
        width = sum(entrant.widths[: option.depth])
        head = self.clock.head_seconds(option.images, width, len(entrant.net.members))
        close_calls = (entrant.scoring_passes - 1) * option.image_seconds * self.load.scored
        end = self.budget - head - close_calls
        # Shards that run one after another each get their own part of the time.
        each = (end - (self.budget - self.clock.left)) / shards if self.load.parallel == 1 else 0
        return Route(choice, (), tuple(end - each * later for later in reversed(range(shards))))

    def _scoring_seconds(self, option: Option) -> float:
        return option.entrant.scoring_passes * option.image_seconds * self.load.scored

    def _trained(
        self, trainee: Trainee, left: float, *, bfloat16: bool = False, kept: float = 0.0
    ) -> Route:
        """`kept` seconds stay free after it, however late it starts."""
        trainee = trainee if self.search.climbs else trainee._replace(low=None)
        seconds = self._training_seconds(trainee, left)
        rungs = trainee.rungs(seconds, self.load.images, by_clock=self.by_clock)
        choice = Choice(
            net=trainee.net,
            images=self._head_images(trainee),
            bfloat16=bfloat16,
            rungs=rungs,
            holdout=self.holdout,
        )
        if not self.by_clock:
            return Route(choice)
        after = accumulate(
            (rung.seconds or 0 for rung in rungs[:0:-1]), initial=self._ending(trainee) + kept
        )
        return Route(choice, tuple(self.budget - seconds for seconds in reversed([*after])))

    def _training_seconds(self, trainee: Trainee, left: float) -> float:
        """What `left` leaves for the rungs, or less if that would be more epochs than help."""
        most = _MOST_EPOCHS["pretrained" if trainee.net.weights else "scratch"]
        between = 3 * (self.clock.stage_seconds + trainee.image_seconds * self.holdout)
        return min(
            left - self._ending(trainee) - between, most / trainee.epochs(1, self.load.images)
        )

    def _ending(self, trainee: Trainee) -> float:
        """The seconds from the end of training to a scored model."""
        images = (self._head_images(trainee) or self.load.images) + self.holdout
        reading = trainee.image_seconds * (images + self.holdout + self.load.scored)
        return (
            2 * self.clock.stage_seconds + reading + self.clock.head_seconds(images, _USUAL_WIDTH)
        )

    def _head_images(self, trainee: Trainee) -> int | None:
        def seconds(images: int) -> float:
            return trainee.image_seconds * images + self.clock.head_seconds(images, _USUAL_WIDTH)

        affordable = bisect(range(1, self.load.images), _HEAD_SHARE * self.budget, key=seconds) + 1
        images = max(affordable, _FEWEST_HEAD_IMAGES, 4 * self.load.classes)
        return images if images < self.load.images else None

    def _held(self) -> DatasetView | None:
        held = self.with_holdout(self.holdout)
        return held if held.description.counts.get("val") else None
