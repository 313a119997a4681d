"""Racing frozen nets up a ladder of resolutions, on a small sample of the images.

More pixels lower a net's loss, and leave time for fewer images, which raises it. Both follow known
curves, by which each trial gives a promise for the whole budget. Every net enters at the lowest
resolution. The trial that promises most is then made next: for each net, one up to the usual side,
and one past it. Then come the pairs of trials that promise most, and the winner takes the
resolution that suits the time left. One pass gives the features of every depth, so a net that is
cut short, and so cheaper, is in the race at no cost.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from resladder.errors import BadInput
from resladder.models.families import AnyNet
from resladder.search.clock import Clock
from resladder.search.entrants import Entrant, Option, Workload, is_detailed, pixel_curve
from resladder.search.pairs import Pairing, pairings
from resladder.search.standings import Standings

EXPLORING_SHARE = 0.25
"""Of the time, for trying entrants. They get more if the best one leaves it unused."""
WORTHWHILE = 0.97
"""A costlier model must have under this share of another's loss to replace it."""
_QUICK_SLACK = 0.75
"""A trial that takes no time may promise this share more loss than the best."""
_HOPE, _LAST_HOPE = 2.5, 1.1
"""The leader's error may yet fall by these factors: by another net or detail, and by a pair."""
_LEAST_DETAIL_POWER = 0.05
"""Past the usual side, the loss is hoped to fall by at least this power of the pixels."""
_MOST_PAIRS, _PAIR_REACH = 4, 1.15
"""A pair's trial reads no image, so it is made even if it promises somewhat less than the best."""


class FrozenTrials(Protocol):
    """What a race needs of `Trials`."""

    def frozen(self, net: AnyNet, seconds: float) -> Entrant | None: ...
    def paired(self, first: Entrant, second: Entrant) -> Entrant | None: ...
    def runs(self, net: AnyNet) -> bool: ...


class _Step(NamedTuple):
    """A trial that the race could make next."""

    loss: float
    """What it promises. Zero for a first look at detail, which cannot be foreseen."""
    net: AnyNet
    below: Entrant
    """The same net at the resolution from which that is judged."""


class Race:
    def __init__(
        self,
        load: Workload,
        clock: Clock,
        trials: FrozenTrials,
        ladders: Sequence[Sequence[AnyNet]],
    ) -> None:
        """Each ladder is one net at rising resolutions."""
        self.load, self.clock, self._trials, self._ladders = load, clock, trials, ladders
        self._standings = Standings(load, clock, [net for ladder in ladders for net in ladder])
        self.entrants = self._standings.entrants
        self._untried: dict[tuple[str, bool], list[AnyNet]] = {}
        """Each net's higher resolutions, by its title and whether they are for detail."""
        self._reserve = clock.left * (1 - EXPLORING_SHARE)
        self._longest_trial = clock.left * EXPLORING_SHARE / 2

    def run(self, error_to_beat: Callable[[], float] = lambda: math.inf) -> Option:
        """The race ends as soon as its leader cannot hope to reach a trained net's error."""

        def goes_on(*, has_surprises: bool) -> bool:
            if self.clock.is_interrupted():
                return False
            if has_surprises:
                return self._standings.best().error <= _HOPE * error_to_beat()
            return self._standings.favourite().likely_error <= _LAST_HOPE * error_to_beat()

        for ladder in self._ladders:
            if not self.entrants or (goes_on(has_surprises=True) and self._spare() > 0):
                self.enter(ladder)
        while (step := self._next_step()) and goes_on(has_surprises=not step.loss):
            self._take(step)
        if goes_on(has_surprises=False):
            self._pair()
        return self.winner()

    def winner(self) -> Option:
        """The favourite, once its net has shown that it takes the resolution."""
        while not self._trials.runs((option := self._standings.favourite()).entrant.net):
            self._standings.rule_out(option.entrant.net)
        return option

    def highest(self, ladder: Sequence[AnyNet]) -> Entrant | None:
        """A net's last trial up to the usual side, or else its first."""
        trials = [*self._standings.highest(), *self.entrants]
        return next((each for each in trials if each.net in ladder), None)

    def enter(self, ladder: Sequence[AnyNet]) -> None:
        """Try a net at the first resolution that it takes."""
        for at, net in enumerate(ladder):
            seconds = self.clock.left / 2 if self.entrants else math.inf
            try:
                entrant = self._trials.frozen(net, seconds)
            except BadInput:
                if ladder is self._ladders[-1] and net is ladder[-1] and not self.entrants:
                    raise
                continue
            if entrant:
                self.entrants.append(entrant)
                for higher in ladder[at + 1 :]:
                    self._untried.setdefault(self._kind(higher), []).append(higher)
            return

    def _next_step(self) -> _Step | None:
        """The trial that promises most, of those that are within reach and within the time.

        The leader's usual trial is no loss, since its features are kept. It comes last, so that its
        resolution suits the time that the others leave.
        """
        best = self._standings.best()
        steps = [*filter(None, map(self._step, self._untried.values()))]
        usual = (step for step in steps if not is_detailed(step.net, self.load.size))
        own = next((step for step in usual if step.below is best.entrant), None)
        to_beat = min(best.loss, own.loss) if own else best.loss
        spare = self.clock.left - self._reserve if own else self._spare()

        def is_worth_it(step: _Step) -> bool:
            below = step.below
            growth = self._growth(below, step.net)
            seconds = below.image_seconds(len(below.kernels), growth) * below.sample
            # A quick trial may yield a partner. A long one, or one for detail, must promise to win.
            slack = 0 if is_detailed(step.net, self.load.size) else _QUICK_SLACK
            reach = 1 + slack * (1 - seconds / self._longest_trial)
            return seconds <= min(spare, self._longest_trial) and step.loss <= reach * to_beat

        others = (step for step in steps if step is not own and is_worth_it(step))
        return min(others, key=lambda step: step.loss, default=own)

    def _step(self, nets: Sequence[AnyNet]) -> _Step | None:
        """The lowest of a net's higher resolutions that promises about as much as any."""
        title, for_detail = self._kind(nets[0])
        own = self._trials_of(title)
        below = own[-1] if for_detail else own[0]
        # A small defect may show at no lower resolution, so the cheapest net is sent to look.
        scouted = [each.net.title for each in self.entrants if self._kind(each.net)[1]]
        cheapest = min(self.entrants, key=lambda entrant: entrant.seconds[-1])
        is_scout = for_detail and not scouted and title == cheapest.net.title
        power = max(_LEAST_DETAIL_POWER, *map(self._pixel_power, [title, *scouted]))

        def promise(net: AnyNet) -> float:
            growth = self._growth(below, net)
            options = self._standings.options(below, growth)
            # Detail is in the early layers, so for that a part of the net will do.
            options = options if for_detail else options[:1]
            losses = (option.loss for option in options if option.seconds <= self.clock.left)
            usual_gain = pixel_curve(growth, self.load.size)
            gain = growth**-power if for_detail and not is_scout else usual_gain
            return float(gain * min(losses, default=math.inf))

        least = min(map(promise, nets))
        net = next(net for net in nets if WORTHWHILE * promise(net) <= least)
        if promise(net) >= promise(below.net):
            return None
        # Detail waits for the usual resolutions, which show what more pixels are worth.
        usual = self._untried.get((title, False))
        if for_detail and not is_scout and usual and self._step(usual):
            return None
        return _Step(0.0 if is_scout else promise(net), net, below)

    def _take(self, step: _Step) -> None:
        """A net has one trial of each kind, unless it cannot take the size."""
        nets = self._untried.pop(kind := self._kind(step.net))
        try:
            entrant = self._trials.frozen(step.net, self.clock.left / 2)
        except BadInput:
            if others := [net for net in nets if net != step.net]:
                self._untried[kind] = others
            return
        if not entrant:
            return
        if is_detailed(step.net, self.load.size):  # There is no usual gain from detail.
            self.entrants.append(replace(entrant, correction=step.below.correction))
        else:
            gain = pixel_curve(self._growth(step.below, step.net), self.load.size)
            self.entrants.append(entrant.drawn_towards(gain * step.below.loss))

    def _pair(self) -> None:
        """Nets that were trained in different ways often make different mistakes."""
        standings = self._standings

        def promise(pairing: Pairing) -> float:
            return standings.least_loss([pairing.hoped_for])

        highest = standings.highest()
        detailed = [each for each in self.entrants if is_detailed(each.net, self.load.size)]
        for pairing in pairings([*highest, *detailed], self.entrants, promise)[:_MOST_PAIRS]:
            to_beat = min(standings.best().loss, standings.least_loss([*highest, *standings.pairs]))
            if promise(pairing) >= _PAIR_REACH * to_beat or self.clock.is_interrupted():
                return
            if tried := self._trials.paired(*pairing):
                standings.add_pair(pairing, tried)

    def _kind(self, net: AnyNet) -> tuple[str, bool]:
        return net.title, is_detailed(net, self.load.size)

    def _trials_of(self, title: str) -> list[Entrant]:
        """Those of one net, by rising resolution."""
        own = (entrant for entrant in self.entrants if entrant.net.title == title)
        return sorted(own, key=lambda entrant: entrant.net.pixels(self.load.size))

    def _pixel_power(self, title: str) -> float:
        """The power of the pixels by which a net's loss fell between its two highest trials."""
        if len(trials := self._trials_of(title)) < 2:
            return 0.0
        low, high = trials[-2:]
        return math.log(low.loss / high.loss, self._growth(low, high.net))

    def _growth(self, entrant: Entrant, net: AnyNet) -> float:
        return net.pixels(self.load.size) / entrant.net.pixels(self.load.size)

    def _spare(self) -> float:
        """The seconds that the leader does not need, or else what is left for exploring."""
        return self.clock.left - min(self._standings.best().seconds, self._reserve)
