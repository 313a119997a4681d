"""How a search chooses between a frozen net and a trained one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from resladder.experiment.choice import Route
from resladder.experiment.search import Search
from resladder.models.classifier import Classifier
from resladder.models.families import AnyNet
from resladder.search import sizing
from resladder.search.entrants import Option, Workload
from resladder.search.forecast import SMALL_SIDE, Forecast
from resladder.search.ladder import (
    FEWEST_EPOCHS,
    MANY_IMAGES,
    STEP_PASSES,
    Trainee,
    at_side,
    partly_frozen,
    solver_for,
)
from resladder.search.race import Race
from resladder.search.resolutions import choose_framing, resolutions_of
from resladder.search.routes import Routes
from resladder.search.trials import Trials
from resladder.search.tuning import FEWEST_DIFFERENT, FEWEST_SHOWN, Prospect, leads, prospects

_SCRATCH_EPOCHS = 1.5
"""With time for fewer, a net that starts at random is not worth a trial."""
_STARVED = 0.5
"""A frozen net that can read under this share of the images is short of time."""
_TRIAL_SHARE, _LONG_TRIAL_SHARE, _LONGEST_TRIAL = 0.04, 0.1, 30.0
_POOR, _LONG_TRIAL_EPOCHS = 0.15, 8
"""An error that is worth a long trial from scratch, if there is time for this many epochs."""
_WHOLE_EPOCHS = 8
"""With time for this many, every layer is fine-tuned, up a ladder."""
_PARTLY_FROZEN_EPOCHS = 2
"""The fewest that are worth a frozen net's spare time, unless they show it `FEWEST_SHOWN`."""
_NEARLY_PERFECT = 0.005
_WITHIN_REACH = 1.5
"""Fine-tuning is not expected to win from a frozen loss of more than this many times the best."""
_FEWEST_HOLDOUT = 50
"""With fewer, a fine-tuned net could beat the frozen one by luck."""


class _Start(NamedTuple):
    """A trainee, with what its trial promises."""

    trainee: Trainee
    forecast: Forecast = Forecast()


@dataclass
class Strategy:
    search: Search
    trials: Trials
    load: Workload
    budget: float
    """The second of the run at which the trials' clock ends."""
    parent: Classifier | None = None
    """The net of the run that this one goes on from."""
    is_parent_trained: bool = False

    def __post_init__(self) -> None:
        self.clock, self.described = self.trials.clock, self.trials.stored.description
        self.routes = Routes(self.search, self.load, self.clock, self.budget)
        self.overrun = 0.0
        """By how many seconds even the quickest model is expected to miss the budget."""
        self._mirror_verdicts: set[bool] = set()
        """Whether mirroring was harmless, in each trial of a trained net."""

    def decide(self) -> list[Route]:
        """The routes in the order in which they run. If there are two, the better model is kept."""
        if self.parent and self.is_parent_trained:
            return self._going_on(self.parent)
        ladders = self._ladders()
        scratch = self._from_scratch(is_alone=not ladders)
        if scratch and not ladders:
            return [self.routes.trained(scratch.trainee)]
        race = Race(self.load, self.clock, self.trials, ladders)

        def error_to_beat() -> float:
            tuned = self._prospects(race, ladders) if self._can_foresee else []
            return min([self._forecast(scratch), *(each.error for each in tuned[:1])])

        frozen = race.run(error_to_beat)
        if self._can_foresee:
            least_error = min(frozen.likely_error, self._forecast(scratch))
            prospect = self._foreseen(race, ladders, least_error)
        else:
            prospect = self._tried_if_starved(race, ladders, frozen)
        promised = [frozen.likely_error, self._forecast(scratch), prospect.error if prospect else 1]
        if min(promised) > _POOR:
            scratch = self._tried_for_longer(scratch)
        frozen = race.winner()  # Further trials may have left it less time.
        to_beat = 0.0 if self.clock.is_interrupted() else frozen.likely_error
        if prospect and prospect.error < min(to_beat, self._forecast(scratch)):
            return self._fine_tuned(prospect)
        if scratch and self._forecast(scratch) < to_beat:
            return [self.routes.trained(scratch.trainee)]
        self.overrun = frozen.seconds - self.clock.left
        tuned = self._in_spare_time(race, frozen)
        return [self.routes.frozen(frozen), *([tuned] if tuned else [])]

    @property
    def _has_many_images(self) -> bool:
        return self.load.images >= MANY_IMAGES and not self.clock.is_interrupted()

    @property
    def _can_foresee(self) -> bool:
        """With several labels an image, a frozen net's error does not tell a fine-tuned one's."""
        return not self.described.label_sets

    def _ladders(self) -> list[list[AnyNet]]:
        """Each pretrained net at rising resolutions. A parent's net goes first, from its own."""
        size, sides, aspect = self.load.size, self.search.resolutions, self.described.aspect
        nets = [net for net in self.search.nets if net.weights]
        own = self.parent.blueprint.net if self.parent else None
        if nets and aspect != 1:
            fit = choose_framing(nets[0], aspect, sides, self.trials)
            nets = [net.framed(aspect, fit) for net in nets]
        ladders = [resolutions_of(net, sides, size) for net in nets]
        first = [ladder[ladder.index(own) :] for ladder in ladders if own and own in ladder]
        return first + [ladder for ladder in ladders if own not in ladder]

    def _from_scratch(self, *, is_alone: bool) -> _Start | None:
        """The net without weights, if it is worth a trial."""
        if not (is_alone or self._has_many_images):
            return None
        trainee = self._untrained()
        if trainee and (is_alone or self._epochs(trainee) >= _SCRATCH_EPOCHS):
            return self._tried(trainee)
        return None

    def _tried_for_longer(self, brief: _Start | None) -> _Start | None:
        """Small images that suit no pretrained net may be of a kind that is soon learned anew.

        If they are few, only a trial of several epochs tells that from learning them by heart.
        """
        is_suited = self.load.size <= SMALL_SIDE and self.load.images >= FEWEST_DIFFERENT
        if not is_suited or self.clock.is_interrupted():
            return brief
        trainee = brief.trainee if brief else self._untrained()
        if trainee and self._epochs(trainee) >= _LONG_TRIAL_EPOCHS:
            return self._tried(trainee, _LONG_TRIAL_SHARE)
        return brief

    def _untrained(self) -> Trainee | None:
        """The net without weights, if there is one."""
        if (net := next((net for net in self.search.nets if not net.weights), None)) is None:
            return None
        net = net.framed(self.described.aspect, "keep") if self.described.aspect != 1 else net
        return sizing.from_scratch(net, self.search, self.trials)

    def _epochs(self, trainee: Trainee) -> float:
        """How many it could take in all of the time that is left."""
        return trainee.epochs(self.clock.left, self.load.images)

    def _tried(self, trainee: Trainee, share: float = _TRIAL_SHARE) -> _Start:
        seconds = self.routes.training_seconds(trainee)
        held = self.trials.stored.for_trial(self.routes.holdout)
        if not (seconds > 0 and held.description.counts.get("val")):
            return _Start(trainee)
        trial = min(share * seconds, _LONGEST_TRIAL)
        forecast, may_mirror = self.trials.train(trainee, held, trial)
        self._mirror_verdicts.add(may_mirror)
        return _Start(trainee._replace(flip=may_mirror), forecast)

    def _forecast(self, start: _Start | None) -> float:
        """The error that it should reach in the time that is left now."""
        if not start or (seconds := self.routes.training_seconds(start.trainee)) <= 0:
            return math.inf
        images = self.load.images
        return start.forecast.error_after(images, images * start.trainee.epochs(seconds, images))

    def _prospects(
        self, race: Race, ladders: Sequence[Sequence[AnyNet]], lead: Option | None = None
    ) -> list[Prospect]:
        """Those of the first ladder's net."""
        own = race.highest(ladders[0])
        return (
            prospects(own, self.trials.body(own.net), ladders[0], self.routes, lead) if own else []
        )

    def _foreseen(
        self, race: Race, ladders: Sequence[Sequence[AnyNet]], to_beat: float
    ) -> Prospect | None:
        """The best prospect that promises fewer errors, with a lead if that pays."""
        is_ahead = any(each.error < to_beat for each in self._prospects(race, ladders))
        if is_ahead and ladders[1:] and not race.highest(ladders[1]):
            race.enter(ladders[1])  # The race ended before it met a net that could lead.
        own = race.highest(ladders[0])
        others = [(each, ladder) for ladder in ladders[1:] if (each := race.highest(ladder))]
        options = leads(own, others, self.routes) if own else []
        lead = next((option for option in options if self.trials.runs(option.entrant.net)), None)
        winning = (each for each in self._prospects(race, ladders, lead) if each.error < to_beat)
        return next((each for each in winning if self.trials.runs(each.trainee.net)), None)

    def _tried_if_starved(
        self, race: Race, ladders: Sequence[Sequence[AnyNet]], frozen: Option
    ) -> Prospect | None:
        """The best prospect, judged by a trial, if the frozen net cannot read most images."""
        if not (self._has_many_images and frozen.images < _STARVED * self.load.images):
            return None
        ranked = self._prospects(race, ladders)
        best = next((each for each in ranked if self.trials.runs(each.trainee.net)), None)
        return best and best._replace(error=self._forecast(self._tried(best.trainee)))

    def _fine_tuned(self, prospect: Prospect) -> list[Route]:
        trainee, lead = prospect.trainee, prospect.lead
        # Its cost so far is extended from a small side, which overstates it.
        cost = self.trials.cost(self.trials.body(trainee.net), bfloat16=prospect.bfloat16)
        trainee = trainee._replace(image_seconds=cost)
        if self.routes.epochs(trainee, lead) * trainee.passes / STEP_PASSES >= _WHOLE_EPOCHS:
            trainee = self._whole(trainee)
        # No frozen model need stand behind it, so it mirrors images only if that is known safe.
        trainee = trainee._replace(flip=self._mirror_verdicts == {True})
        if lead:
            return self.routes.joined(trainee, lead)
        return [self.routes.trained(trainee, bfloat16=prospect.bfloat16)]

    def _in_spare_time(self, race: Race, frozen: Option) -> Route | None:
        """The best entrant that can be trained for long enough after the frozen model is made."""
        is_starved = frozen.images < self.load.images
        if is_starved or frozen.error < _NEARLY_PERFECT or self.routes.holdout < _FEWEST_HOLDOUT:
            return None
        fewest_epochs = min(_PARTLY_FROZEN_EPOCHS, FEWEST_SHOWN / self.load.images)
        for entrant in sorted(race.entrants, key=lambda entrant: entrant.loss):
            if entrant.loss > _WITHIN_REACH * frozen.kernel.loss:
                break
            net, cost = entrant.net, entrant.seconds[-1]
            solver = partly_frozen(self.trials.body(net), self.load.images)
            trainee = Trainee(net, self.load.size, solver, cost)
            if self.routes.epochs(trainee, frozen) < fewest_epochs:
                continue
            if self.routes.epochs(whole := self._whole(trainee), frozen) > FEWEST_EPOCHS:
                trainee = whole
            trainee = trainee._replace(flip=False not in self._mirror_verdicts)
            return self.routes.trained(trainee, after=frozen, bfloat16=entrant.bfloat16)
        return None

    def _whole(self, trainee: Trainee) -> Trainee:
        """With every layer trained, up a ladder. A partner must read images at its lead's size."""
        net, size, is_partner = trainee.net, trainee.size, trainee.is_partner
        top = (net, size) if is_partner else at_side(net, net.side(size), size)
        return self.trials.trainee(*top, trainee.image_seconds)._replace(is_partner=is_partner)

    def _going_on(self, parent: Classifier) -> list[Route]:
        own, cost = parent.trainable, self.trials.cost(parent)
        trainee = Trainee(
            own.blueprint.net,
            own.blueprint.size,
            solver_for(own, self.load.images),
            cost if own is parent else self.trials.cost(own),
            flip=False,
            is_partner=own is not parent,
        )
        return self.routes.going_on(trainee, parent.blueprint.net, cost)
