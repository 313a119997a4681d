"""Adding a batch to the features that a model keeps, and measuring what it then forgets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from resladder.heads.extraction import ROUNDING_NOISE
from resladder.heads.features import NO_GUESS, Features, Role, spread
from resladder.models.head import squared_distances

UNKNOWN_IDENTITY = -1
"""Rows that a format 2 model kept have identities from this one down."""
_SAME_IMAGE = 1e-4
"""A mean squared difference of standardised features. Two different images are at about 2."""
_SKETCH_WIDTH = 64
_MOST_NAMED = 3


def relabelled(rows: Features, old: Sequence[str | None], new: Sequence[str]) -> Features:
    """Class i is named `old[i]`, and gets its place in `new`. Without one, its rows go."""
    places = {name: at for at, name in enumerate(new)}
    # The last entry is the one that NO_GUESS indexes.
    table = np.array([places.get(name or "", NO_GUESS) for name in (*old, None)])
    moved = rows.having(label=table[rows.index["label"]], guess=table[rows.index["guess"]])
    return moved[moved.index["label"] != NO_GUESS]


def merged(old: Features, new: Features) -> Features:
    """Both, with the new rows as the next batch. An image that comes again counts once.

    It keeps its place among the old images, and takes its new label and group.
    """
    places = old.places_of(new.index["identity"])
    is_unknown = old.index["identity"] <= UNKNOWN_IDENTITY
    if is_unknown.any():
        twins = np.append(np.flatnonzero(is_unknown), -1)[_twins(old[is_unknown], new)]
        places = np.where(places < 0, twins, places)
    again, index = places >= 0, old.index.copy()
    for name in ("identity", "label", "group"):
        index[name][places[again]] = new.index[name][again]
    was_tested = places[again][index["role"][places[again]] == Role.TEST]
    index["role"][was_tested] = Role.UNSEEN
    batch = old.index["batch"].max(initial=-1) + 1
    return Features.join([Features(old.widths, old.tables, index), new[~again].having(batch=batch)])


@dataclass(frozen=True)
class Retention:
    """Held-out images, and whether the model gets each right before and after it learns a batch."""

    labels: NDArray[np.int64]
    groups: NDArray[np.int64]
    before: NDArray[np.bool_]
    after: NDArray[np.bool_]
    is_new: NDArray[np.bool_]

    def figures(self, classes: Sequence[str]) -> dict[str, Any]:
        """Top-1 on the earlier batches' images and on this one's. None where there is no image."""

        def of(rows: NDArray[np.bool_]) -> dict[str, Any]:
            moments = {"before": self.before[rows], "after": self.after[rows]}
            right = {name: float(own.mean()) if len(own) else None for name, own in moments.items()}
            return right | {"images": int(rows.sum())}

        is_old = ~self.is_new
        by_class = {
            classes[label]: of(is_old & (self.labels == label))
            for label in np.unique(self.labels[is_old])
        }
        return {"old": of(is_old), "new": of(self.is_new), "old_classes": by_class}


def forgetting_warnings(figures: dict[str, Any], margin: float) -> list[str]:
    old, by_class = figures["old"], figures.get("old_classes", {})
    if not old["images"]:
        return [
            "forgetting cannot be measured: neither old test images nor their features are at hand"
        ]
    if old["before"] - old["after"] <= margin:
        return []
    falls = {name: own["before"] - own["after"] for name, own in by_class.items()}
    worst = "".join(
        ", {!r} from {before:.0%} to {after:.0%}".format(name, **by_class[name])
        for name in sorted(falls, key=lambda name: -falls[name])[:_MOST_NAMED]
        if falls[name] > margin
    )
    return [
        f"top-1 on the old images fell from {old['before']:.1%} to {old['after']:.1%}, by more "
        f"than the margin of {100 * margin:g} points{worst}"
    ]


def _twins(old: Features, new: Features) -> NDArray[np.int64]:
    """For each new row, the old one that has the same vector, or −1.

    Under the same label they may differ by rounding, since machines differ in their precision.
    """
    old_ND = old.read()
    width = old_ND.shape[1]
    sketch_DS = torch.randn(width, _SKETCH_WIDTH, generator=torch.Generator().manual_seed(0))
    sketch_DS /= spread(old_ND, old.widths)[:, None] * (width * _SKETCH_WIDTH) ** 0.5
    mean_D, twins = old_ND.mean(0), []
    old_NS = (old_ND - mean_D) @ sketch_DS
    for block in new.blocks():
        distances, rows = squared_distances((block.read() - mean_D) @ sketch_DS, old_NS).min(1)
        limits = torch.where(old.labels_N[rows] == block.labels_N, 2 * ROUNDING_NOISE, _SAME_IMAGE)
        twins.append(torch.where(distances < limits, rows, -1))
    return torch.cat(twins).numpy()
