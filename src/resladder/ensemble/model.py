"""Learn++: an ensemble that gains members with each batch of data, and how it votes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import ConfigDict, Field
from torch import Tensor, nn

from resladder.ensemble.gate import FEATURES, Features, Statistics
from resladder.models.classifier import Blueprint, Classifier, build_classifier
from resladder.models.colour import with_channels
from resladder.schema import Model

Vote = Literal["paper", "gated", "latest"]


class LearnedBatch(Model):
    """The members that one batch added, and their weights in the vote."""

    counts: dict[str, int]
    """Its images of each class."""
    members: tuple[Blueprint, ...]
    member_weights: tuple[float, ...]
    weights: tuple[float, ...]
    """The composite's weight as it stood after each member."""
    seconds: float


class EnsembleBlueprint(Model):
    model_config = ConfigDict(serialize_by_alias=True)

    size: int
    channels: int
    vote: Vote
    batches: tuple[LearnedBatch, ...] = Field(default=(), alias="lessons")
    began_grey: bool = False
    """Colour came later, so the gate and the earlier members read images as grey."""

    @property
    def classes(self) -> tuple[str, ...]:
        """In order of first appearance, so an index never changes its meaning."""
        return self.classes_after(len(self.batches))

    def classes_after(self, count: int) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(name for learned in self.batches[:count] for name in learned.counts)
        )


class Ensemble(nn.Module):
    """Takes `uint8` N×C×H×W images and gives a confidence for each of `blueprint.classes`."""

    def __init__(self, blueprint: EnsembleBlueprint) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.members = nn.ModuleList(
            build_classifier(member) for learned in blueprint.batches for member in learned.members
        )
        if blueprint.vote == "gated":
            self.features = Features(
                blueprint.size, 1 if blueprint.began_grey else blueprint.channels
            )
            self.statistics = Statistics(len(blueprint.classes))
            self.gates = nn.ModuleList(
                nn.Linear(FEATURES, len(blueprint.classes_after(batch + 1)))
                for batch in range(len(blueprint.batches))
            )

    def admit_colour(self) -> None:
        """Later members will see colour. The gate's statistics are of grey images, so it won't."""
        self.blueprint = self.blueprint.replace(channels=3, began_grey=True)

    def moments(self) -> list[tuple[int, int]]:
        """(batch, members of it so far), after each member and after each batch that has none."""
        return [
            (batch, count)
            for batch, learned in enumerate(self.blueprint.batches)
            for count in range(1, len(learned.members) + 1) or [0]
        ]

    def forward(self, images: Tensor) -> Tensor:
        return next(self.replay(images, self.moments()[-1:]))

    def judge(self, images_NCHW: Tensor) -> tuple[Tensor, Tensor]:
        """The confidences, and the top one as a sign of how familiar each image is."""
        confidences_NK = self.confidences(images_NCHW)
        return confidences_NK, confidences_NK.amax(1)

    def confidences(self, images: Tensor) -> Tensor:
        return self.forward(images)

    def replay(self, images: Tensor, moments: Sequence[tuple[int, int]]) -> Iterator[Tensor]:
        """The ensemble's answer as it stood at each of the moments."""
        batches, classes = self.blueprint.batches, self.blueprint.classes
        index = {name: number for number, name in enumerate(classes)}

        def opinion(member: nn.Module) -> Tensor:
            assert isinstance(member, Classifier)
            own = {name: number for number, name in enumerate(member.blueprint.classes)}
            columns = torch.tensor(
                [own.get(name, len(own)) for name in index], device=images.device
            )
            seen = with_channels(images, member.blueprint.channels)
            return F.pad(member.confidences(seen), (0, 1)).index_select(1, columns)

        members = iter(self.members)
        opinions = [[opinion(next(members)) for _ in learned.members] for learned in batches]
        features = self.features(images) if self.blueprint.vote == "gated" else None
        for batch, count in moments:
            so_far = [*zip(batches, [*opinions[:batch], opinions[batch][:count]], strict=False)]
            if features is not None:
                gate = self.gates[batch](features).softmax(1)
                yield gated_vote(so_far, F.pad(gate, (0, len(classes) - gate.shape[1])), classes)
            elif self.blueprint.vote == "paper":
                yield paper_vote(so_far)
            else:
                yield so_far[-1][1][-1]


def paper_vote(so_far: Sequence[tuple[LearnedBatch, list[Tensor]]]) -> Tensor:
    """Members vote within their batch, and the batches' composites vote again.

    Half of each score says whether the class won, and half is its mean share of a member's
    confidence. The paper's exp(−y) alone is near zero even where a member is right.
    """

    def ballot(scores_NK: Tensor) -> Tensor:
        return torch.zeros_like(scores_NK).scatter(1, scores_NK.argmax(1, keepdim=True), 1.0)

    composites = [
        learned.weights[len(opinions) - 1] * ballot(_weighted(learned, [*map(ballot, opinions)]))
        for learned, opinions in so_far
    ]
    everyone = torch.stack([opinion for _, opinions in so_far for opinion in opinions])
    shares = everyone / everyone.sum(2, keepdim=True).clamp(min=1e-30)
    return (ballot(torch.stack(composites).sum(0)) + shares.mean(0)) / 2


def gated_vote(
    so_far: Sequence[tuple[LearnedBatch, list[Tensor]]], gate_NK: Tensor, classes: Sequence[str]
) -> Tensor:
    """The gate says how likely the image is to be of a batch's classes, and its members say which.

    A class's score is the mean over the batches that held it, weighted by their images of it.
    If every batch held every class the gate drops out, and this is the members' mean.
    """
    total = torch.zeros_like(gate_NK)
    seen = Counter[str]()
    for learned, opinions in so_far:
        counts_K = gate_NK.new_tensor([learned.counts.get(name, 0) for name in classes])
        share_N1 = (gate_NK * (counts_K > 0)).sum(1, keepdim=True)
        if opinions:
            within = _weighted(learned, opinions)
            total = total + counts_K * share_N1 * within / within.sum(1, True).clamp(min=1e-30)
        else:
            total = total + counts_K * gate_NK
        seen.update(learned.counts)
    scores = total / gate_NK.new_tensor([max(1, seen[name]) for name in classes])
    return scores / scores.sum(1, keepdim=True)


def _weighted(learned: LearnedBatch, opinions: list[Tensor]) -> Tensor:
    pairs = zip(learned.member_weights, opinions, strict=False)
    return torch.stack([weight * opinion for weight, opinion in pairs]).sum(0)
