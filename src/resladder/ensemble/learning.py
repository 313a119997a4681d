"""Adding one batch to an ensemble. Nothing here reads an earlier batch or runs an old member."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import torch
from torch import Tensor

from resladder.ensemble.boosting import Composite, boost, draw
from resladder.ensemble.model import Ensemble, LearnedBatch
from resladder.errors import BadInput
from resladder.experiment.specs import LearnSpec, RungSpec
from resladder.models.classifier import Blueprint, Classifier
from resladder.models.colour import for_colour
from resladder.models.resizing import widen
from resladder.training.batches import Examples, derive_seed
from resladder.training.climbing import begin, climb
from resladder.training.device import Device
from resladder.training.scoring import apply, scores
from resladder.training.state import State


@dataclass(frozen=True)
class Batch:
    """The same images at each rung's size. Every one of `classes` has an image."""

    by_size: Mapping[int, Examples]
    classes: tuple[str, ...]

    @property
    def largest(self) -> Examples:
        return self.by_size[max(self.by_size)]

    def relabelled(self, classes: Sequence[str]) -> "Batch":
        labels = self.largest.labels_N
        labels = labels.new_tensor([classes.index(name) for name in self.classes])[labels]
        by_size = {size: replace(seen, labels_N=labels) for size, seen in self.by_size.items()}
        return Batch(by_size, tuple(classes))

    def subset(self, indices: Tensor) -> "Batch":
        return replace(self, by_size={s: seen.subset(indices) for s, seen in self.by_size.items()})


class Members(Protocol):
    """Where a batch's members come from: training, or the checkpoint of a stage that was killed."""

    @property
    def seconds(self) -> float:
        """Spent on this batch so far."""

    def next(self, train: Callable[[], Classifier]) -> Classifier: ...


def learn(
    ensemble: Ensemble,
    batch: Batch,
    spec: LearnSpec,
    device: Device,
    members: Members,
    pretrained: Mapping[str, Tensor] | None = None,
) -> int:
    """Extend the ensemble in place, and give the number of members that were discarded."""
    blueprint, labels = ensemble.blueprint, batch.largest.labels_N.cpu()
    classes = tuple(dict.fromkeys([*blueprint.classes, *batch.classes]))
    seed = derive_seed(spec.seed, len(blueprint.batches))
    attempts = 0

    def train_member(distribution: Tensor) -> tuple[Classifier, Tensor]:
        nonlocal attempts
        attempts += 1
        torch.manual_seed(derive_seed(seed, attempts))
        even = spec.learner.even_share
        count = max(2, round(spec.learner.subset * len(labels)))
        drawn = batch.subset(draw(distribution * (1 - even) + even / len(labels), count))
        member = members.next(
            partial(_train, drawn, spec, device, derive_seed(seed, attempts), pretrained)
        )
        return member, scores(member, batch.largest).argmax(1).cpu()

    composite: Composite[Classifier]
    if blueprint.vote == "latest":
        previous = ensemble.members[-1] if ensemble.members else None
        assert previous is None or isinstance(previous, Classifier)
        # Batch norm needs two images, so a lone one is shown twice.
        shown = batch if len(labels) > 1 else batch.subset(torch.tensor([0, 0]))
        net = members.next(
            partial(_train, shown.relabelled(classes), spec, device, seed, pretrained, previous)
        )
        composite = Composite([net], [1], [1])
    elif blueprint.vote == "gated" and len(batch.classes) == 1:
        composite = Composite()  # A member that knows one class has nothing to add to the gate.
    else:
        composite = boost(labels, spec.learner, train_member)
    if blueprint.vote == "gated":
        features = apply(ensemble.features.to(device.torch), batch.largest).cpu()
        ensemble.statistics.add(features, batch.relabelled(classes).largest.labels_N.cpu())
        ensemble.gates.append(ensemble.statistics.discriminant())
    elif not composite.members:
        raise BadInput(
            f"none of {attempts} members got half of this batch right. Give members a larger net "
            "or more epochs, or set learner.vote to gated"
        )

    learned = LearnedBatch(
        counts=dict(zip(batch.classes, labels.bincount().tolist(), strict=True)),
        members=tuple(member.blueprint for member in composite.members),
        member_weights=tuple(composite.member_weights),
        weights=tuple(composite.weights),
        seconds=members.seconds,
    )
    ensemble.members.extend(composite.members)
    ensemble.blueprint = blueprint.replace(batches=(*blueprint.batches, learned))
    return composite.discarded


def _train(
    batch: Batch,
    spec: LearnSpec,
    device: Device,
    seed: int,
    pretrained: Mapping[str, Tensor] | None,
    previous: Classifier | None = None,
) -> Classifier:
    """A net that has climbed the rungs, from `previous`, pretrained or random weights."""

    def untrained(rung: RungSpec, weights: Mapping[str, Tensor] | None = None) -> State:
        train = batch.by_size[rung.size]
        channels = train.images.shape[3]
        # A mean for each channel, since the mean image of a tiny batch would be one of its images.
        mean = apply(lambda images: images.float().mean((2, 3)), train).mean(0).cpu()
        blueprint = Blueprint(
            net=rung.net, size=rung.size, channels=channels, classes=batch.classes
        )
        return begin(blueprint, mean[:, None, None].expand(-1, rung.size, rung.size), seed, weights)

    first = untrained(spec.rungs[0], pretrained)
    if previous:
        new = first.net.state_dict()
        old = for_colour(previous.state_dict(), new)
        first.net.load_state_dict({name: widen(tensor, new[name]) for name, tensor in old.items()})
    net = first.net
    for _, state, steps in climb(
        first,
        spec.rungs,
        spec.growths,
        untrained=untrained,
        examples=lambda rung: batch.by_size[rung.size],
        device=device,
        seed=seed,
    ):
        for _ in steps:
            pass
        net = state.net
    return net
