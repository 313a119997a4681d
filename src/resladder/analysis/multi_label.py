"""What a model's confidences are worth on images that have any number of labels."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from resladder.analysis.intervals import TAIL, Bools, Floats, Labels, critical_value
from resladder.analysis.metrics import accuracy, calibration, ratios, set_aside
from resladder.labels.decisions import Curve, certainty

_FOLDS = 20
_RECALLS = np.linspace(0, 1, 26)


def measure(
    probabilities_NK: Floats,
    has_NK: Bools,
    is_checked_K: Bools,
    thresholds: Sequence[float],
    groups_N: Labels,
) -> dict[str, Any]:
    """The figures of `metrics.measure` that apply, with top-1 as the share of exact matches.

    A label that the images were not checked for counts in none of them.
    """
    probabilities_NK = np.nan_to_num(probabilities_NK) * is_checked_K
    given_NK = (probabilities_NK >= np.array(thresholds)) & is_checked_K
    right_N = (given_NK == has_NK).all(1)
    support, given, hits = (of.sum(0) for of in (has_NK, given_NK, has_NK & given_NK))
    curves = [*map(Curve.of, probabilities_NK.T, has_NK.T)]
    f1 = ratios(2 * hits, support + given)
    mean = fmean([curve.average_precision for curve in curves if curve] or [0.0])
    margin = _margin(probabilities_NK, has_NK, groups_N, curves)
    chance = support.sum() / len(has_NK) / max(1, np.count_nonzero(support))
    pairs = probabilities_NK[:, is_checked_K].ravel(), has_NK[:, is_checked_K].ravel()
    return {
        **accuracy(right_N, groups_N),
        "top5": None,
        "balanced_accuracy": None,
        "mean_average_precision": mean,
        "mean_average_precision_interval": (max(0.0, mean - margin), min(1.0, mean + margin)),
        "micro_f1": float(2 * hits.sum() / max(1, support.sum() + given.sum())),
        "macro_f1": fmean([value for value in f1 if value is not None] or [0.0]),
        "above_chance": bool(mean - margin > chance),
        "precision": ratios(hits, given),
        "recall": ratios(hits, support),
        "f1": f1,
        "support": support.tolist(),
        "average_precision": [curve and curve.average_precision for curve in curves],
        "threshold": [each if each <= 1 else None for each in thresholds],
        "curves": [curve and _thinned(curve) for curve in curves],
        **calibration(*pairs),
        "set_aside": set_aside(certainty(probabilities_NK, thresholds), right_N),
    }


def _margin(
    probabilities_NK: Floats, has_NK: Bools, groups_N: Labels, curves: Sequence[Curve | None]
) -> float:
    """Of the mean average precision, by a jackknife that leaves out a share of the groups."""
    folds_N = np.unique(groups_N, return_inverse=True)[1] % _FOLDS
    if (folds := folds_N.max() + 1) < 2 or not any(curves):
        return 1.0

    def without(fold: int) -> float:
        rest = map(Curve.of, probabilities_NK[folds_N != fold].T, has_NK[folds_N != fold].T)
        pairs = zip(rest, curves, strict=True)
        return fmean((part or whole).average_precision for part, whole in pairs if whole)

    spread = np.std([*map(without, range(folds))]) * (folds - 1) ** 0.5
    return float(critical_value(folds - 1, TAIL) * spread)


def _thinned(curve: Curve) -> list[float]:
    """The precision at evenly spaced recalls, from none to all."""
    places = np.searchsorted(curve.recall, np.maximum(_RECALLS, 1e-9) - 1e-12)
    return [round(value, 3) for value in curve.precision[places].tolist()]
