"""What a model and its ancestors learned from, recorded without pixels."""

import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from resladder.data.database import StoredDataset
from resladder.experiment.data import Split
from resladder.runtime.context import Context
from resladder.store.artifacts import Artifact

LINEAGE = "lineage.npy"


def write_lineage(context: Context, splits: Sequence[Split] = ("train",)) -> None:
    """Record that the stage's model learned from these splits, and from all its parent did."""
    stored = StoredDataset(context.locate("dataset"))
    keys = [keys(split) for split in splits for keys in (stored.identities, stored.groups)]
    if parent := context.inputs.get("model"):
        keys.append(_read(parent))
    np.save(context.out / LINEAGE, np.unique(np.concatenate(keys)))


def seen_by(model: Artifact, stored: StoredDataset, split: Split) -> NDArray[np.bool_]:
    """Which images of a split the model or an ancestor learned from, or from a relative of."""
    keys = _read(model)
    return np.isin(stored.identities(split), keys) | np.isin(stored.groups(split), keys)


def learned_by(model: Artifact, stored: StoredDataset, split: Split) -> NDArray[np.bool_]:
    return np.isin(stored.identities(split), _read(model))


def digest_sizes(model: Artifact) -> set[int]:
    return set()


def doubts(model: Artifact) -> list[str]:
    """Warnings to show beside a figure, if what the model learned from is not fully known."""
    return [] if LINEAGE in model.manifest.files else ["the model's training images are not known"]


def _read(model: Artifact) -> NDArray[np.int64]:
    if LINEAGE not in model.manifest.files:
        return np.zeros(0, np.int64)
    keys: NDArray[np.int64] = np.load(io.BytesIO(model.read(LINEAGE)))
    return keys
