"""How a search spends its time: the race of frozen nets first, and then training if that pays."""

import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import torch.nn.functional as F

from resladder.experiment.search import Choice, Search, Training
from resladder.heads.calibration import class_weights
from resladder.heads.features import Features
from resladder.heads.ridge import MOST_CENTRES, fit_head
from resladder.models.classifier import Classifier
from resladder.models.families import AnyNet
from resladder.search.clock import Clock
from resladder.search.problem import BATCH, RESIDENT_BYTES, Attempt, Candidate, Problem
from resladder.search.race import WORTHWHILE, Race
from resladder.search.tail import Tail
from resladder.search.tuning import Layers, train_weights
from resladder.training.state import State

_EPOCH_COSTS: dict[Layers, float] = {"all": 2.0, "last": 0.8}
"""An epoch's cost in forward passes. All the layers train up a ladder, which saves a third."""
_FEWEST_EPOCHS = 4
_MOST_EPOCHS = {"pretrained": 20, "scratch": 100}
_HEAD_IMAGES = 2 * MOST_CENTRES
"""A trained net has already learned from every image, so its head needs no more than these."""


@dataclass(frozen=True)
class Parent:
    """The model that a search goes on from."""

    body: Classifier
    is_frozen: bool
    features: Features | None
    """Of the same images in the same order, if the data has not changed."""


class Strategy:
    def __init__(
        self, problem: Problem, clock: Clock, parent: Parent | None, report: Callable[[str], None]
    ) -> None:
        self.problem, self.clock, self.parent, self.report = problem, clock, parent, report
        self.attempts: list[Attempt] = []

    def search(self, search: Search) -> Candidate:
        if search.choice:
            return self._repeat(search.choice)
        if self.parent and not self.parent.is_frozen:
            return self._train_further(self.parent.body)
        pretrained = [net for net in search.nets if net.weights]
        if not pretrained:
            started, body = time.monotonic(), self.problem.build(search.nets[0])
            return self._finish(body, self._train(body, "all"), started)
        frozen = self._race([self._ladder(net, search) for net in pretrained])
        layers = self._affordable_layers(frozen)
        return self._better(frozen, layers) if layers else frozen

    def _ladder(self, net: AnyNet, search: Search) -> list[AnyNet]:
        return [*dict.fromkeys(net.at_resolution(side, search.size) for side in search.resolutions)]

    def _race(self, ladders: list[list[AnyNet]]) -> Candidate:
        race = Race(self.problem, self.clock, self.report)
        race.attempts = self.attempts
        if self.parent is None:
            return race.run(ladders)
        net = self.parent.body.blueprint.net
        if own := next((each for each in ladders if net in each), None):
            ladders.remove(own)
            entrant = race.enter(own[own.index(net) :], is_last_chance=True)
            if entrant and (kept := self.parent.features):
                entrant.extracted[len(kept.widths)] = kept
                race.finish(entrant, len(kept.widths), len(kept))
        return race.run(ladders)

    def _affordable_layers(self, frozen: Candidate) -> Layers | None:
        """The layers that there is time to fine-tune for enough epochs to be worth trying."""
        images = len(self.problem.order_N)
        if frozen.choice.depth < frozen.body.feature_depths or frozen.choice.images < images:
            return None  # The time was too short even for the frozen net.
        if frozen.fitted.accuracy > 0.995:
            return None
        passes = self._training_seconds(frozen.image_seconds) / (frozen.image_seconds * images)
        if passes > _FEWEST_EPOCHS * _EPOCH_COSTS["all"]:
            return "all"
        example = next(self.problem.train.in_order(2))
        if passes > 1 + _FEWEST_EPOCHS * _EPOCH_COSTS["last"]:
            tail = Tail.split(frozen.body, example)
            if tail and 2 * tail.inputs(example)[0].numel() * images < RESIDENT_BYTES:
                return "last"
        return None

    def _better(self, frozen: Candidate, layers: Layers) -> Candidate:
        """The fine-tuned net, if it does clearly better than the frozen one on the same images."""
        tuned = self._trained_copy(frozen.body, layers)
        if tuned is None:
            return frozen
        loss, places = frozen.fitted.loss, self.problem.with_validation()[1]
        if places is not None:
            labels_N = frozen.train.labels_N[places]
            losses_N = F.cross_entropy(frozen.fitted.logits_NK[places], labels_N, reduction="none")
            loss = float((losses_N * class_weights(labels_N)).mean())
        return tuned if tuned.val and tuned.fitted.loss < WORTHWHILE * loss else frozen

    def _train_further(self, body: Classifier) -> Candidate:
        """Keep the earlier net unless more training makes it better."""
        earlier = self._finish(body, None, time.monotonic())
        later = self._trained_copy(body, "all")
        return later if later and later.fitted.loss < earlier.fitted.loss else earlier

    def _train(self, body: Classifier, layers: Layers) -> Training:
        problem, image_seconds = self.problem.with_validation()[0], self._image_seconds(body)
        epochs = _MOST_EPOCHS["pretrained" if body.blueprint.net.weights else "scratch"]
        enough = epochs * _EPOCH_COSTS[layers] * image_seconds * len(problem.order_N)

        def on_step(state: State) -> bool:
            self.report(f"training, {state.progress:.0%}, loss {state.loss:.3f}")
            return not self.clock.is_interrupted()

        seconds = min(self._training_seconds(image_seconds), enough)
        return train_weights(problem, body, layers, seconds, on_step=on_step)

    def _trained_copy(self, body: Classifier, layers: Layers) -> Candidate | None:
        """None if it is interrupted, since there is a finished model to fall back on."""
        started, body = time.monotonic(), deepcopy(body)
        training = self._train(body, layers)
        return None if self.clock.is_interrupted() else self._finish(body, training, started)

    def _repeat(self, choice: Choice) -> Candidate:
        started, parent = time.monotonic(), self.parent
        body = parent.body if parent and not parent.is_frozen else self.problem.build(choice.net)
        if training := choice.training:
            problem = self.problem.with_validation()[0]
            train_weights(problem, body, training.layers, 1.0, replay=training)
        bfloat16 = choice.bfloat16 and self.problem.device.bfloat16
        return self._finish(body, training, started, choice.depth, choice.images, bfloat16=bfloat16)

    def _finish(
        self,
        body: Classifier,
        training: Training | None,
        started: float,
        depth: int | None = None,
        images: int = _HEAD_IMAGES,
        *,
        bfloat16: bool | None = None,
    ) -> Candidate:
        """Put a head on the net, and note the attempt."""
        is_trained = training or (self.parent and not self.parent.is_frozen)
        problem = self.problem.with_validation()[0] if is_trained else self.problem
        bfloat16 = problem.allows_bfloat16(body) if bfloat16 is None else bfloat16
        extracting, depth = time.monotonic(), depth or body.feature_depths
        train = Features.join(
            [*problem.train_features(body, depth, stop=images, bfloat16=bfloat16)]
        )
        image_seconds = (time.monotonic() - extracting) / len(train)
        val = problem.val_features(body, depth, bfloat16=bfloat16)
        net = body.blueprint.net
        choice = Choice(
            net=net, depth=depth, images=len(train), training=training, bfloat16=bfloat16
        )
        fitted = fit_head(train, len(problem.classes), val)
        candidate = Candidate(choice, body, train, val, fitted, image_seconds, bool(is_trained))
        self.attempts.append(candidate.attempt(time.monotonic() - started))
        return candidate

    def _training_seconds(self, image_seconds: float) -> float:
        """What is left once the trained net's head, and its scoring, are paid for."""
        head_images = min(len(self.problem.order_N), _HEAD_IMAGES)
        passes = image_seconds * (head_images + self.problem.scored_images)
        return self.clock.left - passes - self.clock.head_seconds(head_images)

    def _image_seconds(self, body: Classifier) -> float:
        bfloat16 = self.problem.allows_bfloat16(body)
        features = partial(
            self.problem.train_features, body, body.feature_depths, bfloat16=bfloat16
        )
        next(features())  # The first call is slow.
        started = time.monotonic()
        images = sum(map(len, features(stop=4 * BATCH)))
        return (time.monotonic() - started) / images
