"""A model's confidences for labelled images, with classes that go by name. One class a task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from resladder.analysis import metrics, multi_label
from resladder.analysis.intervals import Bools, Floats, Labels
from resladder.labels.text import Names, by_name, packed, shown

_CONTRADICTED = 0.9
"""A label is in doubt if a model that never saw the image is this sure of the opposite."""


@dataclass(frozen=True)
class OneClass:
    scores_NK: Floats
    labels_N: Names
    classes: Sequence[str]
    """The model's, and then those that only the images have."""

    def __getitem__(self, rows: Bools | Labels) -> Self:
        return replace(self, scores_NK=self.scores_NK[rows], labels_N=self.labels_N[rows])

    @cached_property
    def numbers_N(self) -> Labels:
        places = {name: at for at, name in enumerate(self.classes)}
        return np.array([places[name] for name in self.labels_N.tolist()], np.int64)

    @cached_property
    def guesses_N(self) -> Names:
        places_N: Labels = np.nan_to_num(self.scores_NK).argmax(1)
        return np.array(self.classes, np.str_)[places_N]

    def measure(self, groups_N: Labels) -> dict[str, Any]:
        return metrics.measure(self.scores_NK, self.numbers_N, len(self.classes), groups_N)

    def mistakes(self) -> Labels:
        """The rows that it gets wrong, the most confident first."""
        return metrics.confident_mistakes(self.scores_NK, self.numbers_N)

    def doubted(self) -> Labels:
        """The rows whose label is in doubt, if no row's scores are from a model that learned it."""
        return metrics.likely_wrong_labels(self.scores_NK, self.numbers_N)

    def at_issue(self, row: int) -> int:
        """The class that the model is wrong about."""
        return int(self.scores_NK[row].argmax())

    def describe(self, row: int, about: int | None = None) -> dict[str, Any]:
        """With the confidence for the class `about`, or else for the one at issue."""
        about = self.at_issue(row) if about is None else about
        return {
            "label": shown(str(self.labels_N[row])),
            "predicted": shown(str(self.guesses_N[row])),
            "about": self.classes[about],
            "confidence": float(self.scores_NK[row, about]),
        }


@dataclass(frozen=True)
class SeveralLabels(OneClass):
    """Labels and guesses are packed sets."""

    thresholds: Sequence[float]
    checked: frozenset[str]
    """The labels that the images were checked for. Whether they have the others is not known."""

    @cached_property
    def guesses_N(self) -> Names:
        names_K = np.array(self.classes[: len(self.thresholds)])
        given_NK = (self.scores_NK >= np.array(self.thresholds)) & np.isin(names_K, [*self.checked])
        return np.array([packed(names_K[given_K].tolist()) for given_K in given_NK], np.str_)

    def measure(self, groups_N: Labels) -> dict[str, Any]:
        lacking = len(self.classes) - len(self.thresholds)
        scores_NK = np.pad(self.scores_NK, ((0, 0), (0, lacking)))
        thresholds = [*self.thresholds, *[np.inf] * lacking]
        return multi_label.measure(scores_NK, self._has_NK, self._checked_K, thresholds, groups_N)

    def mistakes(self) -> Labels:
        rows = self._worst_first
        return rows.compress(self.guesses_N[rows] != self.labels_N[rows])

    def doubted(self) -> Labels:
        rows = self._worst_first
        return rows.compress(self._errors_NK[rows].max(1) >= _CONTRADICTED)

    def at_issue(self, row: int) -> int:
        return int(self._errors_NK[row].argmax())

    def worst_for(self, label: int) -> list[int]:
        """The image that it most surely misses the label in, and that it most surely sees it in."""
        errors_N, has_N = self._errors_NK[:, label], self._has_NK[:, label]
        is_wrong_N = (self.scores_NK[:, label] >= self.thresholds[label]) != has_N
        sides = (is_wrong_N & (has_N == has) for has in (True, False))
        return [int((errors_N * side_N).argmax()) for side_N in sides if side_N.any()]

    @cached_property
    def _checked_K(self) -> Bools:
        return np.isin(self.classes, [*self.checked])

    @cached_property
    def _has_NK(self) -> Bools:
        has, none_N = dict(by_name(self.labels_N)), np.zeros(len(self.labels_N), bool)
        return np.stack([has.get(name, none_N) for name in self.classes], 1)

    @cached_property
    def _errors_NK(self) -> Floats:
        known = len(self.thresholds)
        return np.asarray(abs(self.scores_NK - self._has_NK[:, :known]) * self._checked_K[:known])

    @cached_property
    def _worst_first(self) -> Labels:
        """Rows of NaN are left out."""
        worst_N = self._errors_NK.max(1)
        return np.argsort(-worst_N, kind="stable")[: np.isfinite(worst_N).sum()]


Scored = OneClass


def scored(
    scores_NK: Floats,
    labels_N: Names,
    known: Sequence[str],
    offered: Sequence[str],
    thresholds: Sequence[float] | None,
) -> Scored:
    """`known` and `thresholds` are the model's, and `offered` are the classes of the images."""
    classes = [*dict.fromkeys([*known, *offered])]
    if thresholds is None:
        return OneClass(scores_NK, labels_N, classes)
    return SeveralLabels(scores_NK, labels_N, classes, thresholds, frozenset(offered))
