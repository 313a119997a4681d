"""What a model keeps of its images for later learning: a feature vector each, and no pixels."""

import json
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file

from resladder.heads.features import Features, Role
from resladder.heads.retention import UNKNOWN_IDENTITY
from resladder.store.artifacts import Manifest

KEPT = "kept.npy"
_FORMAT_2_ROWS, _FORMAT_2_NOTES = "features.safetensors", "features-notes.safetensors"


def read_kept(model: Manifest, locate: Callable[[str], Path]) -> Features | None:
    """None if it keeps none, as a net from `resladder run` does not."""
    if KEPT in model.files:
        return Features.open(locate(KEPT))
    return _from_format_2(model, locate) if _FORMAT_2_ROWS in model.files else None


def _from_format_2(model: Manifest, locate: Callable[[str], Path]) -> Features:
    with safe_open(locate(_FORMAT_2_ROWS), "pt") as file:
        widths = json.loads(file.metadata()["header"])["widths"]
        depths, labels_N = file.get_tensor("values").split(widths, 1), file.get_tensor("labels")
    places_N = torch.arange(len(labels_N))
    numbers_N = UNKNOWN_IDENTITY - places_N
    rows = Features.of(depths, identity=numbers_N, label=labels_N, group=numbers_N)
    if _FORMAT_2_NOTES in model.files:
        notes = load_file(locate(_FORMAT_2_NOTES))
        return rows.having(role=notes["roles"], batch=notes["batches"], guess=notes["guesses"])
    # `train` kept its training rows, and then those of its validation split.
    trained = 0 if model.metrics["is_frozen"] else model.metrics["choice"]["images"]
    return rows.having(role=torch.where(places_N < trained, Role.TRAINED_ON, Role.UNSEEN))
