"""Two models' answers on the same images, and the difference between their accuracies."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from resladder.analysis.intervals import (
    LEVEL,
    TAIL,
    Bools,
    Labels,
    critical_value,
    equal_groups,
    group_sums,
)
from resladder.labels.text import Names, by_name, is_set, respelled
from resladder.schema import Model

ANSWERS = "test-answers.npz"
"""The file in which the evaluate stage keeps the columns of `Answers`."""
NO_CLASS = ""
"""In place of a class's name: the class was removed, or the image could not be scored."""
_DISPUTED_SHARE = 0.2


@dataclass(frozen=True)
class Rows:
    """Arrays with one value an image."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, rows: Bools | Labels) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        columns = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Answers(Rows):
    """One model's answers on labelled images that it did not learn from. Classes go by name."""

    identities: Labels
    groups: Labels
    labels: Names
    guesses: Names

    @classmethod
    def of(cls, per_image: Mapping[str, Any]) -> Self:
        """From columns named as the fields are. Images marked in the column `seen` are left out."""
        numbers = (np.asarray(per_image[key], np.int64) for key in ("identities", "groups"))
        names = (np.asarray(per_image[key], np.str_) for key in ("labels", "guesses"))
        answers = cls(*numbers, *names)  # type: ignore[arg-type]
        return answers[~np.asarray(per_image["seen"], bool)] if "seen" in per_image else answers

    @classmethod
    def none(cls) -> Self:
        return cls.of({field.name: [] for field in fields(cls)})

    def guesses_for(self, identities: Labels) -> Names:
        """Its guess for each of these images, or `NO_CLASS` for those that it has none for."""
        known = dict(zip(self.identities.tolist(), self.guesses.tolist(), strict=True))
        return np.array([known.get(image, NO_CLASS) for image in identities.tolist()], np.str_)


class Difference(Model):
    """The second model's top-1 less the first's."""

    first: float
    second: float
    difference: float
    interval: tuple[float, float]
    images: int
    groups: int

    def __str__(self) -> str:
        low, high = (f"{100 * end:+.1f}" for end in self.interval)
        related = f" in {self.groups:,} groups" if self.groups < self.images else ""
        return (
            f"{self.second:.1%} against {self.first:.1%} on {self.images:,} images{related}, "
            f"{100 * self.difference:+.1f} points ({LEVEL:.0%} interval: {low} to {high})"
        )


@dataclass(frozen=True)
class Pairs(Rows):
    """Whether each of two models is right, on images that neither learned from."""

    groups: Labels
    labels: Names
    first: Bools
    second: Bools

    @classmethod
    def of(cls, images: Answers, first: Names, second: Names) -> Self:
        """From two models' guesses for `images`. Images that lack either guess are left out."""
        if len(images) and is_set(images.labels[0]):
            # One model may know a label that these images were never checked for.
            checked = {name: name for name, _ in by_name(images.labels)}
            first, second = (renamed(guesses, checked.get) for guesses in (first, second))
        pairs = cls(images.groups, images.labels, first == images.labels, second == images.labels)
        return pairs[(first != NO_CLASS) & (second != NO_CLASS) & (images.labels != NO_CLASS)]

    @classmethod
    def between(cls, first: Answers, second: Answers) -> Self:
        """On the images that both have answers for, by the first's labels."""
        return cls.of(first, first.guesses, second.guesses_for(first.identities))

    @classmethod
    def none(cls) -> Self:
        return cls.between(Answers.none(), Answers.none())

    def margin(self, tail: float = TAIL) -> float:
        """How far the difference may be off, with groups as what was drawn at random."""
        change_N = self.second.astype(float) - self.first
        excess_N = change_N - change_N.mean()
        excess_G, groups = group_sums(excess_N, self.groups), equal_groups(self.groups)
        if len(excess_G) < 2:
            return math.inf
        squares = max((excess_G**2).sum() * groups / (groups - 1), (excess_N**2).sum())
        # A disputed image, or part of a group, is added: models that agree on a few are not equal.
        squares += max(1, _DISPUTED_SHARE * len(self) / groups) ** 2
        return float(critical_value(max(1, groups - 1), tail)) * math.sqrt(squares) / len(self)

    def difference(self) -> Difference:
        first, second, margin = float(self.first.mean()), float(self.second.mean()), self.margin()
        return Difference(
            first=first,
            second=second,
            difference=second - first,
            interval=(max(-1, second - first - margin), min(1, second - first + margin)),
            images=len(self),
            groups=len(np.unique(self.groups)),
        )


def renamed(names: Names, name_of: Callable[[str], str | None]) -> Names:
    distinct, places = np.unique(names, return_inverse=True)
    return np.array([name and respelled(name, name_of) for name in distinct.tolist()], np.str_)[
        places
    ]
