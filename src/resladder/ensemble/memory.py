"""What a model keeps of its images for later learning: a feature vector each, and no pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Self

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from resladder.heads.features import FILE, MOST_KEPT, ROUNDING_NOISE, Features, turns
from resladder.models.probe import squared_distances
from resladder.schema import Document

NOTES = "features-notes.safetensors"
NO_GUESS = -1
_SKETCH_WIDTH = 64
_SAME_IMAGE = 1e-5
"""A mean squared difference of standardised features. Two different images are at about 2."""


class Role(IntEnum):
    UNSEEN = 0
    """The head is fitted to it and the net was not, so leave-one-out judges it fairly."""
    TRAINED_ON = 1
    """The net was trained on it, so leave-one-out would flatter."""
    TEST = 2
    """From an old test split. It is scored, and nothing is fitted to it."""
    STAND_IN = 3
    """Made up from a net's last layer, since the real images were gone."""


@dataclass(frozen=True)
class Memory:
    features: Features
    roles_N: Tensor
    batches_N: Tensor
    """The batch that each row came with, counted from zero."""
    guesses_N: Tensor
    """The class that the model gives each row when it is not fitted to it, or `NO_GUESS`."""

    @classmethod
    def of(cls, features: Features, role: Role, guesses_N: Tensor | None = None) -> Self:
        zeros_N = torch.zeros_like(features.labels_N)
        guesses_N = zeros_N + NO_GUESS if guesses_N is None else guesses_N
        return cls(features, zeros_N + role, zeros_N, guesses_N)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(self.features[rows], *(column[rows] for column in self._notes().values()))

    @property
    def labels_N(self) -> Tensor:
        return self.features.labels_N

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        notes = zip(*(part._notes().values() for part in parts), strict=True)
        return cls(Features.join([part.features for part in parts]), *map(torch.cat, notes))

    def relabelled(self, old: Sequence[str | None], new: Sequence[str]) -> Self:
        """Class i is named `old[i]`, and gets its place in `new`. Without one, its rows go."""
        places = {name: at for at, name in enumerate(new)}
        # The last entry is the one that NO_GUESS indexes.
        table = torch.tensor([places.get(name or "", NO_GUESS) for name in (*old, None)])
        features = replace(self.features, labels_N=table[self.labels_N])
        moved = replace(self, features=features, guesses_N=table[self.guesses_N])
        return moved[moved.labels_N != NO_GUESS]

    def without_copies_of(self, newer: Self) -> Self:
        """An image that comes again takes its old row's place, so that it counts once.

        Otherwise its twin would give it away to leave-one-out, and a mended label would only tie.
        Under the same label it may differ by rounding, since machines differ in their precision.
        """
        if not (len(self) and len(newer)):
            return self
        own_ND, width = self.features.values_ND, self.features.values_ND.shape[1]
        sketch_DS = torch.randn(width, _SKETCH_WIDTH, generator=torch.Generator().manual_seed(0))
        sketch_DS /= self.features.spread()[:, None]
        sketch_DS /= (width * _SKETCH_WIDTH) ** 0.5
        own_NS, stays_N = (own_ND @ sketch_DS).double(), torch.ones(len(self), dtype=torch.bool)
        newer_NS = (newer.features.values_ND @ sketch_DS).double()
        for part, labels in zip(newer_NS.split(512), newer.labels_N.split(512), strict=True):
            distances, rows = squared_distances(part, own_NS).min(1)
            limits = torch.where(self.labels_N[rows] == labels, 2 * ROUNDING_NOISE, _SAME_IMAGE)
            stays_N[rows[distances < limits]] = False
        return self[stays_N]

    def balanced(self, seed: int, most: int = MOST_KEPT) -> Self:
        """At most `most` rows, in an order that takes each class in turn.

        Within a class the batches take turns, so a small, late batch has its share of every
        prefix: of the rows that are kept, and of those that become the head's centres.
        """
        shuffle = torch.randperm(len(self), generator=torch.Generator().manual_seed(seed))
        columns = torch.stack([self.labels_N, self.batches_N, self.roles_N], 1)[shuffle]
        groups_N = columns.unique(dim=0, return_inverse=True)[1]
        order = shuffle[turns(groups_N).argsort(stable=True)]
        return self[order[turns(self.labels_N[order]).argsort(stable=True)][:most]]

    def save(self, folder: Path) -> None:
        self.features.save(folder / FILE)
        notes = {name: column[:MOST_KEPT].clone() for name, column in self._notes().items()}
        save_file(notes, folder / NOTES, {"header": Document().model_dump_json()})

    @classmethod
    def load(cls, features: Path, notes: Path) -> Self:
        with safe_open(notes, "pt") as file:
            Document.parse(file.metadata()["header"], notes.name)
            columns = map(file.get_tensor, ("roles", "batches", "guesses"))
            return cls(Features.load(features), *columns)

    def _notes(self) -> dict[str, Tensor]:
        return {"roles": self.roles_N, "batches": self.batches_N, "guesses": self.guesses_N}
