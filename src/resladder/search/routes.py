"""Turning a chosen net into a route whose stages end within the budget."""

from bisect import bisect
from dataclasses import dataclass, replace
from itertools import accumulate

from resladder.experiment.choice import Choice, Route
from resladder.experiment.search import Search
from resladder.models.families import AnyNet
from resladder.search.clock import Clock
from resladder.search.entrants import Option, Workload
from resladder.search.ladder import MANY_IMAGES, Trainee

_MOST_EPOCHS = {"pretrained": 20, "scratch": 100}
_HOLDOUT_SHARE, _MOST_HOLDOUT = 1 / 6, 600
_HEAD_SHARE, _FEWEST_HEAD_IMAGES = 0.04, 1024
"""A trained net has learned from every image, so its head gets only this share of the time."""
_JOINT_IMAGES_A_CLASS = 25
_USUAL_WIDTH = 1024
_SLACK = 2.0
"""A features stage may read this many times the images that were expected, if it has the time."""


@dataclass(frozen=True)
class Routes:
    search: Search
    load: Workload
    clock: Clock
    budget: float
    """The second of the run at which the clock ends."""

    @property
    def holdout(self) -> int:
        """How many training images are kept from a trained net, to judge it."""
        return min(round(_HOLDOUT_SHARE * self.load.images), _MOST_HOLDOUT)

    @property
    def joint_images(self) -> int:
        """How many a head on a lead and its partner is fitted to, with the held-out ones."""
        wanted = max(_FEWEST_HEAD_IMAGES, _JOINT_IMAGES_A_CLASS * self.load.classes)
        return min(wanted, self.load.images)

    def lead_scored(self, image_seconds: float) -> int:
        """How many scored images a trained net's lead reads. Their cascade needs many images."""
        is_cascade = self.load.images >= MANY_IMAGES
        return self.load.scored - (self.load.spared(image_seconds) if is_cascade else 0)

    def frozen(self, option: Option) -> Route:
        entrant, shards = option.entrant, self.search.shards
        images = round(_SLACK * option.images) if self._by_clock else option.images
        choice = Choice(
            net=entrant.net,
            depth=option.depth,
            images=images if images < self.load.images else None,
            bfloat16=entrant.bfloat16,
        )
        if self.clock.is_interrupted():
            return Route(choice.replace(images=option.images))
        if not self._by_clock:
            return Route(choice, scores_last=bool(option.saved))
        width = sum(entrant.widths[: option.depth])
        head = self.clock.head_seconds(option.images, width, len(entrant.net.members))
        close_calls = (entrant.scoring_passes - 1) * option.image_seconds * self.load.scored
        scoring = option.image_seconds * self.load.cascaded - option.saved if option.saved else 0
        end = self.budget - head - close_calls - scoring
        # Shards that run one after another each get their own part of the time.
        each = (end - (self.budget - self.clock.left)) / shards if self.load.parallel == 1 else 0
        until = tuple(end - each * later for later in reversed(range(shards)))
        return Route(choice, (), until, scores_last=bool(option.saved))

    def trained(
        self, trainee: Trainee, *, after: Option | None = None, bfloat16: bool = False
    ) -> Route:
        """`after` is the frozen model that is made first. It is scored last, if it wins."""
        each = after.entrant.scoring_passes * after.image_seconds if after else 0
        scoring = each * self.load.scored - (after.saved if after else 0)
        return self._trained(trainee, self._left(after), bfloat16=bfloat16, kept=scoring)

    def joined(self, trainee: Trainee, lead: Option) -> list[Route]:
        """A frozen model, and then a trained net that becomes its partner."""
        # With no margin, since the training's own deadline absorbs any delay.
        scored = self.lead_scored(lead.image_seconds)
        seconds = lead.image_seconds * (lead.images + scored)
        scoring = lead.entrant.scoring_passes * lead.image_seconds * scored
        left, bfloat16 = self.clock.left - seconds, lead.entrant.bfloat16
        route = self._trained(trainee, left, bfloat16=bfloat16, kept=scoring)
        choice = route.choice.replace(lead=lead.entrant.net)
        assert choice.lead_alone
        return [Route(choice.lead_alone), replace(route, choice=choice)]

    def going_on(self, trainee: Trainee, net: AnyNet, image_seconds: float) -> list[Route]:
        """A trained `net` under a new head, and then its part `trainee` trained further."""
        first = Choice(net=net, images=self._head_images(trainee), holdout=self.holdout)
        left = self.clock.left - self._ending(trainee._replace(image_seconds=image_seconds))
        scoring = (image_seconds - trainee.image_seconds) * self.load.scored
        route = self._trained(trainee, left, kept=max(0.0, scoring))
        choice = route.choice.replace(lead=net if trainee.is_partner else None)
        return [Route(first), replace(route, choice=choice)]

    def training_seconds(self, trainee: Trainee, after: Option | None = None) -> float:
        """What is left for its rungs."""
        return self._training_seconds(trainee, self._left(after))

    def epochs(self, trainee: Trainee, after: Option | None = None) -> float:
        return trainee.epochs(self.training_seconds(trainee, after), self.load.images)

    @property
    def _by_clock(self) -> bool:
        return self.search.speed is None

    def _left(self, after: Option | None) -> float:
        return self.clock.left - (after.seconds if after else 0)

    def _trained(
        self, trainee: Trainee, left: float, *, bfloat16: bool = False, kept: float = 0.0
    ) -> Route:
        """`kept` seconds stay free after it, however late it starts."""
        trainee = trainee if self.search.climbs else trainee._replace(low=None)
        seconds = self._training_seconds(trainee, left)
        rungs = trainee.rungs(seconds, self.load.images, by_clock=self._by_clock)
        choice = Choice(
            net=trainee.net,
            images=self._head_images(trainee),
            bfloat16=bfloat16,
            rungs=rungs,
            holdout=self.holdout,
        )
        if not self._by_clock:
            return Route(choice)
        after = accumulate(
            (rung.seconds or 0 for rung in rungs[:0:-1]), initial=self._ending(trainee) + kept
        )
        return Route(choice, tuple(self.budget - seconds for seconds in reversed([*after])))

    def _training_seconds(self, trainee: Trainee, left: float) -> float:
        """What `left` leaves for the rungs, or less if that would be more epochs than help."""
        most = _MOST_EPOCHS["pretrained" if trainee.net.weights else "scratch"]
        stages = 3 if trainee.low else 1
        between = stages * (self.clock.stage_seconds + trainee.image_seconds * self.holdout)
        return min(
            left - self._ending(trainee) - between, most / trainee.epochs(1, self.load.images)
        )

    def _ending(self, trainee: Trainee) -> float:
        """The seconds from the end of training to a scored model."""
        images = (self._head_images(trainee) or self.load.images) + self.holdout
        reading = trainee.image_seconds * (images + self.load.scored)
        return (
            2 * self.clock.stage_seconds + reading + self.clock.head_seconds(images, _USUAL_WIDTH)
        )

    def _head_images(self, trainee: Trainee) -> int | None:
        def seconds(images: int) -> float:
            return trainee.image_seconds * images + self.clock.head_seconds(images, _USUAL_WIDTH)

        affordable = bisect(range(1, self.load.images), _HEAD_SHARE * self.budget, key=seconds) + 1
        images = max(affordable, _FEWEST_HEAD_IMAGES, 4 * self.load.classes)
        images = self.joint_images - self.holdout if trainee.is_partner else images
        return images if images < self.load.images else None
