"""What a classifier's probabilities are worth on labelled images."""

import math
from collections.abc import Iterator, Mapping
from statistics import NormalDist, fmean
from typing import Any

import numpy as np

from resladder.analysis.intervals import Bools, Floats, Labels, effective_images, wilson_interval

_ABOVE_CHANCE = NormalDist().inv_cdf(0.99)
_SET_ASIDE = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_SURE = 0.8


def measure(
    probabilities_NK: Floats, labels_N: Labels, classes: int, groups_N: Labels | None = None
) -> dict[str, Any]:
    """Accuracy overall and by class, the confusion matrix, and what the confidence is worth.

    `classes` may exceed K. A label from K up is a class that the model lacks, so is never right.
    Related images have equal `groups_N`. Without it, none are related.
    """
    probabilities_NK = np.nan_to_num(probabilities_NK, nan=0.0, posinf=0.0, neginf=0.0)
    guesses_N, confidence_N = probabilities_NK.argmax(1), probabilities_NK.max(1).astype(float)
    right_N = guesses_N == labels_N
    support, guessed, hits = (
        np.bincount(of, minlength=classes) for of in (labels_N, guesses_N, labels_N[right_N])
    )
    recall, f1 = ratios(hits, support), ratios(2 * hits, support + guessed)
    pairs, counts = np.unique(labels_N * classes + guesses_N, return_counts=True)
    overall = accuracy(right_N, np.arange(len(labels_N)) if groups_N is None else groups_N)
    inflation = len(labels_N) / overall["effective_images"]
    return {
        **overall,
        "top5": _top_k(probabilities_NK, labels_N, 5),
        "balanced_accuracy": fmean(value for value in recall if value is not None),
        "macro_f1": fmean(value for value in f1 if value is not None),
        "above_chance": _is_above_chance(hits, support, guessed, inflation),
        "precision": ratios(hits, guessed),
        "recall": recall,
        "f1": f1,
        "support": support.tolist(),
        # Sparse, since most of a thousand classes are never confused: (true, given, count).
        "confusion": [
            (*divmod(pair, classes), count)
            for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True)
        ],
        **calibration(confidence_N, right_N),
        "set_aside": set_aside(confidence_N, right_N),
    }


def accuracy(right_N: Bools, groups_N: Labels) -> dict[str, Any]:
    top1, effective = float(right_N.mean()), effective_images(right_N, groups_N)
    return {
        "images": len(right_N),
        "groups": len(np.unique(groups_N)),
        "effective_images": effective,
        "top1": top1,
        "top1_interval": wilson_interval(top1, effective),
    }


def model_warnings(figures: Mapping[str, Any], split: str, loss: float | None) -> Iterator[str]:
    """Faults that top-1 can hide. `figures` has `classes`, and `loss` is the last training loss."""
    names = figures["classes"]
    present = sum(count > 0 for count in figures["support"])
    guessing = math.log(max(2, len(names))) if "confusion" in figures else len(names) ** 0.5
    if loss is not None and loss > 2 * guessing + 1:
        yield (
            f"training diverged: its last loss is {loss:.3g}, and guessing gives {guessing:.3g}. "
            "Lower solver.rate"
        )
    if "confusion" not in figures and not figures["above_chance"]:
        yield (
            f"the model cannot be told from chance on {figures['images']:,} {split} images. "
            "Check the labels, or train for longer"
        )
    if present < 2 or "confusion" not in figures:
        return
    given = {guess for _, guess, _ in figures["confusion"]}
    balanced = f"balanced accuracy {figures['balanced_accuracy']:.1%}"
    if len(given) == 1:
        yield (
            f"the model answers {names[given.pop()]!r} for every {split} image, so its top-1 is "
            f"only that class's share ({balanced}). Train for longer, or balance the classes"
        )
    elif not figures["above_chance"]:
        yield (
            f"the model cannot be told from chance on {figures['images']:,} {split} images "
            f"({balanced}, chance {1 / present:.1%}). Check the labels, or train for longer"
        )


def confident_mistakes(probabilities_NK: Floats, labels_N: Labels) -> Labels:
    """The rows that are wrongly classified, the most confident first. Rows of NaN are skipped."""
    confidence_N = probabilities_NK.max(1)
    rows = np.flatnonzero((probabilities_NK.argmax(1) != labels_N) & np.isfinite(confidence_N))
    return rows[np.argsort(-confidence_N[rows], kind="stable")]


def likely_wrong_labels(probabilities_NK: Floats, labels_N: Labels) -> Labels:
    """The rows whose label is in doubt, the most doubtful first.

    Each row must come from a model that did not train on it. As in confident learning, a label
    counts as wrong if another class gets at least the mean probability that its own images give
    it, or else `_SURE`. That says how many there are better than which. So twice as many mistakes
    are listed, by how little probability their own label gets.
    """
    classes = probabilities_NK.shape[1]
    scored = np.flatnonzero(
        np.isfinite(probabilities_NK).all(1) & (labels_N >= 0) & (labels_N < classes)
    )
    probabilities_NK, labels_N = probabilities_NK[scored], labels_N[scored]
    own_N = probabilities_NK[np.arange(len(scored)), labels_N]
    counts_K = np.bincount(labels_N, minlength=classes)
    usual_K = np.bincount(labels_N, own_N, classes) / np.maximum(counts_K, 1)
    bar_K = np.minimum(usual_K, _SURE)
    guesses_N, confidence_N = probabilities_NK.argmax(1), probabilities_NK.max(1)
    rows = np.flatnonzero(confidence_N > own_N)
    wrong = np.sum(confidence_N[rows] >= bar_K[guesses_N[rows]])
    return scored[rows[np.argsort(own_N[rows], kind="stable")][: 2 * wrong]]


def ratios(parts: Labels, wholes: Labels) -> list[float | None]:
    return [p / w if w else None for p, w in zip(parts.tolist(), wholes.tolist(), strict=True)]


def _top_k(probabilities_NK: Floats, labels_N: Labels, k: int) -> float:
    """Tied classes share the places that are left, so that their order does not matter."""
    known = probabilities_NK.shape[1]
    own_N1 = np.take_along_axis(probabilities_NK, np.minimum(labels_N, known - 1)[:, None], 1)
    ahead_N, tied_N = (probabilities_NK > own_N1).sum(1), (probabilities_NK == own_N1).sum(1)
    return fmean(((k - ahead_N) / tied_N).clip(0, 1) * (labels_N < known))


def _is_above_chance(
    hits_K: Labels, support_K: Labels, guessed_K: Labels, inflation: float
) -> bool:
    """Whether the recalls beat those of the same guesses, shuffled among the images.

    `inflation` is the factor by which related images raise the variance.
    """
    present = support_K > 0
    chance, support = guessed_K[present] / guessed_K.sum(), support_K[present]
    excess = (hits_K[present] / support - chance).sum()
    variance = inflation * (chance * (1 - chance) / support).sum()
    return bool(excess > _ABOVE_CHANCE * math.sqrt(variance))


def calibration(confidence_N: Floats, right_N: Bools) -> dict[str, Any]:
    bins_N = np.minimum((confidence_N * 10).astype(int), 9)
    bins = [
        (fmean(confidence_N[rows]), float(right_N[rows].mean()), int(rows.sum()))
        for rows in (bins_N == number for number in np.unique(bins_N))
    ]
    error = sum(abs(said - right) * n for said, right, n in bins) / len(right_N)
    return {"calibration": bins, "calibration_error": error}


def set_aside(confidence_N: Floats, right_N: Bools) -> list[tuple[float, float]]:
    """The accuracy on the rest, for some shares of the least confident images."""
    # Equally sure images are set aside in proportion, so that their order does not matter.
    levels_N = np.unique(-confidence_N, return_inverse=True)[1]
    kept, hits = (np.append(0, np.bincount(levels_N, w).cumsum()) for w in (None, right_N))
    counts = [max(1, round(len(right_N) * (1 - share))) for share in _SET_ASIDE]
    return [
        (share, float(np.interp(count, kept, hits)) / count)
        for share, count in zip(_SET_ASIDE, counts, strict=True)
    ]
